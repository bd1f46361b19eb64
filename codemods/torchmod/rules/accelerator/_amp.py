"""The device type of `autocast` and `GradScaler` on any GPU."""

import ast

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import unpacks
from torchmod.fixes import Available, ByTarget, Gpu, Text

AMP_DEVICE = ByTarget((Text("cuda"),), (Gpu(), ".type if ", Available(), " else ", Text("cuda")))
"""With no GPU it stays `"cuda"`, which turns itself off; `"cpu"` would turn half precision on there."""


def amp_can_widen(facts: Facts) -> bool:
    """Not if a scaler stays with CUDA: on another GPU, float16 would then train with no loss scaling."""
    old = facts.calls_into("torch.cuda.amp.GradScaler")
    new = facts.calls_into("torch.amp.GradScaler", "torch.GradScaler")
    return (
        facts.target != "cuda"
        and all(facts.callee(call) and not is_fallback(call.func, facts) for call in old)
        and all(facts.callee(call) and not (unpacks(call) and not call.args) for call in new)
    )


def is_fallback(node: ast.expr, facts: Facts) -> bool:
    """Whether a `try` or an `if` around it has the new spelling on another path."""
    choices = (
        parent
        for parent, _ in facts.file(node).enclosing(node)
        if isinstance(parent, ast.Try | ast.If | ast.IfExp)
    )
    parts = (facts.value(part) for choice in choices for part in ast.walk(choice))
    return any(
        atom.name.startswith(("torch.amp", "torch.autocast")) for item in parts for atom in item.each(Foreign)
    )
