"""CUDA's autocast, approximated by the CPU's in CUDA's dtype, plus the operations CUDA keeps in float32."""

from collections.abc import Callable
from typing import Any

import torch

from .core import tags
from .core.refusals import refuse

# Those that the CPU's autocast does not already run in float32.
_FLOAT32 = {
    *("softmax", "log_softmax", "softmin", "softplus", "logsumexp", "sum", "prod", "cumsum", "cumprod"),
    *("exp", "expm1", "log", "log2", "log10", "log1p", "pow", "__pow__", "__rpow__", "reciprocal", "rsqrt"),
    *("__rdiv__", "__rtruediv__", "acos", "asin", "cosh", "sinh", "tan", "erfinv"),
    *("layer_norm", "group_norm", "norm", "normalize", "renorm", "dist", "pdist", "cosine_similarity"),
}


def is_on() -> bool:
    return torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")


def call(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a call on CUDA tensors, to which only CUDA's autocast setting applies."""
    enabled = torch.is_autocast_enabled("cuda")
    if enabled and name == "binary_cross_entropy":
        refuse(
            "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.",
            tags.tag_of(args[0]) if args else None,
        )
    if enabled and name in _FLOAT32 and kwargs.get("dtype") is None and kwargs.get("out") is None:
        args = tuple(_widened(value) for value in args)
    outer = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    _set_cpu_autocast(enabled, torch.get_autocast_dtype("cuda"))
    try:
        return function(*args, **kwargs)
    finally:
        _set_cpu_autocast(*outer)


def _widened(value: Any) -> Any:
    is_narrow = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_narrow else value


def _set_cpu_autocast(enabled: bool, dtype: torch.dtype) -> None:
    torch.set_autocast_enabled("cpu", enabled)
    torch.set_autocast_dtype("cpu", dtype)
