"""Runs statements: follows branches and loops, and joins what each path leaves behind."""

import ast
from collections.abc import Sequence
from functools import reduce

from ..values import NONE, UNKNOWN, Class, Foreign, Plain, Value, value
from . import functions, names, operators, options
from .expressions import assign, define, evaluate, returned
from .frame import Arg, Env, Frame, merge
from .narrowing import narrow

_UNBOUND = value(Plain.UNBOUND)
_TRANSPARENT = ("builtins.", "torch.no_grad", "torch.enable_grad", "abc.", "dataclasses.", "overrides.")
"""Decorators that leave a function's arguments and result as they are."""
_MOST_PASSES = 8


def run_block(frame: Frame, block: Sequence[ast.stmt]) -> None:
    fallback = frame.fallback
    for index, statement in enumerate(block):
        if frame.snapshots is not None:
            frame.snapshots[statement] = dict(frame.env)
        if isinstance(statement, ast.If):
            _if(frame, statement, block[index + 1 :])
        else:
            _run(frame, statement)
    frame.fallback = fallback


def _run(frame: Frame, node: ast.stmt) -> None:
    match node:
        case ast.Expr():
            evaluate(frame, node.value)
        case ast.Assign():
            item = Arg(node.value, evaluate(frame, node.value))
            for target in node.targets:
                assign(frame, target, item)
        case ast.AnnAssign():
            evaluate(frame, node.annotation)
            if node.value:
                assign(frame, node.target, Arg(node.value, evaluate(frame, node.value)))
        case ast.AugAssign():
            left, right = (
                Arg(node.target, evaluate(frame, node.target)),
                Arg(node.value, evaluate(frame, node.value)),
            )
            result = operators.binary(frame, node.target, node.op, left, right, in_place=True)
            if isinstance(node.target, ast.Name) or not left.value.is_tensor:
                assign(frame, node.target, Arg(None, result))
        case ast.Return():
            frame.heap.write(
                ("result", frame.scope, None), returned(frame, node.value) if node.value else NONE
            )
            frame.reachable = False
            frame.returns_early = True
        case ast.Break() | ast.Continue():
            if frame.exits and frame.reachable:
                frame.exits[-1].append(dict(frame.env))
            frame.reachable = False
        case ast.For() | ast.AsyncFor() | ast.While():
            _loop(frame, node)
        case ast.With() | ast.AsyncWith():
            for each in node.items:
                evaluate(frame, each.context_expr)
                if each.optional_vars:
                    assign(frame, each.optional_vars, Arg(None, UNKNOWN))
            run_block(frame, node.body)
        case ast.Try() | ast.TryStar():
            _try(frame, node)
        case ast.Match():
            _match(frame, node)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            frame.bind(node.name, _decorate(frame, node, define(frame, node)))
        case ast.ClassDef():
            _class(frame, node)
        case ast.Import() | ast.ImportFrom():
            names.run_import(frame, node)
        case _:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr):
                    evaluate(frame, child)
                    if isinstance(node, ast.Delete) and isinstance(child, ast.Name):
                        frame.env[child.id] = _UNBOUND
            frame.reachable &= not isinstance(node, ast.Raise)


def _branch(frame: Frame, start: Env, block: Sequence[ast.stmt], *, fallback: bool = False) -> Env | None:
    """The state at the end of a block that may be skipped; None if its end is never reached."""
    before = frame.reachable, frame.conditional, frame.fallback
    frame.env, frame.reachable, frame.conditional = start, True, True
    frame.fallback |= fallback
    run_block(frame, block)
    end = frame.env if frame.reachable else None
    frame.reachable, frame.conditional, frame.fallback = before
    frame.conditional |= frame.returns_early
    return end


def _join(frame: Frame, ends: Sequence[Env | None]) -> None:
    reached = [env for env in ends if env is not None]
    frame.reachable &= bool(reached)
    if reached:
        frame.env = reduce(lambda a, b: merge(a, b, _UNBOUND), reached)


