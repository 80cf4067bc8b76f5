"""Turns the logits of each text's windows into labels and scores."""

from collections.abc import Mapping
from itertools import accumulate, repeat

import numpy as np

from fenlei.bundle import Manifest
from fenlei.inference.engine import Floats
from fenlei.results import LabelScore, MultiResult, Result

_NO_THRESHOLD = -1.0
# For one text, finding up to this many labels in turn is faster than sorting them all.
_FEW_LABELS = 5


class Decider:
    def __init__(self, manifest: Manifest) -> None:
        self.is_multi = manifest.task == "multi-label"
        self.positions = {label: at for at, label in enumerate(manifest.labels)}
        self._labels = np.array(manifest.labels, object)
        self._ones = np.ones(len(self._labels), np.float32)
        self._thresholds = np.full(len(self._labels), 0.5 if self.is_multi else _NO_THRESHOLD)
        self._thresholds = self._with(manifest.thresholds)
        self._has_thresholds = self.is_multi or bool(manifest.thresholds)

    def decide(
        self,
        logits: Floats,
        counts: list[int],
        top_k: int = 1,
        min_score: float = 0,
        thresholds: Mapping[str, float] | None = None,
    ) -> list[Result]:
        """Return a result for each text. `counts` has its rows in `logits`, or 0 if unknown."""
        known = len(counts) - counts.count(0)
        results: list[Result] = []
        if known:
            joined = self.join(logits, counts)
            results = self._rank(joined, top_k)
            if thresholds or self._has_thresholds:
                limits = self._with(thresholds) if thresholds else self._thresholds
                if self.is_multi:
                    results = self._choose_several(results, self.scores(joined), limits, min_score)
                else:
                    results = self._choose_one(results, self.scores(joined), limits)
            if min_score:
                for result in results:
                    if result.score < min_score:
                        result.label, result.reason = None, "low_score"
        if known == len(counts):
            return results
        answered = iter(results)
        return [next(answered) if count else self._unknown() for count in counts]

    def scores(self, logits: Floats) -> Floats:
        if self.is_multi:
            return np.asarray(1 / (1 + np.exp(-logits.clip(-80, 80))), np.float32)
        odds: Floats = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True))
        odds /= np.add.reduce(odds, 1, keepdims=True)
        return odds

    def _with(self, thresholds: Mapping[str, float]) -> Floats:
        limits = self._thresholds.astype(np.float32)
        limits[[self.positions[label] for label in thresholds]] = list(thresholds.values())
        return limits

    def join(self, logits: Floats, counts: list[int]) -> Floats:
        """Turn the windows' logits into one row for each known text."""
        if len(counts) - counts.count(0) == len(logits):
            return logits
        sizes = [count for count in counts if count]
        starts = list(accumulate(sizes[:-1], initial=0))
        if self.is_multi:
            return np.maximum.reduceat(logits, starts)
        means = np.add.reduceat(logits, starts, dtype=np.float64) / np.array(sizes)[:, None]
        return np.asarray(means, np.float32)

    def _rank(self, logits: Floats, top_k: int) -> list[Result]:
        if len(logits) == 1 and top_k <= _FEW_LABELS and not self.is_multi:
            return [self._rank_one(logits[0], top_k)]
        scores = self.scores(logits)
        order = logits.argmax(1)[:, None] if top_k == 1 else (-logits).argsort()[:, :top_k]
        best = scores[np.arange(len(scores))[:, None], order].ravel().tolist()
        labels, width = self._labels[order.ravel()].tolist(), order.shape[1]
        ranked = list(map(LabelScore, labels, best, strict=False))
        tops = [ranked[start : start + width] for start in range(0, len(ranked), width)]
        return list(map(Result, labels[::width], best[::width], repeat(None), tops, strict=False))

    def _rank_one(self, logits: Floats, top_k: int) -> Result:
        """The same as `_rank`, with the fewest calls of NumPy, each of which has a fixed cost."""
        at = logits.argmax()
        gaps = logits - logits[at]
        odds = np.exp(gaps)
        total = float(odds.dot(self._ones))
        top = [LabelScore(self._labels[at], 1 / total)]
        for _ in range(min(top_k, len(gaps)) - 1):
            gaps[at] = -np.inf
            at = gaps.argmax()
            top.append(LabelScore(self._labels[at], odds.item(at) / total))
        return Result(top[0].label, top[0].score, None, top)

    def _choose_one(self, results: list[Result], scores: Floats, limits: Floats) -> list[Result]:
        """Prefer a label that reaches its threshold, and never choose one that falls short."""
        claims = np.where(scores < limits, -1, scores + 2 * (limits != _NO_THRESHOLD))
        chosen = claims.argmax(1)
        for row in np.flatnonzero((chosen != scores.argmax(1)) | (claims.max(1) < 0)).tolist():
            result, at = results[row], chosen[row]
            if claims[row, at] < 0:
                result.label, result.reason = None, "low_score"
            else:
                result.label, result.score = self._labels[at], float(scores[row, at])
        return results

    def _choose_several(
        self, results: list[Result], scores: Floats, limits: Floats, min_score: float
    ) -> list[Result]:
        rows, columns = np.nonzero((scores >= limits) & (scores >= min_score))
        order = (-scores[rows, columns]).argsort(kind="stable")
        rows, columns = rows[order], columns[order]
        several = [MultiResult(None, each.score, "low_score", each.top, []) for each in results]
        reached = (rows.tolist(), self._labels[columns].tolist(), scores[rows, columns].tolist())
        for row, label, score in zip(*reached, strict=True):
            result = several[row]
            if not result.labels:
                result.label, result.score, result.reason = label, score, None
            result.labels.append(label)
        return [*several]

    def _unknown(self) -> Result:
        if self.is_multi:
            return MultiResult(None, 0.0, "unknown_text", [], [])
        return Result(None, 0.0, "unknown_text", [])
