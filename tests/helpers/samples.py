"""Made-up reviews in both languages, in which one word decides the label."""

import random

from fenlei.tables.labelled import Labelled

DECIDING = {
    "food": (["酸菜鱼", "米饭", "好吃", "很好"], ["noodles", "tasty", "soup"]),
    "delivery": (["快递", "骑手", "迟到"], ["courier", "late", "parcel"]),
    "device": (["电脑", "屏幕", "键盘"], ["laptop", "screen", "abc123"]),
}
FILLER = (
    ["今天", "我们", "这个", "觉得", "真的", "非常", "还是", "已经", "朋友", "，"],
    ["today", "we", "this", "think", "really", "very", "still", "the", "friend", "?", "2024"],
)


def make_reviews(rows, seed=0):
    chooser = random.Random(seed)
    made = []
    for _ in range(rows):
        label, english = chooser.choice(list(DECIDING)), chooser.random() < 0.5
        words = chooser.choices(FILLER[english], k=chooser.randint(0, 9))
        words.insert(chooser.randint(0, len(words)), chooser.choice(DECIDING[label][english]))
        made.append(((" " if english else "").join(words), label))
    return made


def make_tickets(rows, seed=0):
    """Each with no label, one or two."""
    chooser = random.Random(seed)
    made = []
    for _ in range(rows):
        labels, english = (
            chooser.sample(list(DECIDING), chooser.choice([0, 1, 1, 2])),
            chooser.random() < 0.5,
        )
        words = chooser.choices(FILLER[english][:-2], k=chooser.randint(2, 9))
        for label in labels:
            words.insert(chooser.randint(0, len(words)), chooser.choice(DECIDING[label][english]))
        made.append(((" " if english else "").join(words), tuple(labels)))
    return made


def make_comments(rows, seed=0):
    """One in fifty is abuse, and its word is in more comments that are fine."""
    chooser = random.Random(seed)
    made = []
    for number in range(rows):
        is_abuse = number % 50 == 0
        words = [
            *chooser.choices(FILLER[1], k=6),
            *["idiot"] * (is_abuse or chooser.random() < 0.03),
        ]
        made.append((" ".join(chooser.sample(words, len(words))), "abuse" if is_abuse else "fine"))
    return made


def labelled(rows):
    """A tuple in place of a label makes them multi-label."""
    texts, labels = map(list, zip(*rows, strict=True))
    is_multi = isinstance(labels[0], tuple)
    sets = labels if is_multi else list(zip(labels, strict=True))
    return Labelled(texts, sets, list(range(2, len(rows) + 2)), ["text"], "label", is_multi)


def write_rows(path, rows):
    lines = [
        "text\tlabel",
        *(f"{x}\t{y if isinstance(y, str) else chr(44).join(y)}" for x, y in rows),
    ]
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def write_reviews(path, rows, seed=0):
    return write_rows(path, make_reviews(rows, seed))
