"""Runs statements: follows branches and loops, and joins what each path leaves behind."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from torchmod.analysis.domain.atoms import Class, Foreign
from torchmod.analysis.domain.values import NONE, UNBOUND, UNKNOWN, Value, value
from . import functions, names, operators
from .expressions import assign, define, evaluate, returned
from .frame import Arg, Env, Frame, merge, merge_into
from .libraries import argparse_flags
from .narrowing import narrow
from .statement_cache import step

_TRANSPARENT: tuple[str, ...] = (
    "builtins.",
    "torch.no_grad",
    "torch.enable_grad",
    "abc.",
    "dataclasses.",
    "overrides.",
)
_TRANSPARENT += ("torch.autocast", "torch.amp.autocast", "torch.cuda.amp.autocast", "torch.inference_mode")
"""Decorators that leave a function's arguments and result as they are."""
_MOST_PASSES = 8
_LEAVING = {ast.Return, ast.Continue, ast.Break}


def run_block(frame: Frame, block: Sequence[ast.stmt]) -> None:
    fallback, outer_start = frame.fallback, frame.statement_start
    for statement in block:
        if frame.history:
            # The last note was made in the statement before, or else in the one around this block.
            frame.history.note(statement, frame.env, frame.changes())
        frame.statement_start = len(frame.changed)
        kind = type(statement)
        if simple := _SIMPLE.get(kind):
            step(frame, statement, simple)
        elif isinstance(statement, ast.If):
            _if(frame, statement, block)
        else:
            _OTHER.get(kind, _evaluate_children)(frame, statement)
    frame.fallback, frame.statement_start = fallback, outer_start


def _assignment(frame: Frame, node: ast.Assign) -> None:
    item = Arg(node.value, evaluate(frame, node.value))
    for target in node.targets:
        assign(frame, target, item)


def _annotated(frame: Frame, node: ast.AnnAssign) -> None:
    evaluate(frame, node.annotation)
    if node.value:
        assign(frame, node.target, Arg(node.value, evaluate(frame, node.value)))


def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    left = Arg(node.target, evaluate(frame, node.target))
    right = Arg(node.value, evaluate(frame, node.value))
    result = operators.binary(frame, node.target, node.op, left, right, in_place=True)
    if isinstance(node.target, ast.Name) or not left.value.is_tensor:
        assign(frame, node.target, Arg(None, result))


def _result(frame: Frame, node: ast.Return) -> None:
    frame.heap.write(("result", frame.scope, None), returned(frame, node.value) if node.value else NONE)


def _return(frame: Frame, node: ast.Return) -> None:
    step(frame, node, _result)
    frame.reachable = False
    frame.returns_early = True


def _jump(frame: Frame, node: ast.Break | ast.Continue) -> None:
    if frame.exits and frame.reachable:
        frame.exits[-1].append(dict(frame.env))
    frame.reachable = False


def _contexts(frame: Frame, node: ast.With | ast.AsyncWith) -> None:
    for item in node.items:
        evaluate(frame, item.context_expr)
        if item.optional_vars:
            assign(frame, item.optional_vars, Arg(None, UNKNOWN))


def _with(frame: Frame, node: ast.With | ast.AsyncWith) -> None:
    step(frame, node, _contexts)
    run_block(frame, node.body)


