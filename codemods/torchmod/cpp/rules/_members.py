"""Where a module builds one of its layers, and what else the program does with that layer."""

import re
from dataclasses import dataclass, field

from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import APPENDS, MOVES, VECTOR
from torchmod.cpp.parsing.declarations import Declared, declared_by
from torchmod.cpp.parsing.syntax import ARGUMENTS, Node, call_around, call_of, is_assigned, method_on
from ._layer_origins import holds_another, is_registered
from ._modules import REGISTRATION, Module
from ._moved_tensors import TO_CPU

_HARMLESS = ("is_empty", "size", "empty", "reserve")
_HANDING_OUT = ("shared_from_this", "modules", "named_modules", "children", "named_children", "ptr")
_FILLING = ("push_back", "extend", "insert", "update", "append")
_BY_HAND = re.compile(r"(?:named_)?parameters|eval|train|requires_grad|save|load")


@dataclass
class Usage:
    entries: list[Node] = field(default_factory=list)
    """Its entries in initialiser lists."""
    stored: list[Node] = field(default_factory=list)
    """The values that are assigned or appended to it."""
    may_be_registered: bool = False
    doubts: list[str] = field(default_factory=list)
    aliases: set[Declared] = field(default_factory=set)
    """The parameters and loop variables that it was followed into."""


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
        elif is_assigned(use):
            usage.stored.append(parent.children[-1])
            usage.may_be_registered |= parent.parent.kind != "expression_statement"
        elif is_list and method in APPENDS and (call := call_of(parent.parent)):
            usage.stored.append(call.arguments[0] if len(call.arguments) == 1 else call.node.children[-1])
            usage.may_be_registered |= call.node.parent.kind != "expression_statement"
        elif parent.kind != "field_initializer":
            _record_use(use, usage, is_list, facts)
    values = [*usage.stored, *(entry.children[-1] for entry in usage.entries), *filter(None, [member.value])]
    usage.may_be_registered |= any(is_registered(value, facts) for value in values)
    return usage


def _record_use(use: Node, usage: Usage, is_list: bool, facts: Facts) -> None:
    if is_list and use.parent.kind == "subscript_expression":
        use, is_list = use.parent, False
    elif is_list and method_on(use) in ("at", "front", "back"):
        use, is_list = use.parent.parent, False
    parent, method, call = use.parent, method_on(use), call_around(use)
    is_called = method == "forward" or parent.field("function") == use
    is_inferring = use.function and "NoGradGuard" in use.function.code and is_called
    is_pinned = method in MOVES and TO_CPU.search(parent.parent.code)
    if is_inferring or is_pinned or re.search(r"\b(?:detach|copy_|set_data)\b", use.statement.code):
        usage.doubts.append("it may be frozen, or kept on the CPU, on purpose")
    loop = parent.parent if parent.kind == "pointer_expression" else parent
    if call and not call.receiver and facts.names.library(call.function) in ("torch::load", "torch::save"):
        usage.doubts.append("it is saved or loaded on its own")
    elif call:
        _follow(facts.parameters(call, use), usage, is_list, facts)
    elif loop.kind == "for_range_loop":
        _follow(list(declared_by(loop)), usage, False, facts)
    elif method and parent.code_of("operator") == "->" and method not in _HANDING_OUT:
        usage.doubts += filter(None, _doubts_about(parent, method, facts))
    elif not (
        method in _HARMLESS
        or is_called
        or parent.kind in ("condition_clause", "unary_expression", "binary_expression")
        or (parent.kind == "conditional_expression" and parent.field("condition") == use)
        or (parent.kind == "subscript_expression" and method_on(parent) == "as")
    ):
        usage.may_be_registered = True


def _doubts_about(access: Node, method: str, facts: Facts) -> list[str | None]:
    """`access` is `layer->method`."""
    statement = access.statement.code
    if _BY_HAND.fullmatch(method) or re.search(r"requires_grad|\boptim\b", statement):
        return ["the program itself trains it, freezes it or sets its mode"]
    if access.parent.kind in ("assignment_expression", *ARGUMENTS) and "init" not in statement:
        return [f"its `{method}` may be shared or trained by hand"]
    call = call_of(access.parent) if method in _FILLING else None
    return [holds_another(argument, facts) for argument in call.arguments] if call else []


def _follow(aliases: list[Declared], usage: Usage, is_list: bool, facts: Facts) -> None:
    usage.may_be_registered |= not aliases
    for alias in (alias for alias in aliases if alias not in usage.aliases):
        usage.aliases.add(alias)
        for use in facts.uses(alias):
            usage.may_be_registered |= bool(REGISTRATION.search(use.statement.code))
            _record_use(use, usage, is_list, facts)
