"""Decides which missing files are stood in for, and holds what all made-up data has in common."""

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, NoReturn

from ...protocol import LIKELY, POSSIBLE, Absent, Retry, StandIn
from ...recording.user_frames import is_library
from ...short.choices import Choices
from ..callers import goes_on_after
from .evidence import PICTURE, Failure, Line, stack

_LENGTH = 256
_MORE, _CLASSES, _WORDS = "data: times as much", "data: classes", "data: words"
_NOT_DATA = re.compile(
    r"^/(dev|proc|sys|etc)/|\.(py[cdx]?|so|ya?ml|ini|cfg|conf|config|toml|prototxt|log|[ot]tf)$"
    r"|(config|setting|param|option|\bargs|\bopts?\b)[^/]*$"
)
_SPLITS = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?|dev|t10k")


class Absences:
    """A *name* is a path as the report gives it: from the project's folder, if it lies in or near it."""

    def __init__(self, choices: Choices) -> None:
        self.choices, self.places = choices, choices.recorder.places
        self.used = False
        """Something has been made up."""
        self.noted: set[str] = set()
        self._most_classes = 0
        self._exists = os.path.exists
        self._refused: dict[str, None] = {}
        self._optional: dict[object, bool] = {}
        self.advise(self._advice)

    def advise(self, adviser: Callable[[Failure], Iterable[Retry]]) -> None:
        self.choices.advise(lambda error: adviser(Failure(error, self.places)))

    def lines(self) -> list[Line]:
        """Innermost first."""
        return [Line(frame, frame.f_lineno) for frame in stack() if self.places.owns(frame)]

    def name(self, path: Any) -> str:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            return ""
        original = os.path.abspath(os.fsdecode(path)).removeprefix(self.places.tree)
        near = os.path.relpath(original or os.sep, self.choices.job.project)
        return original if near.startswith("../../") else near

    def missing(self, path: Any) -> str:
        """Its name, if it is not there and may be data."""
        if not isinstance(path, str | os.PathLike) or self._exists(path):
            return ""
        name = self.name(path)
        return "" if not name or _NOT_DATA.search(name) or is_library(os.path.abspath(path)) else name

    def wanted(self, path: Any) -> str:
        """Its name, if it is to be made up. What is read in a `try` may be a cache, and at first is not."""
        if not (name := self.missing(path)):
            return ""
        self.note(name)
        if self.choices.get(f"{family(name)} is no data"):
            return ""
        folder, suffix = os.path.dirname(family(name)), os.path.splitext(name)[1]
        key = f"need {folder}/*{suffix}" if re.search(PICTURE, suffix) else f"need {family(name)}"
        if not self.choices.get(key) and self._can_do_without():
            self._refused[key] = None
            return ""
        return name

    def refuse(self, name: str) -> NoReturn:
        """While fitting: it has turned out to be no data, so the script is to get the plain error."""
        self.choices.settle(f"{family(name)} is no data", True)
        self.choices.restart()

    def _can_do_without(self) -> bool:
        """A `try` around a loader is for its end, and is out of sight in a worker."""
        for frame in takewhile(lambda each: "torch/utils/data/" not in each.f_code.co_filename, stack()):
            if (place := (frame.f_code, frame.f_lineno)) not in self._optional:
                self._optional[place] = self.places.owns(frame) and goes_on_after(frame, FileNotFoundError)
            if self._optional[place]:
                return True
        return False

    def note(self, name: str) -> None:
        if name not in self.noted and len(self.noted) < _LENGTH:
            self.noted.add(name)
            self.choices.recorder.write(
                Absent(os.path.normpath(os.path.join(self.choices.job.project, name)))
            )

    def announce(self, name: str, what: str, *, guessed: bool = False) -> None:
        """Under the first folder of its path that is missing, or else under the one that it lies in."""
        self.used, folder = True, os.path.dirname(name)
        project = self.places.tree + self.choices.job.project
        while (above := os.path.dirname(folder)) != folder and not self._exists(os.path.join(project, above)):
            folder = above
        self.choices.announce(StandIn(f"{folder or '.'}/: made-up {what}", guessed))

    def length(self, usual: int = _LENGTH) -> int:
        return int(usual * self.choices.get(_MORE, 1))

    def classes(self, usual: int = 2) -> int:
        """Labels of 0 and 1 suit any classifier."""
        count = int(self.choices.get(_CLASSES, usual))
        self._most_classes = max(self._most_classes, count)
        return count

    def word(self, number: int) -> str:
        """Words are numbers, but for those that the code counts on, such as "<pad>"."""
        words = self.choices.get(_WORDS, [])
        return str(words[number] if number < len(words) else number)

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        if (
            failure.is_complaint
            or failure.lacks_items
            or failure.says("Error: .*(No such file|urlopen|NoneType)")
        ):
            yield from (Retry({key: True}, LIKELY + 1) for key in list(self._refused)[::-1][:3])
        if not self.used:
            return
        if (word := failure.unknown_word()) and word not in (words := self.choices.get(_WORDS, [])):
            yield Retry({_WORDS: [*words, word]}, LIKELY + 0.25)
        if self._most_classes > 2 and failure.says(
            r"Target \d+ is out of|between 0 and 1|Class values|index \d+ is out of|range in self"
        ):
            yield Retry({_CLASSES: 2}, LIKELY + 1)
        if self._most_classes and failure.says("k out of range|than population|larger sample"):
            more = 10 if _CLASSES not in self.choices and failure.says("k out of") else 40
            yield Retry({_CLASSES: more}, LIKELY + 1)
        if failure.lacks_items or failure.says("out of (range|bounds)"):
            # A number may ask for more items than are made up, as in `assert args.top <= len(words)`.
            large = [number for number in failure.numbers if number > _LENGTH]
            keys = [key for key, number in self.choices.numbers.items() if number in large]
            yield from (Retry({key: _LENGTH // 4}, LIKELY) for key in keys)
        if failure.lacks_items and self.length(1) < 64:
            yield Retry({_MORE: self.length(8)}, POSSIBLE - 0.5)


def family(name: str) -> str:
    """Files of one family are made alike: `x_train_1.npy` and `x_test_2.npy` are both `x_*_#.npy`."""
    return re.sub(r"\d+", "#", _SPLITS.sub("*", name))


def generator(name: str) -> Any:
    import numpy

    return numpy.random.RandomState(zlib.crc32(os.fsencode(name)))
