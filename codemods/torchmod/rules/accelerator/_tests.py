"""The fix of a test for CUDA that has to hold for any GPU."""

import ast

from torchmod.analysis.facts import Facts
from torchmod.fixes import Edit, Fault, Fix, Replace, Torch


def widened(node: ast.expr, message: str, edit: Edit | None, facts: Facts) -> Fault:
    found = facts.availability.widening.tests.get(node)
    doubt = found and found.doubt
    fix = Fix((edit,), safe=not doubt) if edit else None
    return Fault(node, f"{message}; {doubt}" if doubt else message, fix, widens=True)


def is_widened(node: ast.expr, facts: Facts) -> bool:
    """Not the test of an `if` that goes, as one does that holds only moves."""
    if facts.target == "cuda" or node not in facts.availability.widening.tests:
        return False
    return not facts.folding.is_folded(facts.parent(node))


def widened_check(call: ast.expr, facts: Facts) -> Fault | None:
    if not isinstance(call, ast.Call) or not is_widened(call, facts):
        return None
    name = facts.callee(call).rpartition(".")[2]
    edit = Replace(call, (Torch(f"accelerator.{name}"), "()"))
    return widened(call, "this asks for CUDA, not for any GPU", edit, facts)
