"""What MPS cannot compute: float64, and the operators to which torch gives no MPS kernel."""

import functools
import os
import warnings
from typing import Any

import torch

from ..core import declarations, internals, tags
from ..core.internals import Signature
from ..core.refusals import refuse
from ..core.state import CPU, thread
from ..operators import Operand

_FALLBACK = "PYTORCH_ENABLE_MPS_FALLBACK"
_NO_FLOAT64 = (
    "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64. "
    "Please use float32 instead."
)
_WIDE = (torch.float64, torch.complex128)
# MPSFallback.mm runs these on the CPU, whatever the environment says. A later torch has the last two.
_FALL_BACK = ("embedding_renorm_", "_linalg_svd", "col2im", "upsample_nearest3d")
# torch picks these because it sees the CPU. For a tensor on a real Mac it picks kernels that exist.
_PICKED_FOR_THE_CPU = ("mkldnn_", "slow_conv", "_slow_conv", "_fused_sdp_choice", "_scaled_dot_product_flash")
# Only `linalg.svd` falls back. These functions go by `svdvals`, which calls `_linalg_svd` itself.
_BY_SVDVALS = ("svdvals", "norm", "cond", "matrix_rank")
# These run anywhere, but only make the tensors that another form of the operator fills.
_FILLED_BY = {"logspace": "out", "frexp": "Tensor_out", "linalg_lstsq": "out"}
_SPARSE = {torch.sparse_coo: "Sparse"} | dict.fromkeys(
    (torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc), "SparseCsr"
)


def check_dtype(args: tuple[Any, ...], result: Any) -> None:
    """Refuses float64 in the results of a call. Inside it, the CPU's kernels may use what they like."""
    if any(map(_is_wide_on_gpu, tags.tensors_in(result if isinstance(result, tuple) else (result,)))):
        given = tags.tensors_in(args)
        if not any(map(_is_wide_on_gpu, given)):  # Otherwise a tolerant run has recorded it already.
            refuse(_NO_FLOAT64, next((tensor for tensor in given if tensor.dtype in _WIDE), None), TypeError)


def _is_wide_on_gpu(tensor: torch.Tensor) -> bool:
    with internals.no_function_modes():
        return tensor.dtype in _WIDE and tags.device_of(tensor) != CPU


def check(operator: Signature, operands: list[Operand], args: tuple[Any, ...]) -> None:
    if operator.name == "set_" and len(args) > 1 and args[0].dtype in _WIDE:  # As `torch.load` calls it.
        tag = tags.storage_tag(args[1])
        if tag and tag.device != CPU:
            refuse(_NO_FLOAT64, error=TypeError)
    places = [operand.tag.device for operand in operands] or [CPU if thread.home is None else thread.home]
    if max(places) == CPU:
        return
    layout = next((_SPARSE[o.tensor.layout] for o in operands if o.tensor.layout in _SPARSE), "")
    if operator.name == "_adaptive_avg_pool2d":
        _check_pooling(args[0].shape[-2:], args[1])
    if operator.full_name.startswith("c10d::"):
        problem = f"The distributed operator '{operator.full_name}' is not currently implemented"
        refuse(f"{problem} for the MPS device, and cannot fall back to the CPU.", error=NotImplementedError)
    if not _lacks_kernel(operator, layout):
        return
    if layout:
        message = f"Could not run '{operator.full_name}' with arguments from the '{layout}MPS' backend."
        refuse(message, error=NotImplementedError)
    elif operator.name in _FALL_BACK and not thread.call.endswith(_BY_SVDVALS):
        _warn_once(operator.full_name)
    else:
        _fall_back(operator.full_name)


@functools.cache
def _lacks_kernel(operator: Signature, layout: str) -> bool:
    form = _FILLED_BY.get(operator.name)
    keys = declarations.backends(f"aten::{operator.name}.{form}" if form else operator.full_name)
    runs_anywhere = any(key.startswith("Composite") for key in keys)
    is_missing = f"{layout}CPU" in keys and f"{layout}MPS" not in keys and not runs_anywhere
    return is_missing and not operator.name.startswith(_PICKED_FOR_THE_CPU)


def _fall_back(name: str) -> None:
    if os.environ.get(_FALLBACK, "0") != "0":
        _warn_once(name)
    else:
        refuse(
            f"The operator '{name}' is not currently implemented for the MPS device. As a temporary fix, "
            f"you can set the environment variable `{_FALLBACK}=1` to use the CPU as a fallback for this op.",
            error=NotImplementedError,
        )


@functools.cache
def _warn_once(name: str) -> None:
    problem = f"The operator '{name}' is not currently supported on the MPS backend"
    warnings.warn(f"{problem} and will fall back to run on the CPU.", stacklevel=1)


def _check_pooling(given: tuple[int, ...], wanted: list[int]) -> None:
    """MPS pools with one size of window, as AdaptivePooling.mm says."""
    pairs = [(size, target) for size, target in zip(given, wanted, strict=True) if size and target]
    if any(size % target for size, target in pairs) and any(target % size for size, target in pairs):
        refuse(
            f"Adaptive pool MPS: input sizes must be divisible by output sizes, not {tuple(given)} by "
            f"{tuple(wanted)}. For now, you can manually transfer tensor to cpu in this case."
        )
