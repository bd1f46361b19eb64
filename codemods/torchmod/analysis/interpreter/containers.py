"""Lists, dicts, tuples and iterators, and the builtins that work on them."""

import ast
from collections.abc import Hashable
from typing import Literal

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import ANY_DTYPE, INTEGER, Array, Const, Container, Plain, Tuple, Unknown
from torchmod.analysis.domain.fast_records import memo, replace
from torchmod.analysis.domain.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    NONE_ATOM,
    NOTHING,
    OTHER,
    TEXT,
    UNKNOWN,
    Value,
    constant,
    join,
    tuple_of,
    value,
)
from .frame import ANY_KEY, Call, Frame

Kind = Literal["list", "dict", "set", "iterator", "record"]
RESULTS = {
    **dict.fromkeys(torch_api.words("len int ord id hash"), INT),
    **dict.fromkeys(torch_api.words("str repr format chr"), TEXT),
    **dict.fromkeys(torch_api.words("bool isinstance issubclass hasattr callable any all"), BOOL),
    **dict.fromkeys(torch_api.words("print open slice"), OTHER),
    "float": FLOAT,
}
_COPIES: dict[str, Kind] = {"list": "list", "tuple": "list", "sorted": "list", "set": "set", "deque": "list"}


def make(frame: Frame, kind: Kind, site: ast.AST, items: Value = NOTHING) -> Value:
    put(frame, site, items)
    return value(Container(kind, site))


def put(frame: Frame, site: Hashable, item: Value, key: Value | None = None) -> None:
    frame.hold(item, None)
    if isinstance(site, ast.AST) and "escape" in frame.evidence.container_uses.get(site, ()):
        frame.escape(site, item)
    frame.heap.write(("items", site, None), item)
    if key is not None:
        frame.heap.write(("keys", site, None), key)
    for name in (key.literals if key else []) or [ANY_KEY]:
        frame.heap.write(("items", site, (name,)), item)


def held(frame: Frame, site: Hashable, key: Value | None = None) -> Value:
    """The items of a container: under this key if it is a known one, and otherwise all of them."""
    names = [name for name in (key.literals if key else []) if isinstance(name, str)]
    if not names:
        return frame.heap.read(("items", site, None))
    anywhere = frame.heap.read(("items", site, (ANY_KEY,)), optional=True)
    return anywhere | join(
        frame.heap.read(("items", site, (name,)), optional=bool(anywhere)) for name in names
    )


def part_of(atom: Unknown) -> Value:
    return value(replace(atom, intact=False))


def method(frame: Frame, container: Container, name: str, call: Call) -> Value:
    site = container.site
    # An insertion counted from the front asks no more of a container than `append` does.
    is_append = name == "insert" and all(
        isinstance(a.value, int) and a.value >= 0 for a in call.value(0).only(Const) or [NONE_ATOM]
    )
    frame.evidence.container_uses[site].add("append" if is_append else name)
    match name:
        case "append" | "add" | "appendleft":
            put(frame, site, call.value(0))
        case "insert":
            put(frame, site, call.value(1))
        case "extend":
            put(frame, site, frame.iterate(call.value(0), call.node))
        case "update":
            fill_dict(frame, site, call)
        case "setdefault":
            put(frame, site, call.value(1) if call.get(1) else NONE, call.value(0))
            return held(frame, site, call.value(0))
        case "get":
            return held(frame, site, call.value(0)) | (call.value(1) if call.get(1) else NONE)
        case "pop" | "popleft":
            return held(frame, site) | call.value(1)
        case "values":
            return make(frame, "iterator", call.node, held(frame, site))
        case "keys":
            return make(frame, "iterator", call.node, frame.heap.read(("keys", site, None)))
        case "items":
            pair = tuple_of([frame.heap.read(("keys", site, None)), held(frame, site)])
            return make(frame, "iterator", call.node, pair)
        case "copy":
            return value(container)
        case "index" | "count":
            return INT
        case "sort" | "reverse" | "remove" | "clear":
            pass
        case _:
            return UNKNOWN
    return NONE


def fill_dict(frame: Frame, site: Hashable, call: Call) -> None:
    """What `dict(...)` and `update(...)` add."""
    source = call.value(0)
    dicts = [atom for atom in source.each(Container) if atom.kind == "dict"]
    for other in dicts:
        put(frame, site, held(frame, other.site), frame.heap.read(("keys", other.site, None)) | TEXT)
    pairs = frame.iterate(source.without(*dicts), call.node)
    for pair in pairs.each(Tuple):
        put(frame, site, pair.items[-1] if pair.items else NOTHING, pair.items[0] if pair.items else NOTHING)
    if pairs.without(*pairs.each(Tuple)) or call.open_keywords:
        put(frame, site, UNKNOWN, UNKNOWN)
    for name, arg in call.keywords.items():
        put(frame, site, arg.value, constant(name))


def builtin(frame: Frame, name: str, call: Call) -> Value | None:
    """The result of a builtin, or of its like in the standard library; None if it is not followed."""

    def items(position: int) -> Value:
        return frame.iterate(call.value(position), call.node)

    if name in ("isinstance", "sorted", "sample", "shuffle"):
        for container in call.value(0).each(Container):
            frame.evidence.container_uses[container.site].add(name)
    if name in RESULTS:
        return RESULTS[name]
    if name in _COPIES:
        if "key" in call.keywords:
            frame.escape(call.node, call.keywords["key"].value)
        return make(frame, _COPIES[name], call.node, items(0))
    match name:
        case "dict" | "OrderedDict":
            fill_dict(frame, call.node, call)
            return value(Container("dict", call.node))
        case "range":
            return make(frame, "list", call.node, INT)
        case "iter" | "reversed" | "tqdm" | "cycle" if call.args:
            return make(frame, "iterator", call.node, items(0))
        case "enumerate":
            return make(frame, "iterator", call.node, tuple_of([INT, items(0)]))
        case "zip" if call.rest is None:
            return make(frame, "iterator", call.node, tuple_of(items(i) for i in range(len(call.args))))
        case "zip":
            return make(frame, "iterator", call.node, _transposed(frame, call))
        case "next":
            return items(0) | call.value(1)
        case "min" | "max" if not call.keywords:
            return items(0) if len(call.args) == 1 else join(arg.value for arg in call.everything)
        case "sample" | "choices":
            return make(frame, "list", call.node, items(0))
        case "choice":
            return items(0)
        case "shuffle":
            return NONE
        case "abs":
            return call.value(0)
        case "round":
            return INT if len(call.args) == 1 else FLOAT | INT
    return None


def _transposed(frame: Frame, call: Call) -> Value:
    """Each item of `zip(*rows)` is a column: a sequence of whatever the rows hold."""
    cells = join(frame.iterate(arg.value, call.node) for arg in call.everything)
    return make(frame, "list", call.node.func if isinstance(call.node, ast.Call) else call.node, cells)


@memo
def plain_items(atom: object) -> Value:
    """What iterating over anything but a tensor, a container or an object gives."""
    match atom:
        case Tuple(items=items):
            return join(items)
        case Unknown():
            return part_of(atom)
        case Array(kind="ndarray"):
            # One element of an array of integers is an integer.
            return value(atom) | (INT if atom.dtype in (ANY_DTYPE, INTEGER, "uint8") else NOTHING)
        case Plain.SIZE | Plain.SHAPE | Plain.INTS:
            return INT
        case Plain.TEXT | Const(kind=Plain.TEXT):
            return TEXT
        case Plain.UNBOUND | Const():
            return NOTHING
    return UNKNOWN
