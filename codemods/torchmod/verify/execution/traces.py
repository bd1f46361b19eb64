"""What one run recorded, read back from its files."""

import contextlib
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from torchmod.runtime import protocol
from torchmod.runtime.protocol import (
    MAIN,
    Ending,
    Event,
    Pattern,
    Record,
    Remark,
    StandIn,
    Stepped,
    Tolerated,
    Worked,
    ending_by_exit_code,
)
from .command_records import as_one_program, rank_of

R = TypeVar("R", bound=Remark)

Channel = tuple[str, str]
"""The process and the name."""

Events = Sequence[tuple[int, Event]]
"""Each event with its position among all those of its process."""


@dataclass(frozen=True)
class Trace:
    """All that one run recorded: the values to compare, how it ended, and remarks on the way."""

    channels: Mapping[Channel, Events]
    ending: Ending
    seconds: float
    remarks: Sequence[Remark]
    ranks: tuple[str, ...] = ()
    """The processes of a distributed program that have ended, by rank."""

    @property
    def programs(self) -> tuple[str, ...]:
        """The processes that do the same work in every run. A loader's worker is stopped wherever it is."""
        return *self.ranks, MAIN

    @property
    def first(self) -> str:
        """The process that trains."""
        return self.programs[0]

    def all(self, kind: type[R]) -> list[R]:
        return [remark for remark in self.remarks if isinstance(remark, kind)]

    @property
    def broken_rule(self) -> str | None:
        """What CUDA said, if a rule of its own is what the run crashed on."""
        place = self.ending.crash and self.ending.crash.place
        return next((error.message for error in self.all(Tolerated)[::-1] if error.place == place), None)

    @property
    def error_text(self) -> str:
        """The error that ended the run, and the last line of a program that left by `sys.exit`."""
        error = self.ending.crash.error if self.ending.crash else ""
        return f"{error}\n{self.ending.last_line}" if self.ending.exited else error

    @property
    def survived(self) -> bool:
        return self.ending.how in ("finished", "steps", "full")

    @property
    def complete(self) -> bool:
        """Whether it ended at a point where a run of equivalent code would end too."""
        return self.ending.how in ("finished", "steps")

    @property
    def work(self) -> int:
        """The most that it did: 3 if it trained, 2 if it called a model, 1 for other tensor work, or 0."""
        names = {name for _, name in self.channels}
        return (
            3
            if "loss" in names
            else 2
            if "output" in names
            else int(bool(self.all(Worked)) or self.used_cuda)
        )

    @property
    def has_guessed_data(self) -> bool:
        return any(stand_in.guessed for stand_in in self.all(StandIn))

    @property
    def steps(self) -> int:
        return len(self.all(Stepped))

    @property
    def used_cuda(self) -> bool:
        """In any of its processes."""
        return self.ending.used_cuda or _holds_cuda(self.channels)

    @property
    def progress(self) -> int:
        """A measure of how far it got that does not depend on which rewrites were applied."""
        return sum(len(events) for (_, name), events in self.channels.items() if probe_of(name) is None)


def probe_of(channel_name: str) -> int | None:
    kind, _, number = channel_name.partition(" ")
    return int(number) if kind == "rewrite" else None


def read_trace(folder: Path, exit_code: int | None, seconds: float) -> Trace:
    channels: dict[Channel, list[tuple[int, Event]]] = defaultdict(list)
    ending = None
    crashed: list[Ending] = []
    remarks: list[Remark] = []
    ranks: dict[str, tuple[int, Ending]] = {}
    files = {file.name: list(_records(file)) for file in sorted(folder.iterdir())}
    for name, records in as_one_program(files).items():
        rank = rank_of(records)
        for position, record in enumerate(records):
            if isinstance(record, Event):
                channels[name, record.channel].append((position, record))
            elif not isinstance(record, Ending):
                if not (rank and isinstance(record, Stepped)):  # All ranks take each step together.
                    remarks.append(record)
            elif record.how == "misloaded" or (name == MAIN and ending is None):
                ending = record
            elif rank is not None:
                ranks.setdefault(name, (rank, record))
            elif record.how == "crashed" and name != MAIN and not record.exited:  # That is for its parent.
                crashed.append(Ending("crashed", record.crash))
    ending = ending or _sudden_ending(exit_code, channels)
    ranks = dict(sorted(ranks.items(), key=lambda item: item[1][0]))
    used_cuda = ending.used_cuda or any(own.used_cuda for _, own in ranks.values())
    crashed += (own for _, own in ranks.values() if own.crash)
    if crashed and ending.how != "misloaded":
        # Whatever became of the first process after that, even a hang, follows from it.
        ending = min(crashed, key=lambda own: bool(own.crash and own.crash.misses_peer))
    elif ending.how in ("finished", "steps") and any(own.how == "full" for _, own in ranks.values()):
        ending = Ending("full")
    return Trace(dict(channels), ending._replace(used_cuda=used_cuda), seconds, remarks, tuple(ranks))


def _sudden_ending(exit_code: int | None, channels: Mapping[Channel, Events]) -> Ending:
    if exit_code is None:
        return Ending("timeout")
    return ending_by_exit_code(exit_code)._replace(used_cuda=_holds_cuda(channels))


def _holds_cuda(channels: Mapping[Channel, Events]) -> bool:
    leaves = (leaf for events in channels.values() for _, event in events for leaf in event.leaves)
    return any(leaf.device.startswith(("cuda", "mps")) for leaf in leaves)


def _records(file: Path) -> Iterator[Record]:
    patterns: dict[int, Event] = {}
    # A process that was killed may have left half a record.
    with file.open("rb", 256) as stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            record = _Unpickler(stream).load()
            if type(record) is tuple:
                channel, place, (leaf,), cuda = patterns[record[0]]
                yield Event(channel, place, (leaf.with_numbers(record[1]),), cuda)
            elif isinstance(record, Pattern):
                patterns[record.number] = record.event
            else:
                yield record


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The run knows `protocol` by another name, since it loads the runtime by path."""
        return getattr(protocol, name)
