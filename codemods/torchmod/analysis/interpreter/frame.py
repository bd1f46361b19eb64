"""One run of one scope, and the bookkeeping that every part of the interpreter shares."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import chain, compress, filterfalse
from operator import is_not

from torchmod.analysis.domain.atoms import Container, DType, Float64, Function, Object, Tensor, Tuple, Unknown
from torchmod.analysis.domain.evidence import Combination, DtypeUse, InPlace, Need, Operand, SiteKind
from torchmod.analysis.domain.origins import ANYWHERE, AS_BUILT, ON_CPU, Combined, Given, Made, Origins
from torchmod.analysis.domain.values import BOOL, NOTHING, UNKNOWN, Value
from torchmod.analysis.program.scopes import Scope, dotted
from .history import History
from .world import World

Env = dict[str, Value]
"""Variables, and attribute paths such as `self.h` while nothing else can have changed them."""
ANY_KEY = "*"
"""Stands for a key or attribute name that is not a known constant."""
_FOLLOWED = {Function, Tuple, Container, Object}


@dataclass(slots=True)
class Arg:
    node: ast.expr | None
    """The expression, if the argument is written out as one."""
    value: Value


@dataclass(slots=True)
class Call:
    """The evaluated arguments of a call. `call.value(1, "dim")` finds one by position or by keyword."""

    node: ast.expr
    args: tuple[Arg, ...] = ()
    keywords: dict[str, Arg] = field(default_factory=dict)
    rest: Value | None = None
    """The items of a `*args` of unknown length."""
    open_keywords: bool = False
    """A `**kwargs` may hold keys that are not in `keywords`."""
    callee: str = ""
    """The dotted name that was looked up in the registry, as in `"torch.zeros"`."""

    @property
    def name(self) -> str:
        """The last part of `callee`, as in `"zeros"`."""
        return self.callee.rpartition(".")[2]

    @property
    def second_site(self) -> ast.expr:
        """A node under which the heap can keep a second container that this call makes."""
        return self.node.func if isinstance(self.node, ast.Call) else self.node

    def to(self, callee: str) -> "Call":
        """The same arguments, given to the foreign function of this name."""
        return Call(self.node, self.args, self.keywords, self.rest, self.open_keywords, callee)

    def get(self, position: int | None, *names: str) -> Arg | None:
        if position is not None and position < len(self.args):
            return self.args[position]
        for name in names:
            if name in self.keywords:
                return self.keywords[name]
        return Arg(None, self.rest) if position is not None and self.rest is not None else None

    def value(self, position: int | None, *names: str) -> Value:
        return arg.value if (arg := self.get(position, *names)) else NOTHING

    def after(self, first: Arg) -> "Call":
        """With one more argument in front, such as a method's receiver."""
        return Call(self.node, (first, *self.args), self.keywords, self.rest, self.open_keywords)

    def shifted(self) -> "Call":
        """Without its first argument."""
        return Call(self.node, self.args[1:], self.keywords, self.rest, self.open_keywords)

    @property
    def everything(self) -> list[Arg]:
        written = [*self.args, *self.keywords.values()]
        return [*written, Arg(None, self.rest)] if self.rest else written


