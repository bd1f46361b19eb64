"""What the interpreter saw. The other analyses draw their conclusions from this alone."""

import ast
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

from torchmod.analysis.program.scopes import Scope
from .atoms import DType
from .fast_records import record
from .origins import Combined, Origins, Returned
from .values import NOTHING, Value

Arguments = dict[ast.arg, tuple[ast.expr | None, Value]]
"""What each parameter gets, and the expression for it if there is one."""


@record
class Operand:
    node: ast.expr | None
    """The expression that is this operand, if there is one."""
    origins: Origins
    kind: Literal["tensor", "module", "maybe"] = "tensor"
    """`maybe` is an unknown value in arithmetic, which could as well be a number."""
    lenient: bool = False
    """It may stay on the host while the others are on a device: an index, or a 0-dim tensor."""
    written: bool = False
    """The operation changes it in place, so a moved copy would not do."""


@dataclass(slots=True)
class Combination:
    """An operation whose operands must be on one device."""

    node: ast.AST
    scope: Scope
    operands: tuple[Operand, ...]
    fallback: bool = False
    """It is in a branch that the program takes instead of using CUDA."""


@dataclass(slots=True)
class Invocation:
    """One call of one function of the project."""

    node: ast.AST
    caller: Scope
    callee: Scope
    arguments: Arguments
    fallback: bool


@record
class FloatUse:
    """A value that goes into float32 arithmetic."""

    node: ast.expr | None
    dtypes: frozenset[DType]
    crashes: bool
    """Whether float64 raises there, rather than just spreading."""


@dataclass(slots=True)
class AttributeStore:
    target: ast.Attribute
    scope: Scope
    owner: Value
    node: ast.expr | None
    value: Value


SiteKind = Literal["factory", "random", "constructor", "cast", "array", "discarded", "other"]


@dataclass
class Evidence:
    values: dict[ast.AST, Value] = field(default_factory=dict)
    invocations: dict[tuple[ast.AST, ast.AST], Invocation] = field(default_factory=dict)
    """By call and by the callee's node."""
    open_functions: set[Scope] = field(default_factory=set)
    """Functions that code outside the analysis may call."""
    escaped_classes: set[Scope] = field(default_factory=set)
    """Classes whose instances the analysis lost track of."""
    stores: dict[ast.Attribute, AttributeStore] = field(default_factory=dict)
    backward_roots: set[ast.expr] = field(default_factory=set)
    """Receivers of a `backward()` without a gradient, which works on one element only."""
    exported: set[tuple[Scope, str]] = field(default_factory=set)
    """Global names that another file reads."""
    foreign_calls: defaultdict[str, set[ast.AST]] = field(default_factory=lambda: defaultdict(set))
    wrappers: set[ast.Lambda] = field(default_factory=set)
    """The lambdas that only stand in for `Variable`."""
    options: dict[tuple[ast.AST | None, str], ast.Call] = field(default_factory=dict)
    """Each `add_argument`, by its parser's site and the option's name."""
    tensor_parameters: set[ast.arg] = field(default_factory=set)
    """Parameters that their function always uses as a tensor."""

    tensor_uses: set[ast.expr] = field(default_factory=set)
    """Unknown values that are used in a way that only a tensor can be."""

    combinations: dict[Combined, Combination] = field(default_factory=dict)
    sites: dict[ast.expr, SiteKind] = field(default_factory=dict)
    """The expressions that make a host tensor."""
    cpu_uses: dict[ast.expr, Literal["method", "argument"]] = field(default_factory=dict)
    """The receivers of `.numpy()`, and the arguments of functions that work on the host only."""
    move_sources: dict[ast.expr, Origins] = field(default_factory=dict)
    discarded: dict[ast.expr, Origins] = field(default_factory=dict)
    """Where each move whose result is thrown away would have put its tensor."""
    moved_to_cpu: dict[ast.expr, Origins] = field(default_factory=dict)
    """The origins of each module that is moved back to the host."""
    results: dict[Returned, Origins] = field(default_factory=dict)

    holders: defaultdict[ast.AST, set[tuple[Scope | None, str]]] = field(
        default_factory=lambda: defaultdict(set)
    )
    """For each storage, the variables that held it; None for an attribute or a container."""
    shares: dict[ast.AST, frozenset[ast.AST]] = field(default_factory=dict)
    """Storage that a move, a `Variable` or a parameter may share with its argument."""
    changes: defaultdict[ast.AST, set[tuple[ast.AST, Literal["write", "reshape", "grad"]]]] = field(
        default_factory=lambda: defaultdict(set)
    )
    """For each storage, the in-place operations on it."""

    grad_read: set[ast.AST] = field(default_factory=set)
    """The storage of tensors whose `.grad` is read."""

    float_uses: dict[Hashable, FloatUse] = field(default_factory=dict)
    exact_dtypes: set[DType] = field(default_factory=set)
    """Dtypes that also reach a use where float32 would not do."""
    other_precision: bool = False
    """Some module may be cast to a dtype other than float32."""

    registered: set[ast.AST | None] = field(default_factory=set)
    """The sites of layers and parameters that a module owns, or may own."""
    managed: set[ast.AST | None] = field(default_factory=set)
    """The sites of layers whose parameters the program collects by hand."""
    walked: set[Scope | str] = field(default_factory=set)
    """The classes whose `children()` the program goes through."""
    renamed: defaultdict[ast.AST, set[ast.AST]] = field(default_factory=lambda: defaultdict(set))
    """For a call that returns new layers, the sites inside the function that built them."""
    container_uses: defaultdict[ast.AST, set[str]] = field(default_factory=lambda: defaultdict(set))

    def value(self, node: ast.AST | None) -> Value:
        """Empty for an expression that was never evaluated."""
        return self.values.get(node, NOTHING) if node else NOTHING
