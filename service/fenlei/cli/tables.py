"""`fenlei evaluate` and `fenlei predict`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fenlei.cli import options

if TYPE_CHECKING:
    from fenlei.classifier import Classifier
    from fenlei.tables.columns import Columns
    from fenlei.tables.scoring import Figures

logger = logging.getLogger(__name__)


def evaluate(
    model: options.Model,
    data: options.LabelledData,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    text_column: options.TextColumns = None,
    label_column: options.LabelColumn = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Measure a model on labelled texts."""
    from fenlei import Classifier
    from fenlei.tables import scoring
    from fenlei.tables.labelled import read_labelled

    classifier = Classifier.load(model, device, threads)
    rows = read_labelled(data, _columns(classifier, text_column, label_column))
    figures = scoring.evaluate(classifier, rows.texts, rows.labels)
    logger.info("Ran on device %s", classifier.device)
    if as_json:
        print(json.dumps(asdict(figures), ensure_ascii=False, indent=2))
    else:
        _print_figures(figures)


def predict(
    model: options.Model,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A CSV or TSV file, or - for one text a line on standard input."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .tsv or .jsonl file. By default, CSV is printed.")
    ] = None,
    text_column: options.TextColumns = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Add a label and a score to every row of a file."""
    from fenlei import Classifier
    from fenlei.tables.predicting import predict_file

    classifier = Classifier.load(model, device, threads)
    predict_file(classifier, file, out, _columns(classifier, text_column, None))
    logger.info("Ran on device %s", classifier.device)


def _columns(model: "Classifier", text: list[str] | None, label: str | None) -> "Columns":
    from fenlei.tables.columns import Columns

    return Columns(text or (), label, model.manifest.text_columns, model.manifest.label_column)


def _print_figures(figures: "Figures") -> None:
    print(figures.summary())
    if figures.unanswered:
        print(f"{figures.unanswered:,} rows count as wrong because the model knows no word in them")
    print(f"Scores are on average {figures.calibration_error:.1%} from the share that is right")
    print("\nmin_score  answered   right")
    for level in figures.by_min_score:
        right = "-" if level.right is None else f"{level.right:.1%}"
        print(f"{level.min_score:9.2f} {level.answered:9.1%} {right:>7}")
    print("\nprecision  recall      F1     rows  label")
    for label, each in figures.per_label.items():
        shown = label if label.isprintable() else repr(label)
        print(f"{each.precision:9.1%} {each.recall:7.1%} {each.f1:7.1%} {each.rows:8,}  {shown}")
