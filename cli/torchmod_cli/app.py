"""The commands put together."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from .commands import verify_commands
from .commands.apply import apply
from .commands.check import check
from .commands.rules import rules
from .commands.usage import Command, examples
from .terminal.console import say

app = typer.Typer(
    no_args_is_help=True,
    epilog=examples(
        ("List what is wrong in the current folder", "check"),
        ("Fix it, and show that it still trains", "apply --verify"),
    ),
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_EXAMPLES = {
    "apply": examples(
        ("See what would change", "apply --dry-run"),
        (
            "Run the scripts, rewrite the files, and describe it for a pull request",
            "apply --verify --report pr.md",
        ),
    ),
    "check": examples(
        ("List the findings in a folder, one line each", "check src --format concise"),
        ("Check only what a branch has changed", "check --since origin/main"),
    ),
    "verify": examples(
        ("Find the scripts, and show the results as a web page", "verify --report report.html"),
        (
            "Use your own command and environment",
            'verify --run "train.py --epochs 1" --python .venv/bin/python',
        ),
    ),
    "run": examples(
        ("Try a script as on a GPU, on a machine that has none", "run --device emulated train.py --epochs 1"),
        ("List every line that mixes CPU and GPU tensors", "run --keep-going train.py"),
    ),
    "rules": examples(("List them all", "rules"), ("Read what one changes, and why", "rules cuda-call")),
}
for command in (apply, check, verify_commands.verify, verify_commands.run, rules):
    # What follows the script of `run` is the script's own.
    settings = {"allow_interspersed_args": command is not verify_commands.run}
    app.command(cls=Command, epilog=_EXAMPLES[command.__name__], context_settings=settings)(command)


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

    You need no GPU for that. `torchmod COMMAND --help` explains each command.
    """
