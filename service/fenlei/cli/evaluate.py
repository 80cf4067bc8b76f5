"""Defines `fenlei evaluate`, which measures a model or compares it with another."""

import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from fenlei.cli import options, printing
from fenlei.cli.table_options import reads_labelled_table
from fenlei.errors import DataError, SettingError

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns

logger = logging.getLogger(__name__)

_GATE_FAILED = 3  # Errors already exit with status 1 or 2.


@reads_labelled_table
def evaluate(
    model: options.Model,
    data: options.LabelledData,
    as_json: options.Json = False,
    report: options.Report = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add this label's precision and recall by threshold."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="Compare with this model, on rows that neither has seen."),
    ] = None,
    max_drop: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=100,
            metavar="POINTS",
            help="Exit with 3 if MODEL trails OLD by more, or loses a label's recall.",
        ),
    ] = None,
    *,
    columns: Columns,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Measure a model on labelled texts."""
    from fenlei import Classifier
    from fenlei.evaluation.comparison import compare_models
    from fenlei.evaluation.gate import find_failures
    from fenlei.evaluation.metrics import classify_labelled, measure_unseen
    from fenlei.evaluation.report import check_report, write_report
    from fenlei.evaluation.thresholds import measure_cutoffs
    from fenlei.tables.labelled import read_labelled

    if max_drop is not None and against is None:
        raise SettingError("--max-drop needs a model to compare with. Add --against OLD.")
    if report:
        check_report(report, data, model, against)
    classifier = Classifier.load(model, device, threads)
    every_row = read_labelled(data, columns.for_model(classifier.manifest))
    old = Classifier.load(against, device, threads) if against else None
    every_result = classify_labelled(classifier, every_row.texts, every_row.label_sets)
    models = [classifier, old] if old else [classifier]
    kept, figures = measure_unseen(models, every_row.texts, every_row.label_sets, every_result)
    if old and figures.is_training_accuracy:
        raise DataError(
            f"All {figures.rows:,} rows were trained on by one of the models, so they cannot "
            "compare them. Give rows that neither has seen."
        )
    rows, results = every_row.take(kept), [every_result[at] for at in kept]
    cutoffs = measure_cutoffs(classifier, rows, label) if label is not None else []
    comparison = compare_models(classifier, old, rows, results, figures.left_out) if old else None
    logger.info("Ran on device %s", classifier.device)
    if report:
        write_report(report, classifier, every_row, every_result, data.name, old)
    if as_json:
        if figures.left_out or figures.is_training_accuracy:
            logger.warning("%s", figures.summary())
        more: dict[str, object] = {"by_threshold": list(map(asdict, cutoffs))} if cutoffs else {}
        more |= {"against": asdict(comparison)} if comparison else {}
        print(json.dumps(asdict(figures) | more, ensure_ascii=False, indent=2))
    else:
        if comparison:
            printing.print_comparison(comparison, figures.rows)
        else:
            printing.print_figures(figures)
        if label is not None:
            printing.print_cutoffs(label, cutoffs)
    if (
        comparison
        and max_drop is not None
        and (failures := find_failures(comparison, figures.rows, max_drop))
    ):
        fail_gate(failures)


def fail_gate(reasons: list[str]) -> NoReturn:
    sys.stdout.flush()  # In a log of both streams, the verdict comes after the figures.
    for reason in reasons:
        logger.error("%s", reason)
    raise typer.Exit(_GATE_FAILED)
