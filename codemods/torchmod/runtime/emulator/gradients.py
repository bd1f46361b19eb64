"""The checks that autograd makes in C++: root gradients, custom backward results, hooks and `.grad`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import transfers
from .core import internals, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.scopes import gpu_visible
from .core.state import CPU, device_name, thread

_GRAD: Any = inspect.getattr_static(torch.Tensor, "grad")
_OUTPUTS = "_emulated_output_devices"


def install() -> None:
    internals.RUN_BACKWARD.wrap(_checked_engine)
    function = torch.autograd.Function
    replace(function, apply=classmethod(_checked_apply(inspect.getattr_static(function, "apply"))))
    node = torch.autograd.function.BackwardCFunction
    for name in {"apply", "apply_boxed"} & vars(node).keys():
        replace(node, **{name: _placing_zeros(getattr(node, name))})
    hooks = torch.autograd.graph.saved_tensors_hooks
    replace(hooks, __init__=_visible_saving_hooks(hooks.__init__))


def _accepted(gradient: Any, device: int, what: str) -> Any:
    """A gradient for a tensor on `device`. The engine moves a 0-dim one; any other must be in place."""
    if not isinstance(gradient, torch.Tensor) or not tags.storages(gradient):
        return gradient
    found = tags.settle_beside(gradient, device)
    with internals.no_function_modes():
        if found != device and gradient.dim() > 0:
            refuse(f"{what} - expected device {device_name(device)} but got {device_name(found)}", gradient)
        return transfers.move(gradient, device)


def _checked_engine(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_backward(roots: Sequence[Any], gradients: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        if thread.paused:
            return run(roots, gradients, *args, **kwargs)
        checked = list(gradients)
        for index, (root, gradient) in enumerate(zip(roots, gradients, strict=False)):
            if isinstance(root, torch.Tensor):
                what = f"invalid gradient at index {index}"
                checked[index] = _accepted(gradient, tags.device_of(root), what)
        with gpu_visible(engine_home=max(map(tags.device_of, tags.tensors_in(roots)), default=CPU)):
            results = run(roots, tuple(checked), *args, **kwargs)
        if results:  # of `autograd.grad`, whose inputs come after retain_graph and create_graph
            for wanted, result in zip(kwargs.get("inputs") or args[2], results, strict=True):
                if isinstance(wanted, torch.Tensor) and result is not None:
                    tags.settle(result, tags.device_of(wanted))
        return results

    return run_backward


def _checked_apply(original: Any) -> Callable[..., Any]:
    def apply(cls: type, *args: Any, **kwargs: Any) -> Any:
        inputs = (*args, *kwargs.values())
        places = [tags.device_of(value) for value in inputs if isinstance(value, torch.Tensor)]
        result = original.__get__(None, cls)(*args, **kwargs)
        if thread.paused:
            return result

        def check(gradients: tuple[Any, ...], _: Any) -> tuple[Any, ...] | None:
            if len(gradients) != len(places):  # a tensor came as a default argument, and cannot be matched
                return None
            what = f"Function {cls.__name__}Backward returned an invalid gradient at index"
            return tuple(
                _accepted(gradient, places[index], f"{what} {index}") if wanted[index] else gradient
                for index, gradient in enumerate(gradients)
            )

        with internals.no_function_modes():
            nodes = [tensor.grad_fn for tensor in tags.tensors_in((result,))]
        node = next((n for n in nodes if isinstance(n, torch.autograd.function.BackwardCFunction)), None)
        if node is not None:
            wanted = [function is not None for function, _ in node.next_functions]
            node.register_hook(check)
            outputs = result if isinstance(result, tuple) else (result,)
            setattr(
                node, _OUTPUTS, [tags.device_of(o) if isinstance(o, torch.Tensor) else CPU for o in outputs]
            )
        return result

    return apply


def _placing_zeros(backward: Callable[..., Any]) -> Callable[..., Any]:
    """The engine makes up zeros as the gradient of an unused output. They belong on that output's device."""

    @functools.wraps(backward)
    def apply(node: Any, *args: Any) -> Any:
        gradients = args[0] if args and isinstance(args[0], list) else args
        for gradient, device in zip(gradients, getattr(node, _OUTPUTS, ()), strict=False):
            if isinstance(gradient, torch.Tensor):
                tags.settle_beside(gradient, device)
        return backward(node, *args)

    return apply


def _visible_saving_hooks(original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def __init__(self: Any, pack_hook: Callable[[Any], Any], unpack_hook: Callable[[Any], Any]) -> None:
        original(self, gpu_visible()(pack_hook), gpu_visible()(unpack_hook))

    return __init__


def register_hook(tensor: torch.Tensor, hook: Callable[[Any], Any]) -> Any:
    device = tags.device_of(tensor)

    @functools.wraps(hook)
    def checked(gradient: torch.Tensor | None) -> Any:
        if gradient is None:
            return hook(gradient)
        before = tags.settle(gradient, device)
        result = hook(gradient)
        if not isinstance(result, torch.Tensor) or tags.settle(result, before) == before:
            return result
        refuse(
            f"hook '{getattr(hook, '__name__', '<unknown>')}' has changed the type of value "
            f"(was {device_name(before)} got {device_name(tags.device_of(result))})",
            result,
        )
        with internals.no_function_modes():
            return transfers.move(result, before)

    return torch.Tensor.register_hook(tensor, checked)  # type: ignore[no-untyped-call]


def get_grad(tensor: torch.Tensor) -> torch.Tensor | None:
    gradient: torch.Tensor | None = _GRAD.__get__(tensor)
    if gradient is not None:
        tags.settle(gradient, tags.device_of(tensor))
    return gradient


def set_grad(tensor: torch.Tensor, gradient: Any) -> None:
    if isinstance(gradient, torch.Tensor):
        device, found = tags.device_of(tensor), tags.device_of(gradient)
        if found != device:
            refuse(
                f"attempting to assign a gradient with device type '{device_name(found)}' to a tensor with "
                f"device type '{device_name(device)}'. "
                "Please ensure that the gradient and the tensor are on the same device",
                gradient,
            )
    _GRAD.__set__(tensor, gradient)
