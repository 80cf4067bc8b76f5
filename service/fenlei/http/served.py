"""Takes requests through one version of one model."""

from collections.abc import Callable

from fenlei.classifier import Classifier
from fenlei.http.admission import SMALL_REQUEST, overloaded
from fenlei.http.batcher import Batcher
from fenlei.http.lanes import Lane
from fenlei.http.metrics import ModelMetrics
from fenlei.http.turns import Turn, Turns
from fenlei.inference.options import Options
from fenlei.results import Result

# What a request costs beyond its texts, in characters.
_REQUEST_COST = 100
_ATTENTION_COST = 2


class ServedModel:
    def __init__(
        self, classifier: Classifier, metrics: ModelMetrics, turn: Turn, max_wait: float
    ) -> None:
        self.classifier = classifier
        self.metrics = metrics
        self.is_alive = True
        self.source = {"model": classifier.name, "version": classifier.version}
        self.small, self.large = Lane(max_wait / 2), Lane(max_wait)
        self._batcher = Batcher(classifier, metrics, classifier.engines[0].slice_characters // 8)
        self._turns = Turns(classifier, metrics, turn)

    async def answer(
        self,
        texts: list[str],
        question: Options,
        size: int,
        write: Callable[[list[Result]], bytes],
    ) -> list[bytes]:
        """What `write` makes of the results, in one slice or more."""
        lane = self.small if size <= SMALL_REQUEST else self.large
        if lane.is_full():
            raise overloaded()
        cost = _REQUEST_COST + size * (_ATTENTION_COST if question.job == "attention" else 1)
        lane.enter(cost)
        written = None
        try:
            if lane is self.small:
                written = [write(await self._batcher.submit(texts, question, size))]
            else:
                written = await self._turns.answer(texts, question, write)
            return written
        finally:
            lane.leave(cost, is_done=written is not None)
