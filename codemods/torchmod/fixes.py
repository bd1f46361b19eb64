"""The vocabulary in which a rule describes a fix. Only `rewrite` turns it into text."""

import ast
from dataclasses import dataclass

from .analysis.definitions import Definition
from .sources.source import Located


@dataclass(frozen=True)
class Torch:
    """A name below `torch`, such as `zeros` or `nn.ModuleList`, spelled as the file imports it."""

    name: str


@dataclass(frozen=True)
class Text:
    """A string literal, in the file's own quotes."""

    value: str


Part = str | ast.expr | Torch | Text | Definition
Code = tuple[Part, ...]
"""Source text in pieces. A node stands for its own code, with the other fixes in it applied."""


@dataclass(frozen=True)
class Replace:
    """Puts code in place of an expression. The code may hold the expression itself, to wrap it."""

    node: ast.expr
    code: Code


@dataclass(frozen=True)
class EditCall:
    """Changes parts of a call, and keeps the layout and comments of the rest."""

    node: ast.Call
    function: Code | None = None
    method: str | None = None
    drop: tuple[ast.expr, ...] = ()
    """Arguments to take out."""
    first: tuple[Code, ...] = ()
    """Arguments to put before the others."""
    keywords: tuple[tuple[str, Code], ...] = ()
    """Arguments to put after the others."""
    rename: tuple[tuple[str, str], ...] = ()
    """Old and new names of keywords."""


NON_BLOCKING = (("async", "non_blocking"),)


@dataclass(frozen=True)
class Rebind:
    """Assigns the value of an expression statement to one target or several."""

    node: ast.Expr
    targets: tuple[ast.expr, ...]


@dataclass(frozen=True)
class Remove:
    """Deletes a statement, or one name of an import."""

    node: ast.stmt | ast.alias


@dataclass(frozen=True)
class Unguard:
    """Makes the body of an `if` unconditional, and deletes its `else`."""

    node: ast.If


Edit = Replace | EditCall | Rebind | Remove | Unguard


@dataclass(frozen=True)
class Fix:
    edits: tuple[Edit, ...]
    safe: bool = True
    group: ast.AST | None = None
    """Fixes with the same group depend on each other."""
    covers: tuple[ast.AST, ...] = ()
    """Calls that this fix does away with, so that a fix which would edit one is not needed."""
    on_device: bool = False
    repairs: bool = False
    effect: str | None = None
    """`on_device`, `repairs` and `effect` are as in `Rewrite`."""


@dataclass(frozen=True)
class Fault:
    """What a rule found. Without a fix, the message says what to do."""

    node: Located
    message: str
    fix: Fix | None = None
    group: ast.AST | None = None
    """For a fault without a fix: the group that is incomplete without one."""


def append(node: ast.expr, *code: Part) -> Replace:
    return Replace(node, (node, *code))
