"""Where the repository and its ready-made models are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/format_1"
# One single-label model of each architecture, by that architecture's name.
SAVED_MODELS = {
    each.parent.name: each.parent
    for each in sorted(ROOT.glob("tests/format_*/*/manifest.json"))
    if "multi-label" not in each.parent.name
}
