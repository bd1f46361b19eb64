"""Finds the plain containers in which a module keeps layers that it does not own."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Container, Object, Tuple
from torchmod.analysis.domain.evidence import AttributeStore
from torchmod.analysis.domain.values import Value
from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.program.scopes import Scope, dotted

_MODAL = torch_api.words("Dropout Dropout1d Dropout2d Dropout3d AlphaDropout")
"""They have no weights, but `eval()` has to reach them."""


@dataclass(frozen=True)
class Member:
    site: ast.AST | None
    is_parameter: bool
    has_state: bool


@dataclass(frozen=True)
class UnregisteredLayers:
    """An attribute of a module that holds, at any depth, layers or parameters which no module owns."""

    store: AttributeStore
    node: ast.expr
    members: frozenset[Member]


def find_unregistered(facts: Facts) -> dict[ast.Attribute, UnregisteredLayers]:
    """By the attribute that is assigned, as `self.layers` in `self.layers = [nn.Linear(3, 3)]`."""
    stores = facts.evidence.stores.items()
    return {target: found for target, store in stores if (found := _unregistered(facts, store))}


def _unregistered(facts: Facts, store: AttributeStore) -> UnregisteredLayers | None:
    scope, own = store.scope, store.scope.self_parameter
    if not (own and scope.cls and facts.classes.layer(scope.cls) and dotted(store.target.value) == own.arg):
        return None
    members = frozenset(_members(facts, Value(frozenset(store.value.sequences)), set()))
    is_hidden = any(
        member.has_state and not is_among(facts, member, facts.evidence.registered) for member in members
    )
    return UnregisteredLayers(store, store.node, members) if is_hidden and store.node else None


def _members(facts: Facts, held: Value, seen: set[Container]) -> Iterator[Member]:
    if held.tensor and "parameter" in held.tensor.roles and "plain" not in held.tensor.roles:
        yield from (Member(site, True, True) for site in held.tensor.storage)
    for atom in held.atoms - seen:
        if isinstance(atom, Object) and (layer := facts.classes.layer(atom.cls)):
            is_plain = layer in torch_api.STATELESS - _MODAL or layer in torch_api.LOSSES
            yield Member(atom.site, False, isinstance(atom.cls, Scope) or not is_plain)
        elif isinstance(atom, Container):
            seen.add(atom)
            yield from _members(facts, facts.items(atom), seen)
        elif isinstance(atom, Tuple):
            yield from (member for item in atom.items for member in _members(facts, item, seen))


def is_among(facts: Facts, member: Member, sites: set[ast.AST | None]) -> bool:
    """Whether the member was built at one of these sites, or may have been."""
    if member.site is None or isinstance(member.site, ast.arg):
        return True
    return not sites.isdisjoint(
        reached_from([member.site], lambda site: facts.evidence.renamed.get(site, ()))
    )
