"""Declares once the options that say how to read a table.

Typer makes a command's options from its signature and has no groups of options. So a command takes
one keyword parameter, `columns`, and a decorator here replaces it with the options.
"""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from fenlei.tables.columns import Columns

Command = Callable[..., None]


def _build_columns(
    *,
    text_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="The text column, by name or by number from 1. Repeat it to join several.",
        ),
    ] = None,
    label_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="The label column, by name or number. Repeat it if each label has a 0/1 column.",
        ),
    ] = None,
    label_separator: Annotated[
        str | None, typer.Option(metavar="MARK", help="Split each label cell at this mark.")
    ] = None,
    single_label: Annotated[
        bool, typer.Option("--single-label", help="Never split a label cell into several labels.")
    ] = False,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read this sheet of a workbook.")
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The table's encoding, such as gbk. By default, it is detected."
        ),
    ] = None,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The first row is data. Name the columns by number.")
    ] = False,
) -> Columns:
    from fenlei.tables.columns import Columns

    return Columns(
        text_column or (), label_column, label_separator, single_label, sheet, encoding, no_header
    )


def reads_labelled_table(command: Command) -> Command:
    """Give a command the options for reading texts and their labels."""
    return _with_options(command, _parameters(_build_columns))


def reads_table(command: Command) -> Command:
    """Give a command the options for reading texts alone."""
    options = _parameters(_build_columns)
    return _with_options(command, [option for option in options if "label" not in option.name])


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    """`Columns` is not imported yet, so that `--help` is quick."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return list(signature.parameters.values())


def _with_options(command: Command, options: list[inspect.Parameter]) -> Command:
    @functools.wraps(command)
    def run(**values: Any) -> None:
        columns = _build_columns(**{option.name: values.pop(option.name) for option in options})
        command(columns=columns, **values)

    parameters = _parameters(command)
    at = [parameter.name for parameter in parameters].index("columns")
    parameters[at : at + 1] = options
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
