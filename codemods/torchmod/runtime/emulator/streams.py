"""Streams and events. All work is done when its call returns, so there is never anything to wait for."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from .core import devices
from .core.patching import replace
from .core.state import torch_device

_numbers = itertools.count()


class _Finished:
    """What streams and events have in common."""

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


class Event(_Finished):
    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self.enable_timing = enable_timing
        self.device: torch.device | None = None
        self._recorded: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or current_stream()).device
        self._recorded = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._recorded is None or end_event._recorded is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._recorded - self._recorded) * 1000

    def wait(self, stream: Stream | None = None) -> None:
        pass


class Stream(_Finished):
    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device_index = devices.resolve_gpu(device)
        self.device = torch_device(self.device_index)
        self.priority = priority
        self.stream_id = self.cuda_stream = next(_numbers)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def __enter__(self) -> Stream:
        _selection.outer.append(current_stream(self.device_index))
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(_selection.outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass


class _Selection(threading.local):
    def __init__(self) -> None:
        self.current: dict[int, Stream] = {}
        self.outer: list[Stream] = []


_selection = _Selection()
_defaults: dict[int, Stream] = {}


def default_stream(device: Any = None) -> Stream:
    index = devices.resolve_gpu(device)
    if index not in _defaults:
        _defaults[index] = Stream(index)
    return _defaults[index]


def current_stream(device: Any = None) -> Stream:
    return _selection.current.get(devices.resolve_gpu(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _selection.current[stream.device_index] = stream


def _event(device: Any = None, **options: bool) -> Event:
    devices.resolve_gpu(device)
    return Event(**options)


def _generic(plain: type, emulated: Callable[..., _Finished]) -> type:
    """Stands in for `torch.Stream` or `torch.Event`, which are the accelerator's if no device is named."""

    class Either(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not generic:
                return super().__call__(*args, **kwargs)
            device = args[0] if args else kwargs.get("device")
            is_emulated = device is None or devices.names_gpu(device)
            return (emulated if is_emulated else plain)(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            is_emulated = isinstance(value, _Finished) and type(value).__name__ == plain.__name__
            return (
                is_emulated or isinstance(value, plain)
                if cls is generic
                else super().__instancecheck__(value)
            )

    generic = Either(plain.__name__, (plain,), {"__module__": "torch"})
    return generic


def install() -> None:
    replace(torch.Tensor, record_stream=lambda tensor, stream: None)
    replace(torch, Stream=_generic(torch.Stream, Stream), Event=_generic(torch.Event, _event))
    replace(
        torch.accelerator,
        current_stream=lambda device=None: current_stream(device),
        set_stream=lambda stream: set_stream(stream),
    )
