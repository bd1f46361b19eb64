"""Makes up text files as tables, with the columns that the reading code takes from a line.

Most cells are small whole numbers, since "3" will do as an int, a float, a word, a label or a file's name.
"""

import ast
import os
import re
from collections.abc import Iterator
from typing import Any

from ...protocol import LIKELY, POSSIBLE, Retry
from .absences import Absences, family, generator
from .evidence import Failure, Line, callee, strings

Layout = dict[str, Any]
"""`separator`; `columns`, the sort of each or its words; `names`, a header; `counts`, a header with the
table's size; `gaps`, an empty line after every few."""

_VOCABULARY, _SENTENCE, _WIDTH = 50, 12, 8
_OBJECTS = "annotations: classes"
_SORTS = ("label", "file", "sentence", "id")
_XML = """<annotation><filename>{}.jpg</filename>
<size><width>256</width><height>256</height><depth>3</depth></size>{}</annotation>"""
_OBJECT = """<object><name>{}</name><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult>
<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"""


class Texts:
    def __init__(self, absences: Absences) -> None:
        self._absences, self._choices = absences, absences.choices
        self._read: dict[str, Layout] = {}
        """The latest last."""
        self._lines: dict[str, list[Line]] = {}
        self._has_annotations = False
        absences.advise(self._advice)

    def text(self, name: str, layout: Layout | None = None) -> str:
        """`layout` is the first guess of a reader that knows better than the code around it."""
        random, key = generator(name), f"layout of {family(name)}"
        if name.endswith(".xml"):
            self._absences.announce(name, "annotations in Pascal VOC's format")
            names, self._has_annotations = self._choices.get(_OBJECTS, "01"), True
            corners = random.randint(1, 96, (2, 4)) + [0, 0, 128, 128]  # noqa: RUF005
            objects = (_OBJECT.format(names[index % len(names)], *box) for index, box in enumerate(corners))
            return _XML.format(os.path.basename(name)[:-4], "".join(objects))
        lines = self._absences.lines()
        if self._choices.is_fitting and key not in self._choices:
            alike = (self._read[other] for other, at in self._lines.items() if _place(at) == _place(lines))
            self._choices.settle(key, layout or next(alike, None) or _first_guess(lines, name))
        self._lines[key] = lines
        self._read.pop(key, None)
        layout = self._read[key] = self._choices.get(key, layout or {"separator": " ", "columns": ["id"]})
        columns, is_table = layout["columns"], "names" in layout or "number" in layout["columns"]
        self._absences.announce(name, "tables" if is_table else "text", guessed=is_table)
        length = self._absences.length() * (4 if set(map(str, columns)) in ({"word"}, {"number"}) else 1)
        if re.match(r"\d+\b", os.path.basename(name)):  # One of many, from a made-up list or folder.
            length = self._absences.length(_SENTENCE)
        rows = [
            [self._cell(sort, row, at, random) for at, sort in enumerate(columns)] for row in range(length)
        ]
        head = [str(length), str(len(columns) - 1)] if layout.get("counts") else layout.get("names")
        joined = [layout["separator"].join(row) for row in ([head] if head else []) + rows]
        gaps = layout.get("gaps")
        return "".join(line + "\n" * (2 if gaps and at % 8 == 7 else 1) for at, line in enumerate(joined))

    def _cell(self, sort: str | list[str], row: int, column: int, random: Any) -> str:
        label = row % self._absences.classes()
        match sort:
            case "label":
                return str(label)
            case "file":
                return f"{label}/{row}.png"
            case "word":
                return self._absences.word(random.randint(_VOCABULARY))
            case "sentence":
                return " ".join(
                    map(self._absences.word, random.randint(_VOCABULARY, size=_SENTENCE - row % 4))
                )
            case "number":
                return f"{random.rand():.4f}"
            case "pair":
                return f"({row},{label})"
            case "corner":  # Each is larger than those before it, as in a box.
                return str(32 * column + random.randint(1, 32))
            case list():
                return str(sort[label % len(sort)])
        return self._absences.word(row)

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        if self._has_annotations and (words := failure.known_words()):
            yield Retry({_OBJECTS: words}, LIKELY)
        for age, (key, layout) in enumerate(list(self._read.items())[::-1][:3]):
            for rank, change in _changes(layout, failure, failure.passes_through(self._lines[key][:1])):
                yield Retry({key: layout | change}, rank + age)


def _place(lines: list[Line]) -> object:
    return [(line.frame.f_code, line.number) for line in lines[:1]]


def table(separator: str | None, options: dict[str, Any], *, header: bool, lines: list[Line]) -> Layout:
    """For `numpy.loadtxt` and `pandas.read_csv`, with the options that they were given."""
    separator = separator if separator and len(separator) == 1 else " "
    given = list(options.get("names") or ()) if options.get("names") is not True else []
    used = list(options["usecols"]) if isinstance(options.get("usecols"), list | tuple | range) else []
    width = len(given) or max([_WIDTH - 1, *(each for each in used if type(each) is int)]) + 1
    if not header:
        is_whole = re.search("int|str|object|U", str(options.get("dtype")))
        return {
            "separator": separator,
            "columns": ["id", *["label"] * (width - 1)] if is_whole or given else ["number"] * width,
        }
    keys = [node.slice for line in lines[:1] for node in line.nearby if isinstance(node, ast.Subscript)]
    named = [*used, options.get("index_col"), *strings([part for key in keys for part in ast.walk(key)])]
    names = list(dict.fromkeys(name for name in named if isinstance(name, str))) or ["a", "b"]
    return {"separator": separator, "names": names, "columns": ["id", *["label"] * (len(names) - 1)]}


