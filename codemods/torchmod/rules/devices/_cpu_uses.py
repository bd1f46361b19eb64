"""Device tensors that are handed to code which works on the host only."""

import ast

from torchmod.analysis.conditions.cuda_switches import branches
from torchmod.analysis.domain.atoms import Container
from torchmod.analysis.domain.origins import Fixed, Made, Moved
from torchmod.analysis.domain.values import Value, join
from torchmod.analysis.facts import Facts
from torchmod.analysis.placement.locations import Placement, is_on_gpu
from torchmod.analysis.program.scopes import method_call


def on_device(facts: Facts, placement: Placement, node: ast.expr) -> Value | None:
    """The value of such an operand, or of its items, if it may be on a device."""
    if node not in facts.evidence.cpu_uses:
        return None
    held = facts.evidence.value(node).present
    if held.sequences:
        lists = (facts.items(container) for container in held.each(Container))
        held = join(lists)
    terms = placement.terms(held.origins, facts.scope(node))
    ground = placement.ground(terms)
    # `if x.is_cuda: x = x.cpu()` leaves both origins, and has seen to it.
    is_needed = is_on_gpu(ground) and Fixed.CPU not in terms
    # What a module hands out in a container or attribute is where any of its callers had it, host ones too.
    if Fixed.FOLLOWS in terms:
        is_needed &= {type(term) for term in terms} & {Made, Moved} == {Moved}
    # A module's input follows the module, but only a tensor has `.numpy()`.
    is_tensor = (held.tensor is not None and not held.numbers) or facts.evidence.cpu_uses[node] == "method"
    return held if is_needed and is_tensor and not _is_cpu_branch(facts, node) else None


def _is_cpu_branch(facts: Facts, node: ast.expr) -> bool:
    """Whether another branch of a choice around it does the moving, or the test looks at the device."""
    for parent, child in facts.file(node).enclosing(node):
        if isinstance(parent, ast.If | ast.IfExp) and child is not parent.test:
            other = branches(parent)[child in branches(parent)[0]]
            written = ast.unparse(node)
            moved = (method_call(inner, "cpu") for part in other for inner in ast.walk(part))
            if any(given and written.startswith(ast.unparse(given).removesuffix(".data")) for given in moved):
                return True
            if any(getattr(part, "attr", "") in ("is_cuda", "device") for part in ast.walk(parent.test)):
                return True
    return False
