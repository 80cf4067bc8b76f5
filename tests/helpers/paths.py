"""Where the repository and its ready-made models are."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests/format_1"
