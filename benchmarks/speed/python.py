"""Speed in Python: against the usual recipe, and by length."""

from functools import partial
from pathlib import Path

from benchmarks.helpers.bench import HEADLINES, Bench, print_table
from benchmarks.helpers.timing import alternate, time_python
from benchmarks.peers.usual_recipe import UsualClassifier
from fenlei import Classifier

ARCHITECTURES = ("textcnn", "mwmpcnn", "cnnsvm", "iablstm", "dac-rnn", "at-doucnn")
# Each data set, and its batch sizes. A thousand padded articles would not fit the usual recipe.
WORKLOADS = {HEADLINES: (1, 32, 1000), "clinc150": (1, 32, 1000), "cnews": (1, 32), "imdb": (1, 32)}


def _rates(
    bench: Bench, twins: tuple[Path, Path], name: str, sizes: tuple[int, ...]
) -> list[tuple[float, float]]:
    both = (
        Classifier.load(twins[0], bench.device, threads=1),
        UsualClassifier(twins[1], bench.device),
    )
    every = bench.texts(name)
    count = 1000 if 1000 in WORKLOADS[name] else 32
    texts = every[:: len(every) // count][:count]
    rates = []
    for size in sizes:
        own = texts[:: 4 if size == 1 else 1]
        ours, usual = alternate(
            [partial(time_python, each.classify, own, size) for each in both], bench.rounds
        )
        rates.append((ours["rate"], usual["rate"]))
    return rates


def against_usual(bench: Bench) -> None:
    headline = [
        [
            "batches of 32 headlines",
            "texts/s",
            "usual",
            "ahead",
            "paper's size: texts/s",
            "usual",
            "ahead",
        ]
    ]
    grid = [
        [
            "ahead, by batch size",
            *(f"{name}: {', '.join(map(str, sizes))}" for name, sizes in WORKLOADS.items()),
        ]
    ]
    for each in ARCHITECTURES:
        rates = {
            name: _rates(bench, bench.twins(each, "default", name), name, sizes)
            for name, sizes in WORKLOADS.items()
        }
        pairs = (rates[HEADLINES][1], *_rates(bench, bench.twins(each, "paper"), HEADLINES, (32,)))
        headline.append(
            [
                f"`{each}`",
                *(cell for a, b in pairs for cell in (f"{a:,.0f}", f"{b:,.0f}", f"{a / b:.1f}×")),
            ]
        )
        grid.append(
            [f"`{each}`", *(", ".join(f"{a / b:.1f}" for a, b in own) for own in rates.values())]
        )
        bench.ratios[f"{each} in Python, against the usual recipe"] = pairs[0][0] / pairs[0][1]
    print_table(*headline)
    print_table(*grid)


def by_length(bench: Bench) -> None:
    text, sizes = "".join(bench.texts("cnews")), (1000, 10_000, 100_000)
    table = [["µs a token, in texts of this many characters", *(f"{size:,}" for size in sizes)]]
    for each in ARCHITECTURES:
        model = Classifier.load(bench.twins(each, "default", "cnews")[0], bench.device, threads=1)
        cuts = [[text[at : at + size] for at in range(0, sizes[-1], size)] for size in sizes]
        timed = alternate(
            [partial(time_python, model.classify, cut, 1) for cut in cuts], bench.rounds
        )
        tokens = len(model.encode(text[: sizes[-1]]))
        table.append(
            [
                f"`{each}`",
                *(
                    f"{1e6 * len(cut) / t['rate'] / tokens:.1f}"
                    for cut, t in zip(cuts, timed, strict=True)
                ),
            ]
        )
    print_table(*table)
