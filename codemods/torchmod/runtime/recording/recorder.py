"""Writes a run's records as they happen, one file for each process, and ends the run."""

import os
import pickle
from collections import Counter
from collections.abc import Callable

from ..protocol import Crash, Ending, Event, HowEnded, Leaf, Pattern, Record, Repeat
from .summaries import Summariser
from .user_frames import Places

MAX_BYTES = 64 << 20
STOPPED = "stopped-"
"""With a process's number, an empty record file that says that `--steps` or `MAX_BYTES` stopped it."""


class Recorder:
    """Nothing is buffered, so the records outlive a kill, a segfault and a fork."""

    def __init__(
        self, folder: str, places: Places, summariser: Summariser, used_cuda: Callable[[], bool], name: str
    ) -> None:
        self.places, self.summariser = places, summariser
        self.before_end: list[Callable[[], None]] = []
        self.after_finish: Callable[[], None] | None = None
        """Is called once the last record is written, if the program has reached its end."""
        self.hidden_crashes: list[Callable[[HowEnded], Crash | None]] = []
        """Each is asked, when a run seems to have ended well, for a crash that the exit code hides."""
        self.counts: Counter[str] = Counter()
        """How many values each channel has."""
        self.takes_values = True
        self.exited, self.last_line = False, ""
        self.exit_code = 1
        """What a shell is told if the program does not reach its end."""
        self._over = os.path.join(folder, f"over-{name.partition('.')[0]}")
        """An empty record file, which the first process makes as it ends."""
        self._folder, self._used_cuda = folder, used_cuda
        self._open(name)
        os.register_at_fork(before=self._count_fork, after_in_child=self._open_in_child)

    def value(self, channel: str, value: object) -> None:
        if self.takes_values:
            self.counts[channel] += 1
            self.write(Event(channel, self.places.here(), self.summariser.leaves(value)))

    def text(self, channel: str, text: str) -> None:
        leaf = Leaf("", "text", text=text.replace(self.places.tree, ""))
        self.write(Event(channel, self.places.here(), (leaf,)))

    def write(self, record: Record | Pattern | Repeat) -> None:
        if self._size <= MAX_BYTES:
            self._size += os.write(self._file, pickle.dumps(record, 4))
        elif self.is_first or self.settle:
            # Stopping is honest; going on unrecorded would let a later fault pass.
            self.end("full")

    def end(self, how: HowEnded, crash: Crash | None = None) -> None:
        """Leaves at once: the script could catch an exception, and carry on."""
        try:
            self._size = 0
            if self.settle:
                how, crash = self.settle(how, crash)
            if how in ("finished", "steps"):
                crash = next(filter(None, (ask(how) for ask in self.hidden_crashes)), None)
                how = "crashed" if crash else how
            if self.is_first:
                os.close(os.open(self._over, os.O_CREAT))
            if how in ("steps", "full"):
                os.close(os.open(os.path.join(self._folder, f"{STOPPED}{os.getpid()}"), os.O_CREAT))
            while self.before_end:
                self.before_end.pop()()
            last_line = self.last_line.replace(self.places.tree, "")[:400]
            ending = Ending(how, crash, self._used_cuda(), self.exited, last_line)
            os.write(self._file, pickle.dumps(ending, 4))
            if how == "finished" and self.after_finish:
                self.after_finish()
        finally:
            os._exit(self.exit_code if how == "crashed" or (self.is_first and how != "finished") else 0)

    def is_over(self) -> bool:
        return os.path.exists(self._over)

    def was_stopped(self, process: int | None) -> bool:
        return os.path.exists(os.path.join(self._folder, f"{STOPPED}{process}"))

    def _open(self, name: str) -> None:
        self.name, self._forks, self._size = name, 0, 0
        self.settle: Callable[[HowEnded, Crash | None], tuple[HowEnded, Crash | None]] | None = None
        """In a rank of a process group, it waits for the others, and says how this one really ended."""
        self.is_first = "." not in name
        """It is the process of a script, or a Python that the shell started, and not a child of theirs."""
        self._file = os.open(os.path.join(self._folder, name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def _count_fork(self) -> None:
        self._forks += 1

    def _open_in_child(self) -> None:
        os.close(self._file)
        self._open(f"{self.name}.{self._forks}")
