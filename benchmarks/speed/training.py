"""How long training takes to reach the dev accuracy of a plain torch loop with fixed padding."""

import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.helpers.bench import Bench, print_table, read
from benchmarks.peers.usual_recipe import cut

_SET, _PATIENCE = "csl_titles", 3


def _plain_loop(data: Path, device: str) -> tuple[float, float]:
    """Its best dev accuracy, and the seconds until it had that."""
    import torch

    from benchmarks.peers.usual_networks import Textcnn
    from fenlei_training.config import choose_settings

    torch.manual_seed(0)
    splits, started = [read(data, _SET, name) for name in ("train", "dev")], time.perf_counter()
    words = [list(map(cut, rows.texts)) for rows in splits]
    ids = {word: at for at, word in enumerate(dict.fromkeys(w for own in words[0] for w in own), 2)}
    longest, names = max(map(len, words[0])), splits[0].label_names
    (x, y), (dev_x, dev_y) = (
        (
            torch.tensor(
                [([ids.get(w, 1) for w in each] + [0] * longest)[:longest] for each in own],
                device=device,
            ),
            torch.tensor([names.index(label) for (label,) in rows.label_sets], device=device),
        )
        for own, rows in zip(words, splits, strict=True)
    )
    network = Textcnn(choose_settings("textcnn").model_dump(), len(ids) + 2, len(names)).to(device)
    optimizer, best, stale = torch.optim.Adam(network.parameters()), (0.0, 0.0), 0
    while stale < _PATIENCE:
        network.train()
        for batch in torch.randperm(len(x)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracy = float((network.eval()(dev_x).argmax(1) == dev_y).float().mean())
        best, stale = (
            ((accuracy, time.perf_counter() - started), 0)
            if accuracy > best[0]
            else (best, stale + 1)
        )
    return best


def _ours(data: Path, device: str, accuracy: float) -> float:
    """The seconds until an epoch has that dev accuracy, tokenizing and word vectors included."""
    from fenlei_training.config import choose_settings
    from fenlei_training.pipeline import Plan, train_model

    class Reached(Exception):  # noqa: N818
        pass

    def watch(record: logging.LogRecord) -> bool:
        if "validation accuracy" in record.msg and record.args[-1] >= 100 * accuracy:
            raise Reached
        return False

    logger = logging.getLogger("fenlei_training.fitting.trainer")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(watch)
    train, dev = (read(data, _SET, name) for name in ("train", "dev"))
    started = time.perf_counter()
    try:
        with TemporaryDirectory() as scratch:
            train_model(
                Plan("textcnn", choose_settings("textcnn"), device=device, threads=1),
                Path(scratch),
                train,
                dev,
            )
    except Reached:
        return time.perf_counter() - started
    raise SystemExit(f"fenlei never reached the plain loop's {accuracy:.1%}")


def against_plain_loop(bench: Bench) -> None:
    accuracy, plain = bench.elsewhere.submit(_plain_loop, bench.data, bench.device).result()
    ours = bench.elsewhere.submit(_ours, bench.data, bench.device, accuracy).result()
    ratio = bench.ratios["textcnn training, against a plain loop"] = plain / ours
    print_table(
        [f"`textcnn` on {_SET}", "fenlei, s", "plain loop, s", "ahead"],
        [f"to a dev accuracy of {accuracy:.1%}", f"{ours:.0f}", f"{plain:.0f}", f"{ratio:.1f}×"],
    )
