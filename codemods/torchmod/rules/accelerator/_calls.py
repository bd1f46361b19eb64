"""Which calls into `torch.cuda` get a form for any GPU, in place of a check for CUDA."""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Available, Change, Edit, EditCall, Enclose, Fault, Fix, Spelled, Torch
from ._timers import EVENT, WAIT, timers

SYNCHRONIZE = "torch.cuda.synchronize"


def is_adapted(call: ast.AST, facts: Facts) -> bool:
    if facts.target == "cuda" or not isinstance(call, ast.Call) or facts.is_gpu_probe(call):
        return False
    if facts.callee(call) == EVENT:
        return call in facts.derived(timers) or (facts.availability.is_opened(call) and not call.args)
    if facts.callee(call) == "torch.cuda.current_device":
        return facts.availability.is_opened(call) and not facts.callee(facts.parent(call)).startswith(
            "torch.cuda."
        )
    return facts.callee(call) == SYNCHRONIZE and isinstance(facts.parent(call), ast.Expr)


def adapted(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    """The rule that reports such a call is the same for every target, and so is its ignore comment."""
    if facts.availability.runs_without_cuda(call) is not False:
        yield (_synchronize if facts.callee(call) == SYNCHRONIZE else _event_or_index)(call, facts)


def kept_from_cpu(call: ast.Call, facts: Facts) -> tuple[Edit, ...]:
    """Keeps the call's statement from the CPU, unless something does already."""
    statement = facts.file(call).statement(call)
    is_kept = facts.availability.runs_without_gpu(call) is False
    return () if is_kept else (Enclose(statement, statement, ("if ", Available())),)


def renamed(call: ast.Call, function: Spelled) -> EditCall:
    """The functions of `torch.accelerator` take their device by position only."""
    given = tuple(keyword.value for keyword in call.keywords if keyword.arg)
    return EditCall(call, function=(function,), drop=given, first=tuple((node,) for node in given))


def _synchronize(call: ast.Call, facts: Facts) -> Fault:
    fix = Fix((renamed(call, WAIT), *kept_from_cpu(call, facts)), may_change=Change.CPU_FALLBACK)
    return Fault(call, "`synchronize()` raises without CUDA", fix, widens=facts.availability.is_opened(call))


def _event_or_index(call: ast.Call, facts: Facts) -> Fault:
    is_event = facts.callee(call) == EVENT
    message = "this event needs CUDA" if is_event else "`current_device()` raises without CUDA"
    if facts.availability.is_opened(call):
        function = Torch("Event" if is_event else "accelerator.current_device_index")
        return Fault(call, message, Fix((EditCall(call, function=(function,)),)), widens=True)
    timer = facts.derived(timers)[call]
    return Fault(call, message, Fix(timer.edits, group=timer.group), witness=facts.file(call).statement(call))
