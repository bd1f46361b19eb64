"""The `/` of two integers, which rounded down in Python 2."""

import ast
import re
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import ANY_DTYPE, INTEGERS, Array, Container, Plain, Tuple, Unknown, today
from torchmod.analysis.domain.crashes import Crash
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import last_name, walk
from torchmod.analysis.torch_api import TENSOR_TYPES, words
from torchmod.fixes import Change, Fault, Fix, Respell
from torchmod.rules.flow._uses import reads_of, uses

Division = ast.BinOp | ast.AugAssign

_SIZED = {
    r"builtins\.range|numpy\.random\.randn?|torch\.(zeros|ones|empty|randn?|randperm|eye)": 9,
    r"torch\.nn\.(Conv(Transpose)?\dd)": 7,
    r"torch\.nn\.((Max|Avg)Pool\dd|LSTM|GRU|RNN)": 3,
    r"torch\.nn\.(Linear|Embedding|GroupNorm|(LSTM|GRU|RNN)Cell)": 2,
    r"torch\.nn\.((Batch|Instance)Norm\dd|LayerNorm|\w+Pad\dd|Adaptive\w+)|numpy\.(zeros|ones|empty|eye)": 1,
}
"""Functions, and how many of their first arguments are integers."""
_SIZE_KEYWORDS = words(
    "batch_size dilation embedding_dim groups hidden_size in_channels in_features input_size kernel_size "
    "num_features num_layers out_channels out_features output_padding padding stride"
)
_SIZED_METHODS = words("chunk expand narrow repeat reshape resize_ split view")
_KEEP_INTEGERS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.Div)
_NO_INTEGER = (
    r"cannot be interpreted as an integer|indices must be integers|only integers, slices|non-int of type"
    r"|(?:tuple of ints|must be int|invalid combination of arguments|failed to unpack)[\s\S]*float"
)
_INTEGER_ARRAY = r"Cannot cast ufunc '(true_)?divide' output from dtype\('float64'\) to dtype\('u?int"
_DEEPEST = 200
"""The most expressions that one quotient is followed to."""
_MESSAGE = "`/` gives a float in Python 3, and an integer is needed here; Python 2 rounded down, as `//` does"


def divisions(facts: Facts) -> Iterator[Fault]:
    yield from (floored(node, safe=True) for node, is_sure in of_arrays(facts).items() if is_sure)
    for node in candidates(facts):
        are_ints = all(facts.value(operand).present.is_a(Plain.INT) for operand in operands(node))
        if are_ints and facts.file(node).floors_division:
            yield floored(node, safe=True)
        elif need := next(
            (use for use in quotients(facts, node) if _needs_integer(facts, use, are_ints)), None
        ):
            # Where it is stored first, another reader may want the fraction.
            yield floored(
                node, safe=are_ints and facts.file(node).statement(node) is facts.file(need).statement(need)
            )


def of_arrays(facts: Facts) -> dict[Division, bool]:
    """Those that rounded down arrays which may hold integers, and whether they surely do."""
    found = {}
    for node in _all(facts):
        if facts.file(node).floors_division:
            held = [atom for operand in operands(node) for atom in facts.value(operand).present.atoms]
            dtypes = today(frozenset(a.dtype for a in held if isinstance(a, Array) and a.kind == "ndarray"))
            others = [operand for operand in operands(node) if not facts.value(operand).present.only(Array)]
            if dtypes and dtypes <= INTEGERS | {ANY_DTYPE} and all(_may_be_integer(facts, o) for o in others):
                found[node] = dtypes <= INTEGERS and all(facts.value(o).is_a(Plain.INT) for o in others)
    return found


def crashed_divisions(facts: Facts) -> dict[ast.AST, Fault]:
    """Those that a run saw divide two integers, before it stopped at a float in place of an integer."""
    found: list[Division] = []
    for crash in facts.crashes(_NO_INTEGER).values():
        involved = {part for node in (crash.node, *crash.callers) for part in walk(node)}
        seen = [
            node for node in candidates(facts) if all(_was_integer(facts, crash, o) for o in operands(node))
        ]
        reaching = [
            n for n in seen if facts.file(n).floors_division or not involved.isdisjoint(quotients(facts, n))
        ]
        # Where the flow is lost, as in a dict, the value itself may tell where it came from.
        floats = {crash.value(node).number for node in involved if "float" in crash.value(node).type}
        alike = [node for node in seen if crash.value(node).number in floats - {None}]
        found += reaching or (alike if len(alike) == 1 else [])
    in_place = facts.crashes(_INTEGER_ARRAY)
    found += [node for node in _all(facts) if node in in_place and facts.file(node).floors_division]
    return {node: floored(node, safe=False) for node in found}