def _function(frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    frame.bind(node.name, _decorate(frame, node, define(frame, node)))


def _evaluate_children(frame: Frame, node: ast.stmt) -> None:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            evaluate(frame, child)
            if isinstance(node, ast.Delete) and isinstance(child, ast.Name):
                frame.put(child.id, UNBOUND)


def _raise(frame: Frame, node: ast.Raise) -> None:
    step(frame, node, _evaluate_children)
    frame.reachable = False


def _test(frame: Frame, node: ast.If | ast.While) -> None:
    evaluate(frame, node.test)


def _items(frame: Frame, node: ast.For | ast.AsyncFor) -> Value:
    return frame.iterate(evaluate(frame, node.iter), node.iter)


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
    joined = None
    for end in ends:
        if end is not None:
            joined = end if joined is None else merge(joined, end, UNBOUND)
    if joined is None:
        frame.reachable = False
    else:
        frame.env = joined


def _if(frame: Frame, node: ast.If, siblings: Sequence[ast.stmt]) -> None:
    """After `if use_cuda: return ...`, the rest of the block counts as the `else` branch."""
    step(frame, node, _test)
    leaves = not node.orelse and type(node.body[-1]) in _LEAVING
    otherwise = siblings[siblings.index(node) + 1 :] if leaves else node.orelse
    for_cuda = argparse_flags.cuda_branch(frame, node.test, node.body, otherwise)
    before = frame.env
    frame.env = before.copy()
    narrow(frame, node.test, True)
    first = _branch(frame, frame.env, node.body, fallback=for_cuda is False)
    frame.env = before
    narrow(frame, node.test, False)
    second = _branch(frame, frame.env, node.orelse, fallback=for_cuda is True) if node.orelse else frame.env
    if first is None or second is None:
        _join(frame, [first, second])
    else:
        frame.env = merge_into(first, second, UNBOUND, frame.changes())
    frame.fallback |= leaves and for_cuda is True


def _loop(frame: Frame, node: ast.For | ast.AsyncFor | ast.While) -> None:
    """Runs the body until the variables at its start stop growing."""
    items = None if isinstance(node, ast.While) else step(frame, node, _items)
    # Starting from the last visit keeps nested loops from costing a power of their depth.
    head = frame.env
    if (earlier := frame.loop_heads.get(node)) is not None:
        frame.changed += [*head, *earlier]
        head = merge(head, earlier, UNBOUND)
    for _ in range(_MOST_PASSES):
        frame.env = dict(head)
        if isinstance(node, ast.While):
            step(frame, node, _test)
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
        _join(frame, [dict(head), _branch(frame, dict(head), node.orelse)])
    else:
        frame.env = dict(head)


def _try(frame: Frame, node: ast.Try | ast.TryStar) -> None:
    before = frame.env
    frame.watchers.append({})
    end = _branch(frame, dict(before), node.body)
    interrupted = merge(before, before | frame.watchers.pop(), UNBOUND)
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
        last = _branch(frame, merge(after, interrupted, UNBOUND), node.finalbody)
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
        named = frame.values[decorator.func if isinstance(decorator, ast.Call) else decorator]
        known = named.only(Foreign)
        if named and not (known and all(atom.name.startswith(_TRANSPARENT) for atom in known)):
            frame.escape(decorator, function)
            function |= UNKNOWN
    return function


def _class(frame: Frame, node: ast.ClassDef) -> None:
    scope = frame.scope.file.scopes[node]
    for index, base in enumerate(node.bases):
        frame.heap.write(("base", scope, index), evaluate(frame, base))
    for expression in [*node.decorator_list, *(keyword.value for keyword in node.keywords)]:
        evaluate(frame, expression)
    frame.heap.enter(scope)
    frame.bind(node.name, value(Class(scope)))


_Run = Callable[[Frame, Any], None]
_SIMPLE: dict[type[ast.stmt], _Run] = {
    ast.Expr: _evaluate_children,
    ast.Assign: _assignment,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Assert: _evaluate_children,
    ast.Import: names.run_import,
    ast.ImportFrom: names.run_import,
}
_OTHER: dict[type[ast.stmt], _Run] = {
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Match: _match,
    ast.ClassDef: _class,
    **dict.fromkeys([ast.Break, ast.Continue], _jump),
    **dict.fromkeys([ast.For, ast.AsyncFor, ast.While], _loop),
    **dict.fromkeys([ast.With, ast.AsyncWith], _with),
    **dict.fromkeys([ast.Try, ast.TryStar], _try),
    **dict.fromkeys([ast.FunctionDef, ast.AsyncFunctionDef], _function),
}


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
