"""`perfbot serve`. It imports what it needs, so that `--help` is quick."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bot.core.errors import InputError

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address for webhooks.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65534, help="Their port.")] = 8080,
    dashboard_host: Annotated[str, typer.Option(help="The address for the pages, which have no login.")] = "127.0.0.1",
    dashboard_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the next port.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the queue, history and caches. Default: the user's data.")
    ] = None,
    worker: Annotated[bool, typer.Option("--worker", help="Only measure, for a server on the same database.")] = False,
    measure: Annotated[bool, typer.Option(help="Without it, the server leaves measuring to workers.")] = True,
) -> None:
    """Attempt as a GitHub App. The other settings are environment variables: see docs/guides/service.md."""
    if not all(map(find_spec, ("dbos", "pydantic_settings", "starlette", "uvicorn"))):
        raise InputError('serve needs the `service` extra: in a clone of perfbot, run `pip install ".[service]"`')
    if worker and not measure:
        raise InputError("a worker with --no-measure would have nothing to do")
    from platformdirs import user_data_path

    from bot.service.settings import read_settings

    settings = read_settings(data_dir or user_data_path("perfbot"), is_server=not worker, measures=measure)
    from bot.service.app import run

    run(settings, (host, port), (dashboard_host, dashboard_port or port + 1))
