"""How far explanations can be trusted: what deleting their top three tokens does to the score.

The yardstick deletes each token in turn and takes the three that lower the score most.
"""

import argparse
from pathlib import Path

from fenlei import Classifier
from fenlei.results import Token
from fenlei.tables.columns import Columns
from fenlei.tables.labelled import read_labelled

TOP = 3
# Shorter texts have little left; the yardstick is quadratic in longer ones.
TOKENS = range(2 * TOP, 201)


def without(text: str, tokens: list[Token]) -> str:
    for token in sorted(tokens, key=lambda token: -token.start):
        text = f"{text[: token.start]} {text[token.end :]}"
    return text


def scores_of(model: Classifier, label: str, texts: list[str]) -> list[float]:
    results = model.classify(texts, top_k=len(model.labels))
    return [sum(each.score for each in result.top if each.label == label) for result in results]


def deletion_shares(model: Classifier, texts: list[str], most: int) -> dict[str, float]:
    """For `contribution` and `weight`, their drop in the score as a share of the yardstick's."""
    explained = zip(texts, model.attention(texts), strict=True)
    drops = []
    for text, result in [each for each in explained if len(each[1].tokens) in TOKENS][:most]:
        tokens = result.tokens
        left = scores_of(model, result.label, [without(text, [token]) for token in tokens])
        rankings = (
            left,
            [-each.contribution for each in tokens],
            [-each.weight for each in tokens],
        )
        tops = (sorted(range(len(tokens)), key=ranks.__getitem__)[:TOP] for ranks in rankings)
        cut = [without(text, [tokens[at] for at in top]) for top in tops]
        drops.append([result.score - score for score in scores_of(model, result.label, cut)])
    yardstick, contribution, weight = map(sum, zip(*drops, strict=True))
    return {"contribution": contribution / yardstick, "weight": weight / yardstick}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path, help="labelled texts that the model has not seen")
    parser.add_argument("--texts", type=int, default=300)
    arguments = parser.parse_args()
    model = Classifier.load(arguments.model, "cpu", threads=1)
    texts = read_labelled(arguments.table, Columns()).texts
    spread = texts[:: max(1, len(texts) // (2 * arguments.texts))]
    shares = deletion_shares(model, spread, arguments.texts)
    print(model.manifest.architecture, *(f"{name} {share:.0%}" for name, share in shares.items()))


if __name__ == "__main__":
    main()
