"""Variables, attributes and results that get their value only where there is a GPU."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from torchmod.analysis.domain.atoms import Object, Plain
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, start, walk
from torchmod.fixes import Fault

_PLAIN_BASES = {"torch.nn.Module", "abc.ABC"}
"""They set no attribute that a subclass would set too."""


def conditional_names(scope: Scope) -> Iterator[ast.Name]:
    """The first assignment of each name that is assigned only under an `if`."""
    for name, bindings in scope.bindings.items():
        if name in scope.shared or not isinstance(bindings[0], ast.Name):
            continue
        around = ((parent for parent, _ in scope.file.enclosing(binding)) for binding in bindings)
        if all(any(isinstance(parent, ast.If) for parent in parents) for parents in around):
            yield bindings[0]


def unbound(name: ast.Name, facts: Facts) -> Iterator[Fault]:
    scope = facts.scope(name)
    bindings, own = scope.bindings[name.id], scope.reads.get(name.id, ())
    if name.id not in scope.captured and not any(Plain.UNBOUND in facts.value(read).atoms for read in own):
        return
    if not _needs_gpu(bindings, facts):
        return
    if not scope.parent and (scope.file.stars or facts.stores_of(name.id)):
        return
    reads = (read for read in facts.readers(name) if isinstance(read, ast.Name))
    yield from _unset(name, f"`{name.id}` is assigned", bindings, reads, facts)


def unset_attributes(definition: ast.ClassDef, facts: Facts) -> Iterator[Fault]:
    """As after `if use_cuda: self.net = Net().cuda()`."""
    file = facts.file(definition)
    cls = file.scopes[definition]
    if not set(facts.classes.foreign_bases(cls)) <= _PLAIN_BASES or facts.classes.definer(cls, "__getattr__"):
        return
    stored = (node for node in walk(definition) if isinstance(node, ast.Attribute))
    guarded = (node for node in stored if isinstance(node.ctx, ast.Store) and any(facts.conditions(node)))
    for name, target in {node.attr: node for node in guarded}.items():
        stores = [store.target for store in facts.stores_of(name)]
        if facts.index.classes_with(name) or facts.is_overwritten(cls) or not _needs_gpu(stores, facts):
            continue
        owners = ((read, facts.value(read.value).only(Object)) for read in facts.index.loads_of(name))
        reads = [read for read, held in owners if held and all(owner.cls is cls for owner in held)]
        # A store under a name that is given as text, or a `hasattr`, shows that the author has seen to it.
        is_named = any(getattr(node, "value", None) == name for node in file.all(ast.Constant))
        if not is_named:
            yield from _unset(target, f"`{name}` is assigned", stores, reads, facts)


def no_result(definition: ast.FunctionDef, facts: Facts) -> Iterator[Fault]:
    """As in `def place(x): if use_cuda: return x.cuda()`."""
    file = facts.file(definition)
    function, last = file.scopes[definition], definition.body[-1]
    if function.is_generator or not isinstance(last, ast.If) or last.orelse:
        return
    returns = file.own(ast.Return, function)
    calls = (call.node for call in facts.calls_of(function))
    used = [call for call in calls if not isinstance(facts.parent(call), ast.Expr)]
    is_placed = not facts.index.placing.isdisjoint(returns)
    if is_placed and _needs_gpu(returns, facts):
        yield from _unset(returns[0], f"`{definition.name}` returns a value", returns, used, facts)


def _needs_gpu(nodes: Sequence[ast.AST], facts: Facts) -> bool:
    return bool(nodes) and all(facts.availability.runs_without_gpu(node) is False for node in nodes)


def _unset(
    node: ast.expr | ast.stmt, what: str, stores: Sequence[ast.AST], reads: Iterable[ast.AST], facts: Facts
) -> Iterator[Fault]:
    """The stores need a GPU. If they need CUDA, a widened test may let another GPU get to a read as well."""
    availability, ordered = facts.availability, sorted(reads, key=start)
    running = (
        read for read in ordered if availability.runs_without_gpu(read) and not availability.is_optional(read)
    )
    if read := next(running, None):
        message = f"{what} only with a GPU, but {facts.file(read).where(read)} reads it without one too"
        yield Fault(node, f"{message}; give it a value for the CPU")
    elif not any(map(availability.is_opened, stores)) and (
        read := next(filter(availability.is_opened, ordered), None)
    ):
        message = f"{what} only with CUDA, but {facts.file(read).where(read)} would read it on any GPU"
        yield Fault(node, f"{message}; give it a value for the others", widens=True)
