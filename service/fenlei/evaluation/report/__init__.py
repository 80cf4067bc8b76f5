"""Writes one self-contained HTML page on how well a model does. It quotes the user's texts."""

import logging
from pathlib import Path

import jinja2

from fenlei.atomic import write_atomically
from fenlei.classifier import Classifier
from fenlei.errors import SettingError, quoted
from fenlei.evaluation.metrics import labels_of, measure_unseen
from fenlei.evaluation.report.charts import calibration_chart, training_charts
from fenlei.evaluation.report.matrix import confusion_matrix
from fenlei.evaluation.report.mistakes import Mistakes
from fenlei.evaluation.report.words import strongest_words
from fenlei.results import Result
from fenlei.tables.labelled import Labelled
from fenlei.tables.writing import check_output

logger = logging.getLogger(__name__)


def check_report(path: Path, *inputs: Path | None) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError(f"--report {quoted(path)} is a web page. End its name in .html.")
    check_output(path, "--report", *inputs)


def write_report(
    path: Path,
    model: Classifier,
    rows: Labelled,
    results: list[Result],
    source: str,
    old: Classifier | None = None,
) -> None:
    """Report on the rows that neither `model` nor `old` was trained on, as `evaluate` does."""
    models = [model, old] if old else [model]
    kept, figures = measure_unseen(models, rows.texts, rows.label_sets, results)
    rows, results = rows.take(kept), [results[at] for at in kept]
    labels = sorted(figures.per_label.items(), key=lambda item: (not item[1].rows, item[1].f1))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    page = templates.get_template("report.html.jinja").render(
        model=model,
        source=source,
        figures=figures,
        warnings=rows.warnings,
        labels=labels,
        anchors={label: f"label-{rank}" for rank, (label, _) in enumerate(labels, 1)},
        unknown=sorted(figures.per_label.keys() - set(model.labels)),
        without_rows=sorted(set(model.labels) - set(rows.label_names)),
        is_comparison=old is not None,
        words=strongest_words(model, rows),
        matrix=confusion_matrix(rows.label_sets, list(map(labels_of, results))),
        calibration=calibration_chart(figures),
        training_charts=training_charts(model.manifest.training),
        mistakes=Mistakes(model, rows, results),
    )
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))
    logger.info("Wrote the report %s", quoted(path))
