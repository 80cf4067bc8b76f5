"""Defines `fenlei audit`, which lists the rows that are worth checking."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options
from fenlei.cli.table_options import reads_labelled_table
from fenlei_training.cli.options import require_training_extra

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns


@reads_labelled_table
def audit(
    data: options.LabelledData,
    out: options.TableOut = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also list rows that appear in this file.")
    ] = None,
    *,
    columns: Columns,
) -> None:
    """List likely wrong labels, duplicates and conflicts, as a sheet to correct."""
    require_training_extra()
    from fenlei.tables.labelled import read_labelled
    from fenlei.tables.writing import check_table_out, write_table

    check_table_out(out, data, test)
    rows = read_labelled(data, columns)
    test_rows = read_labelled(test, rows.columns_like(columns)) if test else None

    from fenlei_training.analysis.audit import HEADER, audit_rows

    write_table(out, HEADER, audit_rows(rows, test_rows))
