"""A folder for each label, with a file for each text."""

import logging
from pathlib import Path

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.files import MOST_BYTES, read_lines, too_large
from fenlei.tables.table import Table

logger = logging.getLogger(__name__)


def read_folders(root: Path) -> Table:
    where = quoted(root)
    taken: list[Path] = []
    left_out: list[Path] = []
    for path in sorted(root.rglob("*")):
        inside = path.relative_to(root)
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in inside.parts):
            suffix = path.suffix.lower()
            is_text = suffix in ("", ".txt", ".text", ".md") or suffix[1:].isdigit()
            (taken if is_text and len(inside.parts) > 1 else left_out).append(inside)
    if not taken:
        raise DataError(
            f"{where} is a folder. Name a file, or give it a folder for each label, "
            "with a .txt file for each text."
        )
    if left_out:
        names = listed([each.as_posix() for each in left_out], most=5)
        logger.warning(
            "Skipped %d file(s) that are no text in a label's folder: %s", len(left_out), names
        )
    if sum((root / each).stat().st_size for each in taken) > MOST_BYTES:
        raise too_large(where)
    rows = (
        (number, [each.as_posix(), "".join(read_lines(root / each)).rstrip("\r\n"), each.parts[0]])
        for number, each in enumerate(taken, 1)
    )
    return Table(where, ["file", "text", "label"], rows, len(taken))
