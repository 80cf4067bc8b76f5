"""Limits the size of tables, since a small compressed file can unpack to any size."""

from fenlei.errors import DataError

MOST_BYTES = 2**30
MOST_CELL_CHARACTERS = 10_000_000
# A cell with more bytes than this has too many characters, whatever they are.
MOST_CELL_BYTES = 4 * MOST_CELL_CHARACTERS
MOST_LABELLED_ROWS = 20_000_000
_MOST_CELLS = 50_000_000


def check_bytes(size: int, where: str) -> None:
    if size > MOST_BYTES:
        raise DataError(f"{where} holds more than 1 GB when unpacked. Split it into smaller files.")


def cell_too_long(where: str) -> DataError:
    return DataError(
        f"{where} has a cell or a line of more than {MOST_CELL_CHARACTERS:,} characters. "
        "Shorten or remove it."
    )


def check_cell_lengths(cells: list[str], where: str) -> None:
    if max(map(len, cells), default=0) > MOST_CELL_CHARACTERS:
        raise cell_too_long(where)


def check_cell_count(count: int, where: str) -> None:
    if count > _MOST_CELLS:
        raise DataError(
            f"{where} spans {count:,} cells; the limit is {_MOST_CELLS:,}. "
            "Delete stray cells far from the table, or split it."
        )
