"""The commands that run the service or look after its data."""

import gc
import signal
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fernery.cli.terminal import progress_bar
from fernery.errors import InvalidInputError, UnavailableError

if TYPE_CHECKING:
    from fernery.settings import Settings

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="Where the database and files are kept.",
        show_default="FERNERY_DATA_DIR, or fernery-data",
    ),
]


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Off loopback, an API key is required.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=0, help="Training workers; 0 for the API only.")] = 1,
) -> None:
    """Migrate the database, then run the API, the web page and the workers."""
    gc.disable()  # until all is loaded: collecting would find nothing, and slow the start
    settings = _start(data_dir)
    with _bind(host, port) as bound:
        # uvicorn raises the signal again once it has drained; leaving this way stops the workers.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

        from fernery.service.setup import migrate
        from fernery.service.supervisor import supervise

        migrate(settings)
        with supervise(settings, workers):
            from fernery.api.access import with_key_for
            from fernery.api.server import run_api

            run_api(with_key_for(bound.getsockname()[0], settings), bound)


def worker(data_dir: DataDir = None) -> None:
    """Run jobs from a database that is shared with one or more APIs."""
    settings = _start(data_dir)

    from fernery.service.worker import run_worker

    run_worker(settings)


def copy(
    to: Annotated[Path | None, typer.Argument(help="A new data folder to copy into.")] = None,
    to_database_url: Annotated[
        str | None, typer.Option(help="An empty database to copy into.")
    ] = None,
    to_blob_url: Annotated[str | None, typer.Option(help="A blob store to copy into.")] = None,
    data_dir: DataDir = None,
) -> None:
    """Copy the registry and its files, even while serving: a backup, or a move to PostgreSQL."""
    if to is None and not (to_database_url and to_blob_url):
        raise InvalidInputError("Give a folder, or both --to-database-url and --to-blob-url.")
    source = _start(data_dir)

    from pydantic import SecretStr

    from fernery.service.backup import copy_registry

    places = {
        "data_dir": to or source.data_dir,
        "database_url": SecretStr(to_database_url) if to_database_url else None,
        "blob_url": to_blob_url,
    }
    with progress_bar("Copying") as progress:
        report = copy_registry(source, source.model_copy(update=places), progress)
    typer.echo(
        f"Copied {report.datasets} datasets, {report.descriptors} descriptors, "
        f"{report.classifiers} classifiers and {report.jobs} jobs, with {report.bytes:,} bytes."
    )


def read_settings(data_dir: Path | None = None) -> "Settings":
    from pydantic import ValidationError

    from fernery.settings import Settings

    try:
        return Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as failure:
        fault = failure.errors()[0]
        raise InvalidInputError(
            f"FERNERY_{str(fault['loc'][0]).upper()}: {fault['msg']}."
        ) from None


def _start(data_dir: Path | None) -> "Settings":
    from fernery.logs import configure_logging

    settings = read_settings(data_dir)
    configure_logging(settings.log_level)
    return settings


def _bind(host: str, port: int) -> socket.socket:
    """Before anything slow, so that a taken port is reported at once."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((host, port))
    except OSError as failure:
        bound.close()
        raise UnavailableError(
            f"Cannot listen on {host} port {port}: {failure.strerror}. "
            "Choose another with --port or --host."
        ) from None
    return bound
