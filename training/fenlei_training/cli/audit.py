"""`fenlei audit`."""

from pathlib import Path
from typing import Annotated

import typer

from fenlei.cli import options
from fenlei_training.cli.options import require_training_extra


def audit(
    data: options.LabelledData,
    out: options.TableOut = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also find the rows that this file has too.")
    ] = None,
    text_column: options.TextColumns = None,
    label_column: options.LabelColumns = None,
    label_separator: options.LabelSeparator = None,
    single_label: options.SingleLabel = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = False,
) -> None:
    """List likely wrong labels, duplicates and conflicts, as a sheet to correct."""
    require_training_extra()
    from fenlei.tables.columns import Columns
    from fenlei.tables.labelled import read_labelled
    from fenlei.tables.writing import check_table_out, write_table

    check_table_out(out, data, test)
    columns = Columns(
        text_column or (), label_column, label_separator, single_label, sheet, encoding, no_header
    )
    rows = read_labelled(data, columns)
    test_rows = read_labelled(test, rows.columns_like(columns)) if test else None

    from fenlei_training.analysis.audit import HEADER, audit_rows

    write_table(out, HEADER, audit_rows(rows, test_rows))
