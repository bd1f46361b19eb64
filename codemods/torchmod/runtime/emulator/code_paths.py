"""Keeps torch on the code paths of a CPU run, where a GPU tensor or a mode would send it down others."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from . import calls
from .core import internals, tags
from .core.patching import replace
from .core.state import CPU, process, thread, torch_device


def install() -> None:
    # Optimizers would default to their foreach forms, which round differently.
    for seam in internals.FOREACH_DEVICES:
        seam.wrap(lambda original: lambda: [name for name in original() if name != "cuda"])
    internals.GROUP_BY_DEVICE.wrap(_by_emulated_device)
    # `flatten_parameters` would call cuDNN.
    replace(torch.backends.cudnn, is_acceptable=lambda tensor: False)
    replace(torch, compile=_eager(torch.compile))
    replace(torch.overrides, has_torch_function=_blind_to_the_emulator(torch.overrides.has_torch_function))
    internals.register_script_builtin(torch.overrides.has_torch_function, "aten::has_torch_function")
    internals.NESTED_TENSOR.wrap(_as_a_call)
    for script in (torch.ScriptFunction, torch.ScriptMethod):
        replace(script, __call__=_as_one_call(script.__call__))


def _by_emulated_device(group: Callable[..., Any]) -> Callable[..., Any]:
    def group_by_device(lists: list[list[Any]], with_indices: bool = False) -> Any:
        places = [CPU if tensor is None else tags.device_of(tensor) for tensor in lists[0]] if lists else []
        if thread.paused or all(device == CPU for device in places):
            return group(lists, with_indices)
        groups = {}
        for device in dict.fromkeys(places):
            chosen = [index for index, place in enumerate(places) if place == device]
            subset = [[tensors[index] for index in chosen] if tensors else [] for tensors in lists]
            for (seen, dtype), (members, indices) in group(subset, with_indices).items():
                key = (seen if device == CPU else torch_device(device), dtype)
                groups[key] = (members, [chosen[index] for index in indices])
        return groups

    return group_by_device


def _eager(compile_: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compile_)
    def compile_eagerly(*args: Any, **kwargs: Any) -> Any:
        # Set here and not at installation, because it imports the compiler.
        torch.compiler.set_stance("force_eager")
        return compile_(*args, **kwargs)

    return compile_eagerly


def _blind_to_the_emulator(original: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Transformers leave their fast path under any function mode, and the two paths differ at padding."""

    def has_torch_function(values: Any) -> bool:
        if internals.function_modes() != [process.function_mode]:
            return original(values)
        internals.pop_function_mode()
        try:
            return original(values)
        finally:
            internals.push_function_mode(process.function_mode)

    return has_torch_function


def _as_a_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of torch's that tells no mode that it is called."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with internals.no_function_modes():
            return function(*args, **kwargs) if thread.paused else calls.call(function, args, kwargs)

    return call


def _as_one_call(run: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript sees only the CPU, so the tensors that it makes are treated as torch's temporaries."""

    def __call__(script: Any, /, *args: Any, **kwargs: Any) -> Any:
        if thread.paused:
            return run(script, *args, **kwargs)
        with internals.no_function_modes():
            return calls.call(lambda *inputs: run(script, *inputs, **kwargs), args, {})

    return __call__
