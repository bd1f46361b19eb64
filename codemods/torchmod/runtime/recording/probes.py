"""What instrumented code calls, under the name `__torchmod__`."""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..protocol import Doubted, Event, Leaf, Moved, Pattern, Sighting, Tolerated
from .recorder import Recorder
from .sightings import sight
from .summaries import MAX_LEAVES, parts
from .watching import Watcher

T = TypeVar("T")


class NoValue:
    """A stand-in for what could not be imported. Two of them agree, and that shows nothing."""


class Probes:
    """Records the value of each rewritten expression, and whether it had to do with CUDA."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.watcher = Watcher()
        self.note = self.watcher.note
        self._receivers: dict[tuple[int, int], list[object]] = {}
        self._moved_modules = WeakIdKeyDictionary()
        self._awaited: dict[int, object] = {}
        self._written: set[Sighting | Tolerated] = set()
        self._patterns: dict[object, int] = {}
        self._numbers = itertools.count()
        os.register_at_fork(after_in_child=self._patterns.clear)  # A fork has a record file of its own.
        self._watch_moves()
        recorder.before_end.append(self._notice_moves)

    def receiver(self, probe: int, value: T) -> T:
        """The `x` of `x.cpu().numpy()`, which may be on CUDA when the result is not."""
        self._receivers.setdefault((threading.get_ident(), probe), []).append(value)
        return value

    def value(self, probe: int, value: T) -> T:
        """Every value is recorded. One that is like an earlier one costs only the reading of its numbers."""
        receivers = self._receivers.pop((threading.get_ident(), probe), ())
        summariser = self._recorder.summariser
        from_cuda = any(summariser.on_cuda(r) for r in receivers if isinstance(r, torch.Tensor))
        if split := summariser.split(value):
            key = probe, sys._getframe(1).f_lasti, from_cuda, split[0]
            if (number := self._patterns.get(key)) is None:
                number = next(self._numbers)
                event = self._event(probe, summariser.leaves(value), from_cuda or self._holds_cuda(value))
                self._recorder.write(Pattern(number, event))
                self._patterns[key] = number
            self._recorder.write((number, split[1]))
            return value
        if issubclass(type(value), NoValue):
            self._recorder.write(Doubted(probe))
        cuda = from_cuda or self._holds_cuda(value)
        if not cuda and isinstance(value, nn.Module | nn.Parameter):
            self._awaited[probe] = value
        self._write(probe, summariser.leaves(value), cuda)
        return value

    def items(self, probe: int, generator: Iterable[T]) -> Iterator[T]:
        """A generator expression has run once it is used up. It is recorded as the tuple of its items."""
        summarise = self._recorder.summariser.leaves
        leaves: list[Leaf] = []
        count, cuda = 0, False
        for item in generator:
            if len(leaves) < MAX_LEAVES:
                leaves += summarise(item, f"[{count}]")
            count, cuda = count + 1, cuda or self._holds_cuda(item)
            yield item
        self._write(probe, (*summarise(count, " length"), *leaves)[:MAX_LEAVES], cuda)

    def statement(self, probe: int, value: object = None) -> object:
        """A statement ran. If it has no value, as `batch.cuda()` may not, its receiver speaks for it."""
        if value is not None:
            return self.value(probe, value)
        receivers = self._receivers.pop((threading.get_ident(), probe), [])
        owner = receivers[-1] if receivers else None
        cuda = None if owner is None or isinstance(owner, ModuleType) else self._holds_cuda(owner)
        if cuda is False:
            self._awaited[probe] = owner
        self._write(probe, (), cuda)
        return None

    def first(self, value: Any) -> Any:
        """`value[0]`, which gave a Python number before tensors could have no dimension."""
        numeric = type(value).__module__ == "numpy" or isinstance(value, torch.Tensor)
        if numeric and getattr(value, "ndim", None) == 0:
            if place := self._recorder.places.here():
                self._write_once(Tolerated(place))
            return value.item()
        return value[0]

    def stay(self, value: Any) -> Any:
        """`value.cuda()` with no GPU, at a rewrite that is withheld. A tensor is still copied."""
        if isinstance(value, torch.Tensor):
            return value.clone()
        return value if isinstance(value, nn.Module) else value.cuda()

    def seen(self, question: int, value: T) -> T:
        """Notes the sort of value that the expression of a question has."""
        self._write_once(sight(question, value, self._recorder.summariser))
        return value

    def _write_once(self, remark: Sighting | Tolerated) -> None:
        if remark not in self._written:
            self._written.add(remark)
            self._recorder.write(remark)

    def _write(self, probe: int, leaves: tuple[Leaf, ...], cuda: bool | None) -> None:
        self._recorder.write(self._event(probe, leaves, cuda))

    def _event(self, probe: int, leaves: tuple[Leaf, ...], cuda: bool | None) -> Event:
        return Event(f"rewrite {probe}", self._recorder.places.here(), leaves, cuda)

    def _holds_cuda(self, value: object) -> bool:
        with contextlib.suppress(Exception):
            return any(self._is_cuda(part) for _, part in islice(parts(value), MAX_LEAVES))
        return False

    def _is_cuda(self, part: object) -> bool:
        if isinstance(part, torch.Tensor):
            return self._recorder.summariser.on_cuda(part)
        if isinstance(part, nn.Module):
            return part in self._moved_modules
        if isinstance(part, torch.device | str):
            return str(part).partition(":")[0] in ("cuda", "mps")
        return isinstance(part, type) and getattr(part, "is_cuda", None) is True

    def _watch_moves(self) -> None:
        """A module with no parameters, such as a loss, keeps no other trace of its move."""
        apply: Callable[..., nn.Module] = nn.Module._apply

        @functools.wraps(apply)
        def _apply(module: nn.Module, fn: Callable[[Any], Any], *args: Any, **kwargs: Any) -> nn.Module:
            result = apply(module, fn, *args, **kwargs)
            if self._moves_to_cuda(fn):
                self._moved_modules[module] = True
                self._notice_moves(module)
            return result

        nn.Module._apply = _apply  # type: ignore[assignment,method-assign]

    def _moves_to_cuda(self, convert: Callable[[Any], Any]) -> bool:
        # Only torch's own conversions are known to be harmless to try.
        own = getattr(convert, "__qualname__", "").startswith(("Module.cuda.", "Module.to.", "Module.type."))
        return own and self._is_cuda(convert(torch.zeros(0, device="cpu")))

    def _notice_moves(self, only: nn.Module | None = None) -> None:
        for probe, value in list(self._awaited.items()):
            if (only is None or value is only) and self._holds_cuda(value):
                del self._awaited[probe]
                self._recorder.write(Moved(probe))
