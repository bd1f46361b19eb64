"""Loads what a module defines, and not what it does.

Each statement at its top runs on its own, and only as long as it stays harmless. One that is stopped
leaves its names unset, which matters only if a model then needs them. So does each part of a definition
that runs with it: a statement in a class body, or a default argument.
"""

import argparse
import ast
import builtins
import contextlib
import copy
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch

from ..protocol import Doubted, Job
from ..recording.instrument import HOOK
from ..recording.recorder import Recorder
from ..script import entries
from ..switches import is_cuda_switch
from .effects import Allowed, Refused, Restraint
from .stand_ins import Missing, StandIn

_LOADER = "__torchmod_loader__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete)
_ALLOWED: dict[str, Allowed] = {"work": "values", "value": "layers", "definition": "libraries"}
_DEFAULT_NUMBERS = itertools.count()
SMALL = 4
"""The value of every number that nothing else decides. Sizes that are all equal fit together most often."""


class Loader:
    """What the code from `definitions_only` calls: it runs each statement, and stops one that does work."""

    def __init__(self, job: Job, recorder: Recorder) -> None:
        self._job, self._recorder = job, recorder
        self.restraint = Restraint(recorder.places)
        self.unset: dict[str, str] = {}
        """For a name that a stopped statement would have set, why it was stopped."""
        self.uses: list[str] = []
        """Why the stand-ins that have been used were needed."""
        self.defaults: dict[str, object] = {}
        """Default arguments, which are computed ahead of their `def`."""
        setattr(builtins, _LOADER, self)
        parse = argparse.ArgumentParser.parse_known_args

        def parse_known_args(parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            return parse(parser, args, namespace) if args is not None else (_defaults(parser, namespace), [])

        argparse.ArgumentParser.parse_known_args = parse_known_args  # type: ignore[assignment,method-assign]

    @contextlib.contextmanager
    def statement(self, kind: str, names: tuple[str, ...], scope: dict[str, Any]) -> Iterator[None]:
        self.restraint.loading += 1
        uses = len(self.uses)
        try:
            with self.restraint.checking_calls(_ALLOWED.get(kind, "anything")):
                yield
        except (Exception, Refused, Missing, SystemExit) as error:
            if kind == "optional import" and isinstance(error, ImportError):
                raise
            self._leave_out(kind, names, scope, error)
        finally:
            self.restraint.loading -= 1
            del self.uses[uses:]

    @contextlib.contextmanager
    def part(self, kind: str, names: tuple[str, ...], scope: dict[str, Any]) -> Iterator[None]:
        """A part of a definition that is stopped leaves stand-ins, and the definition goes on."""
        try:
            with self.restraint.checking_calls(_ALLOWED[kind]):
                yield
        except (Refused, Missing) as error:
            for name in names:
                what = name if name.isidentifier() else "a default argument"
                scope[name] = self._stand_in(f"{what} is set by code that was not run ({error})")

    def _stand_in(self, reason: str) -> StandIn:
        return StandIn(reason, lambda: bool(self.restraint.loading), self.uses)

    def _leave_out(
        self, kind: str, names: tuple[str, ...], scope: dict[str, Any], error: BaseException
    ) -> None:
        why = str(error) if isinstance(error, Refused | Missing) else self._recorder.places.crash(error).error
        why = self.unset.get(getattr(error, "name", ""), why) if isinstance(error, NameError) else why
        for name in names:
            top = name.partition(".")[0]
            if not kind.endswith("import"):
                self.unset[name] = why
            elif top != name and top in sys.modules:
                scope[top] = sys.modules[top]
            else:
                scope[top] = self._stand_in(f"the import of {name} failed ({why})")
        for entry in entries(error.__traceback__):
            for probe, span in self._job.probes.get(os.path.realpath(entry.tb_frame.f_code.co_filename), ()):
                if span[0] <= entry.tb_lineno <= span[2] and isinstance(error, Exception):
                    self._recorder.write(Doubted(probe))


def definitions_only(tree: ast.Module) -> ast.Module:
    """Drops the statements that only do work, and has the `Loader` watch over each of the others."""
    tree.body = _kept(tree.body, optional=False)
    return ast.fix_missing_locations(tree)


def _kept(body: list[ast.stmt], *, optional: bool) -> list[ast.stmt]:
    """Loops, `with`, `assert`, `raise` and calls of plain functions are never run."""
    kept: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            kept.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            kept += (_import(node, alias, optional) for alias in node.names)
        elif isinstance(node, _DEFINITIONS):
            kept.append(_alone(node, "definition", [node.name], body=_in_parts(node)))
        elif isinstance(node, _ASSIGNMENTS) or (isinstance(node, ast.Expr) and _calls_method(node.value)):
            kept.append(_alone(node, "work", _bound(node)))
        elif isinstance(node, ast.If):
            node.body, node.orelse = _block(node.body, optional), _kept(node.orelse, optional=optional)
            kept.append(_alone(node, "work", []))
        elif isinstance(node, ast.Try):
            for handler in node.handlers:
                handler.body = _block(handler.body, optional)
            node.body = _block(node.body, optional=bool(node.handlers))
            node.orelse = _kept(node.orelse, optional=optional)
            node.finalbody = _block(node.finalbody, optional)
            kept.append(_alone(node, "definition", []))
    return kept


def _in_parts(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[ast.stmt]:
    if isinstance(node, ast.ClassDef):
        node.body = _members(node.body)
        return [node]
    ahead: list[ast.stmt] = []

    def computed_ahead(default: ast.expr) -> ast.expr:
        if not _has_call(default):
            return default
        key, store = str(next(_DEFAULT_NUMBERS)), f"{_LOADER}.defaults"
        target = ast.Subscript(_code(store, default), ast.Constant(key), ast.Store())
        assignment = ast.copy_location(ast.Assign([target], default), default)
        ahead.append(_within(f"part('value', ({key!r},), {store})", default, [assignment]))
        return _code(f"{store}[{key!r}]", default)

    node.args.defaults = [computed_ahead(default) for default in node.args.defaults]
    node.args.kw_defaults = [default and computed_ahead(default) for default in node.args.kw_defaults]
    return [*ahead, node]


def _members(body: list[ast.stmt]) -> list[ast.stmt]:
    members: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.If | ast.Try):
            node.body, node.orelse = _members(node.body), _members(node.orelse)
        if isinstance(node, _DEFINITIONS):
            members.append(_within(f"part('definition', ({node.name!r},), locals())", node, _in_parts(node)))
        elif _has_call(node):
            kind = "value" if isinstance(node, (*_ASSIGNMENTS, ast.Expr)) else "definition"
            members.append(_within(f"part({kind!r}, {tuple(_bound(node))!r}, locals())", node, [node]))
        else:
            members.append(node)
    return members


def _has_call(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Call) for part in ast.walk(node))


