"""The arguments and options that several commands share, and the files and rules that they select."""

import os
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from torchmod import TorchmodError
from torchmod.rules.registry import all_rules
from torchmod.selection import Selection
from torchmod.sources.limits import MAX_FILE

_MOST_JOBS = 8
"""By default. Each worker holds a program in memory."""


class Format(StrEnum):
    text = "text"
    json = "json"


class Target(StrEnum):
    cuda = "cuda"
    accelerator = "accelerator"
    mps = "mps"
    xpu = "xpu"


def complete_rule(incomplete: str) -> list[str]:
    """Completes the last name of a comma-separated list."""
    chosen, comma, last = incomplete.rpartition(",")
    return [chosen + comma + rule.name for rule in all_rules() if rule.name.startswith(last)]


Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PATH",
        help="Files or folders, or - for standard input. [default: the current folder]",
        show_default=False,
    ),
]
_rules_option = partial(typer.Option, metavar="RULES", autocompletion=complete_rule)
Select = Annotated[
    list[str] | None,
    _rules_option(
        "--select", help="Use only these rules, as in cuda-call,variable. `torchmod rules` lists them."
    ),
]
ExtendSelect = Annotated[
    list[str] | None,
    _rules_option("--extend-select", help="Use these rules too, such as those that are off by default."),
]
Ignore = Annotated[list[str] | None, _rules_option("--ignore", help="Leave out these rules.")]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        "--exclude",
        metavar="GLOB",
        help="Skip what matches, as in .gitignore: third_party/ or '*_old.py'. Repeatable.",
    ),
]
TargetOption = Annotated[
    Target | None,
    typer.Option(
        "--target",
        help="The GPU that new code uses: CUDA, or any kind (also spelled mps or xpu). [default: cuda]",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", metavar="N", help="The most processes to use. [default: the cores, up to 8]"
    ),
]
StdinFilename = Annotated[
    Path | None,
    typer.Option(
        "--stdin-filename",
        metavar="FILE",
        help="With - as PATH: the name of the file, by which its imports and settings are found.",
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="REF",
        help="Take only the files that have changed since this git branch or commit, such as origin/main. "
        "Uncommitted and new files count.",
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the results.")]


def processes(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise TorchmodError(f"--jobs must be at least 1, not {jobs}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return jobs or min(cores, _MOST_JOBS)


def selection_of(
    paths: list[str] | None,
    select: list[str] | None,
    extend_select: list[str] | None,
    ignore: list[str] | None,
    exclude: list[str] | None,
    target: Target | None,
    stdin_filename: Path | None,
    since: str | None = None,
) -> Selection:
    if since is not None and "-" in (paths or ()):
        raise TorchmodError("--since cannot be used with -, which reads code from standard input")
    contents = _piped(paths or [], stdin_filename)
    # An unset shell variable must not turn a check into an all-clear.
    for flag, values in {"--select": select, "--extend-select": extend_select}.items():
        if values and not _rule_names(values):
            raise TorchmodError(f"{flag} names no rule; `torchmod rules` lists them")
    return Selection(
        [] if contents else paths or ["."],
        select=_rule_names(select) if select else None,
        extend_select=_rule_names(extend_select),
        ignore=_rule_names(ignore),
        exclude=exclude or (),
        target=target.value if target else None,
        contents=contents,
        since=since,
    )


def _piped(paths: list[str], name: Path | None) -> dict[Path, bytes]:
    if "-" not in paths:
        if name:
            raise TorchmodError("--stdin-filename needs - as the path")
        return {}
    if len(paths) > 1:
        raise TorchmodError("- stands for standard input, and cannot be given with other paths")
    if sys.stdin is None:
        raise TorchmodError("standard input is closed")
    name = name or Path("-")
    # One byte over the limit is enough for it to be refused.
    return {Path(os.path.realpath(name.parent), name.name): sys.stdin.buffer.read(MAX_FILE + 1)}


def _rule_names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]
