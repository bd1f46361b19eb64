"""Follows a moved tensor through expressions, variables and calls, to what it is then used with."""

import re
from collections.abc import Iterator

from torchmod.cpp.expression_types import Type
from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import APPENDS, DEVICES, FACTORIES, LAYERS, MOVES, NUMBERS, SCRIPT, TENSOR
from torchmod.cpp.parsing.declarations import Declared, declared_name
from torchmod.cpp.parsing.syntax import Node, call_around, call_of, is_assigned, method_on
from ._modules import REGISTRATION, has_state

TO_CPU = re.compile(r"\bcpu\s*\(|\bto\s*\([\w\s:(]*CPU\b")
_TO_GPU = re.compile(r'\bk?(?:CUDA|MPS|XPU)\b|\bgetAccelerator\b|[.>]\s*cuda\s*\(|"cuda[":]')
_CPU_READ = re.compile(r"[.>]\s*(?:(?:accessor|\w*data_ptr)\b|data\s*<)|\bpack_padded_sequence\b")
_CAST = re.compile(r"\bto\s*\([\w\s:]*\bk(?!CUDA|CPU|MPS|XPU)[A-Z]")
_CPU = re.compile(r"[\w\s:({]*CPU[\s)}]*")
_NAMES = ("identifier", "field_expression")
_DEPTH = 40


class MovedTensor:
    """What would follow if the result of a discarded move were kept.

        x.to(device);                     // `move`; the fix makes it `x = x.to(device);`
        auto h = torch::relu(x);          // `later` has this `x`, which leads to the uses of `h`
        auto y = h + torch::ones({2});    // `torch::ones({2})` is a partner, and is on the CPU

    Today this works, all on the CPU; with the fix the last line would fail. So the uses are followed through
    variables, into called functions and out to callers, until the value is printed, measured or copied back.
    Every other tensor or layer in those expressions is a partner, and `doubt` names the first that is not
    shown to be where the move leads.
    """

    def __init__(self, move: Node, later: list[Node], facts: Facts) -> None:
        self._move, self._facts = move, facts
        self.moves: set[Node] = set()
        """The other bare moves that it was found to rely on."""
        self._followed: dict[tuple[Declared, Node | None], int] = {}
        self._places: dict[Node, str] = {}
        self._entered: set[Node | None] = set()
        self._lost: set[Node] = set()
        """The functions in which it is stored where it cannot be followed."""
        self._reached: dict[Node, None] = {}
        pending, seen = list(later), set(later)
        for use in pending:
            found = [reached for reached in self._follow(use) if reached not in seen]
            pending += found
            seen.update(found)
        parts = (part for whole in self._reached for part in whole.find(*_NAMES, "call_expression"))
        others = (part for part in dict.fromkeys(parts) if part not in seen)
        self._partners = [other for other in others if not _is_converted(other)]

    def doubt(self) -> str | None:
        """The code may work today because all of it stays where it is."""
        wanted = self._place(self._move) or "gpu"
        if wanted == "gpu" and any(_CPU_READ.search(node.code) for node in (*self._reached, *self._lost)):
            return "later code reads its memory, which has to be on the CPU"
        for partner in filter(self._has_place, self._partners):
            if self._place(partner) != wanted:
                return f"it is then used with `{partner.shown}`, which may not be on the {wanted.upper()}"
        return None

    def _follow(self, node: Node) -> Iterator[Node]:
        """Notes the expression that a use is part of, and gives the uses that this leads to."""
        facts, statement = self._facts, node.statement
        while node != statement and not _ends_at(node):
            if call := call_around(node):
                for parameter in facts.parameters(call, node):
                    self._entered.add(parameter.owner.function)
                    yield from facts.uses(parameter)
                if call.receiver and call.name in APPENDS:
                    yield from self._after(call.receiver, call.node)
                    break
            if node.parent.kind in ("init_declarator", "assignment_expression"):
                target = node.parent.children[0]
                yield from self._after(declared_name(target) or target, node.parent)
                if node.parent.code_of("operator") in ("", "="):
                    break
            node = node.parent
        self._reached[node] = None
        function = node.function
        if node.parent.kind == "for_range_loop" and function:
            self._lost.add(function)
        if node.kind == "return_statement" and function and function not in self._entered:
            yield from (call.node for call in facts.names.calls(function))

    def _after(self, name: Node, store: Node) -> list[Node]:
        """The uses that see what is stored in a variable, until that is copied back."""
        variable, function = self._facts.types.variable(name), store.function
        if not variable and function:
            self._lost.add(function)
        if not variable or self._facts.types.declared(variable).name == "number":
            return []
        if self._followed.get((variable, function), store.end) < store.end:
            return []
        uses = self._facts.uses(variable)
        later = [use for use in uses if use.function != function or use.start >= store.end]
        for step in filter(None, map(_step, later)):
            if step.statement.parent == store.statement.parent and TO_CPU.search(step.code):
                self.moves.add(step)
                return [use for use in later if use.function != function or use.start < step.end]
        self._followed[variable, function] = store.end
        return later

    def _has_place(self, node: Node) -> bool:
        types = self._facts.types
        if not (variable := types.variable(node)):
            return self._is_made(node) or (node.kind == "call_expression" and _ends_on_cpu(node))
        found = types.of(node)
        if not found.name:
            return any(map(is_discarded, self._facts.uses(variable)))
        layer = found if types.is_module(found) else found.pointee
        return bool({TENSOR, SCRIPT} & {found.name, found.element.name}) or (
            types.is_layer(found) and has_state(layer, self._facts)
        )

    def _is_made(self, node: Node) -> bool:
        call = call_of(node)
        name = self._facts.names.library(call.function) if call and not call.receiver else ""
        return name.removeprefix("torch::") in FACTORIES or name.removeprefix("torch::nn::") in LAYERS

    def _place(self, value: Node, depth: int = 0) -> str:
        """`cpu`, `gpu`, or nothing if the source does not tell."""
        if value not in self._places and depth < _DEPTH:
            self._places[value] = ""  # What is defined by itself stays unknown.
            self._places[value] = self._find_place(value, depth + 1)
        return self._places.get(value, "")

    def _find_place(self, value: Node, depth: int) -> str:
        types = self._facts.types
        if variable := types.variable(value):
            return self._place_of_variable(variable, value, depth)
        if TO_CPU.search(value.code):
            return "cpu"
        if _TO_GPU.search(value.text) or REGISTRATION.search(value.code):
            return "gpu"
        names = [name for name in value.find(*_NAMES) if types.variable(name) and not _is_converted(name)]
        places = {self._place(name, depth) for name in names if types.of(name).name != "number"}
        if any(map(self._is_made, value.find("call_expression"))):
            places.add("cpu")
        return next((place for place in ("gpu", "cpu") if place in places), "")

    def _place_of_variable(self, variable: Declared, use: Node, depth: int) -> str:
        """By the last thing that moved it or was assigned to it."""
        facts = self._facts
        name, source = facts.types.declared(variable).name, variable.source
        steps = list(filter(None, map(_step, facts.uses(variable))))
        if name in DEVICES:
            return "cpu" if source and _CPU.fullmatch(source.code) and not steps else "gpu"
        is_tensor = name == TENSOR
        is_part = variable.is_member and facts.types.is_module(Type(variable.owner.parent.parent))
        registrations = (REGISTRATION.search(place.code) for place in facts.places(variable))
        if is_part and (not is_tensor or any(registrations)):
            return "gpu"
        before = [step for step in steps if step.function != use.function or step.end <= use.start]
        if last := max(before, key=lambda step: step.end, default=source):
            self.moves.add(last)
            block = last.statement.parent
            is_certain = last == source or block.holds(use) or block.holds(self._move)
            return self._place(last, depth) if is_certain or not is_tensor else ""
        given = facts.names.arguments(variable) if variable.is_parameter else []
        places = {self._place(argument, depth) for argument in given}
        # A module that outside code hands over with a device is taken to be on it.
        if variable.is_parameter and not (places or is_tensor):
            return "gpu"
        return places.pop() if len(places) == 1 else ""


