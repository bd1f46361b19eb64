"""Joins the records of the Pythons that a command started, as if one program had done all their work."""

import re
from collections.abc import Mapping, Sequence

from torchmod.runtime.protocol import MAIN, PYTHON, Ending, Loaded, Rank, Record, Worked

_NAME = re.compile(rf"{PYTHON}\d+")


def as_one_program(files: Mapping[str, Sequence[Record]]) -> Mapping[str, Sequence[Record]]:
    """Takes and gives the records of each process, by its name.

    Those that the shell itself started become the first process, one after another. One that ran none of
    the project's code, such as pip, is a tool: like any other program, it counts only if the shell fails.
    """
    programs = sorted(name for name in files if _NAME.fullmatch(name) and not rank_of(files[name]))
    if not programs:
        return files
    joined: list[Record] = []
    endings: list[Ending] = []
    left_out: list[str] = []
    for name in programs:
        if endings and endings[-1].how not in ("finished", "steps"):
            left_out.append(name)  # Its values would be compared with those that the one before it lacks.
        elif any(map(_is_of_the_project, files[name])):
            joined += (record for record in files[name] if not isinstance(record, Ending))
            endings.append(_ending(files[name]))
    shell, last = _ending(files.get(MAIN, ())), _ending(files[programs[-1]])
    if shell.crash and last.crash and not last.exited:
        shell = last
    elif shell.crash and last.crash:
        shell = shell._replace(crash=last.crash, last_line=last.last_line or shell.last_line)
    unfinished = [ending for ending in endings if ending.how != "finished"]
    ending = (unfinished or (endings if shell.how == "finished" else []) or [shell])[-1]
    joined.append(ending._replace(used_cuda=any(_ending(records).used_cuda for records in files.values())))
    # Their names hold process numbers, which differ from run to run.
    in_order = sorted(files)
    numbers = dict.fromkeys(found for name in in_order for found in _NAME.findall(name))
    names = {found: f"{PYTHON}{number}" for number, found in enumerate(numbers, 1)}
    return {MAIN: joined} | {
        _NAME.sub(lambda found: names[found[0]], name): files[name]
        for name in in_order
        if name not in (MAIN, *programs) and name.partition(".")[0] not in left_out
    }


def rank_of(records: Sequence[Record]) -> int | None:
    """Of a process of a distributed program."""
    return next((record.number for record in records if isinstance(record, Rank)), None)


def _is_of_the_project(record: Record) -> bool:
    """A profiler runs a script without loading it as a module."""
    crash = record.crash if isinstance(record, Ending) else None
    return isinstance(record, Loaded | Worked) or bool(crash and crash.place)


def _ending(records: Sequence[Record]) -> Ending:
    return next((record for record in records if isinstance(record, Ending)), Ending("timeout"))
