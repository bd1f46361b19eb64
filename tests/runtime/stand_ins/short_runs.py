"""Fits a script as a `short:` command, without the runs that would then be compared."""

import sys
from textwrap import dedent
from typing import NamedTuple

from verify.planting import Edit, plant, write

from torchmod.runtime.protocol import Absent, StandIn
from torchmod.verify.execution.commands import parse_command
from torchmod.verify.execution.lanes import Lane, Lanes
from torchmod.verify.execution.runs import Progress, Runner
from torchmod.verify.execution.scratch_copy import scratch_copy
from torchmod.verify.execution.server_client import borrowed_server
from torchmod.verify.scripts.fitting import first_try, fit
from torchmod.verify.verdicts.replanning import Planning


class Outcome(NamedTuple):
    error: str | None
    printed: list[str]
    stand_ins: list[str]
    absent: list[str]


def run_short(root, code, files=None, command="main.py"):
    for name, text in (files or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text))
    write(root, code)
    patch = plant(root, Edit("from torch import nn\n", "from torch import nn\n")).only(())
    with borrowed_server(sys.executable, ()) as server, scratch_copy(root, []) as copy:
        runner = Runner(Lanes(Lane(server, copy), None), (), 50, 30, Progress())
        fixture = parse_command(f"short: {command}", root, sys.executable)
        planning = Planning(patch, print)
        trace = fit(runner, first_try(runner, fixture, planning, ()), planning).run.trace
    printed = [event.leaves[0].text.strip() for _, event in trace.channels.get(("main", "printed"), ())]
    crash = trace.ending.crash
    return Outcome(
        crash.error if crash else None if trace.survived else trace.ending.how,
        printed,
        list(dict.fromkeys(each.text for each in trace.all(StandIn))),
        [each.path.removeprefix(f"{root}/") for each in trace.all(Absent)],
    )
