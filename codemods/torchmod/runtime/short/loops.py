"""Ends long loops after a few rounds, so that a run gets to what follows them."""

import itertools
import operator
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from ..protocol import LIKELY, POSSIBLE, UNLIKELY, Restarted, Retry, StandIn
from ..recording.steps import Steps
from .choices import Choices
from .frames import is_in_model

_PASSES = 3
"""A loop that trains ends once it has had two rounds, and this many backward passes."""
_PASSES_WITH_NO_STEP = 64
_SLOW = 0.5
"""Any other loop ends once it has taken these seconds of CPU time."""
_FEW = 3
"""A loop of up to this many rounds, such as one over "train" and "val", is never cut."""
_MORE = 16
_SHORTEST_PERIOD = 3
_TOO_EARLY = re.compile(
    r"ZeroDivisionError|UnboundLocalError|IndexError: (\w+ index out of|pop from|index -?\d)"
)
"""A branch may raise these only because too few rounds have come before it."""


class Loops:
    """The choice for a loop is its number of rounds, or None for all of them."""

    def __init__(self, choices: Choices, steps: Steps) -> None:
        self._choices, self._steps, self._counts = choices, steps, choices.recorder.counts
        self._cut: dict[str, tuple[int, bool]] = {}
        """For each loop that was cut, the latest last: its full length, or 0, and whether it trained."""
        self._brought_forward: list[str] = []
        choices.advise(self._advice)

    def rounds(self, key: str, items: Iterable[Any] | None = None) -> Iterator[Any]:
        """With no items, for a `while`."""
        iterator = itertools.count() if items is None else iter(items)
        if key in self._choices and self._choices.get(key) is None:
            return iterator
        return self._rounds(key, iterator, _length(items, iterator))

    def _rounds(self, key: str, items: Iterator[Any], length: int) -> Iterator[Any]:
        limit, counts = self._choices.get(key), self._counts
        passes, outputs, steps = counts["loss"], counts["output"], self._steps.taken
        began, trained, seen = time.process_time(), 0, passes
        may_choose = limit is None and not 0 < length <= _FEW
        for done, item in enumerate(items, 1):
            yield item
            if may_choose and counts["loss"] > seen:
                trained, seen = trained + 1, counts["loss"]
                needed = _PASSES if self._steps.taken > steps else _PASSES_WITH_NO_STEP
                is_slow = time.process_time() - began > (2 if self._steps.taken else 8) * _SLOW
                if (trained > 1 and seen - passes >= needed) or (is_slow and seen - passes > 1):
                    limit = done
            elif may_choose and done > 1 and done & (done - 1) == 0 and time.process_time() - began > _SLOW:
                may_choose = not is_in_model(sys._getframe(1))
                if may_choose and not 0 < length < 2 * done and not trained:
                    # What calls no model may be making the data, of which a batch needs enough.
                    limit = min(done, 4) if counts["output"] > outputs else done
            if limit is not None and done >= limit and done != length:
                self._note_cut(key, limit, (length, counts["loss"] > passes))
                return

    def _note_cut(self, key: str, rounds: int, loop: tuple[int, bool]) -> None:
        if key not in self._choices:
            self._choices.settle(key, rounds)
            if not loop[1]:  # This run may have got through only since the loop has had more rounds before.
                self._choices.recorder.write(Restarted())
        self._cut.pop(key, None)
        self._cut[key] = loop

    def remainder(self, key: str, line: int, counter: Any, period: Any, wanted: Any) -> Any:
        """Makes `if step % 500 == 0:` true once, since the loop will be cut before it comes true."""
        remainder = counter % period
        if key in self._brought_forward or not (self._counts["loss"] and type(wanted) is int):
            return remainder
        is_count = all(hasattr(number, "__index__") for number in (counter, period))
        if (
            not is_count
            or counter < (wanted == 0)
            or period < _SHORTEST_PERIOD
            or is_in_model(sys._getframe(1))
        ):
            return remainder
        self._brought_forward.append(key)
        if error := self._choices.get(key):
            where = f"{key.partition(':')[0]}:{line}"
            text = f"the branch at {where}, left out since it stops with {error}"
            fault = f"the branch at {where}, which was run early, stops with {error}"
            self._choices.announce(StandIn(text, fault="" if _TOO_EARLY.match(error) else fault))
            return remainder
        return wanted

    def _advice(self, error: BaseException | None) -> Iterator[Retry]:
        more: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
        for key, (length, trained) in reversed(self._cut.items()):
            rounds = self._choices.get(key) * (4 if trained else _MORE)
            more[trained].append({key: None if 0 < length <= rounds else rounds})
        if not self._counts["loss"] and (loading := more[False]):  # Each may make a part of the data.
            yield Retry({key: rounds for change in loading for key, rounds in change.items()}, LIKELY + 0.75)
        yield from (Retry(change, POSSIBLE) for change in more[False][:3])
        if isinstance(error, NameError | LookupError | ZeroDivisionError):
            yield from (Retry(change, UNLIKELY) for change in more[True][:1])
        for key in self._brought_forward[-1:]:
            if error and not self._choices.get(key):
                yield Retry(
                    {key: self._choices.recorder.places.crash(error).error}, UNLIKELY, leaves_out=True
                )


def _length(items: object, iterator: object) -> int:
    """0 if it is not known. Asking an object of the user's for it could have effects."""
    if isinstance(iterator, enumerate | zip):
        parts: Any = iterator.__reduce__()[1]
        lengths = [_length(None, part) for part in (parts[:1] if isinstance(iterator, enumerate) else parts)]
        return min(filter(None, lengths), default=0)
    for each in (items, iterator):
        if type(each).__module__.partition(".")[0] in ("builtins", "numpy", "torch", "tqdm", "collections"):
            try:
                return operator.length_hint(each)
            except Exception:  # As for a loader over a stream.
                return 0
    return 0
