"""The options of the commands that run code."""

from enum import StrEnum
from typing import Annotated

import typer

from torchmod.verify import DEFAULT_BUDGET, DEFAULT_STEPS, DEFAULT_TIMEOUT


class Cuda(StrEnum):
    auto = "auto"
    real = "real"
    emulated = "emulated"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"
    emulated = "emulated"
    emulated_mps = "emulated-mps"


Run = Annotated[
    list[str] | None,
    typer.Option(
        "--run",
        metavar="COMMAND",
        help='A command to run in PATH: "train.py --epochs 1", "python -m pkg.train", "bash train.sh" or '
        '"pytest tests". Repeatable. With "short:" before it, loops are cut and what it lacks is made up. '
        "[default: find the project's scripts]",
    ),
]
CudaChoice = Annotated[
    Cuda | None,
    typer.Option(
        "--cuda",
        help="Use a real CUDA GPU, or one emulated on the CPU. [default: auto, a real one if there is one]",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option(
        "--steps",
        metavar="N",
        help=f"Stop each run after this many training steps. [default: {DEFAULT_STEPS}]",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout", metavar="SECONDS", help=f"The time limit of each run. [default: {DEFAULT_TIMEOUT:g}]"
    ),
]
Budget = Annotated[
    float | None,
    typer.Option(
        "--budget",
        metavar="SECONDS",
        help=f"The time limit of all runs together. [default: {DEFAULT_BUDGET:g} when scripts are found]",
    ),
]
NoScripts = Annotated[
    bool,
    typer.Option("--no-scripts", help="Do not look for scripts; build and run the project's nn.Modules."),
]
Python = Annotated[
    str | None,
    typer.Option(
        "--python",
        metavar="EXE",
        help="The interpreter that runs your code. It needs torch, not torchmod. [default: torchmod's own]",
    ),
]
SyntheticData = Annotated[
    bool,
    typer.Option("--synthetic-data", help="Fill torchvision's data sets with a few made-up pictures."),
]
AllowWrite = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-write",
        metavar="DIR",
        help="Runs write only to a scratch copy. Let them write to this folder too, such as a cache of "
        "downloads. Repeatable.",
    ),
]
MinVerified = Annotated[
    float | None,
    typer.Option(
        "--min-verified",
        metavar="PERCENT",
        help="Exit with 1 unless the runs show this share of the rewrites right. [default: 0]",
    ),
]
