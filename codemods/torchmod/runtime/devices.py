"""Decides which devices the user's code sees."""

import os
import warnings
from typing import NoReturn

import torch

from .emulator import Emulator, UnsupportedTorch, install
from .emulator.core import internals

VISIBLE = "CUDA_VISIBLE_DEVICES"
EMULATED_DEVICES = 8

_libraries: list[torch.library.Library] = []
"""Their kernels last as long as they do."""


def hide_gpus() -> None:
    """Leaves the CPU as the only device, even if the script sets CUDA_VISIBLE_DEVICES itself."""
    if torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        before = os.environ.get(VISIBLE)
        os.environ[VISIBLE] = ""
        torch._C._cuda_getDeviceCount()  # The driver reads the variable once, here.
        del os.environ[VISIBLE]
        if before is not None:
            os.environ[VISIBLE] = before
        torch.cuda.device_count = lambda: 0
        torch.cuda.is_available = lambda: False
    if torch.backends.mps.is_built():
        _hide_mps()


def _hide_mps() -> None:
    """Makes a Mac's torch act as one that is built for no GPU. No variable does that."""

    def fail(*args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError("PyTorch is not linked with support for mps devices (this run has only the CPU)")

    torch._C._has_mps = False
    torch._C._mps_is_available = lambda: False
    torch.backends.mps.is_available.cache_clear()
    torch.accelerator.current_accelerator = lambda check_available=False: None
    internals.BUILT_IN_ACCELERATOR.wrap(lambda _: lambda *check: torch.device("cpu"))
    # Code may name "mps" without asking. Every tensor there starts as one of these two.
    _libraries.append(torch.library.Library("aten", "IMPL", "MPS"))  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is overridden.
        for operator in ("empty.memory_format", "empty_strided"):
            _libraries[-1].impl(operator, fail)  # type: ignore[no-untyped-call]


def emulate_mac(*, strict: bool) -> Emulator:
    hide_gpus()
    return install(strict=strict, device="mps")


def emulate(*, strict: bool, count: int = 1) -> Emulator:
    """Emulates a machine that reports `count` GPUs, but has any of eight that the code names.

    Reporting eight would send code down its multi-GPU paths unasked. Having only one would crash
    the `.cuda(1)` or `set_device(3)` that was right on its author's machine.
    """
    hide_gpus()
    emulator = install(strict=strict, device_count=max(count, EMULATED_DEVICES))
    torch.cuda.device_count = lambda: count
    torch.cuda.is_available = lambda: count > 0
    return emulator


def one_gpu_each(processes: int) -> None:
    """Makes the emulated machine report a GPU for each rank of a distributed program, as NCCL needs."""
    if 0 < torch.cuda.device_count() < processes:
        torch.cuda.device_count = lambda: min(processes, EMULATED_DEVICES)


def require_emulator() -> None:
    """Raises `UnsupportedTorch` if `emulate` would, and leaves this process as it is."""
    internals.require_supported_torch()
    if internals.version() <= internals.NEWEST:
        return
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            emulate(strict=True)
            os._exit(0)
        except Exception as error:
            os.write(writing, str(error).encode())
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, encoding="utf-8") as answer:
        problem = answer.read() or f"the emulated GPU crashes on torch {torch.__version__}"
    if os.waitpid(child, 0)[1]:
        raise UnsupportedTorch(problem)


def listed_gpus() -> int:
    """How many GPUs CUDA_VISIBLE_DEVICES names; at least one, and one for each process of torchrun's."""
    listed = len(os.environ.get(VISIBLE, "").strip(",").split(","))
    return max(listed, int(os.environ.get("LOCAL_WORLD_SIZE") or 1))