def is_discarded(use: Node) -> bool:
    return method_on(use) in MOVES and use.parent.parent.parent.kind == "expression_statement"


def _step(use: Node) -> Node | None:
    """What is assigned to the variable here, or the bare call that moves it."""
    if is_assigned(use):
        return use.parent.children[-1]
    return use.parent.parent if is_discarded(use) and not _CAST.search(use.parent.parent.code) else None


def _ends_on_cpu(call: Node) -> bool:
    method = call.children[0].field("field")
    return bool(method and TO_CPU.match(call.file.code, method.start, call.end))


def _ends_at(node: Node) -> bool:
    """Whether the value is printed, measured, overwritten or copied back."""
    method = method_on(node)
    is_copied = method in MOVES and _ends_on_cpu(node.parent.parent)
    is_printed = node.parent.code_of("operator") == "<<"
    return is_copied or is_printed or method in NUMBERS or is_assigned(node) or node.parent == node


def _is_converted(node: Node) -> bool:
    """As in `y.t().to(device)` and `y.size(0)`, where the place of `y` does not matter."""
    while method := method_on(node):
        step = node.file.code[node.end : node.parent.parent.end]
        if method in NUMBERS or (method in MOVES and not _CAST.search(step)):
            return True
        node = node.parent.parent if node.parent.parent.kind == "call_expression" else node.parent
    return False
