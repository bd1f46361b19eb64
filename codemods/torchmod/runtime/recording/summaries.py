"""Reduces any value to a few numbers that can be compared, with a tolerance, across runs."""

import contextlib
import functools
import math
import numbers
import sys
from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import nn

from ..emulator import Emulator
from ..emulator.core import tags
from ..protocol import FULL_SIZE, Leaf, Numbers

BUCKETS = 16
MAX_LEAVES = 10_000
MAX_DEPTH = 6
_SEQUENCES = (list, tuple, deque, nn.ModuleList, nn.ParameterList)
_MAPPINGS = (Mapping, nn.ModuleDict, nn.ParameterDict)
_NO_STATE = (type, ModuleType, FunctionType, MethodType)


class Summariser:
    """Reads values without disturbing the run: no random draw, no graph, no device check."""

    def __init__(self, emulator: Emulator | None, is_blank: Callable[[torch.Tensor], bool]) -> None:
        self._emulator = emulator
        self._is_blank = is_blank

    def leaves(self, value: object, path: str = "") -> tuple[Leaf, ...]:
        found = []
        # A container of the user's may raise anything when read; that must not crash the script.
        with contextlib.suppress(Exception):
            for way, part in islice(parts(value, path), MAX_LEAVES):
                found.append(self._leaf(way, part))
        return tuple(found)

    def split(self, value: Any) -> tuple[Hashable, Numbers] | None:
        """For a value of one leaf, the quick way: a key for all but its numbers, and its numbers."""
        kind = type(value)
        try:
            if kind is torch.Tensor and not torch._C._is_tracing():
                with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                    devices = value.device, tags.device_of(value) if self._emulator else None
                    key = value.dtype, value.shape, value.requires_grad, devices, self._is_blank(value)
                    return key, _numbers(value.detach())
            if kind is float or kind is int:
                return kind.__name__, ((float(value),), 0.0, int(math.isnan(value)))
        except (RuntimeError, TypeError, ValueError, OverflowError):
            return None
        return (value, ((), 0.0, 0)) if kind is bool or kind is torch.device else None

    def on_cuda(self, tensor: torch.Tensor) -> bool:
        return self._emulator.holds(tensor) if self._emulator else tensor.is_cuda or tensor.is_mps

    def _leaf(self, path: str, value: Any) -> Leaf:
        numpy = sys.modules.get("numpy")
        # Lazy parameters, tensors inside `vmap` and arrays of objects have no numbers to read.
        with contextlib.suppress(RuntimeError, TypeError, ValueError, OverflowError):
            if isinstance(value, torch.Tensor):
                return self._tensor(path, value)
            if numpy and isinstance(value, numpy.ndarray):
                return self._array(path, value)
            if isinstance(value, array):
                with self._unobserved():
                    values = torch.tensor(value, dtype=torch.float64, device="cpu")
                    return Leaf(path, "array", "float64", (len(value),), *_numbers(values))
            if isinstance(value, bool) or (numpy and isinstance(value, numpy.bool_)):
                return Leaf(path, "flag", text=str(bool(value)))
            if isinstance(value, numbers.Real):
                dtype = "int" if isinstance(value, numbers.Integral) else "float"
                return Leaf(path, "number", dtype, (), (float(value),), nans=int(math.isnan(value)))
            if isinstance(value, str):
                return Leaf(path, "text", text=value[:1000])
        return Leaf(path, "other", text=type(value).__name__)

    def _tensor(self, path: str, tensor: torch.Tensor) -> Leaf:
        if torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
            return Leaf(path, "other", text="traced tensor")
        device = str(tensor.device).replace("cpu", "cuda") if self.on_cuda(tensor) else "cpu"
        with self._unobserved():
            dtype = str(tensor.dtype).removeprefix("torch.")
            leaf = Leaf(path, "tensor", dtype, tuple(tensor.shape), device=device, grad=tensor.requires_grad)
            return leaf._replace(blank=self._is_blank(tensor)).with_numbers(_numbers(tensor.detach()))

    def _array(self, path: str, value: Any) -> Leaf:
        with self._unobserved():
            values = torch.from_numpy(value.astype("complex128" if value.dtype.kind == "c" else "float64"))
            return Leaf(path, "array", value.dtype.name, value.shape, *_numbers(values))

    @contextlib.contextmanager
    def _unobserved(self) -> Iterator[None]:
        paused = self._emulator.paused() if self._emulator else contextlib.nullcontext()
        with paused, torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            yield


