"""Prints what `fenlei train` found."""

import random
from pathlib import Path

from fenlei import Classifier
from fenlei.bundle import read_manifest
from fenlei.errors import quoted
from fenlei.evaluation.metrics import Figures
from fenlei.tables.labelled import Labelled
from fenlei_training.analysis.cross_validation import cross_validate
from fenlei_training.api import serving_device
from fenlei_training.pipeline import CROSS_VALIDATION, Plan

_MOST_COUNTED, _MOST_COUNTED_CHARACTERS = 5000, 600_000
_EXAMPLE_CHARACTERS = 90


def print_summary(plan: Plan, out: Path, data: Labelled, figures: dict[str, Figures]) -> None:
    notes = read_manifest(out).training
    if notes.get("unlabelled_rows"):
        _print_categories(Classifier.load(out, serving_device(plan.device), plan.threads), data)
    if not figures and (estimate := cross_validate(plan, data)):
        figures = {CROSS_VALIDATION: estimate}
    for split, each in figures.items():
        print(f"{split}: {each.summary()}")
        if split == CROSS_VALIDATION:
            print(each.outlook())
    if not figures:
        cause = "" if data.texts else ", because no row has a label"
        print(f"There is no figure for accuracy{cause}. Give --test some labelled rows to get one")
    if "sent_on" in notes:
        print(f"{notes['sent_on']:.0%} of texts are sent on to the transformer")
    if "texts_per_second" in notes:
        print(f"It classifies about {notes['texts_per_second']:,} texts a second on this CPU")
    for line in notes["recalls"]:
        print(line)
    print(f"Saved the model in {out}")


def _print_categories(model: Classifier, data: Labelled) -> None:
    """Show what each label gets, so that a user can mend its name."""
    pool = data.unlabelled
    fitting = len(pool) * _MOST_COUNTED_CHARACTERS // sum(map(len, pool))
    texts = random.Random(0).sample(pool, max(1, min(len(pool), _MOST_COUNTED, fitting)))
    found: dict[str | None, list[tuple[float, str]]] = {label: [] for label in model.labels}
    for text, result in zip(texts, model.classify(texts, top_k=1), strict=True):
        found.setdefault(result.label, []).append((result.score, text))
    which = f"{len(texts):,} random" if len(texts) < len(pool) else f"the {len(texts):,}"
    print(f"The labels of {which} unlabelled texts, with a sure, a typical and a doubtful example:")
    for label, own in sorted(found.items(), key=lambda item: -len(item[1])):
        name = "No known word" if label is None else quoted(label)
        print(f"{name}: {len(own):,} text{'s' * (len(own) != 1)} ({len(own) / len(texts):.0%})")
        ranked = sorted(set(own), reverse=True)
        for at in sorted({0, len(ranked) // 2, len(ranked) * 9 // 10}) if own else ():
            print(f"    {ranked[at][0]:.2f} {quoted(ranked[at][1], _EXAMPLE_CHARACTERS)}")
