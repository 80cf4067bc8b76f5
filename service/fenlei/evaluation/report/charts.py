"""The report's charts, as SVG."""

from typing import Any

from fenlei.evaluation.metrics import ScoreBin
from fenlei.evaluation.report.markup import Markup, tag

_Point = tuple[float, float]
_FEWEST_ROWS_A_POINT = 5
_LEFT, _TOP, _WIDTH, _HEIGHT = 48, 28, 270, 170


def calibration_chart(bins: list[ScoreBin]) -> Markup:
    points = [(each.score, each.right) for each in bins if each.rows >= _FEWEST_ROWS_A_POINT]
    return _chart("Share that is right", "score", points, (0, 0), (1, 1), has_diagonal=True)


def training_charts(training: dict[str, Any]) -> list[Markup]:
    charts = []
    for key, title in {
        "loss": "Training loss",
        "dev_accuracy": "Accuracy on the dev split",
    }.items():
        values = (each.get(key) for each in training.get("epochs", []))
        if points := [
            (float(at), value) for at, value in enumerate(values, 1) if value is not None
        ]:
            xs, ys = zip(*points, strict=True)
            charts.append(
                _chart(title, "epoch", points, (1, min(ys)), (max(2, *xs), max(ys) + 1e-3))
            )
    return [
        tag(
            "p",
            f"The network, on {training.get('rows', 0):,} rows. "
            f"Epoch {training.get('best_epoch')} was kept.",
        ),
        tag("div", *charts, class_="side"),
    ]


def _chart(
    title: str,
    across: str,
    points: list[_Point],
    low: _Point,
    high: _Point,
    has_diagonal: bool = False,
) -> Markup:
    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT
    placed = [
        (
            round(_LEFT + _WIDTH * (x - low[0]) / (high[0] - low[0]), 1),
            round(bottom - _HEIGHT * (y - low[1]) / (high[1] - low[1]), 1),
        )
        for x, y in points
    ]
    texts = [
        (title, _LEFT, 16, "start"),
        (f"{high[1]:.2f}", _LEFT - 6, _TOP + 8, "end"),
        (f"{low[1]:.2f}", _LEFT - 6, bottom, "end"),
        (f"{low[0]:g}", _LEFT, bottom + 16, "start"),
        (across, _LEFT + _WIDTH // 2, bottom + 16, "middle"),
        (f"{high[0]:g}", right, bottom + 16, "end"),
    ]
    frame = f"M{_LEFT} {_TOP}V{bottom}H{right}" + f"M{_LEFT} {bottom}L{right} {_TOP}" * has_diagonal
    return tag(
        "svg",
        tag("path", d=frame),
        tag("polyline", points=" ".join(f"{x},{y}" for x, y in placed)),
        *(tag("circle", cx=x, cy=y, r=3) for x, y in placed),
        *(tag("text", text, x=x, y=y, text_anchor=side) for text, x, y, side in texts),
        viewBox=f"0 0 {right + 12} {bottom + 24}",
        role="img",
        aria_label=title,
    )