def _first_guess(lines: list[Line], name: str) -> Layout:
    """By the first of the running functions that splits a line."""
    for line in lines[:3]:
        if (separator := _separator(line, line.nearby)) is None:
            continue
        nodes = line.nearby
        if width := _width(nodes):
            return {"separator": separator, "columns": ["id", *["label"] * (width - 1)]}
        words = {getattr(node, "id", getattr(node, "attr", "")) for node in nodes}
        if words & {"float", "float32", "fromstring"}:
            return {"separator": separator, "columns": ["number"] * _WIDTH}
        return {
            "separator": separator,
            "columns": ["word"] * _SENTENCE if separator == " " else ["id", "label"],
        }
    return {"separator": "," if name.endswith(".csv") else " ", "columns": ["id"]}


def _splits(node: ast.AST) -> bool:
    is_split = callee(node) in ("split", "rsplit") and not re.search(
        r"\b(path|osp|re|np|torch)\.split$", ast.unparse(vars(node)["func"])
    )
    return is_split and not set(strings(vars(node)["args"])) & {"\n", ".", "/", "_"}


def _separator(line: Line, nodes: list[ast.AST]) -> str | None:
    for node in (node for node in nodes if isinstance(node, ast.Call)):
        if callee(node) in ("reader", "DictReader"):
            given = [line.value(each.value) for each in node.keywords if each.arg == "delimiter"]
            return str(next(filter(None, given), ","))
        if _splits(node):
            separator = line.value(node.args[0]) if node.args else None
            return separator if isinstance(separator, str) else " "
    return None


def _width(nodes: list[ast.AST]) -> int:
    """How many fields the code takes from a split line; 0 if it takes as many as there are."""
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    names = {ast.unparse(node.targets[0]) for node in assignments if _splits(node.value)}

    def is_fields(node: ast.AST) -> bool:
        return _splits(node) or (isinstance(node, ast.Name) and node.id in names)

    widths = [
        len(node.targets[0].elts)
        for node in assignments
        if isinstance(node.targets[0], ast.Tuple) and is_fields(node.value)
    ]
    for node in nodes:
        if isinstance(node, ast.Subscript) and is_fields(node.value):
            index = ast.unparse(node.slice)
            widths += [max(int(index) + 1, -int(index), 2)] if re.fullmatch(r"-?\d+", index) else []
    return max(widths, default=0)


def _changes(layout: Layout, failure: Failure, is_reading: bool) -> Iterator[tuple[float, Layout]]:
    is_rejected = is_reading and failure.is_complaint
    columns, names, numbers = layout["columns"], layout.get("names"), failure.numbers
    width = len(columns)

    def wide(count: int) -> Layout:
        return {"columns": (columns + [columns[-1] if width > 1 else "label"] * count)[:count]}

    def vectors(count: int) -> Layout:
        return {"columns": ["id", *["number"] * count]}

    for at in range(width)[::-1][:3] if (words := failure.known_words()) else ():
        yield LIKELY + 0.5, {"columns": [*columns[:at], words, *columns[at + 1 :]]}
    lacking = failure.says(
        r"KeyError: '([^\d'][^']*)'|'(?:DataFrame|Series|Pandas)' object has no attribute '(\w+)'"
    )
    if lacking and (names or layout["separator"] != " "):
        named = [*(names or ()), lacking[1] or lacking[2]]
        yield LIKELY, {"names": named, "columns": [*columns[: len(named) - 1], "label"]}
    for line in failure.lines[:1] if failure.says("unpack|IndexError|convert|literal") else ():
        if (separator := _separator(line, line.nearby)) not in (None, layout["separator"]):
            yield LIKELY, {"separator": separator} | wide(max(_width(line.nearby), 2))
    if unpacked := failure.says(r"to unpack \(expected (?:at least )?(\d+)"):
        yield LIKELY, wide(int(unpacked[1])) if names is None else {}
    if failure.says("list index out of range|out-of-bounds|bounds for axis 1") and not names:
        yield LIKELY + 1, wide(max([width, *(number for number in numbers if number < 64)]) + 1)
    if is_rejected or failure.says("shape|must match|mat1|[Ee]xpected"):
        for number in [number for number in numbers if 1 < number <= 4096 and number != width][:3]:
            if is_rejected and number > _WIDTH:
                yield LIKELY + 1, vectors(number) | {"counts": True}
            if width - 1 in numbers:
                yield LIKELY + 1, vectors(number)
            if (is_rejected or width in numbers) and not names:
                yield LIKELY + 2, wide(number)
    if failure.says(r"literal for int\(\).*'0\.|[Tt]arget"):
        yield LIKELY + 1, {"columns": [*columns[:-1], "label"]}
        yield LIKELY + 2, {"columns": ["id", *["label"] * (width - 1)]}
    if failure.says(r"\b(str|PathLike)\b|'(numpy\.)?int(64)?' object|[Kk]ernel size|Target \d"):
        for sort in _SORTS:
            is_likely = sort == "file" or not failure.says("PathLike|join|concatenate")
            for at in range(min(width, 4) if is_likely else 0):
                yield POSSIBLE, {"columns": [*columns[:at], sort, *columns[at + 1 :]]}
    if is_reading and failure.mentions("eval", "literal_eval"):
        yield from (
            (LIKELY, {"columns": [*columns[:at], "pair", *columns[at + 1 :]]}) for at in range(min(width, 4))
        )
    if is_rejected and width > 4:
        yield POSSIBLE, {"columns": ["id", *["corner"] * (width - 2), "label"]}
    if failure.lacks_items or is_rejected:
        yield POSSIBLE, {"columns": ["file", *columns[1:]]} if columns[0] == "id" else {}
        yield POSSIBLE, {"columns": ["word"] * _SENTENCE} if width == 1 else {"gaps": True}
