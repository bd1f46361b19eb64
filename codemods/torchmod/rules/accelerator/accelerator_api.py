"""With `--target accelerator`, what `torch.cuda` does for CUDA alone is asked of any GPU.

```python
torch.cuda.max_memory_allocated()   # that of torch.accelerator, or 0 if there is no GPU
torch.autocast("cuda")              # the accelerator's type, or "cuda" (which is off) if there is no GPU
```

`GradScaler`, `custom_fwd` and the queries of autocast's state change with `autocast`.
`torch.cuda.manual_seed` seeds any GPU where nothing else does.

The fix of a memory query is unsafe: it needs torch 2.9, and on a Mac 2.13, where the old query gave 0.
`empty_cache`, pinned memory, streams and cuDNN's flags stay with CUDA.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, unpacks
from torchmod.fixes import (
    Edit,
    EditCall,
    Fault,
    Fix,
    Replace,
    Torch,
    append,
)
from torchmod.rules.registry import rule
from ._amp import AMP_DEVICE, amp_can_widen
from ._calls import kept_from_cpu, renamed

_MEMORY = {
    f"torch.cuda.{name}"
    for name in ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
}
_RESET = "torch.cuda.reset_peak_memory_stats"
_AMP = ("torch.autocast", "torch.amp.autocast", "torch.amp.custom_fwd", "torch.amp.custom_bwd")
_SCALERS = ("torch.amp.GradScaler", "torch.GradScaler")
_AMP_QUERIES = {
    "torch.is_autocast_enabled": "is_autocast_enabled",
    "torch.get_autocast_gpu_dtype": "get_autocast_dtype",
    "torch.get_autocast_dtype": "get_autocast_dtype",
}


@rule(among=lambda facts: facts.calls_into("torch.") if facts.target != "cuda" else ())
def accelerator_api(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee = facts.callee(call)
    if callee in (*_AMP, *_SCALERS, *_AMP_QUERIES):
        if facts.derived(amp_can_widen) and _runs_on_other_gpu(call, facts) and (edit := _amp(call, facts)):
            yield Fault(call, "this mixed precision is for CUDA, not for any GPU", Fix((edit,)), widens=True)
    elif callee in _MEMORY or callee == _RESET:
        yield from _memory(call, facts)
    elif callee == "torch.cuda.manual_seed" and _is_only_seed(call, facts):
        edits = (
            EditCall(call, function=(Torch("get_device_module"), "().manual_seed")),
            *kept_from_cpu(call, facts),
        )
        yield Fault(call, "this seeds CUDA, and nothing seeds another GPU", Fix(edits), widens=True)


def _runs_on_other_gpu(call: ast.Call, facts: Facts) -> bool:
    return facts.availability.runs_without_cuda(call) is not False


def _amp(call: ast.Call, facts: Facts) -> Edit | None:
    callee, given = facts.callee(call), argument(call, 0, "device_type", "device")
    if given:
        return Replace(given, (AMP_DEVICE,)) if getattr(given, "value", None) == "cuda" else None
    if callee in _AMP_QUERIES and facts.calls_into(*_AMP, "torch.cuda.amp.autocast"):
        return EditCall(call, function=(Torch(_AMP_QUERIES[callee]),), first=((AMP_DEVICE,),))
    return EditCall(call, first=((AMP_DEVICE,),)) if callee in _SCALERS and not unpacks(call) else None


def _is_only_seed(call: ast.Call, facts: Facts) -> bool:
    is_seeded = facts.calls_into("torch.manual_seed", "torch.random.manual_seed")
    is_used = facts.availability.is_opened(call) or facts.availability.runs_without_gpu(call)
    return bool(is_used and isinstance(facts.parent(call), ast.Expr) and not is_seeded)


def _memory(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    """The check of an `if` that is there for such calls alone changes with them."""
    guard = _guard_of_queries(call, facts)
    if not guard and (facts.callee(call) == _RESET or not _runs_on_other_gpu(call, facts)):
        return
    name = facts.callee(call).rpartition(".")[2]
    edits: list[Edit] = [renamed(call, Torch(f"accelerator.{name}"))]
    if guard:
        edits.append(Replace(guard.test, (Torch("accelerator.is_available"), "()")))
    elif facts.availability.runs_without_gpu(call) is not False:
        edits.append(append(call, " if ", Torch("accelerator.is_available"), "() else 0"))
    message = "this measures CUDA's memory, not any GPU's; the new form needs torch 2.9, and 2.13 on a Mac"
    yield Fault(call, message, Fix(tuple(edits), safe=False, group=guard))


def _guard_of_queries(call: ast.Call, facts: Facts) -> ast.If | None:
    around = (parent for parent, _ in facts.file(call).enclosing(call) if isinstance(parent, ast.If))
    guard = next(around, None)
    if not guard or facts.callee(guard.test) != "torch.cuda.is_available":
        return None
    if guard.test in facts.availability.widening.tests:
        return None
    callees = {facts.callee(node) for line in guard.body for node in ast.walk(line)}
    into_cuda = {callee for callee in callees if callee.startswith("torch.cuda.")}
    return guard if facts.callee(call) in into_cuda <= {*_MEMORY, _RESET} else None
