"""Lets the runs of two scripts go on at once."""

import contextlib
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import NamedTuple

from torchmod.runtime.protocol import Job
from .fixture_specs import FixtureSpec
from .scratch_copy import ScratchCopy
from .server_client import MOST_AT_ONCE, Server

_STACK = 64 << 20


class Lane(NamedTuple):
    """What one run needs: a server, which lanes may share, and a copy for itself."""

    server: Server
    copy: ScratchCopy


class Lanes:
    """Each lane has a thread, but the threads take turns: one works while the others wait for their runs.

    So torchmod's own code needs no locks. A fixture keeps its lane, so its runs see the same paths.
    """

    def __init__(self, first: Lane, open_another: Callable[[], Lane] | None = None) -> None:
        self.opened = [first]
        self.count = min(MOST_AT_ONCE, os.cpu_count() or 1) if open_another else 1
        self._open_another = open_another
        self._numbers: dict[str, int] = {}
        self._turn, self._thread = threading.Lock(), threading.local()
        self._is_interrupted = False

    def of(self, fixture: FixtureSpec) -> Lane:
        number = getattr(self._thread, "number", self._numbers.get(fixture.name, 0))
        self._numbers[fixture.name] = number
        while number >= len(self.opened) and self._open_another:
            self.opened.append(self._open_another())
        return self.opened[number]

    def share(self, seconds: Mapping[FixtureSpec, float], staying: Collection[FixtureSpec]) -> None:
        """Gives each lane about as much work, before any of the runs that are compared."""
        loads = [0.0] * self.count
        for fixture in sorted(seconds, key=lambda fixture: fixture not in staying):
            if fixture not in staying:
                self._numbers[fixture.name] = loads.index(min(loads))
            loads[self._numbers[fixture.name]] += seconds[fixture]

    def run(self, lane: Lane, job: Job) -> int | None:
        with self._waiting():
            code = None if self._is_interrupted else lane.server.run(job)
        if self._is_interrupted:
            raise KeyboardInterrupt
        return code

    def each(self, fixtures: Sequence[FixtureSpec], work: Callable[[FixtureSpec], object]) -> None:
        """For fixtures that have a lane already."""

        def work_through() -> None:
            for fixture in fixtures:
                if self._numbers.get(fixture.name) == getattr(self._thread, "number", 0):
                    work(fixture)

        self.in_all(work_through)

    def in_all(self, work: Callable[[], None]) -> None:
        """Calls it once in each lane."""
        if self.count == 1:
            return work()

        def in_lane(number: int) -> None:
            self._thread.number = number
            with self._turn:
                work()

        usual = threading.stack_size(_STACK)  # The analysis recurses deeply.
        with ThreadPoolExecutor(self.count) as threads:
            try:
                for done in as_completed([threads.submit(in_lane, number) for number in range(self.count)]):
                    done.result()
            except BaseException:
                self._is_interrupted = True
                for lane in self.opened:
                    lane.server.interrupt()
                raise
            finally:
                threading.stack_size(usual)

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """Until another lane's work has made it true."""
        while not (condition() or self._is_interrupted):
            with self._waiting():
                threading.Event().wait(0.05)

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        if not hasattr(self._thread, "number"):
            yield
            return
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()
