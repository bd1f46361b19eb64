"""Options of optimizers and of attention that ask for kernels which only some devices have."""

import ast

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name

_FUSED_ON_MPS = ("Adam", "AdamW", "SGD")
"""By torch's native_functions.yaml. The CPU has these too, and Adagrad."""


def of_kernel_option(call: ast.Call, facts: Facts) -> str | None:
    callee = facts.callee(call)
    if callee.startswith("torch.optim."):
        if _is_on(argument(call, None, "capturable"), facts):
            return "`capturable=` needs CUDA; pass `torch.cuda.is_available()`"
        is_lacking = facts.target != "cuda" and last_name(call.func) not in _FUSED_ON_MPS
        if is_lacking and _is_on(argument(call, None, "fused"), facts):
            return "Apple's GPU has no `fused=` kernel for this optimizer; leave the option out there"
    allowed = _attention_backends(call, facts)
    # The CPU has flash attention, for some inputs. A Mac's GPU has only the plain kind.
    portable = {"math"} if facts.target != "cuda" else {"math", "flash"}
    if allowed is not None and portable.isdisjoint(allowed):
        return "these attention backends need CUDA; allow the math backend too"
    return None


def _is_on(option: ast.expr | None, facts: Facts) -> bool:
    return option is not None and facts.availability.value_without_cuda(option).may_be(True)


def _attention_backends(call: ast.Call, facts: Facts) -> set[str] | None:
    """Which of `flash` and `math` a call allows, if it is known to choose attention's backends."""
    callee = facts.callee(call)
    if callee == "torch.nn.attention.sdpa_kernel" and (given := argument(call, 0, "backends")):
        items = given.elts if isinstance(given, ast.List | ast.Tuple) else [given]
        names = [atom.name for item in items for atom in facts.value(item).only(Foreign)]
        kinds = {name.rpartition(".")[2].lower().removesuffix("_attention") for name in names}
        return kinds if len(names) >= len(items) else None
    if callee == "torch.backends.cuda.sdp_kernel":
        options = {"flash": argument(call, 0, "enable_flash"), "math": argument(call, 1, "enable_math")}
    elif callee == "torch.backends.cuda.enable_math_sdp":
        options = {"flash": None, "math": argument(call, 0, "enabled")}
    else:
        return None
    value = facts.availability.value_without_cuda
    return {kind for kind, option in options.items() if not option or value(option).truth is not False}
