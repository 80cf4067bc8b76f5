"""Makes messages name Python's arguments where a Python caller will read them.

Messages are written once, for the command line. An option and its argument share a name, so
`--label-separator ','` becomes `label_separator=','`.
"""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fenlei.errors import FenleiError

# The `fenlei` command sets this, because it calls the same public functions.
is_command_line = False

_SWITCHES = ("overwrite", "single-label")
_OTHER_NAMES = {
    "--text-column": "`texts`",
    "--label-column": "`labels`",
    "repeat --label-column": "use `TextClassifier`",
    "--labels": "`label_names`",
    "--test": "`evaluate`",
}
# A user's own text is always quoted, and stays as it is.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUES = "none|fast|normal|best|cpu|cuda|blend|cascade|transformer|skip-gram|rjieba|paper|default"
_OPTION = re.compile(
    rf"{_QUOTED}|(?P<other>{'|'.join(_OTHER_NAMES)})(?![\w-])"
    rf"|(?<![\w-])--(?P<name>[a-z][a-z-]*)(?: (?P<value>{_QUOTED}|(?:{_VALUES})\b))?"
)
_is_python_call = ContextVar("is_python_call", default=False)


def with_argument_names(message: str) -> str:
    def rename(found: re.Match[str]) -> str:
        if not found["name"]:
            return _OTHER_NAMES.get(found["other"], found[0])
        name, value = found["name"].replace("-", "_"), found["value"]
        if found["name"] in _SWITCHES:
            return f"`{name}=True`"
        if value is None:
            return f"`{name}`"
        return f"`{name}={value!r}`" if value[0].isalpha() else f"`{name}={value}`"

    return _OPTION.sub(rename, message)


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Decorate a public function, so that its errors and log lines name no option."""
    if is_command_line:
        yield
        return
    # A logger's filter does not see its children's records, so each module's logger gets it.
    for module in list(sys.modules):
        if module.partition(".")[0] in ("fenlei", "fenlei_training"):
            logging.getLogger(module).addFilter(_rename_in_record)
    token = _is_python_call.set(True)
    try:
        yield
    except FenleiError as error:
        error.args = (with_argument_names(str(error)),)
        raise
    finally:
        _is_python_call.reset(token)


def _rename_in_record(record: logging.LogRecord) -> bool:
    if _is_python_call.get():
        record.msg, record.args = with_argument_names(record.getMessage()), ()
    return True