def parts(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, object]]:
    """The tensors, arrays and plain values that a value holds, each with the way to it.

    A list and a ModuleList of the same layers have the same parts.
    """
    if isinstance(value, torch.Tensor) or depth > MAX_DEPTH:
        yield path, value
    elif isinstance(value, list | tuple) and len(value) > FULL_SIZE and set(map(type, value)) <= {int, float}:
        yield path, array("d", value)
    elif isinstance(value, _SEQUENCES):
        yield f"{path} length", len(value)
        for index, item in enumerate(value):
            yield from parts(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, _MAPPINGS):
        yield f"{path} length", len(value)
        for index, (key, item) in enumerate(list(value.items())):
            name = repr(key) if isinstance(key, str | int) else f"key {index}"
            yield from parts(item, f"{path}[{name}]", depth + 1)
    elif isinstance(value, nn.Module):
        yield path, value
        yield from ((f"{path}.{key}", tensor) for key, tensor in state(value).items())
    elif type(value).__module__.startswith("pandas") and hasattr(value, "to_numpy"):
        yield path, value.to_numpy()
    else:
        yield path, value
        if not isinstance(value, _NO_STATE) and depth < 2:
            # Only its tensors: the flags and paths of an object differ by device for good reasons.
            for name, item in list(_attributes(value).items()):
                held = islice(parts(item, f"{path}.{name}", MAX_DEPTH - 2), MAX_LEAVES)
                yield from (part for part in held if isinstance(part[1], torch.Tensor))


def state(module: nn.Module) -> dict[str, object]:
    """The entries of a module's `state_dict`, read without running its hooks or overrides."""
    return {
        f"{prefix}.{name}".lstrip("."): tensor
        for prefix, owner in nn.Module.named_modules(module, remove_duplicate=False)
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items())
        if tensor is not None and name not in owner._non_persistent_buffers_set
    }


def _attributes(value: object) -> dict[str, object]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def _numbers(tensor: torch.Tensor) -> Numbers:
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    count = tensor.numel()
    if count <= FULL_SIZE:
        values = tuple(map(float, (tensor if tensor.dim() == 1 else tensor.reshape(-1)).tolist()))
        scale = math.hypot(*filter(math.isfinite, values)) / math.sqrt(count or 1)
        return values, scale, sum(map(math.isnan, values))
    flat = tensor.cpu().double().reshape(-1)  # In two steps, since MPS has no float64.
    length, nans, marks = float(torch.linalg.vector_norm(flat)), 0, 0.0
    if not math.isfinite(length):
        # Where the NaNs and infinities are is compared apart, so that they hide no other element.
        nans = int(flat.isnan().sum())
        finite = flat.nan_to_num(0.0, 0.0, 0.0)
        marks = sum(_sketch((flat - finite).nan_to_num(1.0, 2.0, 3.0)))
        flat, length = finite, float(torch.linalg.vector_norm(finite))
    return (*_sketch(flat), marks), length / math.sqrt(count), nans


def _sketch(flat: torch.Tensor) -> list[float]:
    """Sums with random weights: unlike a mean, they change when an element changes or moves.

    They are scaled to the size of a typical element.
    """
    rows, surplus = divmod(flat.numel(), BUCKETS)
    if surplus:
        rows, flat = rows + 1, torch.constant_pad_nd(flat, (0, BUCKETS - surplus))
    return (_weights(rows) @ flat.view(rows, BUCKETS)).tolist()


@functools.lru_cache(maxsize=256)
def _weights(rows: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(rows)
    drawn = torch.rand(rows, generator=generator, dtype=torch.float64, device="cpu") - 0.5
    return (drawn + drawn.sign() * 0.75) / math.sqrt(rows)
