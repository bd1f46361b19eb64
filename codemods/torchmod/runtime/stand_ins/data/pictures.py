"""Makes up pictures: in colour, grey, or as maps of class numbers."""

import functools
import importlib
import io
import os
import re
import zlib
from collections.abc import Iterator

from ...protocol import LIKELY, POSSIBLE, UNLIKELY, Retry
from .absences import Absences, family, generator
from .evidence import Failure
from .shapes import picture_sides

_SIDE, _GREY, _MAPS, _MAP_CLASSES = "pictures: side", "pictures: grey", "pictures: maps", "pictures: classes"
_USUAL_SIDE, _BLOCKS = 256, 8
_DIFFERENT = 61
"""There are no more pictures than these, since making one takes longer than reading it."""


class Pictures:
    """A picture has one channel if its path has all the words of one of the lists that were chosen."""

    def __init__(self, absences: Absences) -> None:
        self._absences, self._choices = absences, absences.choices
        self._words: dict[object, set[str]] = {}
        """For each way by which the code came to open pictures, the words that all their paths had."""
        absences.advise(self._advice)

    def file(self, name: str) -> io.BytesIO:
        self._absences.announce(name, "pictures")
        words, side = _words(name), self._choices.get(_SIDE, _USUAL_SIDE)
        if self._choices.is_fitting:
            way = tuple((line.frame.f_code, line.frame.f_lasti) for line in self._absences.lines()[:2])
            self._words[way] = self._words.get(way, words) & words
        is_map, is_grey = (
            any(set(each) <= words for each in self._choices.get(key, ())) for key in (_MAPS, _GREY)
        )
        classes = self._choices.get(_MAP_CLASSES, 12) if is_map else 0
        return io.BytesIO(_picture(zlib.crc32(os.fsencode(name)) % _DIFFERENT, side, is_grey, classes))

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        if not self._words or not failure.says("^(Runtime|Value|Index|Assertion|Type)Error|OpenCV"):
            return
        ways, side = list(self._words.values())[::-1], self._choices.get(_SIDE, _USUAL_SIDE)
        apart = list(filter(None, (sorted(words - set.intersection(*ways)) for words in ways)))[:4]

        def one_more(key: str, rank: float) -> Iterator[Retry]:
            chosen = self._choices.get(key, [])
            return (Retry({key: [*chosen, words]}, rank) for words in apart if words not in chosen)

        if failure.says(r"out of bounds|between 0 and 1|Class values") and _MAPS in self._choices:
            yield Retry({_MAP_CLASSES: 2}, LIKELY)
        checks_axes = failure.demands_equality and failure.mentions("dim", "ndim", "shape", "size", "mode")
        if checks_axes or failure.says(r"[Tt]arget|Class values|between 0 and 1"):
            yield from one_more(_MAPS, LIKELY + 2)
        if failure.says(r"channels|broadcast|dimension|axes|too many values|mat1|invalid for input"):
            rank = LIKELY if failure.says("have 1 channels") else POSSIBLE + 1
            yield from one_more(_MAPS, POSSIBLE) if not failure.says("channels") else ()
            yield Retry({_GREY: [[]]}, rank)
            yield from one_more(_GREY, rank) if failure.says("channels") else ()
        if (
            failure.says(r"empty range|low >= high|crop size|too small|[Kk]ernel size|high <= 0|ssize.empty")
            and side < 1024
        ):
            yield Retry({_SIDE: side * 2 + 128}, LIKELY)
        yield from (Retry({_SIDE: other}, LIKELY + 1) for other in picture_sides(side, failure))
        if failure.says("mat1|invalid for input"):
            yield from (Retry({_SIDE: other}, UNLIKELY) for other in (32, 64, 224, 28))


@functools.cache
def _picture(number: int, side: int, is_grey: bool, classes: int) -> bytes:
    """A PNG file, whatever the suffix: readers go by the content. With `classes`, a map of their numbers."""
    import numpy

    random, channels = generator(str(number)), () if classes or is_grey else (3,)
    # Blocks, because noise alone is an even grey once it has been scaled down.
    blocks = random.randint(0, classes or 192, (_BLOCKS, _BLOCKS, *channels))
    rows = numpy.arange(side) * _BLOCKS // side
    pixels = blocks.astype("uint8")[rows][:, rows]
    if not classes:
        pixels += random.randint(0, 64, pixels.shape, dtype="uint8")
    file = io.BytesIO()
    importlib.import_module("PIL.Image").fromarray(pixels).save(file, "png", compress_level=0)
    return file.getvalue()


def _words(name: str) -> set[str]:
    return set(re.findall(r"[A-Za-z]+", family(name)))
