"""Random numbers. One stream, the CPU's, serves both devices, so that runs compare bit for bit.

Seeding or restoring CUDA's default generators does nothing on a machine without a GPU. So here those
generators keep what they are given, and nothing draws from them.
"""

import functools
from typing import Any

import torch

from .core import devices, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.state import CPU, process, thread, torch_device

_CpuGenerator = torch.Generator


class CudaGenerator(_CpuGenerator):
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
        if devices.spelled(device).type != "cuda":
            return _CpuGenerator.__new__(_CpuGenerator if cls is Generator else cls, device)  # type: ignore[call-arg]
        generator = CudaGenerator()
        generator.index = devices.resolve_cuda(device)
        return generator


def checked(generator: torch.Generator, home: int) -> torch.Generator | None:
    """The generator that a call on `home` draws from."""
    expected = "cpu" if home == CPU else "cuda"
    found = "cuda" if isinstance(generator, CudaGenerator) else "cpu"
    if found != expected:
        refuse(f"Expected a '{expected}' device type for generator but found '{found}'")
    return None if any(generator is default for default in torch.cuda.default_generators) else generator


def install() -> None:
    defaults = tuple(CudaGenerator() for _ in range(process.device_count))
    for index, generator in enumerate(defaults):
        generator.index = index

    def manual_seed(seed: int) -> None:
        defaults[thread.current_device].manual_seed(int(seed))

    def manual_seed_all(seed: int) -> None:
        for generator in defaults:
            generator.manual_seed(int(seed))

    def set_rng_state(new_state: torch.Tensor, device: Any = "cuda") -> None:
        _require_cpu(new_state)
        # A state saved on a real GPU has another size, and there is nothing to restore from it.
        if new_state.numel() == torch.get_rng_state().numel():
            defaults[devices.resolve_cuda(device)].set_state(new_state)

    @functools.wraps(torch.set_rng_state)
    def set_cpu_rng_state(new_state: torch.Tensor) -> None:
        _require_cpu(new_state)
        torch.default_generator.set_state(new_state)

    replace(torch, Generator=Generator)
    replace(torch, torch.random, set_rng_state=set_cpu_rng_state)
    replace(torch.cuda, default_generators=defaults)
    replace(
        torch.cuda,
        torch.cuda.random,
        manual_seed=manual_seed,
        manual_seed_all=manual_seed_all,
        seed=lambda: None,
        seed_all=lambda: None,
        initial_seed=lambda: defaults[devices.resolve_cuda()].initial_seed(),
        get_rng_state=lambda device="cuda": defaults[devices.resolve_cuda(device)].get_state(),
        get_rng_state_all=lambda: [generator.get_state() for generator in defaults],
        set_rng_state=set_rng_state,
    )


def _require_cpu(state: Any) -> None:
    if isinstance(state, torch.Tensor) and tags.device_of(state) != CPU:
        refuse("RNG state must be a torch.ByteTensor", state, TypeError)
