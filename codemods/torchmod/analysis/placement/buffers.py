"""Whether a tensor that a module keeps as a plain attribute can be one of its buffers."""

import ast
from collections.abc import Sequence

from torchmod.analysis import torch_api
from torchmod.analysis.devices.assignments import attribute_readers
from torchmod.analysis.domain.atoms import Object, Unknown
from torchmod.analysis.domain.evidence import AttributeStore
from torchmod.analysis.domain.origins import Fixed, Given, Made, Moved, Origins
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import Scope, dotted, method_call, start
from .aliasing import Aliasing
from .constraints import DeviceConstraint
from .locations import Placement


def as_buffer(
    program: Program,
    placement: Placement,
    aliasing: Aliasing,
    site: ast.expr,
    conflicts: Sequence[DeviceConstraint],
) -> tuple[ast.Assign, Origins] | None:
    """The assignment that should register the tensor made at `site`, and where the buffer will be."""
    scope = program.scope(site)
    own = scope.self_parameter
    if not (own and scope.cls and program.classes.layer(scope.cls) and scope.name == "__init__"):
        return None
    stores = (store for store in program.evidence.stores.values() if store.scope is scope)
    holders = [store for store in stores if Made(site) in placement.terms(store.value.origins, scope)]
    # `.half()` and `.double()` would cast a buffer, and a module is no place for what numpy also holds.
    if len(holders) != 1 or program.evidence.other_precision or aliasing.writes_through(site):
        return None
    store = holders[0]
    statement = program.parent(store.target)
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1 or not store.value.is_tensor:
        return None
    is_own = dotted(store.target.value) == own.arg and not isinstance(statement.value, ast.Tuple)
    is_ready = any(
        method_call(call, "__init__") and start(call) < start(statement) for call in scope.file.calls(scope)
    )
    is_trained = store.value.grad or aliasing.is_trained(statement.value)
    if is_trained or not (is_own and is_ready and _has_name_to_itself(program, store, scope.cls)):
        return None
    methods = {program.scope(read) for read in attribute_readers(program, store.target.attr)} - {scope}
    selves = (method.self_parameter for method in methods if _is_related(program, method.cls, scope.cls))
    places = frozenset(map(Given, filter(None, selves)))
    return (statement, places) if places and _follows(placement, places, conflicts) else None


def _has_name_to_itself(program: Program, store: AttributeStore, cls: Scope) -> bool:
    """Whether no member has the attribute's name, and nothing else may assign it."""
    name = store.target.attr
    if name in torch_api.MODULE_ATTRIBUTES or program.classes.definer(cls, name) or name.startswith("__"):
        return False
    if any(other.owner.each(Unknown) for other in program.stores_of(name)):
        return False
    owners = (
        owner for other in program.stores_of(name) if other is not store for owner in other.owner.each(Object)
    )
    return not any(_is_related(program, owner.cls, cls) for owner in owners)


def _is_related(program: Program, first: Scope | str | None, second: Scope) -> bool:
    mro = program.classes.mro
    return isinstance(first, Scope) and (first in mro(second) or second in mro(first))


def _follows(placement: Placement, places: frozenset[Given], conflicts: Sequence[DeviceConstraint]) -> bool:
    """Whether the module itself goes where the other operands are. One without weights may never move."""
    module = placement.ground(places)
    others = placement.ground(term for constraint in conflicts for term in constraint.other)
    if any(isinstance(term, Moved) for term in others):
        return any(isinstance(term, Moved) for term in module) and Fixed.BUILT not in module
    return all(places >= constraint.other for constraint in conflicts) or Fixed.BUILT not in module
