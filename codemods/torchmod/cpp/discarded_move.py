"""A tensor's `to()` and `cuda()` return a copy, so a bare call moves nothing."""

import re
from collections.abc import Iterator

from .declarations import Declared, declared_by, declared_name
from .facts import Facts
from .faults import GARBLED, Fault, insert
from .libtorch import DEVICE, DEVICE_TYPE, FACTORIES, OPTIONS, TENSOR, TO_HOST
from .syntax import LOOPS, Call, File, Node, bare, call_around, call_of, is_macro, method_on

_MOVES = ("to", "cuda", "cpu")
_HOST_READ = re.compile(r"[.>]\s*(?:(?:accessor|\w*data_ptr)\b|data\s*<)")
_TRAINED = re.compile(
    r"requires_grad|register_(?:parameter|buffer)|\b(?:named_)?parameters\b|\bgrad\b|\boptim\b"
)


def discarded_move(file: File, facts: Facts) -> Iterator[Fault]:
    for match in re.finditer(rf"[.>]\s*({'|'.join(_MOVES)})\s*\(", file.code):
        call = call_of(file.at(*match.span(1)).parent.parent)
        if not (call and call.receiver and call.name in _MOVES and _is_bare(call)):
            continue
        receiver = facts.types.of(call.receiver)
        name = (receiver.pointee if call.is_arrow else receiver).name
        if name == TENSOR:
            yield _on_tensor(call, call.receiver, facts)
        elif not name and not call.is_arrow and not _acts_as_module(call.receiver, facts):
            message = f"if `{_shown(call.receiver)}` is a tensor, the moved copy is thrown away"
            yield Fault(call.node, message).blocked("its type is not declared in the files that were read")


def _is_bare(call: Call) -> bool:
    """In a macro such as `EXPECT_THROW({ x.to(device); })`, the call may be there for what it raises."""
    macros = (each for each in map(call_around, call.node.outward()) if each and is_macro(each.name))
    return call.node.parent.kind == "expression_statement" and not any(macros)


def _shown(node: Node) -> str:
    text = " ".join(node.text.split())
    return text if len(text) <= 40 else f"{text[:37]}..."


def _acts_as_module(receiver: Node, facts: Facts) -> bool:
    """No tensor has these methods."""
    variable = facts.types.variable(receiver)
    methods = map(method_on, facts.uses(variable)) if variable else ()
    return any(each in ("forward", "eval", "train", "parameters") for each in methods)


def _on_tensor(call: Call, receiver: Node, facts: Facts) -> Fault:
    message = f"`{call.name}` returns a copy of `{_shown(receiver)}`, which is thrown away"
    fault = Fault(call.node, message, (insert(call.node.start, f"{receiver.text} = "),))
    variable = None if call.is_arrow else facts.types.variable(receiver)
    if not variable or any(receiver.find("call_expression", "subscript_expression")) or "\n" in receiver.text:
        return fault.blocked("it is not a variable; assign the result to one")
    later = _later(variable, call.node, facts)
    reached = _reached(later, facts) if variable.is_local else []
    met = _met(variable, reached, facts)
    # Tensors that meet must move together.
    partners = [each for each in met if any(_is_discarded(use) for use in facts.uses(each))]
    fault = Fault(call.node, message, fault.edits, group=call.node.function if partners else None)
    doubt = _doubt(call, variable, later, facts)
    if not (doubt or TO_HOST.search(call.node.code)):
        doubt = _needs_host(reached, facts) or _left_behind(met, facts)
    return fault.blocked(_obstacle(call, receiver, variable, later, facts)).doubted(doubt)


def _later(variable: Declared, move: Node, facts: Facts) -> list[Node]:
    """The uses that may see what the variable holds after the move."""
    loops = [each for each in move.outward() if each.kind in LOOPS and not each.holds(variable.name)]
    start = loops[-1].start if loops else move.end
    return [
        use
        for use in facts.uses(variable)
        if not move.holds(use) and (use.start >= start or not variable.is_local)
    ]


def _obstacle(call: Call, receiver: Node, variable: Declared, later: list[Node], facts: Facts) -> str | None:
    if call.node.statement.is_garbled:
        return GARBLED
    if facts.types.of(receiver).is_const:
        return "it is const; put the result in a new variable"
    for closure in (each for each in call.node.outward() if each.kind == "lambda_expression"):
        root = next(receiver.find("identifier", "this"), receiver)
        captured = facts.types.variable(root)
        if captured and captured.is_local and not closure.holds(captured.name):
            captures = re.split(r"[,\[\]]", re.sub(r"\s", "", closure.code_of("captures")))
            if f"&{root.code}" not in captures and ("&" not in captures or root.code in captures):
                return "the lambda has only a copy of it"
        elif "*this" in closure.code_of("captures"):
            return "the lambda has only a copy of it"
    if variable.is_local and not later and "reference_declarator" not in variable.wrappers():
        return "it is not read again"
    places = [*(use.statement for use in facts.uses(variable)), *filter(None, [variable.value])]
    if any(
        re.search(r"register_(?:parameter|buffer)", each.code) for each in places if not each.field("body")
    ):
        return "it is registered in a module; move the module"
    return None


