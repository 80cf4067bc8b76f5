"""Finds a table's header among its first rows, or finds that it has none."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import median_high

from fenlei.errors import DataError, listed
from fenlei.tables.columns import Columns
from fenlei.tables.table import ErrorCell, Row

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 5000
_SAMPLE_CHARACTERS = 4_000_000
_HEADER_WITHIN_ROWS = 30
_MOST_WIDE_TITLES = 3
_find_words = re.compile(r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+").findall
_find_digit = re.compile(r"\d").search

# This maps each possible separator to the first rows as it splits them, without the empty rows.
Samples = dict[str, list[Row]]


@dataclass(frozen=True)
class Layout:
    """`line` is where the header is. Without a header, it is where the first row is."""

    separator: str
    line: int
    names: list[str]
    has_header: bool = True


def count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def take_sample(rows: Iterable[Row]) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        if characters := len("".join(row[1]).strip()):
            sample.append(row)
            size += characters
        if len(sample) == SAMPLE_ROWS or size > _SAMPLE_CHARACTERS:
            break
    return sample


def find_layout(samples: Samples, columns: Columns, where: str) -> Layout:
    if not all(samples.values()):
        raise empty(where)
    header = None if columns.no_header else find_known_header(samples, columns)
    if columns.remembered_no_header and not (header and names_both(header.names, columns)):
        header, columns = None, replace(columns, no_header=True)
    # A first row such as "why is that,question" is data, though "question" is a usual name.
    if not (header and _is_certain(header.names, columns)):
        if header and count_filled(header.names) == 1 and any(map(_is_wide, samples.values())):
            header = None  # A title such as "Feedback" is not a header.
        pairs = (_as_texts_and_labels(*each, columns) for each in samples.items())
        header = next(filter(None, pairs), header)
    layout = header or _first_full_row(samples, columns, where)
    if not layout.has_header:
        logger.info("%s has no header: its rows begin at line %d", where, layout.line)
    elif layout.line > 1:
        logger.info("The header of %s is line %d; what is above it is left out", where, layout.line)
    return layout


def find_known_header(samples: Samples, columns: Columns) -> Layout | None:
    """Find the first full row that names a known column and has only titles above it."""
    candidates = sorted(
        (line, -len(cells), order, at, separator)
        for order, (separator, rows) in enumerate(samples.items())
        for at, (line, cells) in enumerate(rows[:_HEADER_WITHIN_ROWS])
        if columns.has_text_column(cells) or columns.has_label_column(cells)
    )
    found = None
    for line, _, _, at, separator in candidates:
        rows = samples[separator]
        cells = rows[at][1]
        if not _has_only_titles_above(rows, at, columns):
            continue
        # The earlier candidate may be a title, such as "Feedback", above a wider header.
        if found is None or (
            not names_both(found.names, columns)
            and _span(found.names) < _span(cells)
            and (names_both(cells, columns) or _span(found.names) == 1)
        ):
            found = Layout(separator, line, cells)
    return found


def names_both(cells: list[str], columns: Columns) -> bool:
    return (
        count_filled(cells) > 1
        and columns.has_text_column(cells)
        and columns.has_label_column(cells)
    )


def _is_certain(names: list[str], columns: Columns) -> bool:
    certain = {"text", "文本", "label", "标签", *columns.text, *columns.named_labels}
    certain = {name.casefold() for name in certain if not name.isdecimal()}
    return names_both(names, columns) or any(name.strip().casefold() in certain for name in names)


def _span(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell.strip())


def _usual_width(rows: list[Row]) -> int:
    return median_high(len(cells) for _, cells in rows)


def _is_wide(rows: list[Row]) -> bool:
    """Tell whether most rows fill several cells. After a comma in prose, there is a space."""
    return 2 * sum(count_filled(cells) > 1 and cells[1][:1] != " " for _, cells in rows) > len(rows)


def _has_only_titles_above(rows: list[Row], at: int, columns: Columns) -> bool:
    """A title is narrower than the header. A few wide rows are allowed if the header is clear."""
    (line, cells), above, below = rows[at], rows[:at], rows[at + 1 :]
    if not above:
        return True
    has_both, is_one_cell = names_both(cells, columns), count_filled(cells) == 1
    if not has_both and (not below or _usual_width(below) < len(cells)):
        return False
    wide = sum(
        is_one_cell or (count_filled(each) > 1 and _span(each) >= _span(cells)) for _, each in above
    )
    if above[-1][0] < line - 1 and (has_both or below[0][0] == line + 1):
        return wide <= _MOST_WIDE_TITLES
    return wide <= (has_both or is_one_cell)


def _as_texts_and_labels(separator: str, rows: list[Row], columns: Columns) -> Layout | None:
    """Recognise two columns with no header: the first label recurs, and texts have more words."""
    pairs = [(line, cells[:2]) for line, cells in rows if count_filled(cells) == _span(cells) == 2]
    if 2 * len(pairs) <= len(rows):
        return None
    both = [[cells[at].strip() for _, cells in pairs] for at in (0, 1)]
    label_at = int(len(set(both[1])) < len(set(both[0])))
    labels, texts = both[label_at], both[1 - label_at]
    is_data = columns.no_header or any(
        label == labels[0] and text != texts[0] for label, text in zip(labels, texts, strict=True)
    )
    label_words, text_words = (len(_find_words(" ".join(each))) for each in (labels, texts))
    if not is_data or len(set(labels)) == len(set(texts)) or text_words <= label_words:
        return None
    # Where the labels come first, a first row of one cell has no text, and is a title.
    has_title = not (label_at or columns.no_header) and _span(rows[0][1]) == 1
    names = ["text", "label"] if label_at else ["label", "text"]
    return Layout(separator, rows[has_title][0], names, has_header=False)


def _first_full_row(samples: Samples, columns: Columns, where: str) -> Layout:
    """With no known name, the separator is the one that splits most rows alike."""

    def share_split_alike(separator: str) -> float:
        rows = samples[separator]
        width = _usual_width(rows)
        return (width > 1) * sum(len(cells) == width for _, cells in rows) / len(rows)

    separator = max(samples, key=share_split_alike)
    rows = samples[separator]
    width = _usual_width(rows)
    if columns.no_header:
        numbers = [str(number) for number in range(1, width + 1)]
        return Layout(separator, rows[0][0], numbers if width > 1 else ["text"], has_header=False)
    is_wide = _is_wide(rows)
    at = next(at for at, (_, cells) in enumerate(rows) if count_filled(cells) > is_wide)
    line, names = rows[at]
    given = (*columns.text, *columns.named_labels)
    if given and all(map(str.isdecimal, given)) and _looks_like_data(names, rows[at + 1 :]):
        raise DataError(
            f"Line {line} of {where} may be data or a header: {listed(names)}. If it is data, "
            "add --no-header; if it is the header, give the columns by their names."
        )
    return Layout(separator, line, names)


def _looks_like_data(names: list[str], below: list[Row]) -> bool:
    if names[:2] == ["0", "1"] or names[:3] == ["", "0", "1"]:  # Pandas writes such headers.
        return False
    return any(
        name.strip() and (name == cell or (_find_digit(name) and _find_digit(cell)))
        for _, cells in below
        for name, cell in zip(names, cells, strict=False)
    )


def empty(where: str) -> DataError:
    return DataError(f"{where} is empty. It needs a header row, then one row for each text.")


def fit_to_header(records: Iterable[Row], width: int, where: str, remedy: str) -> Iterator[Row]:
    for number, cells in records:
        if len(cells) > width and "".join(cells[width:]).strip():
            raise DataError(
                f"Line {number} of {where} has {len(cells)} cells, and the table has {width} "
                f"columns. {remedy}"
            )
        if "".join(cells).strip() or ErrorCell in map(type, cells):
            yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
