"""Where the value of a layer comes from: is it new, may it be empty, is it registered already?"""

import re

from torchmod.cpp.expression_types import Type
from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import HOLDER, SHARED
from torchmod.cpp.parsing.syntax import ARGUMENTS, Node, bare, call_around, call_of, method_on
from ._modules import REGISTRATION


def is_null(value: Node | None) -> bool:
    return value is not None and bool(re.fullmatch(r"[\w:\s]*?[({\s]*nullptr[)}\s]*", value.code))


def is_registered(value: Node, facts: Facts) -> bool:
    """Whether the value is, or comes from, something that is registered where it is made."""
    if REGISTRATION.search(value.code):
        return True
    value = _unwrapped(value, facts)
    if call := call_of(value):
        variable = facts.types.variable(call.function)
        lambdas = [variable.owner] if variable else []
        return any(REGISTRATION.search(function.code) for function in facts.definitions(call) + lambdas)
    return _is_ever_registered(value, facts)


def may_be_empty(value: Node, held: Type, facts: Facts) -> bool:
    """Unless it is built here, or by code that is in sight and has no `nullptr`."""
    if any(value.find("null")):
        return True
    if not (origin := _foreign(value, held, facts)):
        return False
    if call := call_of(origin):
        places = facts.definitions(call)
    else:
        variable = facts.types.variable(origin)
        is_own = variable and variable.is_local and not variable.is_parameter
        places = facts.places(variable) if variable and is_own else []
    return not places or any(re.search(r"\bnullptr\b|\breturn\s*\{\s*\}", place.code) for place in places)


def origin_doubt(value: Node, held: Type, facts: Facts) -> str | None:
    """Why this value, or these arguments of a holder, may not make a new layer that nothing else owns."""
    if _foreign(value, held, facts):
        return "it is not built here, so it may be shared, or unregistered on purpose"
    return holds_another(value, facts)


def holds_another(value: Node, facts: Facts) -> str | None:
    """A layer that is registered twice gets two steps from the optimizer."""
    for name in value.find("identifier", "field_expression"):
        if not (variable := facts.types.variable(name)) or method_on(name):
            continue
        is_passed_twice = len([use for use in facts.uses(variable) if use.parent.kind in ARGUMENTS]) > 1
        is_given = not variable.is_local or variable.is_parameter or is_passed_twice
        if _is_ever_registered(name, facts) or (is_given and facts.types.is_layer(facts.types.of(name))):
            return f"it holds `{name.code}`, which may be registered already"
    return "what it holds is registered already" if REGISTRATION.search(value.code) else None


def _foreign(value: Node, held: Type, facts: Facts) -> Node | None:
    """The expression that the layer comes from, unless the value builds a new one."""
    origin = _unwrapped(value, facts)
    call, found = call_of(origin), facts.types.of(origin)
    if origin.kind in ARGUMENTS or (call and facts.names.library(call.function) == "std::make_shared"):
        return None
    if origin == bare(value) or held.name == SHARED:
        return origin
    is_literal = origin.kind in ("true", "false", "string_literal", "binary_expression")
    is_other = found.name and (not facts.types.is_layer(found) or found.pointee.name != held.pointee.name)
    return None if is_literal or (is_other and found.name != SHARED) else origin


def _unwrapped(value: Node, facts: Facts) -> Node:
    """`x` for `(x)`, `{x}`, `Linear(x)` and `std::move(x)`. Several arguments are given as their list."""
    while True:
        value = bare(value)
        call = call_of(value)
        is_plain = call and not call.receiver and not facts.types.variable(call.function)
        if call and is_plain and facts.types.spelled(call.function).name in (HOLDER, "std::move"):
            value = value.children[-1]
        if value.kind not in ARGUMENTS or len(value.children) != 1:
            return value
        value = value.children[0]


def _is_ever_registered(name: Node, facts: Facts) -> bool:
    """A variable of unknown type may be a size, so it has to be the very thing that is registered."""
    if not (variable := facts.types.variable(name)):
        return False
    found = facts.types.declared(variable)
    if found.name:
        places = facts.places(variable) if facts.types.is_layer(found) else []
        return any(REGISTRATION.search(place.code) for place in places)
    calls = filter(None, map(call_around, facts.uses(variable)))
    is_passed = any(REGISTRATION.match(call.name) for call in calls)
    return is_passed or bool(REGISTRATION.search(variable.owner.code))
