"""`fenlei serve`, whose options are derived from the server's settings."""

from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand

from fenlei.errors import SettingError

_METAVARS = {"cors_origin": "URL", "default_model": "NAME"}


class ServeCommand(TyperCommand):
    """Builds the options on first use, so that `fenlei --help` does not import pydantic."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        return _build_command().make_context(*arguments, **options)


def serve() -> None:
    """Serve models over HTTP."""


def _build_command() -> Any:
    from pydantic import ValidationError

    from fenlei.serving.settings import Settings

    def run(context: typer.Context, **values: Any) -> None:
        # Defaults are left out, because a model may lower a limit that the user has not set.
        sources = {name: context.get_parameter_source(name) for name in values}
        given = {name: values[name] for name, at in sources.items() if at and at.name != "DEFAULT"}
        try:
            settings = Settings(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            option, variable = _names(str(fault["loc"][0]))
            raise SettingError(f"{option} (or {variable}) is wrong: {fault['msg']}.") from None
        from fenlei.http.server import run_server

        run_server(settings)

    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    for name, field in Settings.model_fields.items():
        if name == "api_key":  # Other users of a machine can read a command line.
            continue
        option, variable = _names(name)
        shared: dict[str, Any] = {"envvar": variable, "help": field.description}
        default = (
            typer.Argument(field.default, metavar="[DIR]", **shared)
            if name == "dir"
            else typer.Option(field.default, option, metavar=_METAVARS.get(name), **shared)
        )
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=field.annotation)
        )
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command("serve", help=serve.__doc__)(run)
    return typer.main.get_command(app)


def _names(setting: str) -> tuple[str, str]:
    return "--" + setting.replace("_", "-"), f"FENLEI_{setting.upper()}"
