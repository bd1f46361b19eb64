"""Which statements ran without a graph because of `volatile=True`, which spread to all that it touched."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby

from . import torch_api
from .flow.moves import METHODS
from .flow.world import World
from .scopes import Scope, argument, dotted, end, method_call, start
from .switches import conditions
from .values import Foreign

_BACKWARD = ("torch.autograd.grad", "torch.autograd.backward")
_NO_GRAPH = ("torch.no_grad", "torch.inference_mode")
_PLAIN_RESULTS = torch_api.words("data shape size dim numel item tolist numpy detach")


@dataclass
class Extent:
    """What the `volatile` marks of one block of statements reach."""

    marks: list[ast.AST]
    runs: list[tuple[ast.stmt, ast.stmt]] = field(default_factory=list)
    """The first and last of each run of statements that needs no graph."""
    flag: ast.expr | None = None
    """What decides whether they need none, if that is not always so."""
    is_complete: bool = False
    """Whether the runs hold everything that was computed from the marked values."""

    def group(self, marked: ast.AST) -> ast.AST:
        return self.marks[0] if marked in self.marks else marked


def mark(world: World, node: ast.AST) -> ast.expr | None:
    """The flag of a `Variable(x, volatile=flag)` or an `x.volatile = flag`."""
    if isinstance(node, ast.Call) and world.value(node.func).present.is_foreign(*torch_api.VARIABLES):
        return argument(node, 2, "volatile")
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        target = node.targets[0]
        if isinstance(target, ast.Attribute) and target.attr == "volatile":
            is_tensor = world.value(target.value).is_tensor
            return node.value if is_tensor and "volatile" not in world.methods else None
    return None


def _is_off(flag: ast.expr) -> bool:
    return isinstance(flag, ast.Constant) and not flag.value


class Volatility:
    def __init__(self, world: World) -> None:
        self._world = world
        self._extent = cache(self._find_extent)
        self._trains = cache(self._scope_trains)

    def extent(self, marked: ast.AST) -> Extent:
        file = self._world.scope_of(marked).file
        statement = file.statement(marked)
        # Both branches of `if cuda:` often mark the same variable, for the code that follows.
        while isinstance(parent := file.parents[statement], ast.If) and all(
            any(self._marks(side)) for side in (parent.body, parent.orelse)
        ):
            statement = parent
        return self._extent(file.block(statement)[0])

    def _marks(self, code: Sequence[ast.AST]) -> Iterator[ast.AST]:
        return (each for part in code for each in ast.walk(part) if mark(self._world, each))

    def _find_extent(self, first: ast.stmt) -> Extent:
        world = self._world
        scope = world.scope_of(first)
        block = scope.file.block(first)
        own = [
            each
            for each in block
            if not hasattr(each, "body")
            or (isinstance(each, ast.If) and all(any(self._marks(s)) for s in (each.body, each.orelse)))
        ]
        extent = Extent(sorted(self._marks(own), key=start))
        flags = {
            ast.dump(flag): flag for each in extent.marks if (flag := mark(world, each)) and not _is_off(flag)
        }
        if not flags or self._has_no_graph(first):
            extent.is_complete = True
            return extent
        taint = _Taint(world, set(extent.marks))
        roles = [(each, taint.run(each)) for each in block]
        escapes = taint.escapes or any(self._is_read_after(block, name) for name in taint.paths)
        leaves = escapes and any(map(self._trains, [scope, *self._callers(scope)]))
        flag = next(iter(flags.values()))
        is_switched = not isinstance(flag, ast.Constant) and (escapes or self._trains(scope))
        is_followed = len(flags) == 1 and not any(isinstance(each, ast.Call) for each in ast.walk(flag))
        # Turning gradients on would undo a caller's own `no_grad`.
        calls = (call.node for each in (scope, *self._callers(scope)) for call in world.calls_of(each))
        is_followed = is_followed and not any(map(self._has_no_graph, calls))
        backwards = [each for each in taint.backwards if not (is_switched and self._is_unless(each, flag))]
        if backwards or (leaves and not is_switched) or (is_switched and not is_followed):
            return extent
        is_careful = self._trains(scope) or any(map(self._trains, self._callers(scope)))
        barriers = {each for each, _ in roles if self._is_barrier(each, taint, is_careful)}
        if any(builds and each in barriers for each, builds in roles):
            return extent
        for _, part in groupby(roles, key=lambda role: role[0] in barriers):
            if building := [each for each, builds in part if builds]:
                extent.runs.append((building[0], building[-1]))
        extent.flag = flag if is_switched else None
        extent.is_complete = not escapes
        return extent

    def _is_barrier(self, statement: ast.stmt, taint: "_Taint", is_careful: bool) -> bool:
        """Whether the statement must stay outside: it trains, suspends, or builds a graph of its own."""
        world = self._world
        for node in ast.walk(statement):
            if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.FunctionDef | ast.ClassDef):
                return True
            if self._call_trains(node):
                return True
            result = (
                node.value if isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr) else None
            )
            for part in getattr(result, "elts", [result]) if is_careful and result else ():
                is_own = part not in taint.nodes and _computes(world, part)
                if is_own and not isinstance(node, ast.Expr) and _has_graph(world, part):
                    return True
        return False

    def _has_no_graph(self, statement: ast.AST) -> bool:
        world, scope = self._world, self._world.scope_of(statement)
        blocks = (each for each, _ in scope.file.enclosing(statement) if isinstance(each, ast.With))
        managers = [item.context_expr for each in blocks for item in each.items]
        managers += getattr(scope.node, "decorator_list", [])
        return any(world.value(getattr(each, "func", each)).is_foreign(*_NO_GRAPH) for each in managers)

    def _is_unless(self, node: ast.AST, flag: ast.expr) -> bool:
        """Whether the node runs only when the flag is off."""
        wanted = False
        while isinstance(flag, ast.UnaryOp) and isinstance(flag.op, ast.Not):
            flag, wanted = flag.operand, not wanted
        tests = {(ast.dump(test), truth) for test, truth in conditions(self._world, node)}
        return (ast.dump(flag), wanted) in tests or (
            ast.dump(ast.UnaryOp(ast.Not(), flag)),
            not wanted,
        ) in tests

    def _is_read_after(self, block: list[ast.stmt], path: str) -> bool:
        """Whether the variable is read outside the block before it is assigned again."""
        scope = self._world.scope_of(block[0])
        if "." in path or path in scope.captured or path in scope.declared:
            return True
        file, first, last = scope.file, start(block[0]), end(block[-1])
        # What a statement assigns, it assigns after its reads.
        events = [(start(each), True) for each in scope.reads.get(path, ())]
        for binding in (each for each in scope.bindings.get(path, ()) if isinstance(each, ast.Name)):
            statement = file.statement(binding)
            events.append((end(binding if hasattr(statement, "body") else statement), False))
        again = [(start(loop), first) for loop in file.loops(block[0])]
        for low, high in [(last, (len(file.source.text), 0)), *again]:
            if next((is_read for at, is_read in sorted(events) if low < at < high), False):
                return True
        return False

    def _call_trains(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        return _is_backward(self._world, node) or any(map(self._trains, self._world.callees(node)))

    def _scope_trains(self, scope: Scope) -> bool:
        """Whether it, or something that it calls, runs a backward pass."""
        world, found = self._world, [scope]
        for each in found:
            calls = each.file.calls(each)
            if any(_is_backward(world, call) for call in calls):
                return True
            found += dict.fromkeys(f for call in calls for f in world.callees(call) if f not in found)
        return False

    def _callers(self, scope: Scope) -> list[Scope]:
        found = [scope]
        for each in found:
            found += dict.fromkeys(c.caller for c in self._world.calls_of(each) if c.caller not in found)
        return found[1:]


def _is_backward(world: World, call: ast.Call) -> bool:
    return method_call(call, "backward") is not None or world.value(call.func).is_foreign(*_BACKWARD)


def _has_graph(world: World, node: ast.expr) -> bool:
    held = world.value(node)
    return held.grad or bool(held.sequences and not isinstance(node, ast.List | ast.Dict))


def _computes(world: World, node: ast.expr) -> bool:
    """Whether the expression may add to a graph, rather than just wrap, move or name a tensor."""
    for each in ast.walk(node):
        if isinstance(each, ast.Call):
            names = [atom.name for atom in world.value(each.func).only(Foreign)]
            is_plain = names and all(n in torch_api.VARIABLES or not n.startswith("torch.") for n in names)
            if not is_plain and not method_call(each, *METHODS) and _has_graph(world, each):
                return True
        elif isinstance(each, ast.BinOp) and _has_graph(world, each):
            return True
    return False


class _Taint:
    """Follows the marked values through statements, in the order in which they are written."""

    def __init__(self, world: World, marks: set[ast.AST]) -> None:
        self._world, self._marks = world, marks
        self.paths: set[str] = set()
        self.nodes: set[ast.AST] = set()
        self.backwards: list[ast.Call] = []
        self.escapes = False
        self._builds = False

    def run(self, statement: ast.stmt) -> bool:
        """Whether the statement computes something from a marked value."""
        self._builds = False
        # A second pass carries what a loop's last lines mark back to its first.
        for _ in range(1 + hasattr(statement, "body")):
            self._statement(statement, is_sure=True)
        return self._builds

    def _statement(self, node: ast.AST, *, is_sure: bool) -> None:
        if isinstance(node, ast.Assign) and (flag := mark(self._world, node)):
            assert isinstance(node.targets[0], ast.Attribute)
            self._bind(node.targets[0].value, node in self._marks and not _is_off(flag), is_sure)
        elif isinstance(node, ast.Assign):
            self._expression(node.value)
            for target in node.targets:
                targets, values = getattr(target, "elts", ()), getattr(node.value, "elts", ())
                pairs = zip(targets, values, strict=True) if len(targets) == len(values) > 0 else None
                for each, value in pairs or [(target, node.value)]:
                    self._bind(each, value in self.nodes, is_sure)
        elif isinstance(node, ast.AugAssign | ast.For):
            source = node.value if isinstance(node, ast.AugAssign) else node.iter
            self._bind(node.target, self._expression(source), False)
        for child in ast.iter_child_nodes(node) if not isinstance(node, ast.Assign | ast.AugAssign) else ():
            if not isinstance(child, ast.expr):
                self._statement(child, is_sure=False)
            elif self._expression(child):
                self.escapes |= isinstance(node, ast.Return)

    def _bind(self, target: ast.expr, is_marked: bool, is_sure: bool) -> None:
        for each in getattr(target, "elts", [target]):
            whole = dotted(each)
            while isinstance(each, ast.Subscript | ast.Starred):
                each = each.value
            if isinstance(each, ast.Tuple | ast.List):
                self._bind(each, is_marked, is_sure)
            elif is_marked:
                self.paths.add(dotted(each) or ".")
            elif is_sure and whole:
                self.paths.discard(whole)

    def _expression(self, node: ast.expr) -> bool:
        world = self._world
        for each in getattr(node, "generators", ()):
            if self._expression(each.iter):
                self._bind(each.target, True, False)
        children = (
            getattr(each, "value", each) if isinstance(each, ast.keyword) else each
            for each in ast.iter_child_nodes(node)
        )
        inside = [self._expression(each) for each in children if isinstance(each, ast.expr)]
        is_marked = any(inside) or dotted(node) in self.paths
        if isinstance(node, ast.Call) and world.value(node.func).present.is_foreign(*torch_api.VARIABLES):
            is_marked = node in self._marks and not _is_off(mark(world, node) or node)
        elif isinstance(node, ast.Attribute) and node.attr in _PLAIN_RESULTS:
            is_marked = False
        elif isinstance(node, ast.Call) and is_marked:
            self.backwards += [node] if _is_backward(world, node) else []
            if holder := method_call(node, "append", "extend", "insert", "add"):
                self._bind(holder, not world.value(holder).is_tensor, False)
            names = [atom.name for atom in world.value(node.func).only(Foreign)]
            is_marked = not any(name.startswith(("builtins.", "math.")) for name in names) or _has_graph(
                world, node
            )
            self._builds |= (
                is_marked
                and not method_call(node, *METHODS)
                and (_has_graph(world, node) or bool(world.callees(node)))
            )
        elif isinstance(node, ast.BinOp) and is_marked:
            self._builds |= _has_graph(world, node)
        if is_marked:
            self.nodes.add(node)
        return is_marked
