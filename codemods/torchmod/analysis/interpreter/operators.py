"""Binary operators and comparisons."""

import ast

from torchmod.analysis.domain.atoms import (
    ANY_DTYPE,
    INTEGER,
    Array,
    Atom,
    Const,
    Container,
    Device,
    Flag,
    Float64,
    Plain,
    Unknown,
)
from torchmod.analysis.domain.fast_records import memo, replace
from torchmod.analysis.domain.origins import Fixed
from torchmod.analysis.domain.values import (
    BOOL,
    FLOAT,
    INT,
    NOTHING,
    TEXT,
    UNKNOWN,
    Value,
    constant,
    join,
    value,
)
from . import containers
from .frame import Arg, Frame
from .libraries import tensors

_NAMES: dict[type[ast.AST], str] = {ast.MatMult: "matmul", ast.Eq: "eq", ast.NotEq: "ne"}
_NAMES |= dict.fromkeys([ast.Lt, ast.LtE, ast.Gt, ast.GtE], "lt")
_NAMES |= {ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"}
_SHAPES = (Plain.SIZE, Plain.SHAPE, Plain.INTS)


def binary(
    frame: Frame, node: ast.expr, op: ast.operator, left: Arg, right: Arg, *, in_place: bool = False
) -> Value:
    result = NOTHING
    formats = isinstance(op, ast.Mod) and left.value.is_a(Plain.TEXT)
    if (left.value.tensor or right.value.tensor) and left.value and right.value and not formats:
        # `total += loss` changes a tensor in place, and replaces a number.
        changes = in_place and left.value.is_tensor
        name = _NAMES.get(type(op), "add")
        # `1 - mask` is how a mask of bytes is inverted.
        if isinstance(op, ast.Sub) and left.value == constant(1):
            name = "bitwise_xor"
        result = tensors.arithmetic(frame, node, name, [left, right], in_place=changes)
        if isinstance(op, ast.Sub) and result.tensor and result.tensor.dtypes == {"bool"}:
            result = value(replace(result.tensor, dtypes=frozenset({"uint8"})))
    sequences = left.value.sequences + right.value.sequences
    if sequences and isinstance(op, ast.Add | ast.Mult) and not join([left.value, right.value]).each(Array):
        result |= _joined(frame, node, op, left.value, right.value, in_place=in_place)
    elif formats:
        result |= TEXT
    else:
        result |= _plain_pairs(type(op), left.value, right.value)
    return result


def _joined(
    frame: Frame, node: ast.expr, op: ast.operator, left: Value, right: Value, *, in_place: bool
) -> Value:
    if shapes := [atom for atom in (*left.atoms, *right.atoms) if atom in _SHAPES]:
        return value(*shapes)
    lists = left.each(Container) if in_place and isinstance(op, ast.Add) else []
    for container in lists:
        containers.put(frame, container.site, frame.iterate(right, node))
    if lists and left.only(Container):
        return left
    sides = [side for side in (left, right) if isinstance(op, ast.Add) or side.sequences]
    for inner in (atom for side in sides for atom in side.each(Container)):
        frame.evidence.container_uses[inner.site].add("operator")
    return containers.make(frame, "list", node, join(frame.iterate(side, node) for side in sides))


@memo
def _plain_pairs(op: type[ast.operator], left: Value, right: Value) -> Value:
    return join([plain(op, a, b) for a in left.present.atoms for b in right.present.atoms])


def plain(op: type[ast.operator], left: Atom, right: Atom) -> Value:
    """An operator on anything but tensors and sequences."""
    kinds = [
        Plain.BOOL if isinstance(a, Flag) else a.kind if isinstance(a, Const) else a for a in (left, right)
    ]
    if arrays := [atom for atom in (left, right) if isinstance(atom, Array)]:
        wide = any(isinstance(atom.dtype, Float64) for atom in arrays)
        wide |= {atom.dtype for atom in arrays} <= {INTEGER, "uint8"} and (
            op is ast.Div or Plain.FLOAT in kinds
        )
        known = (
            len({atom.dtype for atom in arrays}) == 1
            and arrays[0].dtype == "float32"
            and Unknown not in map(type, kinds)
        )
        kind = max(arrays, key=lambda atom: atom.kind == "frame").kind
        return value(Array(kind, Float64() if wide else "float32" if known else ANY_DTYPE))
    if isinstance(left, Device):
        return value(replace(left, indexed=True))
    if kinds[0] is Plain.TEXT:
        return TEXT
    if unknowns := [atom for atom in (left, right) if isinstance(atom, Unknown)]:
        grad = any(atom.grad for atom in unknowns)
        origins = {atom.origin for atom in unknowns}
        intact = len(unknowns) == 1 and unknowns[0].intact
        return value(Unknown(origins.pop() if len(origins) == 1 else Fixed.UNKNOWN, grad, intact))
    if all(kind in (Plain.INT, Plain.BOOL) for kind in kinds):
        return FLOAT if op is ast.Div else INT
    if all(kind in (Plain.INT, Plain.BOOL, Plain.FLOAT) for kind in kinds):
        return FLOAT
    return value(Plain.SIZE) if kinds == [Plain.SIZE, Plain.SIZE] else UNKNOWN


def compare(frame: Frame, node: ast.Compare, sides: list[Arg]) -> Value:
    name = _NAMES.get(type(node.ops[0]))
    if name is None or len(sides) > 2:
        return BOOL
    left, right = (side.value for side in sides)
    if not left or not right:
        return NOTHING
    for container in (*left.each(Container), *right.each(Container)):
        frame.evidence.container_uses[container.site].add("operator")
    result = tensors.arithmetic(frame, node, name, sides) if left.tensor or right.tensor else NOTHING
    return result | _compared(left, right)


@memo
def _compared(left: Value, right: Value) -> Value:
    """The outcome for all but tensors."""
    if not left.present.atoms or not right.atoms or right.is_tensor:
        return NOTHING
    unknowns, arrays = left.each(Unknown) + right.each(Unknown), left.each(Array) + right.each(Array)
    is_alone = not (left.each(Unknown) and right.each(Unknown))
    outcomes = [Unknown(atom.origin, False, atom.intact and is_alone) for atom in unknowns]
    return value(*outcomes, *(replace(atom, dtype=ANY_DTYPE) for atom in arrays)) or BOOL
