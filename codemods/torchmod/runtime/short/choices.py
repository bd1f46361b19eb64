"""What a short run does differently from a full one, and how that comes to be the same in every run.

A script is first run a few times only to *fit* it. Those runs make choices, such as "this loop gets 3 rounds"
or "this file holds an array of 64 x 10". The runs that are compared are given the choices, and make none.

    shape = choices.get(f"shape of {path}", [64, 4])        # in every run
    choices.advise(lambda error: [Retry({f"shape of {path}": [64, 10]}, LIKELY)])

After a crash, `verify/scripts/fitting.py` tries each `Retry`, and keeps one that gets further.
"""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from ..protocol import Chosen, Crash, Job, Restarted, Retry, StandIn
from ..recording.recorder import Recorder

Adviser = Callable[[BaseException | None], Iterable[Retry]]
"""It gets the error that ended the run, with its traceback; None if the run ended without having trained."""


class Choices:
    """Keys are text that is the same for the original and the rewritten code. Values are JSON."""

    def __init__(self, job: Job, recorder: Recorder) -> None:
        self.job, self.recorder = job, recorder
        self.is_fitting = job.fitting
        self._values = dict(job.choices or {})
        self.asked: set[str] = set()
        self.numbers: dict[str, int] = {}
        """The full value of each option, constant and loader's batch that the run has met; 0 in a model."""
        self._advisers: list[Adviser] = []
        self._announced: set[StandIn] = set()

    def __contains__(self, key: str) -> bool:
        self.asked.add(key)
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return self._values.get(key, default)

    def settle(self, key: str, value: Any) -> None:
        """While fitting: this holds from now on, and in all later runs."""
        self._values[key] = value
        self.recorder.write(Chosen(key, value))

    def restart(self) -> NoReturn:
        """While fitting: what was just settled must hold from the start."""
        self.recorder.write(Restarted())
        self.stop("it was started again with other choices")

    def stop(self, reason: str) -> NoReturn:
        """Ends the run as a crash that the script cannot catch."""
        self.recorder.end("crashed", Crash(reason, self.recorder.places.here()))
        raise AssertionError

    def announce(self, stand_in: StandIn) -> None:
        """Lists it in the report."""
        if stand_in not in self._announced:
            self._announced.add(stand_in)
            self.recorder.write(stand_in)

    def advise(self, adviser: Adviser) -> None:
        self._advisers.append(adviser)

    def ask_advisers(self, error: BaseException | None) -> None:
        """They look into the script's objects, which may raise, or call a module that the script did not."""
        self.recorder.takes_values = False
        for adviser in self._advisers if self.is_fitting else ():
            with contextlib.suppress(Exception):
                for retry in adviser(error):
                    self.recorder.write(retry)
        self.recorder.takes_values = True
