"""A tensor's `to()` and `cuda()` return a copy, so a bare call moves nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchmod.cpp.facts import Facts
from torchmod.cpp.faults import GARBLED, Fault, insert
from torchmod.cpp.libtorch import DEVICE, DEVICE_TYPE, LOADER, MOVES, TENSOR
from torchmod.cpp.parsing.declarations import Declared, declared_by
from torchmod.cpp.parsing.syntax import LOOPS, Call, File, Node, is_assigned, method_on
from ._modules import REGISTRATION
from ._moved_tensors import Flow, is_discarded

_TRAINED = re.compile(r"requires_grad|\b(?:named_)?parameters\b|\bgrad\b|\boptim\b")


def discarded_move(file: File, facts: Facts) -> Iterator[Fault]:
    faults: dict[Node, Fault] = {}
    needs: dict[Node, set[Node]] = {}
    for call in file.calls(*MOVES):
        if not (call.receiver and is_discarded(call.receiver)) or facts.is_in_macro(call.node):
            continue
        name = facts.types.receiver(call.function).name
        if name not in (TENSOR, "") or _acts_as_module(call.receiver, facts):
            continue
        if name:
            faults[call.node], needs[call.node] = _on_tensor(call, call.receiver, facts)
        elif not call.is_arrow:
            message = f"if `{call.receiver.shown}` is a tensor, the moved copy is thrown away"
            fault = Fault(call.node, message)
            faults[call.node] = fault.blocked("its type is not declared in the files that were read")
    # Tensors that meet must move together.
    groups = {node: frozenset([node]) for node in faults}
    for node, others in needs.items():
        joined = groups[node].union(*{groups[each] for each in others if each in groups})
        groups |= dict.fromkeys(joined, joined)
    return (replace(fault, group=groups[node]) for node, fault in faults.items())


def _acts_as_module(receiver: Node, facts: Facts) -> bool:
    """No tensor has these methods."""
    variable = facts.types.variable(receiver)
    methods = map(method_on, facts.uses(variable)) if variable else ()
    return any(each in ("forward", "eval", "train", "parameters") for each in methods)


def _on_tensor(call: Call, receiver: Node, facts: Facts) -> tuple[Fault, set[Node]]:
    """Also gives the other moves that its fix relies on."""
    message = f"`{call.name}` returns a copy of `{receiver.shown}`, which is thrown away"
    fault = Fault(call.node, message, (insert(call.node.start, f"{receiver.text} = "),))
    variable = None if call.is_arrow else facts.types.variable(receiver)
    if not variable or any(receiver.find("call_expression", "subscript_expression")) or "\n" in receiver.text:
        return fault.blocked("it is not a variable; assign the result to one"), set()
    later = _later(variable, call.node, facts)
    flow = Flow(call.node, later, facts)
    fault = fault.blocked(_obstacle(call, receiver, variable, later, facts))
    return fault.doubted(_doubt(call, variable, later, facts) or flow.doubt()), flow.moves


def _later(variable: Declared, move: Node, facts: Facts) -> list[Node]:
    """The uses that may see what the variable holds after the move."""
    loops = [each for each in move.outward() if each.kind in LOOPS and not each.holds(variable.name)]
    start = loops[-1].start if loops else move.end
    uses = (use for use in facts.uses(variable) if not move.holds(use))
    return [use for use in uses if use.start >= start or not variable.is_local]


def _is_shared(variable: Declared, facts: Facts) -> bool:
    """A loader makes each batch for one round of the loop, so a reference to one is as good as a copy."""
    return variable.is_reference and facts.types.of(variable.owner.field("right")).name != LOADER


def _obstacle(call: Call, receiver: Node, variable: Declared, later: list[Node], facts: Facts) -> str | None:
    if call.node.is_garbled:
        return GARBLED
    if facts.types.of(receiver).is_const:
        return "it is const; put the result in a new variable"
    root = next(receiver.find("identifier", "this"), receiver)
    captured = facts.types.variable(root)
    for closure in (each for each in call.node.outward() if each.kind == "lambda_expression"):
        captures = re.split(r"[,\[\]]", re.sub(r"\s", "", closure.code_of("captures")))
        is_outer = captured and captured.is_local and not closure.holds(captured.name)
        is_bound = f"&{root.code}" in captures or ("&" in captures and root.code not in captures)
        if (is_outer and not is_bound) or "*this" in captures:
            return "the lambda has only a copy of it"
    if variable.is_local and not later and not _is_shared(variable, facts):
        return "it is not read again"
    if any(REGISTRATION.search(each.code) for each in facts.places(variable)):
        return "it is registered in a module; move the module"
    return None


def _doubt(call: Call, variable: Declared, later: list[Node], facts: Facts) -> str | None:
    if not variable.is_local or variable.owner.has("static"):
        return "other functions may rely on it staying where it is"
    if _is_shared(variable, facts):
        return "it is a reference, so assigning also moves the tensor that it stands for"
    if any(_TRAINED.search(each.code) for each in facts.places(variable)):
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
    is_target = target.parent.kind == "assignment_expression" and target.parent.field("left") == target
    return method_on(target).endswith("_") or (is_target and not is_assigned(use))


def _is_aliased(variable: Declared, move: Node, facts: Facts) -> bool:
    """Whether a lambda, a reference or a view that was taken before the move is used after it."""
    for use in (each for each in facts.uses(variable) if each.end <= move.start):
        closure = use.inside("lambda_expression")
        statement = (closure if closure and not closure.holds(move) else use).statement
        for other in declared_by(statement) if statement.kind == "declaration" else ():
            after = [each for each in facts.uses(other) if each.start >= move.end]
            if ((statement != use.statement or other.is_reference) and after) or any(map(_is_written, after)):
                return True
    return False
