"""Makes up what a pickle, a JSON file or a file of arrays holds, in the structure that the code expects.

A value starts as an array. In a fitting run it notices a use that no array has, and the run starts again:

    train, test = pickle.load(file)         the file holds a tuple of 2
    for sample in train:
        sample["path"] + ".png"             its first part is a list of dicts, whose "path" is text
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import torch

from ...protocol import LIKELY, Retry
from .absences import Absences, family, generator
from .evidence import Failure, Line, strings
from .shapes import Array, refit
from .undecided import LABEL, undecided

_WIDTH, _NESTED_LENGTH = 8, 4


@dataclass(frozen=True)
class Part:
    """A place in a made-up value. The items of a list are one place, and so are made alike."""

    key: str
    """Of its choice, which has a `kind`; an array's has `shape`, without the first axis, and `sort`."""
    seed: str
    style: str
    """What an array is given as: "numpy", "torch" or "json"."""
    is_item: bool = False
    """It belongs to one sample, and so has no first axis over the samples."""
    number: int = 0
    parent: "Part | None" = None

    def field(self, name: object) -> "Part":
        return replace(
            self,
            key=f"{self.key}[{family(name) if isinstance(name, str) else name}]",
            seed=f"{self.seed}[{name}]",
            parent=self,
        )

    def item(self, index: object) -> "Part":
        number = int(str(index)) if str(index).isdecimal() else int(generator(str(index)).randint(256))
        return Part(f"{self.key}[]", f"{self.seed}[{index}]", self.style, True, number, self)

    @property
    def root(self) -> "Part":
        return self.parent.root if self.parent else self


class Values:
    def __init__(self, absences: Absences) -> None:
        self.absences, self.choices = absences, absences.choices
        self.is_learning = self.choices.is_fitting
        self._arrays: dict[str, Array] = {}
        self.may_be_settings: set[str] = set()
        """The JSON files in which the code has not yet gone through a collection."""
        absences.advise(self._advice)

    def file(self, name: str, style: str = "numpy", kind: str = "array", line: int | None = None) -> Any:
        self.absences.announce(name, "values" if style == "json" else "arrays", guessed=True)
        part = Part(f"values of {family(name)}", name, style)
        if style == "json":
            self.may_be_settings.add(name)
        if self.is_learning and kind == "dict" and part.key not in self.choices:
            self.choices.settle(part.key, {"kind": kind})
        return self.make(part if line is None else part.item(line), kind)

    def make(self, part: Part, usual: str = "array") -> Any:
        if part.is_item:
            self.may_be_settings.discard(part.root.seed)
        choice = self.choices.get(part.key, {})
        match choice.get("kind", usual):
            case "dict":
                return _Fields(self, part)
            case "tuple":
                return tuple(self.make(part.field(index)) for index in range(choice["length"]))
            case "list":
                return [self.make(part.item(index)) for index in range(self.length(part))]
            case "text":
                return self.absences.word(part.number)
        return self._array(part, choice)

    def length(self, part: Part) -> int:
        return _NESTED_LENGTH if part.is_item else self.absences.length()

    def _array(self, part: Part, choice: dict[str, Any]) -> Any:
        import numpy

        usual = ([], "labels") if part.style == "json" and part.is_item else ([_WIDTH], "floats")
        shape, sort = tuple(choice.get("shape", usual[0])), choice.get("sort", usual[1])
        whole, random = shape if part.is_item else (self.length(part), *shape), generator(part.seed)
        if sort == "floats":
            array = numpy.asarray(random.random_sample(whole), "float32")
        elif sort == "pixels":
            array = random.randint(0, 256, whole, "uint8")
        else:
            array = random.randint(0, self.absences.classes(), whole, "int64")
        if self.choices.is_fitting:
            firsts = self._arrays.setdefault(part.key, Array(shape, sort, part.is_item, set())).firsts
            firsts.update(array.reshape(1 if part.is_item else len(array), -1)[:, 0].tolist())
        style = self.choices.get(f"style of {part.key}", part.style)
        if self.is_learning and not choice and style != "torch":
            return undecided(array, self, part)
        if style == "json" or not whole:
            return array.tolist()
        return torch.from_numpy(array) if style == "torch" else array

    def decide(self, part: Part, **choice: Any) -> NoReturn:
        """What holds a part that is no row of numbers is no array either."""
        if part.style == "json" and not part.is_item and choice["kind"] in ("text", "array"):
            self.absences.refuse(part.root.seed)  # A single value in a JSON file is a setting.
        self.choices.settle(part.key, choice)
        while part.parent:
            if part.parent.key not in self.choices:
                self.choices.settle(part.parent.key, {"kind": "list"})
            part = part.parent
        self.choices.restart()

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        self.is_learning = False  # Advisers look into the values too.
        for name in self.may_be_settings if failure.error else ():
            self.absences.refuse(name)
        if failure.says(r"ndarray|numpy|'int' object is not callable|'list'|data type"):
            for style in ("torch", "numpy"):
                yield Retry({f"style of {key}": style for key in self._arrays}, LIKELY + 1)
        if failure.says("unsized|0-d|^TypeError"):  # They are to be plain numbers, as in later runs.
            single = (
                key for key, array in self._arrays.items() if not (array.shape or self.choices.get(key))
            )
            yield Retry(dict.fromkeys(single, LABEL), LIKELY)
        yield from refit(self._arrays, failure)


class _Fields(dict[Any, Any]):
    """Has every key. One that is written in the code is a field of its own; others are ids of like items."""

    def __init__(self, values: Values, part: Part) -> None:
        self._values, self._part = values, part
        fields = self._fields()
        super().__init__({name: values.make(part.field(name)) for name in fields})
        if not fields and f"{part.key}[]" in values.choices:
            self._fill()

    def _fields(self) -> list[str]:
        return list(self._values.choices.get(self._part.key, {}).get("fields", ()))

    def __missing__(self, key: Any) -> Any:
        values, part, fields = self._values, self._part, self._fields()
        lines = values.absences.lines()[:1] if values.is_learning and isinstance(key, str) else []
        if key not in fields and any(_is_written(key, line) for line in lines):
            values.choices.settle(part.key, {"kind": "dict", "fields": (fields := [*fields, key])})
        return self.setdefault(key, values.make(part.field(key) if key in fields else part.item(key)))

    def _fill(self) -> Any:
        values, part = self._values, self._part
        if not dict.__len__(self):
            if values.is_learning and f"{part.key}[]" not in values.choices:
                values.choices.settle(f"{part.key}[]", {})
            self.update(
                {values.absences.word(at): values.make(part.item(at)) for at in range(values.length(part))}
            )
        return super()

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]

    def __iter__(self) -> Any:
        return self._fill().__iter__()

    def __len__(self) -> int:
        return int(self._fill().__len__())

    def keys(self) -> Any:
        return self._fill().keys()

    def values(self) -> Any:
        return self._fill().values()

    def items(self) -> Any:
        return self._fill().items()

    def __reduce__(self) -> Any:
        return dict, (dict(self.items()),)

    # As an open file of h5py's or numpy's.
    files = property(list)

    def __enter__(self) -> Any:
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close


def _is_written(key: str, line: Line) -> bool:
    """In full, or in part as in `split + "_labels"`."""
    texts = strings(list(ast.walk(line.module)))
    return key in texts or (
        not any(map(str.isdigit, key)) and any(text[2:] and text in key for text in texts)
    )
