import csv
import io
import random

from tests.helpers.samples import make_reviews, write_rows


def test_audit_ranks_changed_labels_first_and_finds_conflicts_and_overlap(fenlei, tmp_path):
    rows = list(dict(make_reviews(700)).items())
    changed = random.Random(0).sample(range(len(rows)), 25)
    for at in changed:
        rows[at] = (rows[at][0], {"food": "device", "device": "delivery"}.get(rows[at][1], "food"))
    rows += [("=Soup is tasty", "food"), ("=SOUP  is tasty", "device"), ("one of a kind", "lonely")]
    test = write_rows(tmp_path / "test.tsv", [("=soup is tasty", "food")])
    sheet = list(
        csv.DictReader(
            io.StringIO(fenlei("audit", write_rows(tmp_path / "a.tsv", rows), "--test", test))
        )
    )
    assert len({int(row["line"]) - 2 for row in sheet[:26]} & {*changed}) >= 24
    by_text = {row["text"]: row for row in sheet}
    first = by_text["'=Soup is tasty"]
    assert first["problem"] == "conflicting duplicate; also in test"
    assert first["same_as"] == f"line {len(rows)}, test line 2"
    assert (by_text["'=SOUP  is tasty"]["suggested"], "one of a kind" in by_text) == ("food", False)