class Frame(ABC):
    """One run of one scope: its variables at the current statement, and the way to record evidence.

        def f(x):               # env == {"x": what all callers pass}
            if x is None:
                x = 1.5         # conditional is True; env == {"x": FLOAT}
            return x            # both paths are merged: FLOAT, or what was passed other than None

    A frame is thrown away when its run ends. What lasts is in the heap, which other scopes read, and in the
    evidence. A library function reports through `combine`, `needs_cpu`, `change`, `escape` and their like.
    """

    def __init__(self, world: World, scope: Scope) -> None:
        self.world = world
        self.heap, self.index, self.classes = world.heap, world.index, world.classes
        self.evidence = world.evidence
        self.values = world.evidence.values
        self.seen = world.seen
        self.scope = scope
        self.env: Env = {}
        """Change it only with `put` and `drop`, so that a branch costs what it changes, not all there is."""
        self.changed: list[str] = []
        self.statement_start = 0
        """How long `changed` was when the statement being run began."""
        self.has_paths = False
        """An attribute path has been put in `env` at some time."""
        self.reachable = True
        self.conditional = False
        """The code being run may be skipped on some calls of the function."""
        self.returns_early = False
        self.fallback = False
        """The code being run is what the program does instead of using CUDA."""
        self.exits: list[list[Env]] = []
        """For each enclosing loop, the states at its `break` and `continue` statements."""
        self.watchers: list[Env] = []
        """For each enclosing `try`, everything that was assigned inside it."""
        self.loop_heads: dict[ast.AST, Env] = {}
        """Of this run alone: an earlier one knew less, and its guesses would stay in the loop for good."""
        self.bound: list[tuple[str, Value]] = []
        self.forgotten: list[str] = []
        """The arguments of `bind` and `forget` in the statement being run."""
        self.history: History | None = None
        self.inside: set[Hashable] = set()
        """The containers of layers being run, which may hold themselves."""

    # Calling and iterating reach every other part of the interpreter, and every part needs them.

    @abstractmethod
    def call(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def iterate(self, iterable: Value, node: ast.expr) -> Value: ...

    def put(self, name: str, value: Value) -> None:
        self.env[name] = value
        self.changed.append(name)
        if "." in name:
            self.has_paths = True

    def drop(self, name: str) -> None:
        self.env.pop(name, None)
        self.changed.append(name)

    def changes(self) -> Iterable[str]:
        """The variables that the statement being run may have changed, on any of its paths."""
        return dict.fromkeys(self.changed[self.statement_start :])

    def bind(self, name: str, value: Value) -> None:
        """Assigns a variable. One that other scopes can see is written to the heap too."""
        owner = self.scope.owner(name) if name in self.scope.declared else self.scope
        if self.has_paths:
            self.forget(name)
        self.put(name, value)
        self.bound.append((name, value))
        if self.watchers:
            self.watch(name, value)
        if not owner.is_function or name in owner.captured or name in owner.shared:
            self.heap.write(("name", owner, name), value)
        self.hold(value, owner, name)

    def watch(self, name: str, value: Value) -> None:
        for watcher in self.watchers:
            watcher[name] = watcher.get(name, NOTHING) | value

    def never_skip(self) -> None:
        """The statement being run depends on variables that it does not mention."""
        if self.heap.reader:
            self.heap.reader.is_stale = True

    def forget(self, prefix: str = "") -> None:
        """Drops the attribute paths below a prefix, or all of them."""
        self.forgotten.append(prefix)
        if self.has_paths:
            below = f"{prefix}." if prefix else ""
            for path in [path for path in self.env if "." in path and path.startswith(below)]:
                self.drop(path)

    def refine(self, node: ast.expr | None, value: Value) -> None:
        """Notes what is now known of a variable, without assigning it."""
        if node and (path := dotted(node)) and path in self.env:
            self.put(path, value)

    def hold(self, value: Value, scope: Scope | None, name: str = "") -> None:
        """Records that a variable, or with no scope an attribute or container, keeps the value's tensors."""
        if value.tensor:
            for storage in value.tensor.storage:
                self.evidence.holders[storage].add((scope, name))
        for atom in value.atoms:
            if type(atom) is Tuple:
                for item in atom.items:
                    self.hold(item, None)

    def site(self, node: ast.expr, kind: SiteKind) -> Origins:
        """The origin of a tensor that this expression makes on the CPU."""
        self.evidence.sites[node] = kind
        if self.index.sets_default_device and kind != "array":
            return ANYWHERE
        return AS_BUILT if self.fallback else frozenset({Made(node)})

    def combine(self, node: ast.AST, operation: Hashable, operands: Iterable[Operand | None]) -> Origins:
        """Records that these operands must share a device, and returns where the result is."""
        present = tuple(filter(None, operands))
        if len(present) < 2:
            return present[0].origins if present else frozenset()
        origin = Combined(node, operation)
        self.evidence.combinations[origin] = Combination(node, self.scope, present, self.fallback)
        return frozenset({origin})

    def needs_cpu(self, node: ast.AST, arg: Arg, key: Hashable = None) -> None:
        """Records that a tensor goes to code that may work on the CPU only."""
        if arg.value.tensor:
            operands = [Operand(None, arg.value.tensor.origins), Operand(None, ON_CPU)]
            self.combine(node, ("cpu", arg.node, key), operands)

    def cpu_use(self, node: ast.expr | None) -> None:
        """Records an argument that is converted to an array, or each item of one that is written out."""
        if isinstance(node, ast.List | ast.Tuple):
            for item in node.elts:
                self.cpu_use(item)
        elif isinstance(node, ast.ListComp):
            self.cpu_use(node.elt)
        elif node and not isinstance(node, ast.Starred):
            self.evidence.cpu_uses[node] = "argument"

    def tensor(self, value: Value, node: ast.expr | None = None) -> Tensor | None:
        """The value as the tensor that its use shows it to be."""
        for atom in value.each(Unknown):
            if node:
                self.evidence.tensor_uses.add(node)
            is_sure = atom.intact and not self.conditional
            if is_sure and isinstance(atom.origin, Given) and atom.origin.parameter in self.scope.parameters:
                self.evidence.tensor_parameters.add(atom.origin.parameter)
        return value.as_tensor()

    def carries_grad(self, tensor: Tensor) -> bool:
        cells = (("grad", storage, None) for storage in tensor.storage)
        return tensor.grad or any(self.heap.read(cell, optional=True) for cell in cells)

    def change(self, tensor: Tensor, node: ast.AST, how: InPlace) -> None:
        """Records an in-place change of the tensor, and so of all that share its memory."""
        for storage in tensor.storage:
            self.evidence.changes[storage].add((node, how))
            if how == "grad":
                self.heap.write(("grad", storage, None), BOOL)

    def need(self, node: ast.AST, key: Hashable, arg: Arg | None, need: Need) -> None:
        """Records what an operation needs of an operand's dtype. `key` tells apart several at one node."""
        if arg and arg.value.tensor:
            self.evidence.dtype_uses[node, key] = DtypeUse(arg.node, arg.value.tensor.dtypes, need)
            if need in ("long", "class", "index", "key"):
                self.exact_use(arg.value)

    def note_precision(self, dtypes: frozenset[DType]) -> None:
        """Weights are given these dtypes."""
        if any(isinstance(dtype, Float64) or dtype in ("float64", "float16") for dtype in dtypes):
            self.evidence.other_precision = True

    def exact_use(self, value: Value) -> None:
        """The value is used where a cast to float32 could lose something or raise."""
        if value.tensor:
            self.evidence.exact_dtypes.update(value.tensor.dtypes)

    def note_use(self, value: Value, use: str) -> None:
        """Records what is done with the containers that a value may be."""
        for container in value.each(Container):
            self.evidence.container_uses[container.site].add(use)

    def escape(self, node: ast.AST, value: Value) -> None:
        """Hands a value to code that the analysis does not follow."""
        if value.tensor:
            self.needs_cpu(node, Arg(None, value), value.tensor.origins)
            self.hold(value, None)
            if "parameter" in value.tensor.roles:
                self.evidence.registered.update(value.tensor.storage)
        for atom in value.atoms:
            if type(atom) not in _FOLLOWED or atom in self.world.escaped:
                continue
            self.world.escaped.add(atom)
            if isinstance(atom, Function):
                self.evidence.escaped_functions.add(atom.scope)
                self.open(atom.scope)
            elif isinstance(atom, Tuple):
                for item in atom.items:
                    self.escape(node, item)
            elif isinstance(atom, Container):
                self.evidence.container_uses[atom.site].add("escape")
                self.escape(node, self.heap.peek(("items", atom.site, None)))
            elif isinstance(atom, Object):
                self.evidence.registered.add(atom.site)
                if isinstance(atom.cls, Scope):
                    self.evidence.escaped_classes.add(atom.cls)
                    for cls in self.classes.mro(atom.cls):
                        for method in self.index.call_methods.get(cls, ()):
                            self.open(method)

    def call_unknown(self, call: Call) -> Value:
        """Calls code that the analysis does not follow: the arguments escape, and the result is unknown."""
        for arg in call.everything:
            self.escape(call.node, arg.value)
        return UNKNOWN

    def open_methods(self, name: str) -> None:
        """A method of this name is called on an unknown value, so it may be any of the project's."""
        for method in self.index.methods.get(name, ()):
            self.open(method)

    def open(self, function: Scope) -> None:
        """Unknown code may call this function with any arguments."""
        if function not in self.evidence.open_functions:
            self.evidence.open_functions.add(function)
            self.heap.write(("open", function, None), UNKNOWN)


def merge(first: Env, second: Env, missing: Value) -> Env:
    """The state after either of two paths; `missing` stands in for a variable that one did not assign."""
    differing = compress(second, map(is_not, second.values(), map(first.get, second)))
    return merge_into(
        first.copy(), second, missing, chain(differing, filterfalse(second.__contains__, first))
    )


def merge_into(first: Env, second: Env, missing: Value, names: Iterable[str]) -> Env:
    """The same, made of `first` itself, where only the variables in `names` may differ."""
    for name in names:
        if name in first and name in second:
            first[name] |= second[name]
        elif "." in name:
            first.pop(name, None)
        elif name in first or name in second:
            first[name] = first.get(name, second.get(name, NOTHING)) | missing
    return first
