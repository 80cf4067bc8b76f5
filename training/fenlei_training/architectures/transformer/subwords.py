"""Makes the subword vocabulary that a model stores, from an encoder's tokenizer."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from fenlei.tokenizer.subwords import SubwordVocabulary
from fenlei.tokenizer.vocabulary import RESERVED
from fenlei.tokenizer.words import NUMBER

# A script keeps its single characters, and this many of its commonest longer subwords.
_SUBWORDS_OF_A_MAIN_SCRIPT, _SUBWORDS_OF_ANOTHER = 40_000, 10_000
_MAIN_SHARE = 0.25
_WORD_MARKS = "#▁"


def make_subwords(
    definition: dict[str, Any], texts: list[list[str]], stop_words: list[str]
) -> tuple[SubwordVocabulary, list[int]]:
    """Return the vocabulary, and for each of its ids from 1 the row of the encoder's table.

    A multilingual encoder is mostly its table, so only the texts' scripts are kept. They are
    kept by the encoder's own ranking, which reveals nothing about the texts.
    """
    definition = definition | {"added_tokens": [], "post_processor": None}
    definition |= {"padding": None, "truncation": None}
    model = definition["model"] = dict(definition["model"])
    shares = _script_shares(chain.from_iterable(texts))
    if "merges" in model:  # Byte-level BPE reads `hotel` as `hot` + `el` unless a space leads.
        definition["pre_tokenizer"] = definition["pre_tokenizer"] | {"add_prefix_space": True}
        rows = sorted(model["vocab"].values())
    elif "unk_id" in model:
        rows = _keep([piece for piece, _ in model["vocab"]], model["unk_id"], shares)
        model |= {"vocab": [model["vocab"][row] for row in rows], "unk_id": 0}
    else:
        old_ids = model["vocab"]
        pieces = sorted(old_ids, key=old_ids.get)
        kept = [pieces[at] for at in _keep(pieces, pieces.index(model["unk_token"]), shares)]
        model["vocab"] = {piece: index for index, piece in enumerate(kept)}
        rows = [old_ids[piece] for piece in kept]
    stored = json.dumps(definition, ensure_ascii=False)
    vocabulary = SubwordVocabulary(stored, stop_words)
    if standalone := _standalone(vocabulary, texts):
        vocabulary = SubwordVocabulary(stored, stop_words, standalone)
    return vocabulary, rows


def _standalone(vocabulary: SubwordVocabulary, texts: list[list[str]]) -> set[str]:
    """Find the subwords of the texts that would be unknown: their digits, or else their signs."""
    found: set[str] = set()
    for ids in map(vocabulary.look_up, texts):
        if not vocabulary.knows_any(ids):
            pieces = [vocabulary.words[each] for each in ids if each >= len(RESERVED)]
            found.update([each for each in pieces if each[-1].isdigit()] or pieces)
    return found


def _script_shares(words: Iterable[str]) -> dict[str, float]:
    scripts: Counter[str] = Counter()
    for word, count in Counter(words).items():
        for script in _scripts_of(word) if word != NUMBER else ():
            scripts[script] += count
    return {script: count / scripts.total() for script, count in scripts.items()}


def _keep(pieces: list[str], unknown: int, shares: dict[str, float]) -> list[int]:
    room = {
        script: _SUBWORDS_OF_A_MAIN_SCRIPT if share >= _MAIN_SHARE else _SUBWORDS_OF_ANOTHER
        for script, share in shares.items()
    }
    kept = [unknown]
    for row, piece in enumerate(pieces):
        scripts = _scripts_of(piece)
        # Texts are lower-cased before they are split, so a piece with a capital is never used.
        if row == unknown or not scripts <= room.keys() or piece != piece.lower():
            continue
        for script in scripts:
            room[script] -= 1
        if len(piece.lstrip(_WORD_MARKS)) == 1 or all(room[script] >= 0 for script in scripts):
            kept.append(row)
    return kept


def _scripts_of(word: str) -> set[str]:
    return set(map(_script_of, filter(str.isalpha, word)))


@cache
def _script_of(letter: str) -> str:
    """A letter's Unicode name begins with its script, such as LATIN or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]
