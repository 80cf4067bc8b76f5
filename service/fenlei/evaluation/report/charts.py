"""Chooses the points and axes of the report's line charts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fenlei.evaluation.metrics import Figures

_MIN_ROWS_PER_POINT = 5
_CURVES = {"loss": "Training loss", "dev_accuracy": "Accuracy on the validation set"}


@dataclass
class Chart:
    title: str
    x_name: str
    points: list[tuple[float, float]]
    x_range: tuple[float, float] = (0, 1)
    y_range: tuple[float, float] = (0, 1)

    def scaled(self, width: int, height: int) -> Iterator[tuple[float, float]]:
        """Place the points in a box of this size, where y grows downward as it does in SVG."""
        (left, right), (bottom, top) = self.x_range, self.y_range
        for x, y in self.points:
            across, down = (x - left) / (right - left), (top - y) / (top - bottom)
            yield round(width * across, 1), round(height * down, 1)


def calibration_chart(figures: Figures) -> Chart:
    bins = figures.calibration
    points = [(each.score, each.right) for each in bins if each.rows >= _MIN_ROWS_PER_POINT]
    what = "best labels" if figures.is_multi else "answers"
    return Chart(f"Share of {what} that are right", "score", points)


def training_charts(training: dict[str, Any]) -> Iterator[Chart]:
    for key, title in _CURVES.items():
        values = (epoch.get(key) for epoch in training.get("epochs", []))
        if points := [(float(x), y) for x, y in enumerate(values, 1) if y is not None]:
            xs, ys = zip(*points, strict=True)
            yield Chart(title, "epoch", points, (1, max(2, *xs)), (min(ys), max(ys) + 1e-3))
