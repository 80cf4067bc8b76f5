"""`fenlei serve`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fenlei.cli.options import DeviceName
from fenlei.http.limits import Limits


def _option(name: str, meaning: str, **settings: Any) -> Any:
    """An option that is an environment variable too."""
    variable = "FENLEI_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=meaning, **settings)


def serve(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[DIR]",
            envvar="FENLEI_DIR",
            help="A model, or a folder of models. By default ./models, else the demo models.",
        ),
    ] = None,
    host: Annotated[str, _option("host", "0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, _option("port", "0 takes a free one.", min=0, max=65535)] = 8000,
    device: Annotated[DeviceName, _option("device", "auto takes CUDA when it works.")] = "auto",
    threads: Annotated[
        int | None, _option("threads", "By default, the cores that may be used.", min=1, max=1024)
    ] = None,
    default_model: Annotated[
        str | None, _option("default-model", "For requests that name none.", metavar="NAME")
    ] = None,
    cors_origin: Annotated[
        list[str] | None,
        _option(
            "cors-origin", "A web app that may call from a browser. Repeatable.", metavar="URL"
        ),
    ] = None,
    api_key_file: Annotated[
        Path | None,
        _option("api-key-file", "Holds the key that callers must send; or set FENLEI_API_KEY."),
    ] = None,
    log_format: Annotated[Literal["text", "json"], _option("log-format", "Of each line.")] = "text",
    access_log: Annotated[bool, _option("access-log", "Log a line for each request.")] = False,
    stop_delay: Annotated[
        int, _option("stop-delay", "Seconds to go on serving after SIGTERM.", min=0)
    ] = 1,
    max_body_bytes: Annotated[
        int, _option("max-body-bytes", "In a request.", min=1)
    ] = Limits.max_body_bytes,
    max_texts: Annotated[int, _option("max-texts", "In a request.", min=1)] = Limits.max_texts,
    max_text_characters: Annotated[
        int, _option("max-text-characters", "In one text.", min=1)
    ] = Limits.max_text_characters,
    max_request_characters: Annotated[
        int, _option("max-request-characters", "In a request to /classify.", min=1)
    ] = Limits.max_request_characters,
    max_attention_characters: Annotated[
        int, _option("max-attention-characters", "In a request to /attention.", min=1)
    ] = Limits.max_attention_characters,
    max_matrix_tokens: Annotated[
        int, _option("max-matrix-tokens", "In a request for a matrix.", min=1)
    ] = Limits.max_matrix_tokens,
    max_queued_characters: Annotated[
        int, _option("max-queued-characters", "In all waiting requests; more get 429.", min=1)
    ] = Limits.max_queued_characters,
    max_wait: Annotated[
        float,
        _option("max-wait", "Seconds of work that may wait for a model; more get 429.", min=0),
    ] = Limits.max_wait,
    body_timeout: Annotated[
        float, _option("body-timeout", "Seconds for a body to arrive.", min=0.1)
    ] = Limits.body_timeout,
) -> None:
    """Serve models over HTTP."""
    from fenlei.http.cors import parse_origins
    from fenlei.http.keys import read_key
    from fenlei.http.logs import configure_logs
    from fenlei.http.models import LoadedModels
    from fenlei.http.server import listen, run_server
    from fenlei.http.watching import Watcher

    configure_logs(log_format, access_log)
    key = read_key(api_key_file)
    origins = parse_origins(cors_origin or [])
    limits = Limits(
        max_body_bytes=max_body_bytes,
        max_texts=max_texts,
        max_text_characters=max_text_characters,
        max_request_characters=max_request_characters,
        max_attention_characters=max_attention_characters,
        max_matrix_tokens=max_matrix_tokens,
        max_queued_characters=max_queued_characters,
        max_wait=max_wait,
        body_timeout=body_timeout,
    )
    models = LoadedModels(limits.max_wait)
    watcher = Watcher(models, device, threads)
    with listen(host, port) as listener:
        watcher.start(folder, default_model)
        run_server(listener, models, watcher, limits, origins, key, stop_delay)
