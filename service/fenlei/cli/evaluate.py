"""`fenlei evaluate`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fenlei.cli import options, printing
from fenlei.errors import SettingError

logger = logging.getLogger(__name__)

# Apart from 1 and 2, which a mistake gives.
_DROPPED_TOO_FAR = 3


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
            min=0, max=100, metavar="POINTS", help="Exit with 3 if MODEL is further behind OLD."
        ),
    ] = None,
    text_column: options.TextColumns = None,
    label_column: options.LabelColumns = None,
    label_separator: options.LabelSeparator = None,
    single_label: options.SingleLabel = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    no_header: options.NoHeader = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Measure a model on labelled texts."""
    from fenlei import Classifier
    from fenlei.report import check_report, write_report
    from fenlei.tables.against import compare_models, unseen_rows
    from fenlei.tables.columns import Columns
    from fenlei.tables.cutoffs import measure_cutoffs
    from fenlei.tables.labelled import read_labelled
    from fenlei.tables.scoring import classify_labelled, measure_results

    if max_drop is not None and against is None:
        raise SettingError("--max-drop needs a model to compare with. Add --against OLD.")
    if report:
        check_report(report, data, model, against)
    classifier = Classifier.load(model, device, threads)
    columns = Columns(
        text_column or (), label_column, label_separator, single_label, sheet, encoding, no_header
    )
    rows = every_row = read_labelled(data, columns.for_model(classifier.manifest))
    old = Classifier.load(against, device, threads) if against else None
    if old:
        rows = unseen_rows(every_row, [classifier, old])
    cutoffs = measure_cutoffs(classifier, rows, label) if label is not None else []
    results = classify_labelled(classifier, rows.texts, rows.label_sets)
    left_out = len(every_row.texts) - len(rows.texts)
    comparison = compare_models(classifier, old, rows, results, left_out) if old else None
    figures = measure_results(rows.label_sets, results)
    logger.info("Ran on device %s", classifier.device)
    if report:
        write_report(report, classifier, rows, results, data.name)
    if as_json:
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
    if comparison and max_drop is not None and not comparison.drop <= max_drop + 1e-9:
        logger.error("The drop of %.2f points is past --max-drop %g", comparison.drop, max_drop)
        raise typer.Exit(_DROPPED_TOO_FAR)