def _doubt(call: Call, variable: Declared, later: list[Node], facts: Facts) -> str | None:
    if not variable.is_local or variable.owner.has("static"):
        return "other functions may rely on it staying where it is"
    if "reference_declarator" in variable.wrappers():
        return "it is a reference, so assigning also moves the tensor that it stands for"
    places = [variable.owner, *(use.statement for use in facts.uses(variable))]
    if any(_TRAINED.search(each.code) for each in places):
        return "it may be trained, and the copy would get no gradient"
    kinds = [facts.types.of(each).name for each in call.arguments]
    is_plain = all(each.kind in ("true", "false") for each in call.arguments[1:])
    if call.name == "to" and not (kinds and kinds[0] in (DEVICE, DEVICE_TYPE) and is_plain):
        return "the call may also change the dtype"
    if _is_aliased(variable, call.node, facts):
        return "later code uses it under another name"
    if any(map(_is_written, later)):
        return "later code changes it in place, which would then change only the copy"
    return None


def _is_written(use: Node) -> bool:
    """As by `x.zero_()`, `x += 1` or `x[0] = 1`."""
    target = use
    while target.parent.kind == "subscript_expression" and target.parent.field("argument") == target:
        target = target.parent
    outer = target.parent
    is_target = outer.kind == "assignment_expression" and outer.field("left") == target
    return method_on(target).endswith("_") or (
        is_target and (target != use or outer.code_of("operator") != "=")
    )


def _reached(later: list[Node], facts: Facts) -> list[Node]:
    """The statements that use the moved tensor or what is computed from it, until that is copied back."""
    statements: dict[Node, None] = {}
    uses = list(later)
    for use in uses:
        statement = use.statement
        if statement.field("body") or statement.field("consequence"):
            statement = next(each for each in (use, *use.outward()) if each.parent == statement)
        if statement in statements or _is_discarded(use) or TO_HOST.search(statement.code):
            continue
        statements[statement] = None
        stores = statement.find("init_declarator", "assignment_expression")
        for name in filter(None, (declared_name(each.children[0]) for each in stores)):
            result = facts.types.variable(name)
            if result and result.is_local and facts.types.declared(result).name in (TENSOR, ""):
                uses += [each for each in facts.uses(result) if each.start >= statement.end]
    return list(statements)


def _met(variable: Declared, reached: list[Node], facts: Facts) -> list[Declared]:
    """The other local variables in those statements."""
    names = (name for each in reached if not _is_streamed(each) for name in each.find("identifier"))
    found = dict.fromkeys(map(facts.types.variable, names))
    return [each for each in found if each and each.is_local and each != variable]


def _needs_host(reached: list[Node], facts: Facts) -> str | None:
    for statement in reached:
        if _HOST_READ.search(statement.code):
            return "later code reads its memory, which has to be on the host"
        made = (each for each in statement.find("call_expression") if method_on(each) not in _MOVES)
        if any(_is_made_on_host(each, facts) for each in made):
            return "it then meets a tensor that is made on the host"
    return None


def _is_aliased(variable: Declared, move: Node, facts: Facts) -> bool:
    """Whether a lambda, a reference or a view that was taken before the move is used after it."""
    for use in (each for each in facts.uses(variable) if each.end <= move.start):
        closure = use.inside("lambda_expression")
        statement = (closure if closure and not closure.holds(move) else use).statement
        for other in declared_by(statement) if statement.kind == "declaration" else ():
            after = [each for each in facts.uses(other) if each.start >= move.end]
            is_bound = statement != use.statement or "reference_declarator" in other.wrappers()
            if (is_bound and after) or any(map(_is_written, after)):
                return True
    return False


def _is_streamed(statement: Node) -> bool:
    return any(each.code_of("operator") == "<<" for each in statement.children)


def _is_discarded(use: Node) -> bool:
    return method_on(use) in _MOVES and use.parent.parent.parent.kind == "expression_statement"


def _left_behind(met: list[Declared], facts: Facts) -> str | None:
    """The code works today if all of it stays on the host."""
    for other in met:
        if not any(_may_move(use) for use in facts.uses(other)) and _starts_on_host(other, facts):
            return f"it then meets `{other.name.code}`, which is never moved"
    return None


def _may_move(use: Node) -> bool:
    return method_on(use) in _MOVES or (
        use.parent.field("left") == use and use.parent.code_of("operator") == "="
    )


def _starts_on_host(variable: Declared, facts: Facts) -> bool:
    if variable.is_parameter or "reference_declarator" in variable.wrappers():
        return False
    if facts.types.is_layer(facts.types.declared(variable)):
        return not (variable.value and _names_device(variable.value, facts))
    return variable.value is not None and _is_made_on_host(bare(variable.value), facts)


def _is_made_on_host(value: Node, facts: Facts) -> bool:
    call = call_of(value)
    name = facts.names.library(call.function) if call and not call.receiver else ""
    return name.removeprefix("torch::") in FACTORIES and not _names_device(value, facts)


def _names_device(value: Node, facts: Facts) -> bool:
    parts = value.find("identifier", "qualified_identifier", "field_expression", "call_expression")
    return any(facts.types.of(each).name in (DEVICE, DEVICE_TYPE, OPTIONS) for each in parts)
