"""Where a module builds one of its layers, and what else the program does with that layer."""

import re
from dataclasses import dataclass, field

from .declarations import Declared
from .expression_types import Type
from .facts import Facts
from .libtorch import HOLDER, SHARED, VECTOR
from .modules import REGISTRATION, Module
from .syntax import ARGUMENTS, Node, bare, call_around, call_of, method_on

_APPENDS = ("push_back", "emplace_back")
_HARMLESS = ("is_empty", "size", "empty", "reserve")
_BY_HAND = re.compile(r"(?:named_)?parameters|eval|train|requires_grad|save|load")


@dataclass
class Usage:
    entries: list[Node] = field(default_factory=list)
    """Its entries in initialiser lists."""
    stored: list[Node] = field(default_factory=list)
    """The values that are assigned or appended to it."""
    may_be_registered: bool = False
    doubts: list[str] = field(default_factory=list)


def usage_of(member: Declared, module: Module, facts: Facts) -> Usage:
    """Any use that is not understood may be a registration."""
    usage, is_list = Usage(), facts.types.declared(member).name == VECTOR
    for use in facts.uses(member):
        is_inside = any(part.holds(use) for part in module.parts)
        if not is_inside and facts.types.variable(use) is None and use.kind != "field_expression":
            continue
        parent, method = use.parent, method_on(use)
        if parent.kind == "field_initializer":
            usage.entries.append(parent)
        if REGISTRATION.search((parent if parent.kind == "field_initializer" else use.statement).code):
            usage.may_be_registered = True
        elif parent.kind == "assignment_expression" and parent.field("left") == use:
            usage.stored.append(parent.children[-1])
        elif is_list and method in _APPENDS and (call := call_of(parent.parent)):
            usage.stored.append(call.arguments[0] if len(call.arguments) == 1 else call.node)
        elif parent.kind != "field_initializer":
            _note(use, usage, is_list, facts)
    return usage


def _note(use: Node, usage: Usage, is_list: bool, facts: Facts) -> None:
    if is_list and use.parent.kind == "subscript_expression":
        use = use.parent
    elif is_list and method_on(use) in ("at", "front", "back"):
        use = use.parent.parent
    parent, method, call = use.parent, method_on(use), call_around(use)
    is_arrow = bool(method) and parent.code_of("operator") == "->"
    statement = use.statement.code
    if call and not call.receiver and facts.names.library(call.function) in ("torch::load", "torch::save"):
        usage.doubts.append("it is saved or loaded on its own")
    elif is_arrow and method not in ("shared_from_this", "modules", "named_modules", "children", "ptr"):
        if _BY_HAND.fullmatch(method) or re.search(r"requires_grad|\boptim\b", statement):
            usage.doubts.append("the program trains, freezes or switches it by hand")
        elif parent.parent.kind in ("assignment_expression", *ARGUMENTS) and "init" not in statement:
            usage.doubts.append(f"its `{method}` may be shared or trained by hand")
        elif method in ("push_back", "extend", "insert", "update", "append") and (
            added := call_of(parent.parent)
        ):
            usage.doubts += filter(None, (holds_another(each, facts) for each in added.arguments))
    elif parent.kind == "for_range_loop" or (
        parent.kind == "pointer_expression" and parent.parent.kind == "for_range_loop"
    ):
        if re.search(r"parameters|requires_grad|push_back", statement):
            usage.doubts.append("the program goes through its layers by hand")
    elif not (
        method in _HARMLESS
        or parent.field("function") == use
        or parent.kind in ("condition_clause", "unary_expression", "binary_expression")
        or (parent.kind == "conditional_expression" and parent.field("condition") == use)
        or (parent.kind == "subscript_expression" and method_on(parent) == "as")
    ):
        usage.may_be_registered = True


def is_null(value: Node | None) -> bool:
    return value is not None and bool(re.fullmatch(r"[\w:\s]*?[({\s]*nullptr[)}\s]*", value.code))


def origin_doubt(value: Node, held: Type, facts: Facts) -> str | None:
    """Why this value, or these arguments of a holder, may not make a new layer that nothing else owns."""
    value = bare(value)
    call = call_of(value)
    if call and not call.receiver and not facts.types.variable(call.function):
        built = facts.types.spelled(call.function)
        if built.name == "std::make_shared":
            return holds_another(value, facts)
        if built.name == HOLDER:
            value = value.children[-1]
    if value.kind in ARGUMENTS:
        alone = value.children[0] if len(value.children) == 1 else None
        if alone is None or (_is_no_layer(alone, facts) and held.name != SHARED):
            return holds_another(value, facts)
        is_element = (
            held.pointee.layer in ("Sequential", "ModuleList") and facts.types.of(alone).name == HOLDER
        )
        if is_element and facts.types.of(alone).pointee.name != held.pointee.name:
            return holds_another(value, facts)
        return origin_doubt(alone, held, facts)
    return "it is not built here, so it may be empty, shared or hidden on purpose"


def holds_another(value: Node, facts: Facts) -> str | None:
    """A layer that is registered twice gets two steps from the optimizer."""
    for name in value.find("identifier", "field_expression"):
        variable = facts.types.variable(name)
        if variable and not method_on(name) and facts.types.is_layer(facts.types.declared(variable)):
            places = [variable.owner, *(use.statement for use in facts.uses(variable))]
            is_own = variable.is_local and not variable.is_parameter
            if not is_own or any(REGISTRATION.search(each.code) for each in places):
                return f"it holds `{name.code}`, which may be registered already"
    return None


def _is_no_layer(argument: Node, facts: Facts) -> bool:
    found = facts.types.of(argument)
    is_literal = argument.kind in ("initializer_list", "true", "false", "string_literal", "binary_expression")
    return is_literal or (bool(found.name) and not facts.types.is_layer(found) and found.name != SHARED)
