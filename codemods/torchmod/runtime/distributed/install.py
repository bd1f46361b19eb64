"""Sets a process up for `torch.distributed`. In a short run, one rank stands in for all."""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..isolation.guard import Guard
from ..protocol import LIKELY, Retry, StandIn
from ..short.choices import Choices
from .launcher import replace_agent
from .ranks import Ranks, variables

_LAUNCHED = "started as by torchrun"
_LACKS_LAUNCHER = re.compile(r"\b((LOCAL_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT))\b")


def prepare_distributed(choices: Choices, guard: Guard) -> None:
    if not torch.distributed.is_available():
        return
    job, is_short = choices.job, choices.job.choices is not None

    def goes_alone(count: int) -> bool:
        if is_short and count > 1:
            choices.announce(StandIn(f"torchrun: one process in place of {count}"))
        return is_short

    Ranks(job, choices.recorder, guard, choices.stop)
    replace_agent(job, goes_alone)
    if is_short:
        _stand_in_for_launcher(choices)
        _spawn_in_place()


def _stand_in_for_launcher(choices: Choices) -> None:
    """A found script is started by its name. One that then misses torchrun's variables gets them."""
    key = f"{_LAUNCHED}: {choices.job.file}"

    def advise(error: BaseException | None) -> Iterator[Retry]:
        if error and "RANK" not in os.environ and _LACKS_LAUNCHER.search(str(error)):
            yield Retry({key: True}, LIKELY)

    choices.advise(advise)
    if choices.get(key):
        os.environ.update(variables(0, 1))
        choices.announce(StandIn("torchrun: a group of one process"))


def _spawn_in_place() -> None:
    """Only the first process is fitted, so a single worker runs there."""
    module = sys.modules["torch.multiprocessing.spawn"]
    start: Callable[..., Any] = module.start_processes

    @functools.wraps(start)
    def start_processes(
        fn: Callable[..., Any], args: Any = (), nprocs: int = 1, join: bool = True, *rest: Any, **options: Any
    ) -> Any:
        if nprocs != 1 or not join:
            return start(fn, args, nprocs, join, *rest, **options)
        fn(0, *args)
        return None

    vars(module)["start_processes"] = vars(torch.multiprocessing)["start_processes"] = start_processes
