"""Finds the rules: every function in this package that is marked with `@rule`."""

import ast
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from torchmod.analysis.domain.atoms import TensorType
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import File
from torchmod.errors import TorchmodError, unknown
from torchmod.fixes import Fault

Among = Callable[[Facts], Iterable[ast.AST]]
Check = Callable[[Any, Facts], Iterator[Fault]]


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    doc: str
    node_types: tuple[type[ast.AST], ...]
    check: Check
    among: Among | None
    opt_in: bool = False
    """It runs only on the files for which it is selected by name."""
    outlasts_fixes: bool = False
    """Other fixes may take away the signs that it goes by, and its fault is still there."""
    any_program: bool = False
    """It runs on programs that never mention torch too, such as a script that prepares data."""
    needs_cuda: bool = False
    """Its faults raise on other GPUs too, so those that only a widened test lets run go with that test."""

    def faults(self, facts: Facts) -> Iterator[tuple[File, Fault]]:
        """In the files that may be edited."""
        files = facts.editable
        if self.opt_in and not (files := {file for file in files if facts.is_selected(self.name, file)}):
            return
        nodes = dict.fromkeys(self.among(facts)) if self.among else facts.nodes(*self.node_types)
        for node in nodes:
            if (file := facts.file(node)) in files:
                for fault in self.check(node, facts):
                    is_opened = self.needs_cuda and _is_opened(fault.node, facts)
                    yield file, replace(fault, widens=True) if is_opened else fault


def _is_opened(node: ast.AST, facts: Facts) -> bool:
    """Whether the code, or a CUDA tensor type that it uses, is reached only through a widened test."""
    if facts.target == "cuda":
        return False
    used = (node.func, *node.args[:1]) if isinstance(node, ast.Call) else ()
    types = (kind.node for part in used for kind in facts.value(part).each(TensorType) if kind.cuda)
    return any(map(facts.availability.is_opened, (node, *types)))


def rule(*node_types: type[ast.AST], among: Among | None = None, **options: bool) -> Callable[[Check], Rule]:
    """Makes a rule of a function, named after it.

    It is called for each node of exactly these types, or else for those that `among` takes from the facts.
    The options are fields of `Rule`.
    """

    def define(check: Check) -> Rule:
        summary, _, doc = inspect.cleandoc(sys.modules[check.__module__].__doc__ or "").partition("\n")
        name = check.__name__.replace("_", "-")
        return Rule(name, summary, doc.strip(), node_types, check, among, **options)

    return define


@cache
def all_rules() -> tuple[Rule, ...]:
    package = importlib.import_module(__package__)
    names = [info.name for info in pkgutil.walk_packages(package.__path__, f"{__package__}.")]
    modules = map(importlib.import_module, names)
    found = {member for module in modules for member in vars(module).values() if isinstance(member, Rule)}
    return tuple(sorted(found, key=lambda known: known.name))


def choose(
    select: Iterable[str] | None, ignore: Iterable[str], extend: Iterable[str] = ()
) -> tuple[Rule, ...]:
    """Without `select`, the rules that are not opt-in."""
    names = [known.name for known in all_rules()]
    if select is None:
        select = [known.name for known in all_rules() if not known.opt_in]
    selected, ignored = [*select, *extend], list(ignore)
    for name in selected + ignored:
        if name not in names:
            raise TorchmodError(unknown("rule", name, names))
    return tuple(known for known in all_rules() if known.name in selected and known.name not in ignored)
