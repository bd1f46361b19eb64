"""Distributed programs: their ranks, which number their GPUs, and their workers."""

import ast

from torchmod.analysis.domain.atoms import Function, Object
from torchmod.analysis.domain.values import INT, UNKNOWN, Value
from torchmod.analysis.interpreter.frame import Arg, Call, Frame
from .registry import function, returns

returns(INT, *(f"torch.distributed.get_{name}" for name in ("rank", "world_size", "node_local_rank")))


@function("torch.nn.SyncBatchNorm.convert_sync_batchnorm")
def _convert(frame: Frame, call: Call) -> Value:
    """It swaps the layers in place, and leaves each on its device."""
    return call.value(0, "module") or UNKNOWN


@function("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes")
def _spawn(frame: Frame, call: Call) -> Value | None:
    """`spawn(work, args=(a, b))` calls `work(rank, a, b)`."""
    worker, given = call.value(0, "fn"), call.get(1, "args")
    written = given.node if given else ast.Tuple([])
    if not worker.only(Function) or not isinstance(written, ast.Tuple):
        return None
    if any(isinstance(node, ast.Starred) for node in written.elts):
        return None
    arguments = [Arg(None, INT)]
    for node in written.elts:
        passed = Arg(node, frame.values.get(node, UNKNOWN))
        is_module = any(frame.classes.layer(instance.cls) for instance in passed.value.each(Object))
        if passed.value.tensor or passed.value.sequences or is_module:
            # Each worker gets a copy, and takes it to a GPU of its own.
            passed = Arg(node, frame.call_unknown(Call(call.node, (passed,))))
        arguments.append(passed)
    frame.call(worker, Call(call.node, tuple(arguments)))
    return UNKNOWN
