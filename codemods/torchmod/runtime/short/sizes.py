"""Shrinks a batch, a picture or a model's width that would make a run slow.

A model gets a tensor of 256 x 3 x 224 x 224, and the script has an option or a constant that is 256. That
number is made 4, and the run starts again. If the model still gets 256, another number is tried.
"""

import argparse
import functools
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

from ..protocol import SIZE, UNLIKELY, Retry, StandIn
from .choices import Choices
from .frames import given_to_models, is_in_model, is_users_layer
from .instrument import LITERAL, SMALLEST_SIZE

_LARGE = 100_000
_SLOW = 0.25
"""An input is large if it has more than so many elements, or its call takes more than these seconds."""
_BATCH, _SIDE = 4, 64
_HEAVY = 20_000_000
"""From so many parameters on, the models are made narrower."""
_MOST_TRIED = 8
_LOADER = f"{SIZE}loader "
_SLOW_START = 2.0


class Sizes:
    """The choice for a number is its smaller value, or None if it is to stay."""

    def __init__(self, choices: Choices) -> None:
        self._choices, self._numbers = choices, choices.numbers
        self._calls = 0
        self._latest: deque[str] = deque(maxlen=4)
        self._widths: set[str] = set()
        """The keys of the numbers that were read last, and of those that then became a layer's width."""
        self._watch_options()
        self._watch_loaders()
        if choices.is_fitting:
            self._watch_calls()
            self._watch_parameters()
            choices.advise(self._advice)

    def size(self, key: str, name: str, number: int) -> int:
        key = SIZE + key
        self._latest.append(key)
        if key not in self._numbers:
            self._numbers[key] = 0 if is_in_model(sys._getframe(1)) else number
        if (smaller := self._choices.get(key) or number) >= number:
            return number
        self._choices.announce(StandIn(f"{name} = {smaller}, in place of {number}"))
        return int(smaller)

    def _watch_options(self) -> None:
        parse: Callable[..., Any] = argparse.ArgumentParser.parse_known_args

        @functools.wraps(parse)
        def parse_known_args(parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> Any:
            options, rest = parse(parser, *args, **kwargs)
            for action in parser._actions:
                value, name = getattr(options, action.dest, None), [action.dest, *action.option_strings][-1]
                is_shrunk = SIZE + name in self._numbers and value == self._choices.get(SIZE + name)
                if type(value) is int and value > 1 and not is_shrunk:
                    setattr(options, action.dest, self.size(name, name, value))
            return options, rest

        argparse.ArgumentParser.parse_known_args = parse_known_args  # type: ignore[method-assign,assignment]

    def _watch_loaders(self) -> None:
        """One worker shows what any number would. With none, a fitting run sees its errors whole."""
        construct: Callable[..., None] = DataLoader.__init__
        names = construct.__code__.co_varnames[1 : construct.__code__.co_argcount]

        @functools.wraps(construct)
        def init(loader: Any, /, *args: Any, **given: Any) -> None:
            given |= dict(zip(names, args, strict=False))
            if type(batch := given.get("batch_size")) is int and batch >= SMALLEST_SIZE:
                given["batch_size"] = self.size(f"loader {batch}", "a loader's batch_size", batch)
            if given.get("num_workers") and not self._choices.is_fitting:
                given["num_workers"] = 1
            elif given.get("num_workers"):
                for name in ("num_workers", "prefetch_factor", "persistent_workers", "timeout"):
                    given.pop(name, None)
                given.pop("multiprocessing_context", None)
            construct(loader, **given)

        DataLoader.__init__ = init  # type: ignore[method-assign,assignment]

    def _watch_calls(self) -> None:
        call: Callable[..., Any] = nn.Module._call_impl
        thread = threading.local()

        def _call_impl(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if getattr(thread, "inside", False) or next(module.parameters(), None) is None:
                return call(module, *args, **kwargs)
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
            shape = max((tensor.shape for tensor in tensors), key=torch.Size.numel, default=torch.Size())
            self._calls += 1
            if shape.numel() > _LARGE:
                self._shrink(shape)
            thread.inside, began = True, time.process_time()
            try:
                output = call(module, *args, **kwargs)
            finally:
                thread.inside = False
            if time.process_time() - began > _SLOW:
                self._shrink(shape)
            return output

        nn.Module._call_impl = _call_impl  # type: ignore[method-assign,assignment]

    def _watch_parameters(self) -> None:
        widths: set[int] = set()
        sizes: list[int] = []

        def registered(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
            is_sized = parameter is not None and not isinstance(parameter, nn.UninitializedParameter)
            if (
                parameter is not None
                and is_sized
                and is_users_layer(sys._getframe(1), self._choices.recorder.places)
            ):
                literals = (key for key in self._latest if f":{LITERAL}" in key)
                self._widths.update(key for key in literals if self._numbers[key] in parameter.shape)
                sizes.append(parameter.numel())
                widths.update(parameter.shape)
                if sum(sizes) - sizes[-1] <= _HEAVY < sum(sizes):
                    smaller = {width: max(width // 8, 8) for width in sorted(widths) if width >= 32}
                    # What multiplies the widths, such as the 10 of WideResNet-28-10, is given to a model.
                    factors = (n for n in given_to_models(sys._getframe(1)) if 2 < n < SMALLEST_SIZE)
                    smaller |= {n: 1 for n in factors if max(parameter.shape, default=1) % n == 0}
                    self._make_smaller(smaller, f"{sum(sizes)} parameters", literals=False)

        register_module_parameter_registration_hook(registered)

    def _shrink(self, shape: torch.Size) -> None:
        """The last dimension holds features, unless the tensor holds pictures."""
        smaller: dict[int, int] = {}
        for position, size in enumerate(shape if len(shape) > 3 else shape[: max(len(shape) - 1, 1)]):
            batch = _BATCH if size > _BATCH else 2
            smaller.setdefault(size, max(size // 4, _SIDE if position > 1 else _BATCH) if position else batch)
        side = shape[-1] if len(shape) > 3 and shape[-1] == shape[-2] else 0
        self._make_smaller(smaller, f"call {self._calls}", literals=True, side=side)

    def _make_smaller(self, smaller: dict[int, int], purpose: str, *, literals: bool, side: int = 0) -> None:
        """`smaller` gives the wanted value for each size that is too large. A square's `side` is both sides.

        A number that was made smaller for this same purpose, and is still among the sizes, did nothing.
        """
        choices = self._choices
        now = {key: min(choices.get(key) or number, number) for key, number in self._numbers.items()}
        purpose = SIZE + purpose
        tried = choices.get(purpose, {})
        idle = [key for key, old in tried.items() if old in smaller and now.get(key, old) < old]
        alike = [key for key, number in now.items() if number > smaller.get(number, number)]
        alike = [key for key in alike if literals or not (f":{LITERAL}" in key or key.startswith(_LOADER))]
        alike = [key for key in alike if not literals or self._numbers[key] >= SMALLEST_SIZE]
        alike = [key for key in alike if key not in self._widths]
        # An option comes before a constant, and a loader late, as other code may count on its batch.
        order = {key: (f":{LITERAL}" in key, key.startswith(_LOADER), ":" in key) for key in alike}
        alike.sort(key=lambda key: (order[key][0], list(smaller).index(now[key]), order[key]))
        stays = {key for key in alike if key in choices and choices.get(key) is None}
        untried = [key for key in alike if key not in stays and tried.get(key) != now[key]]
        untried = untried[: max(_MOST_TRIED - len(tried), 0)]
        if untried and now[untried[0]] == side:
            untried = [key for key in untried if now[key] == side]
        elif time.process_time() < _SLOW_START:
            untried = untried[:1]
        else:  # To try them one by one would take too long.
            untried = [key for key in untried if order[key] == order[untried[0]]]
        for key in idle:
            choices.settle(key, tried[key])
        for key in untried:
            choices.settle(key, smaller[now[key]])
        if idle or untried:
            choices.settle(purpose, tried | {key: now[key] for key in untried})
            choices.restart()

    def _advice(self, error: BaseException | None) -> Iterator[Retry]:
        if error and not isinstance(error, ImportError | NameError | OSError | SyntaxError):
            smaller = [
                key for key, number in self._numbers.items() if (self._choices.get(key) or number) < number
            ]
            yield from (Retry({key: None}, UNLIKELY) for key in reversed(smaller))
