"""Defines `fenlei sample`, which writes the rows that are most worth labelling next."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options
from fenlei.cli.table_options import reads_labelled_table
from fenlei.errors import DataError, quoted
from fenlei_training.cli import options as training

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns

logger = logging.getLogger(__name__)


@reads_labelled_table
def sample(
    model: options.Model,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of texts.")],
    rows: Annotated[int, typer.Option(min=1, max=5000, help="How many rows to choose.")] = 50,
    out: options.TableOut = None,
    *,
    columns: Columns,
    seed: training.Seed = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Choose the rows that are most worth labelling, as a sheet to fill in."""
    training.require_training_extra()
    from fenlei import Classifier
    from fenlei.evaluation.metrics import labels_of
    from fenlei.tables.labelled import join_text
    from fenlei.tables.reading import open_table
    from fenlei.tables.sample_sheets import write_sample_sheet
    from fenlei.tables.writing import check_table_out
    from fenlei_training.analysis.sample import choose_rows

    check_table_out(out, file, model)
    _refuse_existing(out)
    classifier = Classifier.load(model, device, threads)
    columns = columns.for_model(classifier.manifest)
    with open_table(file, columns, may_be_plain=True) as table:
        text_at, label_at = columns.find_text_and_any_labels(table.header, table.where)
        cells = [own for _, own in table.rows if own != table.header]
    texts = [join_text(own, text_at) for own in cells]
    has_label = [any(own[at].strip() for at in label_at) for own in cells]
    chosen = choose_rows(classifier, texts, has_label, rows, seed or 0)
    if not chosen:
        raise DataError(
            f"Every text of {table.where} has a label already, or was trained on. "
            "Give a file with new texts."
        )
    separator = classifier.manifest.label_separator or ","
    results = classifier.classify([texts[at] for at in chosen], top_k=1)
    suggestions = [separator.join(labels_of(each)) for each in results]
    _refuse_existing(out)  # It may have been made meanwhile.
    write_sample_sheet(
        out, table.header, [cells[at] for at in chosen], suggestions, classifier.labels
    )
    logger.info(
        f"Chose {len(chosen):,} of the {len(cells):,} rows of {table.where}. Fill in the column "
        "'label', and give the sheet to `fenlei train` after your other files"
    )


def _refuse_existing(out: Path | None) -> None:
    if out and (out.exists() or out.is_symlink()):
        raise DataError(f"{quoted(out)} exists, and may hold your labels. Give --out another name.")
