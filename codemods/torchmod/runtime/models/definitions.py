"""Loads what a module defines, and not what it does.

Each statement at its top runs on its own, and only as long as it stays harmless. One that is stopped
leaves its names unset, which matters only if a model then needs them.
"""

import argparse
import ast
import builtins
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch

from ..instrument import HOOK
from ..recorder import Recorder
from ..records import Doubted, Job
from ..script import entries
from ..switches import is_cuda_switch
from .effects import Refused, Restraint
from .stand_ins import Missing, StandIn

_LOADER = "__torchmod_loader__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete)
SMALL = 4
"""The value of every number that nothing else decides. Sizes that are all equal fit together most often."""


class Loader:
    def __init__(self, job: Job, recorder: Recorder) -> None:
        self._job, self._recorder = job, recorder
        self.restraint = Restraint(recorder.places)
        self.unset: dict[str, str] = {}
        """For a name that a stopped statement would have set, why it was stopped."""
        self.uses: list[str] = []
        """Why the stand-ins that have been used were needed."""
        setattr(builtins, _LOADER, self)
        parse = argparse.ArgumentParser.parse_known_args

        def parse_known_args(parser: argparse.ArgumentParser, args: Any = None, namespace: Any = None) -> Any:
            return parse(parser, args, namespace) if args is not None else (_defaults(parser, namespace), [])

        argparse.ArgumentParser.parse_known_args = parse_known_args  # type: ignore[assignment,method-assign]

    def adapt(self, tree: ast.Module, path: str) -> ast.Module:
        if self._job.task == "fixture" and path == os.path.realpath(self._job.script):
            return tree
        tree.body = _kept(tree.body, optional=False)
        return ast.fix_missing_locations(tree)

    @contextlib.contextmanager
    def statement(self, kind: str, names: tuple[str, ...], scope: dict[str, Any]) -> Iterator[None]:
        self.restraint.loading += 1
        uses = len(self.uses)
        try:
            with self.restraint.checking_calls(kind == "work"):
                yield
        except (Exception, Refused, Missing, SystemExit) as error:
            if kind == "optional import" and isinstance(error, ImportError):
                raise
            self._leave_out(kind, names, scope, error)
        finally:
            self.restraint.loading -= 1
            del self.uses[uses:]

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
                reason = f"the import of {name} failed ({why})"
                scope[top] = StandIn(reason, lambda: bool(self.restraint.loading), self.uses)
        for entry in entries(error.__traceback__):
            for probe, span in self._job.probes.get(os.path.realpath(entry.tb_frame.f_code.co_filename), ()):
                if span[0] <= entry.tb_lineno <= span[2] and isinstance(error, Exception):
                    self._recorder.write(Doubted(probe))


def _kept(body: list[ast.stmt], *, optional: bool) -> list[ast.stmt]:
    """Loops, `with`, `assert`, `raise` and calls of plain functions are never run."""
    kept: list[ast.stmt] = []
    for node in body:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            kept.append(node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            kept += (_import(node, alias, optional) for alias in node.names)
        elif isinstance(node, _DEFINITIONS):
            kept.append(_alone(node, "definition", [node.name]))
        elif isinstance(node, _ASSIGNMENTS) or (isinstance(node, ast.Expr) and _calls_method(node.value)):
            kept.append(_alone(node, "work", _bound(node)))
        elif isinstance(node, ast.If):
            node.body, node.orelse = _block(node.body, optional), _kept(node.orelse, optional=optional)
            kept.append(_alone(node, "work", []))
        elif isinstance(node, ast.Try):
            for handler in node.handlers:
                handler.body = _block(handler.body, optional)
            node.body = _block(node.body, optional=bool(node.handlers))
            node.orelse, node.finalbody = (
                _kept(node.orelse, optional=optional),
                _block(node.finalbody, optional),
            )
            kept.append(_alone(node, "definition", []))
    return kept


def _block(body: list[ast.stmt], optional: bool) -> list[ast.stmt]:
    return _kept(body, optional=optional) or [ast.Pass()]


def _import(node: ast.Import | ast.ImportFrom, alias: ast.alias, optional: bool) -> ast.stmt:
    one = (
        ast.Import([alias])
        if isinstance(node, ast.Import)
        else ast.ImportFrom(node.module, [alias], node.level)
    )
    names = [] if alias.name == "*" else [alias.asname or alias.name]
    return _alone(ast.copy_location(one, node), "optional import" if optional else "import", names)


def _calls_method(node: ast.expr) -> bool:
    """As `parser.add_argument(...)` and `sys.path.append(...)` do, perhaps inside a probe."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    probed = isinstance(node.func.value, ast.Name) and node.func.value.id == HOOK
    return not probed or all(map(_calls_method, node.args[1:]))


def _bound(node: ast.stmt) -> list[str]:
    return [
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    ]


def _alone(node: ast.stmt, kind: str, names: list[str]) -> ast.stmt:
    call = ast.parse(f"{_LOADER}.statement({kind!r}, {tuple(names)!r}, globals())", mode="eval").body
    for part in ast.walk(call):
        ast.copy_location(part, node)
    return ast.copy_location(ast.With([ast.withitem(call)], [node]), node)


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
            value = torch.cuda.is_available()
        values.setdefault(action.dest, value)
    namespace = given or argparse.Namespace()
    vars(namespace).update(values | vars(namespace))
    return namespace
