"""One self-contained page on how well a model does. It quotes the user's texts."""

import logging
from pathlib import Path

from fenlei.atomic import write_atomically
from fenlei.classifier import Classifier
from fenlei.errors import SettingError, quoted
from fenlei.evaluation.metrics import Figures, labels_of, measure_unseen
from fenlei.evaluation.report.charts import calibration_chart, training_charts
from fenlei.evaluation.report.markup import Markup, table, tag
from fenlei.evaluation.report.matrix import confusion_matrix
from fenlei.evaluation.report.words import strongest_words, worst_mistakes
from fenlei.results import Result
from fenlei.tables.labelled import Labelled
from fenlei.tables.writing import check_output

logger = logging.getLogger(__name__)

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""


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
    predicted = list(map(labels_of, results))
    sections = {
        "Labels": _labels(figures, strongest_words(model, rows)),
        "Confusions": [_confused(figures), *confusion_matrix(rows.label_sets, predicted)],
        "Calibration": _calibration(figures),
        "Training": training_charts(model.manifest.training),
        "Worst mistakes": worst_mistakes(model, rows, results),
    }
    parts = [
        tag("title", f"{model.name}: fenlei report"),
        tag("style", Markup((Path(__file__).parent / "report.css").read_text("utf-8"))),
        *_opening(model, figures, source),
        *(tag("section", tag("h2", name), *content) for name, content in sections.items()),
    ]
    with write_atomically(path) as file:
        file.write((_HEAD + "\n".join(parts)).encode(errors="replace"))
    logger.info("Wrote the report %s", quoted(path))


def _opening(model: Classifier, figures: Figures, source: str) -> list[Markup]:
    facts = f"{model.manifest.architecture}, version {model.version}, measured on {source}"
    return [
        tag("h1", model.name),
        tag("p", figures.summary(), class_="headline"),
        tag("p", figures.outlook(), class_="warning" if figures.is_training_accuracy else ""),
        tag("p", f"Model: {facts}."),
    ]


def _labels(figures: Figures, words: dict[str, list[str]]) -> list[Markup]:
    rows = (
        (
            label,
            f"{each.rows:,}",
            f"{each.precision:.1%}",
            f"{each.recall:.1%}",
            f"{each.f1:.1%}",
            ", ".join(words.get(label, [])),
        )
        for label, each in sorted(
            figures.per_label.items(), key=lambda item: (not item[1].rows, item[1].f1)
        )
    )
    return [
        tag(
            "p",
            "The weakest first. Precision: how many of those given the label have it. "
            "Recall: how many of those that have it were found.",
        ),
        table(("label", "rows", "precision", "recall", "F1", "strongest words"), rows),
    ]


def _confused(figures: Figures) -> Markup:
    rows = [(each.label, each.predicted, f"{each.rows:,}") for each in figures.confused]
    return (
        table(("label", "taken for", "rows"), rows)
        if rows
        else tag("p", "No label was taken for another.")
    )


def _calibration(figures: Figures) -> list[Markup]:
    rows = (
        (
            f"{each.min_score:.2f}",
            f"{each.answered:.1%}",
            "" if each.right is None else f"{each.right:.1%}",
        )
        for each in figures.by_min_score
    )
    return [
        tag(
            "p",
            f"Scores are on average {figures.calibration_error:.1%} from the share that is right.",
        ),
        tag(
            "div",
            calibration_chart(figures.calibration),
            table(("min_score", "answered", "right"), rows),
            class_="side",
        ),
    ]
