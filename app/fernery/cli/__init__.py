"""The `fernery` command. Each command imports what it needs when run, so `--help` is instant."""

import io
import sys
from collections.abc import Callable

import typer

from fernery.cli import demo, offline, running
from fernery.cli.terminal import plain_failures, unix_only

app = typer.Typer(
    help="Learn local binary image descriptors with decision trees and ferns, on a CPU.",
    epilog="Settings come from FERNERY_* environment variables: see docs/settings.md.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


@app.callback()
def _write_utf8() -> None:
    # Windows gives redirected output a local code page, in which many names cannot be written.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(plain_failures(command))


_SERVICE: list[Callable[..., None]] = [running.serve, running.worker, running.copy, demo.demo]
_add("The service", *map(unix_only, _SERVICE))
_add("On files", offline.train, offline.encode, offline.codes, offline.fit, offline.predict)
