"""Builds the `fenlei` command. Subcommands import lazily, so that `--help` is quick."""

import io
import logging
import signal
import sys
from importlib.metadata import distribution
from typing import Annotated

import typer

from fenlei import arguments
from fenlei.cli.evaluate import evaluate
from fenlei.cli.predict import predict
from fenlei.cli.promote import promote, rollback
from fenlei.cli.serve import ServeCommand, serve
from fenlei.errors import FenleiError


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fenlei {distribution('fenlei').version}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Turn a table of labelled Chinese or English texts into a fast HTTP classifier."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for entry in distribution("fenlei").entry_points.select(group="fenlei.commands"):
        app.command(entry.name)(entry.load())
    for command in (evaluate, predict, promote, rollback):
        app.command()(command)
    app.command(cls=ServeCommand)(serve)
    return app


def _clean_up_when_killed() -> None:
    """Exit through `finally` blocks, as Ctrl-C does. Under `nohup`, SIGHUP stays ignored."""
    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def main() -> None:
    arguments.is_command_line = True
    if sys.argv[1:2] != ["serve"]:  # The server has its own graceful shutdown.
        _clean_up_when_killed()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    for package in ("fenlei", "fenlei_training"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        sys.exit(build_app()(sys.argv[1:] or ["--help"], "fenlei", standalone_mode=False))
    except typer.TyperException as error:
        cause = error.format_message()
        stop = "" if cause.endswith((".", "?")) else "."
        print(f"Error: {cause}{stop} Add --help for the options.", file=sys.stderr)
        sys.exit(error.exit_code)
    except FenleiError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space.")
