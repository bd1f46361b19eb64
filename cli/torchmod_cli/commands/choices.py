"""The values that options take, and what they select. This loads no typer."""

import os
import sys
from enum import StrEnum
from pathlib import Path

from torchmod import TorchmodError
from torchmod.selection import Selection
from torchmod.sources.limits import MAX_FILE


class Format(StrEnum):
    text = "text"
    json = "json"


class ReportFormat(StrEnum):
    text = "text"
    concise = "concise"
    json = "json"
    github = "github"
    sarif = "sarif"
    markdown = "markdown"


class Target(StrEnum):
    cuda = "cuda"
    accelerator = "accelerator"


def selection_of(
    paths: list[str] | None,
    select: list[str] | None,
    ignore: list[str] | None,
    exclude: list[str] | None,
    target: Target | None,
    stdin_filename: Path | None,
) -> Selection:
    contents = _piped(paths or [], stdin_filename)
    return Selection(
        [] if contents else paths or ["."],
        select=selected(select),
        ignore=rule_names(ignore),
        exclude=exclude or (),
        target=target.value if target else None,
        contents=contents,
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


def rule_names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def selected(values: list[str] | None) -> list[str] | None:
    if not values:
        return None
    # An unset shell variable must not turn a check into an all-clear.
    if not rule_names(values):
        raise TorchmodError("--select names no rule; `torchmod rules` lists them")
    return rule_names(values)
