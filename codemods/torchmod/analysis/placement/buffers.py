"""Whether a tensor that a module keeps as a plain attribute can be one of its buffers."""

import ast
from collections.abc import Sequence

from torchmod.analysis import torch_api
from torchmod.analysis.devices.assignments import attribute_readers
from torchmod.analysis.domain.atoms import Object, Unknown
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
    stores = [other for other in program.evidence.stores.values() if other.scope is scope]
    holders = [other for other in stores if Made(site) in placement.terms(other.value.origins, scope)]
    # `.half()` and `.double()` would cast a buffer, and a module is no place for what numpy also holds.
    if len(holders) != 1 or program.evidence.other_precision or aliasing.writes_through(site):
        return None
    store, name = holders[0], holders[0].target.attr
    statement = scope.file.parents[store.target]
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1 or not store.value.is_tensor:
        return None
    is_taken = (
        name in torch_api.MODULE_ATTRIBUTES
        or program.classes.definer(scope.cls, name)
        or name.startswith("__")
    )
    owners = (other.owner.each(Object) for other in program.stores_of(name) if other is not store)
    is_alone = not any(
        _is_related(program, instance.cls, scope.cls) for found in owners for instance in found
    )
    is_alone &= not any(other.owner.each(Unknown) for other in program.stores_of(name))
    is_own = dotted(store.target.value) == own.arg and not isinstance(statement.value, ast.Tuple)
    initialised = (call for call in scope.file.all(ast.Call) if method_call(call, "__init__"))
    is_ready = any(program.scope(call) is scope and start(call) < start(statement) for call in initialised)
    if (
        is_taken
        or not (is_alone and is_own and is_ready)
        or store.value.grad
        or aliasing.is_trained(statement.value)
    ):
        return None
    users = {program.scope(read).self_parameter for read in attribute_readers(program, name)} - {own}
    places = frozenset(
        Given(parameter)
        for parameter in users
        if parameter and _is_related(program, program.scope(parameter).cls, scope.cls)
    )
    return (statement, places) if places and _follows(placement, places, conflicts) else None


def _is_related(program: Program, first: Scope | str | None, second: Scope) -> bool:
    return isinstance(first, Scope) and (
        first in program.classes.mro(second) or second in program.classes.mro(first)
    )


def _follows(placement: Placement, places: frozenset[Given], conflicts: Sequence[DeviceConstraint]) -> bool:
    """Whether the module itself goes where the other operands are. One without weights may never move."""
    module = placement.ground(places)
    others = placement.ground(term for constraint in conflicts for term in constraint.other)
    if any(isinstance(term, Moved) for term in others):
        return any(isinstance(term, Moved) for term in module) and Fixed.BUILT not in module
    return all(places >= constraint.other for constraint in conflicts) or Fixed.BUILT not in module
