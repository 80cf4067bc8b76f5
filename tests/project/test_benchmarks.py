import gzip
import sys

from tests.helpers.paths import ROOT
from tests.helpers.samples import write_reviews
from tests.helpers.servers import run

STUDIES = """
vectors = { english = [], chinese_from = ["reviews", "absent"] }
ablations = { mwmpcnn = { "maximum only" = { pooling = "max" } } }

[[studies]]
architecture = "mwmpcnn"
data = "reviews"
settings = { epochs = 3, vector_width = 16, filters = 8 }
published = "12.3"

[[studies]]
architecture = "iablstm"
data = "absent"
"""


def test_the_papers_table_is_made_from_any_folder_and_resumes(tmp_path):
    (tmp_path / "reviews").mkdir()
    for seed, (split, rows) in enumerate([("train", 400), ("test", 50)]):
        content = write_reviews(tmp_path / "rows", rows, seed).read_bytes()
        (tmp_path / f"reviews/{split}.tsv.gz").write_bytes(gzip.compress(content))
    (tmp_path / "studies.toml").write_text(STUDIES, "utf-8")

    def table(*stages):
        files = ("--studies", tmp_path / "studies.toml", "--results", tmp_path / "results.jsonl")
        files += ("--cache", tmp_path / "cache", "--workers", 1)
        program = [sys.executable, "-m", "benchmarks.accuracy.papers"]
        done = run(tmp_path, tmp_path, *files, "--stages", *stages, program=program, cwd=ROOT)
        assert done.returncode == 0, done.stderr
        return [
            [cell.strip() for cell in line.split("|")[1:-1]]
            for line in done.stdout.splitlines()[2:]
        ]

    ((model, data, recipe, _, test, svm, published, *_),) = table("default")
    assert (model, data, recipe, published) == ("`mwmpcnn`", "reviews", "default", "12.3")
    assert float(test) > 50 and float(svm) > 95
    rows = table("default", "paper", "ablations", "seeds")
    assert [row[0] for row in rows] == ["`mwmpcnn`", "`mwmpcnn`", "`mwmpcnn` maximum only"]
    assert all("3 seeds" in row[4] for row in rows)
    assert len((tmp_path / "results.jsonl").read_bytes().splitlines()) == 1 + 3 * 3
