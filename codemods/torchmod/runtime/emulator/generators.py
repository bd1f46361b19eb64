"""Random numbers. One stream, the CPU's, serves both devices, so that runs compare bit for bit.

Seeding or restoring the GPU's default generators does nothing on a machine without a GPU. So here those
generators keep what they are given, and nothing draws from them.
"""

import functools
from typing import Any

import torch

from .core import devices, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.state import CPU, device_type, process, thread, torch_device

_CpuGenerator = torch.Generator


class GpuGenerator(_CpuGenerator):
    index = 0

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch_device(self.index)


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _CpuGenerator) if cls is Generator else type.__instancecheck__(cls, value)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):
    """Stands in for `torch.Generator`, whose constructor no mode sees."""

    def __new__(cls, device: Any = "cpu") -> Any:
        if not devices.names_gpu(device):
            return _CpuGenerator.__new__(_CpuGenerator if cls is Generator else cls, device)  # type: ignore[call-arg]
        if devices.spelled(device).type == "cuda":
            devices.require_cuda("Cannot get CUDA generator without ATen_cuda library.", RuntimeError)
        generator = GpuGenerator()
        generator.index = devices.resolve_gpu(device)
        return generator


def checked(generator: torch.Generator, home: int) -> torch.Generator | None:
    """The generator that a call on `home` draws from."""
    expected = device_type(home)
    found = device_type(generator.index if isinstance(generator, GpuGenerator) else CPU)
    if found != expected:
        refuse(f"Expected a '{expected}' device type for generator but found '{found}'")
    return None if any(generator is default for default in defaults()) else generator


@functools.cache
def defaults() -> tuple[GpuGenerator, ...]:
    made = tuple(GpuGenerator() for _ in range(process.device_count))
    for index, generator in enumerate(made):
        generator.index = index
    return made


def manual_seed(seed: int) -> None:
    defaults()[thread.current_device].manual_seed(int(seed))


def get_rng_state(device: Any = None) -> torch.Tensor:
    return defaults()[devices.resolve_gpu(device)].get_state()


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    _require_cpu(new_state)
    # A state saved on a real GPU has another size, and there is nothing to restore from it.
    if new_state.numel() == torch.get_rng_state().numel():
        defaults()[devices.resolve_gpu(device)].set_state(new_state)


def install() -> None:
    @functools.wraps(torch.set_rng_state)
    def set_cpu_rng_state(new_state: torch.Tensor) -> None:
        _require_cpu(new_state)
        torch.default_generator.set_state(new_state)

    replace(torch, Generator=Generator)
    replace(torch, torch.random, set_rng_state=set_cpu_rng_state)


def _require_cpu(state: Any) -> None:
    if isinstance(state, torch.Tensor) and tags.device_of(state) != CPU:
        refuse("RNG state must be a torch.ByteTensor", state, TypeError)
