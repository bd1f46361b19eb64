"""The arguments and options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from torchmod import TorchmodError
from torchmod.verify import DEFAULT_STEPS, DEFAULT_TIMEOUT


class Format(StrEnum):
    text = "text"
    json = "json"


class Cuda(StrEnum):
    auto = "auto"
    real = "real"
    emulated = "emulated"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    emulated = "emulated"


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
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the results.")]
Run = Annotated[
    list[str] | None,
    typer.Option(
        "--run",
        metavar="COMMAND",
        help='A script and its arguments, relative to PATH: "train.py --epochs 1". Repeatable.',
    ),
]
CudaChoice = Annotated[
    Cuda | None,
    typer.Option("--cuda", help="The CUDA device. [default: auto, a real GPU if there is one]"),
]
Steps = Annotated[
    int | None,
    typer.Option(
        "--steps",
        metavar="N",
        help=f"Stop each run after this many optimizer steps. [default: {DEFAULT_STEPS}]",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout", metavar="SECONDS", help=f"The time limit of each run. [default: {DEFAULT_TIMEOUT:g}]"
    ),
]


def rule_names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def selected(values: list[str] | None) -> list[str] | None:
    if not values:
        return None
    # An unset shell variable must not turn a check into an all-clear.
    if not rule_names(values):
        raise TorchmodError("--select names no rule; `torchmod rules` lists them")
    return rule_names(values)