def _if(frame: Frame, node: ast.If, following: Sequence[ast.stmt]) -> None:
    evaluate(frame, node.test)
    leaves = isinstance(node.body[-1], ast.Return | ast.Continue | ast.Break) and not node.orelse
    for_cuda = options.cuda_branch(frame, node.test, node.body, following if leaves else node.orelse)
    before, ends = frame.env, []
    for block, truth in ((node.body, True), (node.orelse, False)):
        frame.env = dict(before)
        narrow(frame, node.test, truth)
        ends.append(_branch(frame, frame.env, block, fallback=for_cuda is (not truth)))
    _join(frame, ends)
    frame.fallback |= leaves and for_cuda is True


def _loop(frame: Frame, node: ast.For | ast.AsyncFor | ast.While) -> None:
    items = None if isinstance(node, ast.While) else frame.iterate(evaluate(frame, node.iter), node.iter)
    # Starting from the last visit keeps nested loops from costing a power of their depth.
    earlier = frame.loop_heads.get(node)
    head = frame.env if earlier is None else merge(frame.env, earlier, _UNBOUND)
    for _ in range(_MOST_PASSES):
        frame.env = dict(head)
        if isinstance(node, ast.While):
            evaluate(frame, node.test)
        else:
            assign(frame, node.target, Arg(None, items or Value()))
        frame.exits.append([])
        end = _branch(frame, frame.env, node.body)
        _join(frame, [head, end, *frame.exits.pop()])
        if frame.env == head:
            break
        head = frame.env
    frame.loop_heads[node] = head
    if node.orelse:
        _join(frame, [head, _branch(frame, dict(head), node.orelse)])
    else:
        frame.env = dict(head)


def _try(frame: Frame, node: ast.Try | ast.TryStar) -> None:
    before = frame.env
    frame.watchers.append({})
    end = _branch(frame, dict(before), node.body)
    interrupted = merge(before, before | frame.watchers.pop(), _UNBOUND)
    ends = [_branch(frame, end, node.orelse) if end is not None else None]
    for handler in node.handlers:
        frame.env = dict(interrupted)
        if handler.type:
            evaluate(frame, handler.type)
        if handler.name:
            frame.bind(handler.name, UNKNOWN)
        ends.append(_branch(frame, frame.env, handler.body))
    _join(frame, ends)
    if node.finalbody:
        after = frame.env
        last = _branch(frame, merge(after, interrupted, _UNBOUND), node.finalbody)
        frame.env = after if last is None else last


def _match(frame: Frame, node: ast.Match) -> None:
    frame.escape(node, evaluate(frame, node.subject))
    before = frame.env
    ends: list[Env | None] = [before]
    for case in node.cases:
        frame.env = dict(before)
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                frame.bind(name, UNKNOWN)
        if case.guard:
            evaluate(frame, case.guard)
        ends.append(_branch(frame, frame.env, case.body))
    _join(frame, ends)


def _decorate(frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef, function: Value) -> Value:
    for decorator in node.decorator_list:
        evaluate(frame, decorator)
        named = frame.evidence.values[decorator.func if isinstance(decorator, ast.Call) else decorator]
        known = named.only(Foreign)
        if named and not (known and all(each.name.startswith(_TRANSPARENT) for each in known)):
            frame.escape(decorator, function)
            function |= UNKNOWN
    return function


def _class(frame: Frame, node: ast.ClassDef) -> None:
    scope = frame.scope.file.scopes[node]
    for index, base in enumerate(node.bases):
        frame.heap.write(("base", scope, index), evaluate(frame, base))
    for other in [*node.decorator_list, *(keyword.value for keyword in node.keywords)]:
        evaluate(frame, other)
    frame.heap.enter(scope)
    frame.bind(node.name, value(Class(scope)))


def run_scope(frame: Frame) -> None:
    node = frame.scope.node
    if frame.scope.is_function:
        functions.enter(frame)
    if isinstance(node, ast.Lambda):
        frame.heap.write(("result", frame.scope, None), evaluate(frame, node.body))
        return
    run_block(frame, node.body)
    if frame.reachable and frame.scope.is_function:
        frame.heap.write(("result", frame.scope, None), NONE)
