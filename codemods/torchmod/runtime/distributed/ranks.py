"""The processes of a group meet in a folder of the run's own, so no two runs want the same port."""

import functools
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from ..devices import one_gpu_each
from ..isolation.guard import Guard
from ..protocol import Crash, HowEnded, Job, Rank
from ..recording.recorder import Recorder

LAUNCH = "TORCHMOD_LAUNCH"
"""The variable that tells a rank which launcher started it. Its own children do not inherit it."""
GRACE = 5.0
"""The seconds that the other ranks have to end by themselves, once one has."""
_GRACE_AFTER_CRASH = 1.0
POLL = 0.005
_LOST_PEER = re.compile(r"gloo/transport|(closed|reset) by peer|NCCL communicator was aborted")


def variables(rank: int, count: int) -> dict[str, str]:
    """What torchrun tells each process on a single machine."""
    numbers = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), count),
        "GROUP_RANK": 0,
        "GROUP_WORLD_SIZE": 1,
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RESTART_COUNT": 0,
    }
    names = {"MASTER_ADDR": "127.0.0.1", "ROLE_NAME": "default", "TORCHELASTIC_RUN_ID": "none"}
    return names | {name: str(number) for name, number in numbers.items()}


class Ranks:
    """One process's part in its group. `refuse` ends the run, with a reason."""

    def __init__(self, job: Job, recorder: Recorder, guard: Guard, refuse: Callable[[str], None]) -> None:
        self._job, self._recorder, self._guard, self._refuse = job, recorder, guard, refuse
        self._is_emulated = not job.device.startswith("real")
        # No name is looked up, and nothing listens beyond this machine.
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        vars(sys.modules["torch.distributed.rendezvous"]).update(
            _create_c10d_store=lambda host, port, rank, count, *_, **__: self._meet(str(port), count),
            FileStore=self._meet,
        )
        self._watch_groups()
        self._launch = os.environ.pop(LAUNCH, None)
        if self._launch:
            self._become(int(os.environ["RANK"]), int(os.environ["LOCAL_WORLD_SIZE"]))

    def _watch_groups(self) -> None:
        initialise = dist.init_process_group

        @functools.wraps(initialise)
        def init_process_group(*args: Any, **kwargs: Any) -> None:
            if self._is_emulated:
                one_gpu_each(kwargs.get("world_size") or 1)  # Before `device_id` is checked.
            initialise(*args, **kwargs)
            self._become(dist.get_rank(), dist.get_world_size())

        dist.init_process_group = dist.distributed_c10d.init_process_group = init_process_group

    def _become(self, rank: int, count: int) -> None:
        if count > 1:
            torch.set_num_threads(1)
            self._recorder.write(Rank(rank))
            if self._is_emulated:
                one_gpu_each(count)

    def _meet(self, address: str, count: int) -> Any:
        """Gives the store. An address may be used again, so each `count` arrivals make a new group."""
        if count == 1:
            return vars(dist)["HashStore"]()
        if not self._job.network:
            self._refuse(
                f"it needs {count} processes, which connect by TCP, and a short run has no network; "
                "name its command with --run"
            )
        name = hashlib.sha256(repr((self._launch, address, count)).encode()).hexdigest()
        meetings = Path(self._job.environment["TMPDIR"], ".torchmod-groups", name)
        meetings.mkdir(parents=True, exist_ok=True)
        store = vars(dist)["FileStore"](str(meetings / "store"), -1)
        meeting, seat = divmod(store.add("arrivals", 1) - 1, count)
        deadline = time.monotonic() + self._job.timeout / 2
        while (missing := (meeting + 1) * count - store.add("arrivals", 0)) > 0:
            if time.monotonic() > deadline:
                reason = f"only {count - missing} of its {count} processes came to form a group"
                self._recorder.end("crashed", Crash(reason, self._recorder.places.here(), misses_peer=True))
            time.sleep(POLL)
        (folder := meetings / str(meeting)).mkdir(exist_ok=True)
        self._recorder.settle = functools.partial(self._end_together, folder, seat, count)
        return vars(dist)["PrefixStore"](str(meeting), store)

    def _end_together(
        self, folder: Path, seat: int, count: int, how: HowEnded, crash: Crash | None
    ) -> tuple[HowEnded, Crash | None]:
        """A rank that left at once would cut the others off, each run at another point."""

        def others() -> list[tuple[HowEnded, list[str]]]:
            notes = (path for path in folder.glob("*.ended") if path.stem != str(seat))
            return [json.loads(path.read_text()) for path in notes]

        if crash and _LOST_PEER.search(crash.error):
            crash = crash._replace(misses_peer=True)  # One that was killed has left no note.
            endings = {ending for ending, _ in others()}
            if endings - {"finished"}:  # The error is not this rank's own.
                how, crash = "crashed" if "crashed" in endings else "steps", None
        note = folder / str(seat)
        note.write_text(json.dumps([how, sorted(self._guard.written)]))
        note.rename(note.with_suffix(".ended"))
        deadline = time.monotonic() + (_GRACE_AFTER_CRASH if how == "crashed" else GRACE)
        while len(others()) < count - 1 and time.monotonic() < deadline:
            time.sleep(POLL)
        # What several ranks write to one file is in no fixed order.
        self._guard.written -= {path for _, written in others() for path in written}
        return how, crash
