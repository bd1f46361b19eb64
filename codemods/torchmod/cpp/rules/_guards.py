"""Whether code runs only under a condition, so that its choice of CUDA is already one."""

import re
from collections.abc import Iterator
from functools import lru_cache

from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import TENSOR
from torchmod.cpp.names import only
from torchmod.cpp.parsing.syntax import LOOPS, Node, call_of, is_macro

_CHECK = re.compile(
    r"\b(?:is_available|device_count|deviceCount|hasCUDA|getNumGPUs|cudaGetDeviceCount|is_cuda)\b"
)
# Spelling proves nothing. It only ever keeps code from being reported, or a fix from being safe.
ABOUT_DEVICES = re.compile(rf"(?i:cuda|gpu|cpu)|{_CHECK.pattern}")
_EXIT = re.compile(r"\b(?:return|throw|continue|break|goto|exit|abort|terminate|[A-Z0-9]+_[A-Z0-9_]+)\b")
_DEPTH = 3


def conditions(node: Node) -> Iterator[Node]:
    """What decides whether this node is evaluated, within its function."""
    inner = node
    for outer in node.outward():
        if outer.kind in ("if_statement", "switch_statement", "conditional_expression"):
            condition = outer.field("condition")
        else:
            is_lazy = outer.kind == "binary_expression" and outer.code_of("operator") in ("&&", "||")
            condition = outer.field("left") if is_lazy else None
        if condition and condition != inner:
            yield condition
        inner = outer


def is_switched(node: Node, facts: Facts) -> bool:
    """Whether a setting, of whatever name, may decide that it runs. A counter or a tensor is none."""
    return not all(_varies(condition, facts) for condition in conditions(node))


def _varies(condition: Node, facts: Facts) -> bool:
    variables = filter(None, map(facts.types.variable, condition.find("identifier")))
    return "%" in condition.code or any(
        facts.types.declared(variable).name == TENSOR
        or any(use.parent.kind == "update_expression" and use.inside(*LOOPS) for use in facts.uses(variable))
        for variable in variables
    )


def is_guarded(node: Node, facts: Facts, callers: tuple[Node, ...] = ()) -> bool:
    """Whether it is reached only after a test that is about devices."""
    if node.branches or any(_is_about_devices(condition, facts) for condition in conditions(node)):
        return True
    inner = node
    for outer in node.outward():
        if outer.kind in ("compound_statement", "case_statement"):
            if _guarded_from(outer, facts) <= inner.start:
                return True
        elif outer.kind in LOOPS and (condition := outer.field("condition")):
            if _is_about_devices(condition, facts, _CHECK):
                return True
        elif outer.kind == "try_statement" and ABOUT_DEVICES.search(outer.children[-1].text):
            return True
        inner = outer
    function = node.function
    if not function or function in callers or len(callers) > _DEPTH:
        return False
    calls = facts.names.calls(function)
    return bool(calls) and all(is_guarded(call.node, facts, (*callers, function)) for call in calls)


@lru_cache(maxsize=16)
def _guarded_from(block: Node, facts: Facts) -> int:
    return next((statement.end for statement in block.children if _stops(statement, facts)), block.end)


def _stops(statement: Node, facts: Facts) -> bool:
    """An early exit, an assertion, or a call of something that has one."""
    if statement.kind == "if_statement" and (condition := statement.field("condition")):
        results = " ".join(result.code for result in statement.find("return_statement"))
        is_about_devices = _is_about_devices(condition, facts) or re.search(r"\bk?CPU\b", results)
        return bool(_EXIT.search(statement.code) and is_about_devices)
    if statement.kind != "expression_statement" or not statement.children:
        return False
    call = call_of(statement.children[0])
    name = call.name if call else statement.children[0].code
    if is_macro(name):
        is_check = _CHECK.search(facts.project.macro(name, statement.file) or "")
        return bool(is_check or ABOUT_DEVICES.search(name)) or _is_about_devices(statement, facts, _CHECK)
    called = only(facts.names.resolve(call.function)) if call and not call.receiver else None
    return bool(called and _CHECK.search(called.owner.code) and _EXIT.search(called.owner.code))


def _is_about_devices(node: Node, facts: Facts, words: re.Pattern[str] = ABOUT_DEVICES) -> bool:
    """Also through a variable or a function that holds the check."""
    if words.search(node.text if words is ABOUT_DEVICES else node.code):
        return True
    named = (only(facts.names.resolve(name)) for name in node.find("identifier"))
    sources = [known.owner if known.kind == "function" else known.value for known in named if known]
    # What is made with a device that a check chose says nothing about that check.
    checks = (source for source in sources if source and _CHECK.search(source.code))
    return any(check.field("body") or not re.search(r"\bk?CPU\b", check.code) for check in checks)
