"""The arguments and options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from torchmod import TorchmodError


class Format(StrEnum):
    text = "text"
    json = "json"


class Target(StrEnum):
    cuda = "cuda"
    accelerator = "accelerator"


Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH", help="Files or folders. [default: .]", show_default=False),
]
Select = Annotated[
    list[str] | None,
    typer.Option("--select", metavar="RULES", help="Use only these rules, comma-separated or repeated."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="RULES", help="Leave out these rules, comma-separated or repeated."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="GLOB", help="Skip what this gitignore pattern matches. Repeatable."),
]
TargetChoice = Annotated[Target, typer.Option("--target")]
TargetOption = Annotated[
    Target | None,
    typer.Option(
        "--target",
        help="What new code runs on: CUDA, or any accelerator (MPS, XPU; torch 2.6+). [default: cuda]",
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the results.")]


def rule_names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def selected(values: list[str] | None) -> list[str] | None:
    if not values:
        return None
    # An unset shell variable must not turn a check into an all-clear.
    if not rule_names(values):
        raise TorchmodError("--select names no rule; `torchmod rules` lists them")
    return rule_names(values)
