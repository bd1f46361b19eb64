"""Which calls into `torch.cuda` get a form for any GPU, in place of a check for CUDA."""

import ast

from torchmod.analysis.facts import Facts
from ._timers import EVENT, timers

SYNCHRONIZE = "torch.cuda.synchronize"


def is_adapted(call: ast.AST, facts: Facts) -> bool:
    """The rule `accelerator-api` has these, so that `cuda-runtime` and `cuda-only` leave them."""
    if facts.target == "cuda" or not isinstance(call, ast.Call) or facts.is_gpu_probe(call):
        return False
    if facts.callee(call) == EVENT:
        return call in facts.derived(timers) or (facts.availability.is_opened(call) and not call.args)
    if facts.callee(call) == "torch.cuda.current_device":
        return facts.availability.is_opened(call) and not facts.callee(facts.parent(call)).startswith(
            "torch.cuda."
        )
    return facts.callee(call) == SYNCHRONIZE and isinstance(facts.parent(call), ast.Expr)
