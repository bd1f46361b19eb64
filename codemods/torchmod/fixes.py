"""The vocabulary in which a rule describes a fix. Only `rewrite` turns it into text."""

import ast
from dataclasses import dataclass

from .analysis.devices.definitions import Definition
from .sources.source import Located


@dataclass(frozen=True)
class Torch:
    """A name below `torch`, such as `zeros` or `nn.ModuleList`, spelled as the file imports it."""

    name: str


@dataclass(frozen=True)
class Text:
    """A string literal, in the file's own quotes."""

    value: str


@dataclass(frozen=True)
class Available:
    """The test for the target's device: `torch.cuda.is_available()`, or that of `torch.accelerator`."""


@dataclass(frozen=True)
class Gpu:
    """The target's device, for use where there is one: `"cuda"`, or the current accelerator."""

    index: int | None = None


Spelled = str | Torch | Text | Definition | Available | Gpu
Part = Spelled | ast.expr
Code = tuple[Part, ...]
"""Source text in pieces. A node stands for its own code, with the other fixes in it applied."""
OR_CPU: Code = (" if ", Available(), " else ", Text("cpu"))
DEFAULT_DEVICE: Code = (Torch("empty"), "(0).device")
"""`torch.get_default_device()` would need torch 2.3."""
HAS_CUDA: Code = (Torch("cuda.is_available"), "()")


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


@dataclass(frozen=True)
class Enclose:
    """Puts the statements from `node` to `last`, which are in one block, under an `if` or `with`."""

    node: ast.stmt
    last: ast.stmt
    header: Code


@dataclass(frozen=True)
class Insert:
    """Adds lines before or after a statement. A tab in them is one level of indentation."""

    node: ast.stmt
    lines: tuple[Code, ...]
    after: bool = False
    gap: bool = False
    """A blank line parts them from the statement that they stand before."""


@dataclass(frozen=True)
class Restate:
    """Turns an assignment into another statement around the same value."""

    node: ast.Assign
    before: Code
    after: Code


@dataclass(frozen=True)
class EditDef:
    """Renames a function or its first parameter, or drops its second."""

    node: ast.FunctionDef
    name: str | None = None
    first: str | None = None
    drop_second: bool = False


Edit = Replace | EditCall | Rebind | Remove | Unguard | Enclose | Insert | Restate | EditDef


@dataclass(frozen=True)
class Fix:
    edits: tuple[Edit, ...]
    safe: bool = True
    group: ast.AST | None = None
    """Fixes with the same group depend on each other."""
    covers: tuple[ast.AST, ...] = ()
    """Nodes that this fix sees to, so that another rule's fault there needs no fix of its own."""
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
    witness: Located | None = None
    """What has to run for a run to show anything about the fix, if that is not `node`."""


def append(node: ast.expr, *code: Part) -> Replace:
    return Replace(node, (node, *code))


def device_code(device: str | Definition | ast.expr) -> Code:
    """A device by its name, or chosen on the spot by one of the program's own tests."""
    if isinstance(device, ast.expr):
        return (Gpu(), f" if {ast.unparse(device)} and ", Available(), " else ", Text("cpu"))
    return (device,)
