"""Defines `fenlei predict`, which classifies every row of a file."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options
from fenlei.cli.table_options import reads_table

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns

logger = logging.getLogger(__name__)


@reads_table
def predict(
    model: options.Model,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A table, or - for lines of text on standard input."),
    ],
    out: options.TableOut = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the deciding words.")] = False,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="Leave the label empty below this score.")
    ] = 0,
    prefix: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Call the added columns NAME_label, NAME_score and so on."
        ),
    ] = None,
    *,
    columns: Columns,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Add a label and a score to every row of a file."""
    from fenlei import Classifier
    from fenlei.inference.cores import usable_cores
    from fenlei.prediction.files import predict_file
    from fenlei.tables.writing import check_table_out

    check_table_out(out, file, model)
    classifier = Classifier.load(model, device, threads)
    columns = columns.for_model(classifier.manifest)
    cores = threads or usable_cores()
    predict_file(classifier, file, out, columns, explain, min_score, cores, prefix)
    logger.info("Ran on device %s", classifier.device)
