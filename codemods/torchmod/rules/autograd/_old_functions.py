"""Subclasses of `autograd.Function` that are written, or used, in the style of PyTorch 0.1."""

import ast
from dataclasses import dataclass

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Class, Object
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, method_call

CONTEXT = torch_api.words(
    "mark_dirty mark_non_differentiable mark_shared_storage needs_input_grad save_for_backward saved_tensors "
    "saved_variables"
)


@dataclass(frozen=True)
class OldFunction:
    methods: list[Scope]
    """Those of `forward` and `backward` that are not static."""
    initialiser: ast.FunctionDef | None
    is_stateful: bool
    """`.apply` could not stand in for an instance."""
    obstacle: str | None


Holders = dict[tuple[type, Scope | str], list[ast.expr]]


def old_functions(facts: Facts) -> dict[Scope, OldFunction]:
    """Those that do not work as they are used."""
    classes = {
        scope: None
        for file in facts.files
        for scope in map(file.scopes.__getitem__, file.all(ast.ClassDef))
        if "forward" in scope.bindings
        and torch_api.AUTOGRAD_FUNCTIONS.intersection(facts.classes.foreign_bases(scope))
    }
    if not classes:
        return {}
    holders: Holders = {}
    for node, held in facts.evidence.values.items():
        for atom in held.atoms:
            cls = atom.cls if type(atom) is Object else atom.scope if type(atom) is Class else None
            if cls and cls in classes and isinstance(node, ast.expr):
                holders.setdefault((type(atom), cls), []).append(node)
    return {cls: found for cls in classes if (found := _inspect(facts, cls, holders))}


def _inspect(facts: Facts, cls: Scope, holders: Holders) -> OldFunction | None:
    own = {scope.name: scope for scope in cls.file.scopes.values() if scope.cls is cls}
    methods = [own[name] for name in ("forward", "backward") if name in own and own[name].self_parameter]
    instances = [node for node in holders.get((Object, cls), ()) if cls not in facts.scope(node).outward()]
    classes = (facts.parent(node) for node in holders.get((Class, cls), ()))
    is_applied = any(getattr(node, "attr", None) == "apply" for node in classes)
    if not instances and (is_applied or not methods):
        return None
    initialiser = own["__init__"].node if "__init__" in own else None
    assert initialiser is None or isinstance(initialiser, ast.FunctionDef)
    is_stateful = _is_stateful(facts, cls, own, instances)
    return OldFunction(
        methods, initialiser, is_stateful, _obstacle(facts, cls, methods) if is_stateful else None
    )


def _is_stateful(facts: Facts, cls: Scope, own: dict[str, Scope], instances: list[ast.expr]) -> bool:
    if "__init__" in own and not _does_nothing(own["__init__"]):
        return True
    if "backward" not in own or cls.bindings.keys() - {"__init__", "forward", "backward"}:
        return True
    for node in instances:
        parent = facts.parent(node)
        is_passed = isinstance(parent, ast.Assign | ast.Return) or facts.parameters_for(node)
        if not is_passed and getattr(parent, "func", None) is not node:
            return True
    return False


def _obstacle(facts: Facts, cls: Scope, methods: list[Scope]) -> str | None:
    """Why the class cannot become a plain one, whose `forward` and `backward` are given the context."""
    assert isinstance(cls.node, ast.ClassDef)
    passes = cls.bindings.keys() & {"forward", "backward"}
    classes = (
        scope for file in facts.files for scope in map(file.scopes.__getitem__, file.all(ast.ClassDef))
    )
    heirs = [other for other in classes if other is not cls and cls in facts.classes.mro(other)]
    if len(cls.node.bases) > 1 or not facts.value(cls.node.bases[0]).is_foreign(
        *torch_api.AUTOGRAD_FUNCTIONS
    ):
        return "it has another base class"
    if any(heir.bindings.keys() & {"forward", "backward", "__call__"} for heir in heirs):
        return "a subclass changes its methods"
    if len(methods) != len(passes) or "__call__" in cls.bindings:
        return "it is in the new style in part"
    own = {read for method in methods for read in context_reads(method)}
    used = {*CONTEXT, "apply", *(passes if takes_context(methods) else ())}
    for node in (
        node for name in sorted(used) for node in facts.index.loads_of(name) if node.value not in own
    ):
        held = facts.value(node.value)
        owners = [*(atom.cls for atom in held.each(Object)), *(atom.scope for atom in held.each(Class))]
        if any(owner is cls or owner in heirs for owner in owners):
            return f"its `{node.attr}` is used outside the call"
    return None


def takes_context(methods: list[Scope]) -> bool:
    return len(methods) > 1 or any(map(context_reads, methods))


def self_reads(method: Scope) -> list[ast.Name]:
    own = method.positional[0].arg
    return [
        read
        for scope in inner_scopes(method)
        if scope.owner(own) is method
        for read in scope.reads.get(own, ())
    ]


def context_reads(method: Scope) -> list[ast.Name]:
    """Each `self` that stands for the one call, as in `self.saved_tensors`, and not for the instance."""
    return [read for read in self_reads(method) if getattr(method.file.parents[read], "attr", "") in CONTEXT]


def inner_scopes(method: Scope) -> list[Scope]:
    return [scope for scope in method.file.scopes.values() if method in scope.outward()]


def _does_nothing(initialiser: Scope) -> bool:
    assert isinstance(initialiser.node, ast.FunctionDef)
    return len(initialiser.parameters) == 1 and all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Expr) and method_call(statement.value, "__init__"))
        for statement in initialiser.node.body
    )
