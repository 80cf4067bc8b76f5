"""Chooses the encoding of a user's file."""

import codecs
import io
import logging
import re
from collections.abc import Iterable
from functools import partial
from itertools import chain, filterfalse
from typing import IO

from chardetng_py import EncodingDetector

from fenlei.errors import DataError, SettingError, quoted

logger = logging.getLogger(__name__)

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DETECTED = ("UTF-8", "gb18030", "Big5", "windows-1252")
# Under these names, Windows saves more characters than Python's codecs of the same name decode.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "big5": "cp950"}
_SAMPLE_BYTES = 2**21
# This finds a character in UTF-8, or a run of characters in GBK or Big5.
_find_multi_byte = re.compile(
    rb"[\xc2\xc3][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}|[\xb0-\xfe]{4}|(?:[\xa4-\xf9][@-\xfe]){4}"
).search

REMEDY = (
    'Save the file as UTF-8, which Excel calls "CSV UTF-8", or name a table\'s encoding with '
    "--encoding, such as gbk, big5, windows-1252 or utf-16-le."
)


def marked_encoding(start: bytes) -> str | None:
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)


def choose_encoding(pieces: Iterable[bytes], declared: str | None, where: str) -> str:
    """`pieces` are the file's bytes in order. A byte-order mark overrides `declared`."""
    pieces = iter(pieces)
    first = next(pieces, b"")
    name = marked_encoding(first) or declared or _detect(first, pieces, where)
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise SettingError(f"--encoding {quoted(name)} is not an encoding. {REMEDY}") from None
    codec = codecs.lookup(name).name
    if codec != "utf-8":
        logger.info("Reading %s as %s", where, name)
    return _SUPERSETS.get(codec, codec)


def is_utf8(file: IO[bytes]) -> bool:
    """A NUL byte is valid UTF-8, but it is the sign of UTF-16."""
    file.seek(0)
    pieces = codecs.iterdecode(iter(partial(file.read, _SAMPLE_BYTES), b""), "utf-8")
    try:
        return not any("\0" in piece for piece in pieces)
    except UnicodeError:
        return False


def _detect(first: bytes, others: Iterable[bytes], where: str) -> str:
    # In UTF-16, a NUL byte stands beside each ASCII character, the line's end included.
    first_line = first[: first.find(b"\n") + 2 if b"\n" in first else None]
    if len(re.findall(rb"[^\0]\0", first_line)) > 1:
        raise DataError(f"{where} is not text, or is UTF-16 with no byte-order mark. {REMEDY}")
    sample = bytearray()
    for piece in filterfalse(bytes.isascii, chain([first], others)):
        sample += piece
        if len(sample) > _SAMPLE_BYTES:
            break
    detector = EncodingDetector()
    detector.feed(bytes(sample), last=False)
    # The hint favours Western text. Without it, English with a "£" is taken for Polish.
    name: str = detector.guess(tld=b"uk", allow_utf8=True)
    if name not in _DETECTED:
        raise DataError(f"{where} is not UTF-8, and may be {name}. {REMEDY}")
    # Nearly any bytes are valid Windows-1252, so strict decoding would not notice.
    if name == "windows-1252" and _find_multi_byte(sample):
        raise DataError(f"{where} mixes encodings, or is too short to tell. {REMEDY}")
    return name


def error_handler(encoding: str) -> str:
    """Decode strictly, but accept the byte that Windows writes for a euro sign in GBK."""
    return "gbk-euro" if encoding == "gb18030" else "strict"


def _decode_euro(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.object[error.start] == 0x80:
        return "€", error.start + 1
    raise error


codecs.register_error("gbk-euro", _decode_euro)
