"""The commands put together."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from .commands import verify_commands
from .commands.apply import apply
from .commands.check import check
from .commands.rules import rules
from .terminal.console import say

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(apply)
app.command()(check)
app.command()(verify_commands.verify)
app.command(context_settings={"allow_interspersed_args": False})(verify_commands.run)
app.command()(rules)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(sys.stdout, f"torchmod {metadata.version('torchmod')}")
        raise typer.Exit


@app.callback()
def _torchmod(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Rewrite legacy PyTorch code to run on any device, and verify each rewrite on the CPU and the GPU.

    \b
      torchmod apply PATH --dry-run
      torchmod apply PATH --verify --run "train.py --epochs 1"
    """