def _was_integer(facts: Facts, crash: Crash, operand: ast.expr) -> bool:
    if isinstance(operand, ast.Constant):
        return type(operand.value) is int
    if isinstance(getattr(operand, "ctx", None), ast.Store):  # Only the result of `n /= 2` is seen.
        return facts.value(operand).present.is_a(Plain.INT)
    return bool(re.fullmatch(r"int|numpy\.u?int\d+", crash.value(operand).type))


def floored(node: Division, *, safe: bool) -> Fault:
    edit = Respell(node, "/", "//", past=operands(node)[0])
    return Fault(node, _MESSAGE, Fix((edit,), safe=safe, repairs=True, may_change=Change.DTYPE))


def candidates(facts: Facts) -> list[Division]:
    """Those that may be of two integers."""
    return [node for node in _all(facts) if all(_may_be_integer(facts, each) for each in operands(node))]


def _all(facts: Facts) -> list[Division]:
    nodes = facts.nodes(ast.BinOp, ast.AugAssign)
    return [node for node in nodes if isinstance(node, Division) and type(node.op) is ast.Div]


def operands(node: Division) -> tuple[ast.expr, ast.expr]:
    return (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)


def _may_be_integer(facts: Facts, node: ast.expr) -> bool:
    """A quotient counts, since it may be in need of the same fix."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, _KEEP_INTEGERS):
        return _may_be_integer(facts, node.left) and _may_be_integer(facts, node.right)
    held = facts.value(node).present
    known = held.without(*held.each(Unknown))
    return not known or known.is_a(Plain.INT)


def quotients(facts: Facts, node: Division) -> Iterator[ast.expr]:
    """The expressions that are no integer for as long as this division gives none."""
    found: list[ast.expr] = [node] if isinstance(node, ast.BinOp) else reads_of(facts, node.target)
    for use in (use for count, start in enumerate(found) if count < _DEEPEST for use in uses(facts, start)):
        yield use
        match parent := facts.parent(use):
            case ast.BinOp(left, operator, right) if isinstance(operator, _KEEP_INTEGERS):
                if _may_be_integer(facts, right if left is use else left) and parent not in found:
                    found.append(parent)
            case ast.UnaryOp(ast.USub()):
                found.append(parent)


def _needs_integer(facts: Facts, use: ast.expr, is_number: bool) -> bool:
    """Unless `is_number`, the quotient may be a tensor or a path, which can be an index or a key."""
    parent = facts.parent(use)
    if isinstance(parent, ast.Tuple | ast.List):
        use, parent = parent, facts.parent(parent)
    match parent:
        case ast.Slice():
            indexed = next(node for node in facts.file(use).ancestors(use) if isinstance(node, ast.Subscript))
            return _is_indexed_by_position(facts, indexed.value, or_unknown=True)
        case ast.Subscript(indexed, index) if index is use:
            return is_number and _is_indexed_by_position(facts, indexed, or_unknown=False)
        case ast.BinOp(left, ast.Mult(), right) if not isinstance(use, ast.Tuple | ast.List):
            other = right if left is use else left
            return isinstance(other, ast.List) or facts.value(other).is_a(Plain.TEXT)
        case ast.keyword(name):
            return name in _SIZE_KEYWORDS and facts.callee(facts.parent(parent)).startswith("torch.")
        case ast.Call(_, arguments) if use in arguments:
            return arguments.index(use) < _sizes(facts, parent, isinstance(use, ast.Tuple | ast.List))
    return False


def _is_indexed_by_position(facts: Facts, node: ast.expr, *, or_unknown: bool) -> bool:
    held = facts.value(node).present
    if isinstance(node, ast.Attribute) and node.attr in ("loc", "ix"):  # pandas takes labels there.
        return False
    return all(
        (isinstance(atom, Container) and atom.kind == "list")
        or (isinstance(atom, Array) and atom.kind == "ndarray")
        or isinstance(atom, Tuple)
        or (or_unknown and isinstance(atom, Unknown))
        for atom in held.atoms
    )


def _sizes(facts: Facts, call: ast.Call, in_sequence: bool) -> int:
    """How many of the first arguments have to be integers."""
    name, callee = last_name(call.func), facts.callee(call)
    if isinstance(call.func, ast.Attribute) and name in _SIZED_METHODS and not callee:
        receiver = facts.value(call.func.value)
        is_surely = receiver.is_tensor or (name in ("view", "reshape") and not facts.callees(call))
        return len(call.args) if is_surely else 0
    if name in {*TENSOR_TYPES, "Tensor"} and facts.value(call).is_tensor and not in_sequence:
        return len(call.args)
    return next((count for pattern, count in _SIZED.items() if re.fullmatch(pattern, callee)), 0)
