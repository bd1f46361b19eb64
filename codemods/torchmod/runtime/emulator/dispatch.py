"""The dispatch mode: checks every operator, forward and backward, and tags its results."""

import contextlib
import functools
import itertools
from typing import Any

import torch

from . import operators
from .core import internals, tags
from .core.internals import Signature
from .core.refusals import refuse
from .core.state import CPU, process, thread
from .core.tags import Tag
from .core.user_line import user_line
from .operators import Operand

_USED_AFTER_FORK = "CUDA error: initialization error (a CUDA tensor was used in a forked subprocess)"
_signature = functools.cache(internals.signature)


class PlacementMode(internals.DispatchMode):
    def __torch_dispatch__(
        self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        signature = _signature(operator)
        # Only inference mode hands over composite operators. Otherwise autograd has split them into steps.
        steps = internals.lazy_conjugates() if signature.composite else contextlib.nullcontext()
        with internals.no_function_modes(), steps:
            if thread.paused or (signature.view and _has_firm_tag(args[0])):
                return operator(*args, **kwargs)
            operands = _operands(signature, args, kwargs)
            if signature.composite and operators.needs_steps(signature, operands):
                internals.push_dispatch_mode(self)
                try:
                    return internals.decompose(operator, args, kwargs)
                finally:
                    internals.pop_dispatch_mode(None)
            if process.in_bad_fork and (inherited := [o.tensor for o in operands if o.tag.device != CPU]):
                refuse(_USED_AFTER_FORK, inherited[0])
            if operators.works_per_position(signature):
                return _run_per_position(operator, operands, args, kwargs)
            return _run(operator, operands, args, kwargs)


def _has_firm_tag(tensor: torch.Tensor) -> bool:
    """Then so has a view of it, and there is nothing to check."""
    if type(tensor) is not torch.Tensor or tensor.layout is not torch.strided or process.in_bad_fork:
        return False
    tag = tags.tag_of(tensor)
    return tag is not None and not tag.soft


def _run(operator: Any, operands: list[Operand], args: Any, kwargs: dict[str, Any]) -> Any:
    signature = _signature(operator)
    operators.check_kernel(signature, operands, args)
    tag, refused = _decide(signature, operands)
    if signature.name == "set_" and len(args) > 1:
        operators.check_storage(operands[0], tags.storage_tag(args[1]))
    result = operator(*args, **kwargs)
    if signature.name == "set_" and len(args) > 1:
        # The tensor now looks at other memory, which keeps its own device.
        _tag_new([result], Tag(CPU, user_line()))
        return result
    if signature.name == "_pack_padded_sequence":
        tags.place(result[1], CPU)
    _tag_written(signature, operands, tag, refused)
    _tag_new(tags.tensors_in(result if isinstance(result, tuple) else (result,)), tag)
    return result


def _run_per_position(operator: Any, operands: list[Operand], args: Any, kwargs: dict[str, Any]) -> Any:
    """For `_foreach_add` and its kin, whose lists hold one independent call at each position."""
    signature = _signature(operator)
    shared = [operand for operand in operands if operand.position is None]
    calls: dict[int, list[Operand]] = {}
    for operand in operands:
        if operand.position is not None:
            calls.setdefault(operand.position, []).append(operand)
    decisions = {position: _decide(signature, call + shared) for position, call in calls.items()}
    result = operator(*args, **kwargs)
    for position, (tag, refused) in decisions.items():
        _tag_written(signature, calls[position], tag, refused)
        if isinstance(result, list):
            _tag_new([result[position]], tag)
    return result


def _decide(signature: Signature, operands: list[Operand]) -> tuple[Tag, bool]:
    if operands:
        tag = operands[0].tag
        if all(operand.tag.device == tag.device and not operand.tag.soft for operand in operands):
            return tag, False
    decided, refused = operators.decide(signature, operands)
    return decided or _tag_from_nothing(signature), refused


def _tag_from_nothing(signature: Signature) -> Tag:
    # `from_numpy` passes no function mode, so in a custom backward only its operator gives it away.
    if thread.home is None or (thread.in_engine and signature.name == "lift_fresh"):
        return Tag(CPU, user_line())
    return Tag(thread.home, user_line(), soft=True)


def _operands(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Operand]:
    operands = []
    names = itertools.chain(signature.arguments, itertools.repeat("input"))
    for name, value in itertools.chain(zip(names, args, strict=False), kwargs.items()):
        items = enumerate(value) if isinstance(value, (list, tuple)) else ((None, value),)
        for position, item in items:
            if isinstance(item, torch.Tensor) and (memory := tags.storages(item)):
                tag = tags.storage_tag(memory[0])
                if tag is None:
                    tag = _tag_from_nothing(signature)
                    tags.tag_storage(memory[0], tag)
                operands.append(Operand(name, position, item, tag))
    return operands


def _tag_written(signature: Signature, operands: list[Operand], tag: Tag, refused: bool) -> None:
    for operand in operands:
        if operand.argument in signature.written:
            kept = tag if operand.tag.soft or (refused and operand.tag.device == CPU) else operand.tag
            # Tagged again even if unchanged, since writing to a sparse tensor replaces its memory.
            for storage in tags.storages(operand.tensor):
                tags.tag_storage(storage, kept)


def _tag_new(results: list[torch.Tensor], tag: Tag) -> None:
    """Tag the results that have memory of their own. The others are views, and tagged already."""
    if tag.pinned:
        tag = Tag(tag.device, tag.origin)
    for result in results:
        for storage in tags.storages(result):
            if tags.storage_tag(storage) is None:
                tags.tag_storage(storage, tag)
