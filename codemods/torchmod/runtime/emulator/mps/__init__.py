"""A Mac with Apple's GPU. `tests/runtime/emulator/mps_rules.py` has the grounds for each rule."""

from typing import Any

import torch

from .. import autocast, surface
from ..core import internals, tags
from ..core.profile import Profile
from ..core.refusals import refuse
from ..core.state import CPU
from . import kernels, queries


def _pin_memory(tensor: torch.Tensor, device: Any = None) -> torch.Tensor:
    """Up to torch 2.13, the pinned memory of MPS says that it is on the GPU, so no CPU tensor can use it."""
    if tags.device_of(tensor) == CPU and internals.version() <= (2, 13):
        refuse(
            'Attempted to set the storage of a tensor on device "cpu" to a storage on different device '
            '"mps:0". (A Mac has no pinned memory.)'
        )
    return surface.pin_memory(tensor)


def _autocast_policies() -> dict[Any, autocast.Policy]:
    """The block for AutocastMPS in autocast_mode.cpp. torch casts fewer of these for MPS than for CUDA."""
    wide = (*autocast.FLOAT32, *autocast.FLOAT32_UNLESS_GIVEN, "batch_norm", "conv_transpose3d")
    return autocast.policies(
        "AutocastMPS",
        (autocast.NARROW, autocast.narrow),
        (wide, autocast.float32),
        (autocast.WIDEST, autocast.widest),
    )


PROFILE = Profile(
    type="mps",
    install=queries.install,
    check_kernel=kernels.check,
    calls=lambda: {torch.Tensor.pin_memory: _pin_memory},
    autocast_policies=_autocast_policies,
    check_result=kernels.check_dtype,
    lacks_operators=True,
)
