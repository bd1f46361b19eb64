"""A tensor's `to()` and `cuda()` return a copy, so a bare call moves nothing."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchmod.analysis.graphs.union_find import UnionFind
from torchmod.cpp.facts import Facts
from torchmod.cpp.faults import GARBLED, Fault
from torchmod.cpp.libtorch import DEVICES, LOADER, MOVES, TENSOR
from torchmod.cpp.parsing.declarations import Declared, declared_by
from torchmod.cpp.parsing.syntax import LOOPS, Call, File, Node, is_assigned, method_on
from torchmod.rewrite.draft import insert
from ._modules import REGISTRATION
from ._moved_tensors import MovedTensor, is_discarded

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
            faults[call.node] = fault.unfixed_if("its type is not declared in the files that were read")
    # Tensors that are used together must move together.
    groups = UnionFind[Node]()
    for node, others in needs.items():
        groups.join(node, *(others & faults.keys()))
    return (replace(fault, group=groups.find(node)) for node, fault in faults.items())


def _acts_as_module(receiver: Node, facts: Facts) -> bool:
    """No tensor has these methods."""
    variable = facts.types.variable(receiver)
    methods = map(method_on, facts.uses(variable)) if variable else ()
    return any(method in ("forward", "eval", "train", "parameters") for method in methods)


def _on_tensor(call: Call, receiver: Node, facts: Facts) -> tuple[Fault, set[Node]]:
    """Also gives the other moves that its fix relies on."""
    message = f"`{call.name}` returns a copy of `{receiver.shown}`, which is thrown away"
    fault = Fault(call.node, message, (insert(call.node.start, f"{receiver.text} = "),))
    variable = None if call.is_arrow else facts.types.variable(receiver)
    if not variable or any(receiver.find("call_expression", "subscript_expression")) or "\n" in receiver.text:
        return fault.unfixed_if("it is not a variable; assign the result to one"), set()
    later = _later(variable, call.node, facts)
    moved = MovedTensor(call.node, later, facts)
    fault = fault.unfixed_if(_obstacle(call, receiver, variable, later, facts))
    return fault.unsafe_if(_doubt(call, variable, later, facts) or moved.doubt()), moved.moves


def _later(variable: Declared, move: Node, facts: Facts) -> list[Node]:
    """The uses that may see what the variable holds after the move."""
    loops = [outer for outer in move.outward() if outer.kind in LOOPS and not outer.holds(variable.name)]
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
    for closure in (outer for outer in call.node.outward() if outer.kind == "lambda_expression"):
        captures = re.split(r"[,\[\]]", re.sub(r"\s", "", closure.code_of("captures")))
        is_outer = captured and captured.is_local and not closure.holds(captured.name)
        is_bound = f"&{root.code}" in captures or ("&" in captures and root.code not in captures)
        if (is_outer and not is_bound) or "*this" in captures:
            return "the lambda has only a copy of it; capture it by reference"
    if variable.is_local and not later and not _is_shared(variable, facts):
        return "it is not read again; delete the call"
    if any(REGISTRATION.search(place.code) for place in facts.places(variable)):
        return "it is registered in a module; move the module"
    return None


def _doubt(call: Call, variable: Declared, later: list[Node], facts: Facts) -> str | None:
    if not variable.is_local or variable.owner.has("static"):
        return "other functions may rely on it staying where it is"
    if _is_shared(variable, facts):
        return "it is a reference, so assigning also moves the tensor that it stands for"
    if any(_TRAINED.search(place.code) for place in facts.places(variable)):
        return "it may be trained, and the copy would get no gradient"
    kinds = [facts.types.of(argument).name for argument in call.arguments]
    is_plain = all(argument.kind in ("true", "false") for argument in call.arguments[1:])
    if call.name == "to" and not (kinds and kinds[0] in DEVICES and is_plain):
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
    for use in (site for site in facts.uses(variable) if site.end <= move.start):
        closure = use.inside("lambda_expression")
        statement = (closure if closure and not closure.holds(move) else use).statement
        if statement.kind != "declaration":
            continue
        for other in declared_by(statement):
            after = [site for site in facts.uses(other) if site.start >= move.end]
            if ((statement != use.statement or other.is_reference) and after) or any(map(_is_written, after)):
                return True
    return False
