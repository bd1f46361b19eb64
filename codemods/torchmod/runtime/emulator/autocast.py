"""The GPU's autocast. torch's own casts only tensors on a real one, so its policies are repeated here.

They are kernels on the autocast key of a device that nobody has. So, as on a GPU, they also apply to the
operators that a call is made of: `F.interpolate` is in no list, but the `upsample_nearest2d` inside it is.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .core import internals, tags
from .core.state import CPU, process

# The lists of ATen/autocast_mode.h. Which overloads they cover is asked of the installed torch.
# fmt: off
NARROW = (
    "_convolution", "conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "convolution", "prelu", "addmm", "addmv", "addr", "matmul", "einsum", "mm", "mv",
    "linalg_vecdot", "linear", "addbmm", "baddbmm", "bmm", "chain_matmul", "linalg_multi_dot", "lstm_cell",
    "gru_cell", "rnn_tanh_cell", "rnn_relu_cell", "_thnn_fused_lstm_cell", "_thnn_fused_gru_cell",
    "scaled_dot_product_attention", "_scaled_dot_product_flash_attention",
)
FLOAT32 = (
    "acos", "asin", "cosh", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p", "reciprocal", "rsqrt",
    "sinh", "tan", "pow", "softplus", "layer_norm", "native_layer_norm", "rms_norm", "group_norm", "norm",
    "frobenius_norm", "nuclear_norm", "cosine_similarity", "poisson_nll_loss", "cosine_embedding_loss",
    "nll_loss", "nll_loss2d", "hinge_embedding_loss", "kl_div", "l1_loss", "smooth_l1_loss", "huber_loss",
    "mse_loss", "margin_ranking_loss", "multilabel_margin_loss", "soft_margin_loss", "triplet_margin_loss",
    "multi_margin_loss", "binary_cross_entropy_with_logits", "dist", "pdist", "cdist", "renorm", "logsumexp",
    "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d", "_upsample_nearest_exact1d",
    "_upsample_nearest_exact2d", "_upsample_nearest_exact3d", "upsample_linear1d", "upsample_bilinear2d",
    "_upsample_bilinear2d_aa", "upsample_trilinear3d", "upsample_bicubic2d", "_upsample_bicubic2d_aa",
)
FLOAT32_UNLESS_GIVEN = (
    "prod", "softmax", "log_softmax", "cumprod", "cumsum", "linalg_vector_norm", "linalg_matrix_norm", "sum",
)
WIDEST = (
    "addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot", "grid_sampler", "index_put",
    "tensordot", "scatter_add",
)
# A GPU runs these in float16, and the CPU cannot.
_NO_NARROW_KERNEL = (
    "avg_pool3d",
    *(f"fft_{kind}fft{rank}" for kind in ("", "i", "r", "ir", "h", "ih") for rank in ("", "2", "n")),
)
# fmt: on

_registering = threading.Lock()

Policy = Callable[[dict[str, Any]], torch.dtype | None]
"""From an operator's arguments, the dtype to cast them to, if any."""


def is_on() -> bool:
    return torch.is_autocast_enabled(process.profile.type) or torch.is_autocast_enabled("cpu")


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a call on GPU tensors, to which only the GPU's autocast setting applies."""
    with _registering:
        _register_kernels()
    on_cpu = torch.is_autocast_enabled("cpu")
    torch.set_autocast_enabled("cpu", False)
    try:
        with internals.spare_autocast(torch.is_autocast_enabled(process.profile.type)):
            return function(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", on_cpu)


@functools.cache
def _register_kernels() -> torch.library.Library:
    """The kernels last as long as the library does."""
    library = internals.spare_autocast_library()
    for operator, policy in process.profile.autocast_policies().items():
        library.impl(operator, _casting(operator, policy))  # type: ignore[no-untyped-call]
    for operator in overloads(_NO_NARROW_KERNEL):
        library.impl(operator, _through_float32(operator))  # type: ignore[no-untyped-call]
    return library


def policies(key: str, *lists: tuple[tuple[str, ...], Policy]) -> dict[Any, Policy]:
    """The policy of each listed operator that torch casts on an autocast key, such as "AutocastCUDA"."""
    chosen = {operator: policy for names, policy in lists for operator in overloads(names)}
    return {op: policy for op, policy in chosen.items() if internals.has_kernel(op.name(), key)}


def overloads(names: tuple[str, ...]) -> Iterator[Any]:
    for name in names:
        if packet := getattr(torch.ops.aten, name, None):
            yield from (getattr(packet, overload) for overload in packet.overloads())


def _casting(operator: Any, policy: Policy) -> Callable[..., Any]:
    names = internals.signature(operator).arguments

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with internals.spare_autocast(False), internals.no_subclass_overrides():
            if dtype := policy(dict(zip(names, args, strict=False)) | kwargs):
                args, kwargs = tree_map_only(
                    torch.Tensor,
                    lambda tensor: tensor.to(dtype) if _is_cast(tensor) else tensor,
                    (args, kwargs),
                )
            return operator(*args, **kwargs)

    return kernel


def _through_float32(operator: Any) -> Callable[..., Any]:
    def kernel(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        with internals.spare_autocast(False), internals.no_subclass_overrides():
            if not _is_cast(tensor) or kwargs:  # The keyword is `out`.
                return operator(tensor, *args, **kwargs)
            result = operator(tensor.float(), *args)
            return result if result.is_complex() else result.to(tensor.dtype)

    return kernel


def _is_cast(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dtype != torch.float64 and tags.device_of(tensor) != CPU


def narrow(_: dict[str, Any]) -> torch.dtype:
    return torch.get_autocast_dtype(process.profile.type)


def float32(_: dict[str, Any]) -> torch.dtype:
    return torch.float32


def widest(arguments: dict[str, Any]) -> torch.dtype:
    dtypes = {tensor.dtype for tensor in tags.tensors_in(arguments.values()) if _is_cast(tensor)}
    return torch.float32 if torch.float32 in dtypes else narrow(arguments)
