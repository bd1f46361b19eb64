"""A machine with NVIDIA GPUs. `tests/runtime/emulator/cuda_rules.py` has the grounds for each rule."""

import functools
import os
from typing import Any

import torch

from .. import autocast
from ..core.profile import Profile
from ..core.refusals import refuse
from ..core.state import process
from . import distributed, kernels, parallel, queries, recurrent


def _install() -> None:
    queries.install()
    parallel.install()
    distributed.install()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)


def _note_fork() -> None:
    process.in_bad_fork = process.initialized or process.driver_loaded


def _calls() -> dict[Any, Any]:
    layers = (getattr(torch, name) for name in recurrent.OPERATORS)
    return {layer: functools.partial(recurrent.run, layer) for layer in layers}


def _autocast_policies() -> dict[Any, autocast.Policy]:
    listed = autocast.policies(
        "AutocastCUDA",
        (autocast.NARROW, autocast.narrow),
        (autocast.FLOAT32, autocast.float32),
        (autocast.FLOAT32_UNLESS_GIVEN, lambda arguments: None if arguments.get("dtype") else torch.float32),
        (autocast.WIDEST, autocast.widest),
        (("binary_cross_entropy",), _banned),
    )
    return listed | dict.fromkeys(autocast.overloads(recurrent.OPERATORS), recurrent.autocast_policy)


def _banned(_: dict[str, Any]) -> torch.dtype:
    refuse("torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.")
    return torch.float32


PROFILE = Profile(
    type="cuda",
    install=_install,
    check_kernel=kernels.check,
    calls=_calls,
    autocast_policies=_autocast_policies,
)
