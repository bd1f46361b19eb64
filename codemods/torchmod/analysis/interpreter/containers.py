"""Lists, dicts, tuples and iterators: what they hold, and their methods."""

import ast
from collections.abc import Hashable
from typing import Literal

from torchmod.analysis.domain.atoms import ANY_DTYPE, INTEGER, Array, Const, Container, Plain, Tuple, Unknown
from torchmod.analysis.domain.fast_records import memo, replace
from torchmod.analysis.domain.values import (
    INT,
    NONE,
    NONE_ATOM,
    NOTHING,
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


@memo
def plain_items(atom: object) -> Value:
    """What iterating over anything but a tensor, a container or an object gives."""
    match atom:
        case Tuple(items=items):
            return join(items)
        case Unknown():
            return value(replace(atom, intact=False))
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
