"""What a rule reports: a `Fault`, its `Fix`, and the edits that a fix is made of.

All of it is data, which only `rewrite` turns into text. This turns `loss.data[0]` into `loss.item()`:

    Fault(subscript, "indexing a 0-dim tensor raises", Fix((Replace(subscript, (loss, ".item()")),)))
"""

import ast
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields
from enum import Flag, auto

from .analysis.devices.definitions import Definition
from .analysis.program.scopes import dotted
from .sources.settings_files import Setting
from .sources.source import Located


@dataclass(frozen=True)
class Torch:
    """A name below `torch`, such as `zeros` or `nn.ModuleList`, spelled as the file imports it."""

    name: str


@dataclass(frozen=True)
class Imported:
    """A dotted name of any library, spelled as the file imports it. If it does not, the import is added.

    `Imported("math.gcd")` may add `import math`. Another statement is given as in
    `Imported("PIL.Image.open", "from PIL import Image")`.
    """

    name: str
    statement: str = ""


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

    index: int | str | None = None
    """A number, or the code for one."""


@dataclass(frozen=True)
class ByTarget:
    """Code that differs with the target, which is only settled when the fix is written."""

    cuda: "tuple[Spelled, ...]"
    accelerator: "tuple[Spelled, ...]"


Spelled = str | Torch | Imported | Text | Definition | Available | Gpu | ByTarget
Part = Spelled | ast.expr
Code = tuple[Part, ...]
"""Source text in pieces, as in `(Torch("zeros"), "(", size, ")")`.

A string is written as it is. A node stands for its own code, with the other fixes in it applied.
A `Definition` stands for the name of a device, and has that name defined.
"""
OR_CPU: Code = (" if ", Available(), " else ", Text("cpu"))
HAS_CUDA: tuple[Spelled, ...] = (Torch("cuda.is_available"), "()")


@dataclass(frozen=True)
class Replace:
    """Puts code in place of an expression. The code may hold the expression itself, to wrap it."""

    node: ast.expr
    code: Code


@dataclass(frozen=True)
class EditCall:
    """Changes parts of a call, and keeps the layout and comments of the rest.

    `EditCall(call, method="to", first=(("device",),))` turns `x.cuda()` into `x.to(device)`.
    """

    node: ast.Call
    _: KW_ONLY
    function: Code | None = None
    """What to call instead."""
    method: str | None = None
    """Another method to call, on the same receiver."""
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
class Reimport:
    """Makes one name of an import bring something else: the dotted name `name`, under the name `local`."""

    node: ast.alias
    name: str
    local: str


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
    """Turns an assignment, or one such as `x /= y`, into another statement around the same value."""

    node: ast.Assign | ast.AugAssign
    before: Code
    after: Code


@dataclass(frozen=True)
class EditDef:
    """Renames a function or its first parameter, or drops its second."""

    node: ast.FunctionDef
    name: str | None = None
    first: str | None = None
    drop_second: bool = False


@dataclass(frozen=True)
class Respell:
    """Changes the first token `old` in a node, after its part `past`. With no `old`, it wraps the node.

    `Respell(node, "/", "//", past=node.left)`, or `Respell(call, "", "list(", closing=")")`.
    """

    node: ast.expr | ast.stmt
    old: str
    new: str
    _: KW_ONLY
    past: ast.expr | None = None
    closing: str = ""


@dataclass(frozen=True)
class Convert:
    """Turns all the syntax of a Python 2 file into Python 3, once the other edits are made."""

    node: ast.stmt


Edit = (
    Replace
    | EditCall
    | Rebind
    | Remove
    | Reimport
    | Unguard
    | Enclose
    | Insert
    | Restate
    | EditDef
    | Respell
    | Convert
)


class Change(Flag):
    """What a fix changes on purpose in the value of its own expression. Verification allows no more."""

    NOTHING = 0
    TO_CPU = auto()
    """A GPU tensor that made the original raise is now on the CPU."""
    LOAD_ON_CPU = auto()
    """A checkpoint that only goes into `load_state_dict` is now loaded on the CPU."""
    CPU_FALLBACK = auto()
    """Without a GPU, a switch is now off, and a GPU's name or index is now `"cpu"` or -1."""
    COPIES = auto()
    """Without a GPU, a move now makes a copy, as it always did with one."""
    INDEX_TO_DEVICE = auto()
    """A device's index is now the `torch.device`."""
    TO_BOOL = auto()
    """A mask of bytes is now one of bools."""
    SHAPE = auto()
    """A tensor now has the same elements in another shape."""
    DTYPE = auto()
    """A tensor now has the same numbers in another dtype. Floats that become integers are truncated."""
    DETACHES = auto()
    """A tensor no longer carries a gradient."""
    TRUTH = auto()
    """A test now has another outcome."""
    REGISTERS = auto()
    """Layers or parameters now belong to their module. Their dtype, shape and `requires_grad` must stay."""
    NO_GRAD = auto()
    """The statements that follow now record no gradient."""


@dataclass(frozen=True)
class Fix:
    edits: tuple[Edit, ...]
    _: KW_ONLY
    safe: bool = True
    """The source proves it right. An unsafe fix waits for `--unsafe-fixes`, the review or a run."""
    group: ast.AST | None = None
    """Fixes that name the same node here depend on each other: all are made, or none."""
    covers: tuple[ast.AST, ...] = ()
    """Nodes that this fix rewrites too, so that another rule's fault there is not reported."""
    on_device: bool = False
    """It is about devices, so only a run that had a GPU value here can verify it."""
    repairs: bool = False
    """The original may crash here on any device, so the run that it is compared with may need this fix."""
    effect: str | None = None
    """How it changes training or checkpoints on purpose, as a sentence for the user."""
    may_change: Change = Change.NOTHING


@dataclass(frozen=True)
class Fault:
    """What a rule found. Without a fix, the message says what to do."""

    node: Located
    message: str
    fix: Fix | None = None
    _: KW_ONLY
    group: ast.AST | None = None
    """For a fault without a fix: the group that is incomplete without one."""
    witness: Located | None = None
    """What has to run for a run to show anything about the fix, if that is not `node`."""
    widens: bool = False
    """It is part of taking the program from CUDA to any GPU. All of these are fixed together, or none is."""
    keeps_to_cuda: bool = False
    """No other GPU can run the scripts that reach it, so no fix takes them there."""
    setting: Setting | None = None
    """The place to report, if that is in a file of settings which the code at `node` loads."""


def quoted(node: ast.AST | None, otherwise: str) -> str:
    """A variable or attribute as a message names it, and these words for any other expression."""
    path = dotted(node) if node else None
    return f"`{path}`" if path else otherwise


def parts_of(edit: Edit) -> Iterator[object]:
    """The parts of all the code in an edit, among its other fields."""
    pending = [getattr(edit, field.name) for field in fields(edit)]
    for item in pending:
        if isinstance(item, tuple):
            pending += item
        else:
            yield item


def append(node: ast.expr, *code: Part) -> Replace:
    return Replace(node, (node, *code))


def device_code(device: str | Definition | ast.expr) -> Code:
    """A device by its name, or chosen on the spot by one of the program's own tests."""
    if isinstance(device, ast.expr):
        return (Gpu(), f" if {ast.unparse(device)} and ", Available(), " else ", Text("cpu"))
    return (device,)
