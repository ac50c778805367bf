"""What commands show: progress bars, and failures in one line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib.util import find_spec

import typer

from fernery.errors import FerneryError
from fernery.learning.progress import Progress


def plain_failures(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**arguments: object) -> None:
        try:
            command(**arguments)
        except (FerneryError, OSError) as failure:
            typer.echo(f"fernery: {failure}", err=True)
            raise typer.Exit(1) from None

    return run


def unix_only(command: Callable[..., None]) -> Callable[..., None]:
    """The service relies on Unix's file locks and signals."""

    @wraps(command)
    def run(**arguments: object) -> None:
        if find_spec("fcntl") is None:
            raise FerneryError(
                "The service needs Linux or macOS: on Windows, run it in WSL or Docker. "
                "The library and the commands on files work here."
            )
        command(**arguments)

    return run


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """On standard error. Off a terminal, only the finished bar is written."""
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, stage: bar.update(task, completed=fraction, description=stage)
        bar.update(task, completed=1, description="")