def _block(body: list[ast.stmt], optional: bool) -> list[ast.stmt]:
    return _kept(body, optional=optional) or [ast.Pass()]


def _import(node: ast.Import | ast.ImportFrom, alias: ast.alias, optional: bool) -> ast.stmt:
    one = copy.copy(node)
    one.names = [alias]
    names = [] if alias.name == "*" else [alias.asname or alias.name]
    return _alone(one, "optional import" if optional else "import", names)


def _calls_method(node: ast.expr) -> bool:
    """As `parser.add_argument(...)` and `sys.path.append(...)` do, perhaps inside a probe."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    probed = isinstance(node.func.value, ast.Name) and node.func.value.id == HOOK
    return not probed or all(map(_calls_method, node.args[1:]))


def _bound(node: ast.stmt) -> list[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _alone(node: ast.stmt, kind: str, names: list[str], body: list[ast.stmt] | None = None) -> ast.stmt:
    return _within(f"statement({kind!r}, {tuple(names)!r}, globals())", node, body or [node])


def _within(call: str, at: ast.AST, body: list[ast.stmt]) -> ast.stmt:
    return ast.copy_location(ast.With([ast.withitem(_code(f"{_LOADER}.{call}", at))], body), at)


def _code(text: str, at: ast.AST) -> ast.expr:
    expression = ast.parse(text, mode="eval").body
    for part in ast.walk(expression):
        ast.copy_location(part, at)
    return expression


def _defaults(parser: argparse.ArgumentParser, given: argparse.Namespace | None) -> argparse.Namespace:
    """What the parser gives with no arguments, but with its CUDA switch set as the machine is."""
    values = dict(parser._defaults)
    for action in parser._actions:
        value = action.default
        if argparse.SUPPRESS in (action.dest, value):
            continue
        if isinstance(value, str) and callable(action.type):
            value = action.type(value)
        elif action.required and action.type in (int, float):
            value = SMALL
        elif value is False and any(map(is_cuda_switch, action.option_strings)):
            value = torch.cuda.is_available() or torch.backends.mps.is_available()
        values.setdefault(action.dest, value)
    namespace = given or argparse.Namespace()
    vars(namespace).update(values | vars(namespace))
    return namespace
