"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from torchmod.rules.registry import all_rules
from .choices import Format, Target


def complete_rule(incomplete: str) -> list[str]:
    """Completes the last name of a comma-separated list."""
    chosen, comma, last = incomplete.rpartition(",")
    return [chosen + comma + rule.name for rule in all_rules() if rule.name.startswith(last)]


Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PATH", help="Files or folders, or - for standard input. [default: .]", show_default=False
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select",
        metavar="RULES",
        help="Use only these rules, comma-separated or repeated.",
        autocompletion=complete_rule,
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="RULES",
        help="Leave out these rules, comma-separated or repeated.",
        autocompletion=complete_rule,
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="GLOB", help="Skip what this gitignore pattern matches. Repeatable."),
]
TargetOption = Annotated[
    Target | None,
    typer.Option(
        "--target",
        help="What new code runs on: CUDA, or any accelerator (MPS, XPU; torch 2.6+). [default: cuda]",
    ),
]
StdinFilename = Annotated[
    Path | None,
    typer.Option(
        "--stdin-filename",
        metavar="FILE",
        help="With -, the file that the input stands for, for imports and settings.",
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the results.")]
