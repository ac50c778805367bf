"""The `fernery` command. Each command imports what it needs when run, so `--help` is instant."""

import typer

from fernery.cli import demo, offline, running
from fernery.cli.terminal import plain_failures

app = typer.Typer(
    help="Learn local binary image descriptors with decision trees and ferns, on a CPU.",
    epilog="Settings come from FERNERY_* environment variables: see docs/settings.md.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

for _command in (running.serve, running.worker, running.copy, demo.demo):
    app.command(rich_help_panel="The service")(plain_failures(_command))
for _command in (offline.train, offline.encode, offline.codes, offline.fit, offline.predict):
    app.command(rich_help_panel="On files, without a service")(plain_failures(_command))
