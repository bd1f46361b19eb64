"""Finds the plain lists and dicts in which a module keeps layers that it does not own."""

import ast
from dataclasses import dataclass

from . import torch_api
from .evidence import AttributeStore
from .flow.functions import self_parameter
from .flow.world import World
from .scopes import Scope, dotted, method_call, start
from .values import NOTHING, Const, Container, Object, Plain, Value

_USES = {
    "ModuleList": torch_api.words("append extend insert pop item="),
    "ParameterList": torch_api.words("append extend item="),
    "ModuleDict": torch_api.DICT_METHODS | {"item="},
    "ParameterDict": torch_api.DICT_METHODS | {"item="},
}
"""What can be done with each, beyond indexing, iterating and `len`."""
_MODAL = torch_api.words("Dropout Dropout1d Dropout2d Dropout3d AlphaDropout")


@dataclass(frozen=True)
class Unregistered:
    containers: tuple[tuple[ast.expr, str], ...]
    """The expression that makes the container, and those of nested ones, each with its torch class."""
    obstacle: str | None
    """Why converting it would break the program."""
    doubt: str | None
    """Why it may be as the author wanted it."""


def find_unregistered(world: World, store: AttributeStore) -> Unregistered | None:
    scope, file = store.scope, store.scope.file
    statement, own = file.parents[store.target], self_parameter(scope)
    if not (own and scope.cls and world.layer(scope.cls) and dotted(store.target.value) == own.arg):
        return None
    held = store.value.only(Container)
    if len(held) != 1 or not isinstance(statement, ast.Assign | ast.AnnAssign) or not statement.value:
        return None
    survey = _Survey(world)
    if not survey.visit(held[0]) or not survey.has_state or any(map(survey.is_owned, survey.members)):
        return None
    site = held[0].site
    # A list from a helper is wrapped where it is stored; the helper may have other callers.
    outer = site if world.scope_of(site) is scope else statement.value
    if not isinstance(outer, ast.expr) or (outer is not site and not isinstance(outer, ast.Call)):
        return None
    containers = ((outer, survey.found[0][1]), *survey.found[1:])
    return Unregistered(
        containers,
        survey.obstacle or _conflict(world, store),
        survey.doubt or _doubt(world, store, site, survey),
    )


class _Survey:
    def __init__(self, world: World) -> None:
        self.world = world
        self.found: list[tuple[ast.expr, str]] = []
        self.members: list[ast.AST | None] = []
        self.has_state = False
        self.obstacle: str | None = None
        self.doubt: str | None = None

    def visit(self, container: Container) -> bool:
        """Whether the container holds nothing but layers, nothing but parameters, or such containers."""
        world, site = self.world, container.site
        items = world.heap.peek(("items", site, None))
        if (
            container.kind not in ("list", "dict")
            or not isinstance(site, ast.expr)
            or any(site is each for each, _ in self.found)
        ):
            return False
        layers = [each for each in items.each(Object) if world.layer(each.cls)]
        nested = sorted(items.each(Container), key=lambda each: start(each.site))
        parameters = items.tensor is not None and items.tensor.roles == {"parameter"} and not items.atoms
        if not parameters and (not items or items.without(*layers, *nested)):
            return False
        name = ("Parameter" if parameters else "Module") + container.kind.capitalize()
        self.found.append((site, name))
        self.members += [each.site for each in layers] + list(items.tensor.storage if items.tensor else ())
        self.has_state |= parameters or any(
            isinstance(each.cls, Scope) or world.layer(each.cls) not in torch_api.STATELESS - _MODAL
            for each in layers
        )
        if missing := world.evidence.container_uses.get(site, set()) - _USES[name]:
            self.obstacle = f"it is used in a way that nn.{name} does not support"
            self.obstacle += "" if missing & {"escape", "operator", "slice="} else f" (`{min(missing)}`)"
        if container.kind == "dict":
            self._check_keys(world.heap.peek(("keys", site, None)), name)
        return all(self.visit(each) for each in nested)

    def _check_keys(self, keys: Value, name: str) -> None:
        for key in keys.each(Const):
            text = key.value
            if (
                not isinstance(text, str)
                or not text
                or "." in text
                or text in torch_api.MODULE_ATTRIBUTES | torch_api.DICT_METHODS
            ):
                self.obstacle = f"nn.{name} does not accept the key {text!r}"
        if Plain.INT in keys.atoms or keys.sequences:
            self.obstacle = f"nn.{name} takes only strings as keys"
        elif not keys.is_a(Plain.TEXT):
            self.doubt = f"its keys may not all be strings that nn.{name} accepts"
        elif name == "ParameterDict":
            self.doubt = "nn.ParameterDict sorts the keys that it starts with"

    def is_owned(self, site: ast.AST | None) -> bool:
        return self._among(site, self.world.evidence.registered)

    def is_managed(self, site: ast.AST | None) -> bool:
        return self._among(site, self.world.evidence.managed)

    def _among(self, site: ast.AST | None, sites: set[ast.AST | None]) -> bool:
        found = [site]
        for each in found:
            found += (
                [inner for inner in self.world.evidence.renamed.get(each, ()) if inner not in found]
                if each
                else []
            )
        return site is None or any(each in sites for each in found)


def _conflict(world: World, store: AttributeStore) -> str | None:
    """A module refuses a submodule before its `__init__` has run, and a list in place of one."""
    scope, cls = store.scope, store.scope.cls
    calls = [
        each
        for each in scope.file.all(ast.Call)
        if world.scope_of(each) is scope and method_call(each, "__init__")
    ]
    if scope.name == "__init__" and not any(start(each) < start(store.target) for each in calls):
        return "it is assigned before the module's own `__init__` has run"
    classes = {each.cls for each in store.owner.each(Object)}
    for other in world.evidence.stores.values():
        same = other.target.attr == store.target.attr and any(
            each.cls in classes for each in other.owner.each(Object)
        )
        apart = other.scope is scope and _in_other_branch(store, other)
        if same and other.value.present and other.value != store.value and not apart:
            return f"line {other.target.lineno} assigns something else to it"
    return (
        "the class has a member of the same name" if cls and world.definer(cls, store.target.attr) else None
    )


def _in_other_branch(first: AttributeStore, second: AttributeStore) -> bool:
    file = first.scope.file
    taken = {
        parent: child in parent.body
        for parent, child in file.enclosing(first.target)
        if isinstance(parent, ast.If)
    }
    return any(
        parent in taken and isinstance(parent, ast.If) and taken[parent] != (child in parent.body)
        for parent, child in file.enclosing(second.target)
    )


def _doubt(world: World, store: AttributeStore, site: ast.AST, survey: _Survey) -> str | None:
    if isinstance(site, ast.List) and len(site.elts) == 1 and not world.evidence.container_uses.get(site):
        return "a list of one is the usual way to hide a layer on purpose"
    if any(map(survey.is_managed, survey.members)):
        return "the program collects these parameters by hand, and may then get them twice"
    given = {
        each.site
        for parameter in store.scope.parameters[1:]
        for each in _objects(world, world.evidence.values.get(parameter, NOTHING))
    }
    if given.intersection(survey.members):
        return "the layers come from the caller, who may own them"
    return None


def _objects(world: World, held: Value) -> list[Object]:
    inside = (world.heap.peek(("items", each.site, None)) for each in held.each(Container))
    return [each for value in (held, *inside) for each in value.each(Object)]
