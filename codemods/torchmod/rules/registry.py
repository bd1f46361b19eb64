"""Finds the rules: every function in this package that is marked with `@rule`."""

import ast
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..analysis.facts import Facts
from ..errors import TorchmodError, unknown
from ..fixes import Fault

Check = Callable[[Any, Facts], Iterator[Fault]]


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    doc: str
    node_types: tuple[type[ast.AST], ...]
    check: Check


def rule(*node_types: type[ast.AST]) -> Callable[[Check], Rule]:
    """Makes a rule of a function that is called for each node of these types, and is named after it."""

    def define(check: Check) -> Rule:
        summary, _, doc = inspect.cleandoc(sys.modules[check.__module__].__doc__ or "").partition("\n")
        return Rule(check.__name__.replace("_", "-"), summary, doc.strip(), node_types, check)

    return define


@cache
def all_rules() -> tuple[Rule, ...]:
    package = importlib.import_module(__package__)
    modules = [
        importlib.import_module(f".{each.name}", __package__)
        for each in pkgutil.iter_modules(package.__path__)
    ]
    found = {each for module in modules for each in vars(module).values() if isinstance(each, Rule)}
    return tuple(sorted(found, key=lambda each: each.name))


def choose(select: Iterable[str] | None, ignore: Iterable[str]) -> tuple[Rule, ...]:
    names = [each.name for each in all_rules()]
    selected, ignored = names if select is None else list(select), list(ignore)
    for name in selected + ignored:
        if name not in names:
            raise TorchmodError(unknown("rule", name, names))
    return tuple(each for each in all_rules() if each.name in selected and each.name not in ignored)
