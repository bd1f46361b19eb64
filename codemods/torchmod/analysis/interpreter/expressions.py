"""Evaluates expressions, and assigns to targets."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from torchmod.analysis.domain.atoms import (
    Const,
    Container,
    Device,
    Flag,
    Function,
    Plain,
    TensorType,
    Tuple,
    Unknown,
)
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.observed import value_seen
from torchmod.analysis.domain.values import (
    BOOL,
    FLOAT,
    NONE,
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
from torchmod.analysis.program.command_options import option_defaults
from torchmod.analysis.program.scopes import FunctionNode, dotted, walk
from torchmod.analysis.torch_api import MOVE_METHODS
from . import attributes, calls, containers, items, names, operators
from .frame import Arg, Call, Frame, merge
from .libraries import argparse_flags, loaders, moves, wrappers
from .narrowing import narrow


def evaluate(frame: Frame, node: ast.expr) -> Value:
    result = _KINDS.get(type(node), _other)(frame, node)
    if frame.seen and node in frame.seen and (unknowns := result.each(Unknown)):
        result = result.without(*unknowns) | value_seen(frame.evidence, node, frame.seen[node])
    frame.values[node] = result
    return result


def _arg(frame: Frame, node: ast.expr) -> Arg:
    return Arg(node, evaluate(frame, node))


def _constant(frame: Frame, node: ast.Constant) -> Value:
    literal = node.value
    if isinstance(literal, str):
        if literal.startswith("torch.") and (types := names.foreign(literal, node).each(TensorType)):
            return value(*types)
        return moves.text(node) if literal.startswith(("cpu", "cuda")) else constant(literal)
    if literal is None or isinstance(literal, int):
        return constant(literal)
    return FLOAT if isinstance(literal, float) else OTHER


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    owner = evaluate(frame, node.value)
    known = frame.env.get(dotted(node) or "") if frame.has_paths else None
    return attributes.load(frame, node, owner, node.attr) if known is None else known


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    return items.subscript(frame, node, evaluate(frame, node.value), evaluate(frame, node.slice))


def _binary(frame: Frame, node: ast.BinOp) -> Value:
    return operators.binary(frame, node, node.op, _arg(frame, node.left), _arg(frame, node.right))


def _comparison(frame: Frame, node: ast.Compare) -> Value:
    return operators.compare(frame, node, [_arg(frame, side) for side in (node.left, *node.comparators)])


def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    match node.op, node.operand:
        case ast.Not(), _:
            return argparse_flags.negation(evaluate(frame, node.operand))
        case ast.USub(), ast.Constant(value=int(number)):
            return constant(-number)
    like = {ast.Invert: ast.BitXor, ast.USub: ast.Sub}.get(type(node.op), ast.Add)()
    return operators.binary(frame, node, like, _arg(frame, node.operand), Arg(None, constant(0)))


def _sequence(frame: Frame, node: ast.Tuple | ast.List | ast.Set) -> Value:
    elements = [returned(frame, element) for element in node.elts]
    if isinstance(node, ast.Tuple) and ast.Starred not in map(type, node.elts):
        return tuple_of(elements)
    return containers.make(frame, "set" if isinstance(node, ast.Set) else "list", node, join(elements))


def _other(frame: Frame, node: ast.expr) -> Value:
    match node:
        case ast.Starred():
            return frame.iterate(evaluate(frame, node.value), node)
        case ast.NamedExpr():
            assign(frame, node.target, item := _arg(frame, node.value))
            return item.value
        case ast.Yield():
            containers.put(frame, frame.scope.node, evaluate(frame, node.value) if node.value else NONE)
            return UNKNOWN
        case ast.YieldFrom():
            containers.put(frame, frame.scope.node, frame.iterate(evaluate(frame, node.value), node))
            return UNKNOWN
    parts = [evaluate(frame, child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if isinstance(node, ast.JoinedStr):
        return value(*(replace(device, indexed=True) for device in join(parts[:1]).only(Device))) or TEXT
    return OTHER if isinstance(node, ast.Slice) else UNKNOWN


def returned(frame: Frame, node: ast.expr) -> Value:
    """A result, or a part of one. What `__getitem__` returns is about to be collated."""
    result = evaluate(frame, node)
    is_result = frame.scope.name == "__getitem__" and isinstance(frame.scope.file.statement(node), ast.Return)
    return loaders.mark_entry(frame, node, result) if is_result else result


def define(frame: Frame, node: FunctionNode) -> Value:
    scope = frame.scope.file.scopes[node]
    signature = node.args
    positional = zip(reversed(scope.positional), reversed(signature.defaults), strict=False)
    for parameter, default in (*positional, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)):
        if default:
            frame.heap.write(("default", parameter, None), evaluate(frame, default))
    for parameter, default in option_defaults(scope).items():
        # The command line may give any other device.
        devices = (replace(device, indexed=True) for device in evaluate(frame, default).each(Device))
        frame.heap.write(("default", parameter, None), UNKNOWN | value(*devices))
    for parameter in scope.parameters:
        if parameter.annotation:
            evaluate(frame, parameter.annotation)
    if returns := getattr(node, "returns", None):
        evaluate(frame, returns)
    return value(Function(scope))


def _lambda(frame: Frame, node: ast.Lambda) -> Value:
    function = define(frame, node)
    if frame.scope.parent or not wrappers.takes_anything(node):
        return function
    frame.heap.enter(frame.scope.file.scopes[node])
    if not (wrapped := wrappers.as_variable(frame, node)):
        return function
    frame.evidence.wrappers.add(node)
    return wrapped


def _call(frame: Frame, node: ast.Call) -> Value:
    function = node.func
    if not isinstance(function, ast.Attribute):
        callee = evaluate(frame, function)
        return frame.call(callee, _arguments(frame, node))
    frame.values[function] = NOTHING
    receiver = evaluate(frame, function.value)
    if function.attr in MOVE_METHODS and frame.heap.read(("is tensor", function.value, None), optional=True):
        receiver = frame.values[function.value] = value(receiver.as_tensor())
    call = _arguments(frame, node)
    if type(function.value) is ast.Call and frame.values[function.value.func].is_foreign("builtins.super"):
        return calls.call_super(frame, function, call)
    if function.attr == "update":
        match function.value:
            case ast.Attribute(owner, "__dict__") | ast.Call(ast.Name("vars"), [owner]):
                attributes.overwrite(frame, frame.values[owner])
    result = calls.call_method(frame, function, receiver, call)
    if function.attr in MOVE_METHODS:
        moves.note_in_place(frame, node, function.value, result)
    return result


def _arguments(frame: Frame, node: ast.Call) -> Call:
    args: list[Arg] = []
    rest: Value | None = None
    for written in node.args:
        item = evaluate(frame, written)
        if rest is not None:
            rest |= item
        elif type(written) is not ast.Starred:
            args.append(Arg(written, item))
        elif len(spread := frame.values[written.value].only(Tuple)) == 1:
            args += [Arg(None, held) for held in spread[0].items]
        else:
            rest = item
    if not node.keywords:
        return Call(node, tuple(args), {}, rest)
    keywords = {keyword.arg: _arg(frame, keyword.value) for keyword in node.keywords if keyword.arg}
    is_open = False
    for mapping in [evaluate(frame, keyword.value) for keyword in node.keywords if not keyword.arg]:
        is_open |= bool(mapping) and not mapping.only(Container)
        for atom in mapping.each(Container):
            keys = frame.heap.read(("keys", atom.site, None), optional=True)
            if keys and not keys.only(Const):
                is_open = True
                frame.escape(node, value(atom))
            for key in keys.only(Const):
                earlier = keywords.get(str(key.value), Arg(None, NOTHING)).value
                keywords[str(key.value)] = Arg(None, earlier | containers.held(frame, atom.site, value(key)))
    return Call(node, tuple(args), keywords, rest, is_open)


def _dict(frame: Frame, node: ast.Dict) -> Value:
    for key, item in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.fill_dict(frame, node, Call(node, (_arg(frame, item),)))
        else:
            name = evaluate(frame, key)
            containers.put(frame, node, returned(frame, item), name)
    return value(Container("dict", node))


def _comprehension(frame: Frame, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
    outside = dict(frame.env)
    variables: set[str] = set()
    with _sometimes(frame):
        for generator in node.generators:
            element = frame.iterate(evaluate(frame, generator.iter), generator.iter)
            variables |= {name.id for name in walk(generator.target) if isinstance(name, ast.Name)}
            assign(frame, generator.target, Arg(None, element), transient=True)
            for condition in generator.ifs:
                evaluate(frame, condition)
                narrow(frame, condition, True)
        if isinstance(node, ast.DictComp):
            key, item = evaluate(frame, node.key), evaluate(frame, node.value)
            containers.put(frame, node, item, key)
            # Its items are all alike, so a key that is not seen here has such an item too.
            containers.put(frame, node, item)
        else:
            containers.put(frame, node, evaluate(frame, node.elt))
    inside = {name: held for name, held in frame.env.items() if name not in variables}
    frame.env = merge(outside, inside, NOTHING)
    kinds: dict[type, containers.Kind] = {ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict"}
    return value(Container(kinds.get(type(node), "iterator"), node))


@contextmanager
def _sometimes(frame: Frame, *, fallback: bool = False) -> Iterator[None]:
    before = frame.conditional, frame.fallback
    frame.conditional, frame.fallback = True, frame.fallback or fallback
    yield
    frame.conditional, frame.fallback = before


def _boolean(frame: Frame, node: ast.BoolOp) -> Value:
    parts = [evaluate(frame, node.values[0])]
    outside = dict(frame.env)
    with _sometimes(frame):
        for earlier, part in pairwise(node.values):
            narrow(frame, earlier, isinstance(node.op, ast.And))
            parts.append(evaluate(frame, part))
    frame.env = merge(outside, frame.env, NOTHING)
    if isinstance(node.op, ast.And):
        return (argparse_flags.conjunction(parts) or join(parts)) if all(parts) else NOTHING
    either = join(part.present for part in parts[:-1]) | parts[-1]
    return either.without(*either.each(Flag)) | (BOOL if either.each(Flag) else NOTHING)


def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    test = evaluate(frame, node.test)
    for_cuda = argparse_flags.cuda_branch(frame, node.test, [node.body], [node.orelse])
    before, results, after = frame.env, [], []
    for branch, truth in ((node.body, True), (node.orelse, False)):
        frame.env = dict(before)
        narrow(frame, node.test, truth)
        with _sometimes(frame, fallback=for_cuda is not None and for_cuda != truth):
            results.append(evaluate(frame, branch))
        after.append(frame.env)
    frame.env = merge(after[0], after[1], NOTHING)
    if results == [constant(True), constant(False)] and (not test or test.each(Flag)):
        return test
    return join(results)


_KINDS: dict[type[ast.expr], Callable[[Frame, Any], Value]] = {
    ast.Name: names.lookup,
    ast.Constant: _constant,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.BinOp: _binary,
    ast.Compare: _comparison,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Dict: _dict,
    ast.Lambda: _lambda,
    **dict.fromkeys([ast.Tuple, ast.List, ast.Set], _sequence),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp], _comprehension),
}


def assign(frame: Frame, target: ast.expr, item: Arg, *, transient: bool = False) -> None:
    match target:
        case ast.Name() if transient:
            frame.forget(target.id)
            frame.put(target.id, item.value)
        case ast.Name():
            frame.bind(target.id, item.value.without(Plain.UNBOUND))
        case ast.Attribute():
            attributes.store(frame, target, evaluate(frame, target.value), item)
        case ast.Subscript():
            owner, key = evaluate(frame, target.value), evaluate(frame, target.slice)
            items.store_item(frame, target, owner, key, item)
        case ast.Starred():
            rest = containers.make(frame, "list", target, item.value)
            assign(frame, target.value, Arg(None, rest), transient=transient)
        case ast.Tuple() | ast.List():
            for part, unpacked in zip(target.elts, _unpack(frame, target, item), strict=True):
                assign(frame, part, unpacked, transient=transient)


def _unpack(frame: Frame, target: ast.Tuple | ast.List, item: Arg) -> list[Arg]:
    count = len(target.elts)
    exact = not any(isinstance(part, ast.Starred) for part in target.elts)
    written = item.node.elts if isinstance(item.node, ast.Tuple | ast.List) else []
    if exact and len(written) == count and not any(isinstance(element, ast.Starred) for element in written):
        return [Arg(element, frame.values[element]) for element in written]
    tuples = item.value.each(Tuple) if exact else []
    loose = frame.iterate(item.value.without(*tuples), target)
    fitting = [atom for atom in tuples if len(atom.items) == count]
    return [Arg(None, loose | join(atom.items[index] for atom in fitting)) for index in range(count)]
