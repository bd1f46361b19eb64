"""Follows a moved tensor through expressions, variables and calls, to what it then meets."""

import re
from collections.abc import Iterator

from torchmod.cpp.expression_types import Type
from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import (
    APPENDS,
    DEVICE,
    DEVICE_TYPE,
    FACTORIES,
    LAYERS,
    MOVES,
    NUMBERS,
    SCRIPT,
    TENSOR,
)
from torchmod.cpp.parsing.declarations import Declared, declared_name
from torchmod.cpp.parsing.syntax import Node, call_around, call_of, is_assigned, method_on
from ._modules import REGISTRATION, has_state

TO_HOST = re.compile(r"\bcpu\s*\(|\bto\s*\([\w\s:(]*CPU\b")
_TO_DEVICE = re.compile(r'\bk?(?:CUDA|MPS|XPU)\b|\bgetAccelerator\b|[.>]\s*cuda\s*\(|"cuda[":]')
_HOST_READ = re.compile(r"[.>]\s*(?:(?:accessor|\w*data_ptr)\b|data\s*<)|\bpack_padded_sequence\b")
_CAST = re.compile(r"\bto\s*\([\w\s:]*\bk(?!CUDA|CPU|MPS|XPU)[A-Z]")
_CPU = re.compile(r"[\w\s:({]*CPU[\s)}]*")
_NAMES = ("identifier", "field_expression")
_DEPTH = 40


class Flow:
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
            found = [each for each in self._follow(use) if each not in seen]
            pending += found
            seen.update(found)
        parts = (part for each in self._reached for part in each.find(*_NAMES, "call_expression"))
        self._met = [each for each in dict.fromkeys(parts) if each not in seen and not _is_converted(each)]

    def doubt(self) -> str | None:
        """The code may work today because all of it stays where it is."""
        wanted = self._place(self._move) or "device"
        if wanted == "device" and any(_HOST_READ.search(each.code) for each in (*self._reached, *self._lost)):
            return "later code reads its memory, which has to be on the host"
        for each in filter(self._has_place, self._met):
            if self._place(each) != wanted:
                return f"it then meets `{each.shown}`, which may be elsewhere"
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
            yield from (each.node for each in facts.names.calls(function))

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
        later = [each for each in uses if each.function != function or each.start >= store.end]
        for step in filter(None, map(_step, later)):
            if step.statement.parent == store.statement.parent and TO_HOST.search(step.code):
                self.moves.add(step)
                return [each for each in later if each.function != function or each.start < step.end]
        self._followed[variable, function] = store.end
        return later

    def _has_place(self, node: Node) -> bool:
        types = self._facts.types
        if not (variable := types.variable(node)):
            return self._is_made(node) or (node.kind == "call_expression" and _ends_on_host(node))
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
        """`host`, `device`, or nothing if the source does not tell."""
        if value not in self._places and depth < _DEPTH:
            self._places[value] = ""  # What is defined by itself stays unknown.
            self._places[value] = self._find_place(value, depth + 1)
        return self._places.get(value, "")

    def _find_place(self, value: Node, depth: int) -> str:
        types = self._facts.types
        if variable := types.variable(value):
            return self._held(variable, value, depth)
        if TO_HOST.search(value.code):
            return "host"
        if _TO_DEVICE.search(value.text) or REGISTRATION.search(value.code):
            return "device"
        names = [each for each in value.find(*_NAMES) if types.variable(each) and not _is_converted(each)]
        places = {self._place(each, depth) for each in names if types.of(each).name != "number"}
        if any(map(self._is_made, value.find("call_expression"))):
            places.add("host")
        return next((each for each in ("device", "host") if each in places), "")

    def _held(self, variable: Declared, use: Node, depth: int) -> str:
        """By the last thing that moved it or was assigned to it."""
        facts = self._facts
        name, source = facts.types.declared(variable).name, variable.source
        steps = list(filter(None, map(_step, facts.uses(variable))))
        if name in (DEVICE, DEVICE_TYPE):
            return "host" if source and _CPU.fullmatch(source.code) and not steps else "device"
        is_tensor = name == TENSOR
        is_part = variable.is_member and facts.types.is_module(Type(variable.owner.parent.parent))
        registrations = (REGISTRATION.search(each.code) for each in facts.places(variable))
        if is_part and (not is_tensor or any(registrations)):
            return "device"
        before = [each for each in steps if each.function != use.function or each.end <= use.start]
        if last := max(before, key=lambda each: each.end, default=source):
            self.moves.add(last)
            block = last.statement.parent
            is_certain = last == source or block.holds(use) or block.holds(self._move)
            return self._place(last, depth) if is_certain or not is_tensor else ""
        given = facts.names.arguments(variable) if variable.is_parameter else []
        places = {self._place(each, depth) for each in given}
        # A module that outside code hands over with a device is taken to be on it.
        is_trusted = variable.is_parameter and not (places or is_tensor)
        return "device" if is_trusted else places.pop() if len(places) == 1 else ""


def is_discarded(use: Node) -> bool:
    return method_on(use) in MOVES and use.parent.parent.parent.kind == "expression_statement"


def _step(use: Node) -> Node | None:
    """What is assigned to the variable here, or the bare call that moves it."""
    if is_assigned(use):
        return use.parent.children[-1]
    return use.parent.parent if is_discarded(use) and not _CAST.search(use.parent.parent.code) else None


def _ends_on_host(call: Node) -> bool:
    method = call.children[0].field("field")
    return bool(method and TO_HOST.match(call.file.code, method.start, call.end))


def _ends_at(node: Node) -> bool:
    """Whether the value is printed, measured, overwritten or copied back."""
    method = method_on(node)
    is_copied = method in MOVES and _ends_on_host(node.parent.parent)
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
