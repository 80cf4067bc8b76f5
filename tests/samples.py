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


def labelled(rows):
    texts, labels = map(list, zip(*rows, strict=True))
    return Labelled(texts, labels, list(range(2, len(rows) + 2)), ["text"], "label")


def write_rows(path, rows):
    lines = ["text\tlabel", *map("\t".join, rows)]
    path.write_text("\n".join(lines) + "\n", "utf-8")
    return path


def write_reviews(path, rows, seed=0):
    return write_rows(path, make_reviews(rows, seed))
