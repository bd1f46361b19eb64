"""Subclasses of `autograd.Function` that are written, or used, in the style of PyTorch 0.1."""

import ast
from dataclasses import dataclass

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Class, Object
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, method_call


@dataclass(frozen=True)
class OldFunction:
    methods: list[Scope]
    """Those of `forward` and `backward` that are not static."""
    initialiser: ast.FunctionDef | None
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
    return OldFunction(methods, initialiser, _obstacle(facts, cls, own, instances))


def _obstacle(facts: Facts, cls: Scope, own: dict[str, Scope], instances: list[ast.expr]) -> str | None:
    advice = "make `forward` and `backward` static methods that take `ctx`, and call `.apply`"
    if (initialiser := own.get("__init__")) and not _does_nothing(initialiser):
        return f"pass its constructor's arguments to `forward`, {advice}"
    if "backward" not in own:
        return "it has no `backward`, so make it a plain function or an `nn.Module`"
    if cls.bindings.keys() - {"__init__", "forward", "backward"}:
        return f"move its other members out of the class, {advice}"
    for node in instances:
        parent = facts.parent(node)
        is_passed = isinstance(parent, ast.Assign | ast.Return) or facts.parameters_for(node)
        if not is_passed and getattr(parent, "func", None) is not node:
            return f"an instance is used for more than a call, so by hand {advice}"
    return None


def _does_nothing(initialiser: Scope) -> bool:
    assert isinstance(initialiser.node, ast.FunctionDef)
    return len(initialiser.parameters) == 1 and all(
        isinstance(statement, ast.Pass)
        or (isinstance(statement, ast.Expr) and method_call(statement.value, "__init__"))
        for statement in initialiser.node.body
    )
