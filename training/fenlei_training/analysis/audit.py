"""Finds rows worth a second look: likely wrong labels, conflicts, duplicates and overlap."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import torch

from fenlei.bundle import TokenizerSettings
from fenlei.inference.engine import Floats
from fenlei.progress import track
from fenlei.tables.labelled import Labelled
from fenlei.tables.table import Cells
from fenlei.tokenizer import Tokenizer
from fenlei_training.architectures.blend.fitting import USUAL_SHARES
from fenlei_training.architectures.blend.network import BlendSettings
from fenlei_training.architectures.blend.wide.features import Features
from fenlei_training.architectures.blend.wide.linear import Linears
from fenlei_training.data.dataset import check_labels, share_words
from fenlei_training.data.splitting import deal_folds
from fenlei_training.data.tasks import MultiLabel, Positions, Task
from fenlei_training.data.vocabulary import build_vocabulary, count_words
from fenlei_training.fitting.calibration import Calibrator

logger = logging.getLogger(__name__)

HEADER = ["line", "problem", "text", "label", "suggested", "doubt", "same_as"]
_FOLDS = 5
# This regularises more than training does, so that the SVM does not memorise wrong labels.
_SVM_C = 0.2
# Multi-label scores are seldom confident, so a label needs a higher doubt to be listed.
_LEAST_DOUBT, _LEAST_DOUBT_AMONG_SEVERAL = 0.5, 0.9
_MOST_LINES_NAMED = 5


def audit_rows(rows: Labelled, test: Labelled | None) -> list[Cells]:
    """Return the rows to check, with the columns of `HEADER` and the most doubtful label first."""
    check_labels(Counter(label for own in rows.label_sets for label in own), rows)
    tokenizer = Tokenizer(TokenizerSettings(spaced_numbers=True))
    words = list(share_words(map(tokenizer.words, rows.texts)))
    keys = ["".join(each) for each in words]
    copies, in_test = defaultdict(list), defaultdict(list)
    for at, key in enumerate(keys):
        copies[key].append(at)
    for text, line in zip(test.texts, test.lines, strict=True) if test else ():
        in_test["".join(tokenizer.words(text))].append(line)
    conflicts = {
        key
        for key, own in copies.items()
        if len({frozenset(rows.label_sets[at]) for at in own}) > 1
    }
    doubts = list(_doubts(rows, words))
    separator = rows.separator or ","
    counts: Counter[str] = Counter()
    sheet: list[Cells] = []
    for at in sorted(range(len(keys)), key=lambda at: -doubts[at][0]):
        key, (doubt, suggested) = keys[at], doubts[at]
        found = {
            "likely wrong label": suggested is not None,
            "conflicting duplicate": bool(key) and key in conflicts,
            "duplicate": bool(key) and key not in conflicts and copies[key][0] != at,
            "also in test": bool(key) and key in in_test,
            "no text": not key,
        }
        if problems := [name for name, is_found in found.items() if is_found]:
            counts.update(problems)
            same = [
                f"line {rows.lines[each]}" for each in copies[key][:_MOST_LINES_NAMED] if each != at
            ]
            same += [f"test line {line}" for line in in_test.get(key, [])[:_MOST_LINES_NAMED]]
            labels = (separator.join(each) for each in (rows.label_sets[at], suggested or ()))
            cells: Cells = [
                rows.texts[at],
                *labels,
                round(doubt, 4),
                ", ".join(same) if key else "",
            ]
            sheet.append([rows.lines[at], "; ".join(problems), *cells])
    summary = ", ".join(f"{name}: {count:,}" for name, count in counts.items()) or "nothing found"
    logger.info("Audited %s rows; %s", f"{len(keys):,}", summary)
    return sheet


def _doubts(rows: Labelled, words: list[list[str]]) -> Iterator[tuple[float, list[str] | None]]:
    """Yield each row's doubt and, if its labels are likely wrong, the suggested labels."""
    names = rows.label_names
    position = {label: at for at, label in enumerate(names)}
    labels: list[Positions] = [tuple(position[label] for label in own) for own in rows.label_sets]
    scores, is_judged = _out_of_fold(words, labels, len(names), rows.is_multi)
    for own, row, judged in zip(labels, scores, is_judged, strict=True):
        if rows.is_multi:
            has = np.isin(np.arange(len(names)), list(own))
            errors = np.abs(has - row)
            doubt, least = errors.max(), _LEAST_DOUBT_AMONG_SEVERAL
            suggested = np.flatnonzero(has ^ (errors > least)).tolist()
        else:
            doubt, least, suggested = 1 - row[min(own)], _LEAST_DOUBT, [int(row.argmax())]
        if not judged:
            yield 0.0, None
        else:
            is_wrong = doubt > least and set(suggested) != set(own)
            yield float(doubt), [names[at] for at in suggested] if is_wrong else None


def _out_of_fold(
    words: list[list[str]], labels: list[Positions], count: int, is_multi: bool
) -> tuple[Floats, list[bool]]:
    """Score rows by cross-validation, keeping copies in one fold. Also say which got a score."""
    settings, kind = BlendSettings(), MultiLabel if is_multi else Task
    vocabulary = build_vocabulary(count_words(words), Counter(), [], (), settings)
    texts = list(map(vocabulary.look_up, words))
    folds = deal_folds(words, labels, _FOLDS)
    parts = np.zeros((2, len(texts), count), np.float32)
    is_judged = np.zeros(len(texts), bool)
    for fold in track(range(_FOLDS), "Auditing"):
        train, held = (
            [at for at, own in enumerate(words) if own and (folds[at] == fold) == side]
            for side in (False, True)
        )
        seen = {
            label: at for at, label in enumerate(sorted({e for at in train for e in labels[at]}))
        }
        if len(seen) < 2 or not held:
            continue
        own_texts, own_labels = (
            [texts[at] for at in train],
            [tuple(seen[e] for e in labels[at]) for at in train],
        )
        features = Features(vocabulary, own_texts, settings.window, count)
        linears = Linears(features, own_texts, own_labels, kind(own_labels, len(seen)))
        bags = features.count([texts[at] for at in held])
        for part, linear in zip(parts, (linears.svm(_SVM_C, seed=0), linears.bayes()), strict=True):
            logits = linear.logits(bags)
            part[held] = logits.min()
            part[np.ix_(held, list(seen))] = logits
        is_judged[held] = [
            seen.keys() >= set(labels[at]) and vocabulary.knows_any(texts[at]) for at in held
        ]
    task = kind(labels, count)
    stacked, shares = torch.from_numpy(parts), [USUAL_SHARES["svm"], USUAL_SHARES["bayes"]]
    calibration, shares = Calibrator(task, task.targets(labels), torch.arange(len(texts))).mix(
        [*stacked], shares
    )
    mixed = calibration.apply(stacked.permute(1, 2, 0) @ torch.tensor(shares))
    return task.scores(mixed).numpy(), is_judged.tolist()
