"""Reads a folder that has a subfolder for each label and a file for each text."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path

from fenlei.errors import DataError, listed, quoted
from fenlei.tables.encodings import choose_encoding, marked_encoding
from fenlei.tables.files import decode_lines, open_unpacked
from fenlei.tables.limits import MOST_CELL_BYTES, cell_too_long, check_bytes, check_cell_lengths
from fenlei.tables.table import Row, Table

logger = logging.getLogger(__name__)

_START_BYTES = 2**14


def read_folders(root: Path, declared: str | None) -> Table:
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
    warnings = []
    if left_out:
        names = listed([each.as_posix() for each in left_out], most=5)
        warnings.append(f"Skipped {len(left_out)} file(s) that are not a label's texts: {names}")
        logger.warning("%s", *warnings)
    check_bytes(sum((root / each).stat().st_size for each in taken), where)
    # One short text is too little to detect an encoding from, so the files share one.
    contents = (_read(root / each) for each in taken)
    unmarked = (each + b"\n" for each in contents if not marked_encoding(each))
    encoding = choose_encoding(unmarked, declared, where)

    def rows() -> Iterator[Row]:
        size = 0
        for number, each in enumerate(taken, 1):
            content, name = _read(root / each), quoted(root / each)
            check_bytes(size := size + len(content), where)
            own = marked_encoding(content) or encoding
            text = "".join(decode_lines(io.BytesIO(content), own, -1, name)).rstrip("\r\n")
            check_cell_lengths([text], name)
            yield number, [each.as_posix(), text, each.parts[0]]

    return Table(where, ["file", "text", "label"], rows(), len(taken), warnings=warnings)


def _read(path: Path) -> bytes:
    with open_unpacked(path) as file:
        # Asking for the limit at once would allocate that much for every small file.
        content = file.read(_START_BYTES)
        if len(content) == _START_BYTES:
            content += file.read(MOST_CELL_BYTES)
    if len(content) > MOST_CELL_BYTES:
        raise cell_too_long(quoted(path))
    return content
