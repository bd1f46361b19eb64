"""Takes the place of the agent behind `torchrun`, which needs a port. torch still reads the options."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..invocation import read_invocation
from ..protocol import Job
from ..script import run_program
from ..stand_ins.imports import after_import
from .ranks import GRACE, LAUNCH, POLL, variables


def replace_agent(job: Job, alone: Callable[[int], bool]) -> None:
    """`alone` is asked with the number of processes, and says whether one is to stand in for them."""

    def change(api: ModuleType) -> None:
        agent = api.launch_agent

        def launch_agent(config: Any, entrypoint: Any, args: list[Any], **options: Any) -> Any:
            if not isinstance(entrypoint, str):
                return agent(config, entrypoint, args, **options)
            if "OMP_NUM_THREADS" not in job.environment:
                os.environ.pop("OMP_NUM_THREADS", None)  # With torchrun's, a rank could not be a fork.
            count = 1 if alone(config.nproc_per_node) else config.nproc_per_node
            _launch([entrypoint, *map(str, args)], count, config.min_nodes)
            return {}

        vars(api)["launch_agent"] = launch_agent

    after_import("torch.distributed.launcher.api", change)


def _launch(command: list[str], count: int, nodes: int) -> None:
    if nodes > 1:
        raise SystemExit(f"this command needs {nodes} machines; verify it with --nnodes 1")
    commands = [[word.replace("${local_rank}", str(rank)) for word in command] for rank in range(count)]
    if count == 1 and command[0] == sys.executable:
        os.environ.update(variables(0, 1))
        del sys.path[0]  # The launcher's.
        run_program(*read_invocation(commands[0][1:])[1:])
        return
    shared = os.environ | {LAUNCH: str(os.getpid())}
    ranks = [subprocess.Popen(commands[rank], env=shared | variables(rank, count)) for rank in range(count)]
    while None in (codes := [rank.poll() for rank in ranks]) and not any(codes):
        time.sleep(POLL)
    deadline = time.monotonic() + GRACE
    for rank in ranks:
        with contextlib.suppress(subprocess.TimeoutExpired):
            rank.wait(deadline - time.monotonic())
        rank.kill()
    if any(codes):
        raise SystemExit(next(filter(None, codes)))
