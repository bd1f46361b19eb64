"""Compares what two runs print, or write to one file, message by message."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from torchmod.runtime.protocol import Event
from torchmod.verify.execution.traces import Channel, Events, Trace
from .text import is_number, same_text, words, words_without_device
from .values import Allowance

Strictness = Literal["all", "shared", "none"]
"""With `shared`, a message that only one side puts out is no difference."""

NoisyWords = Mapping[int, frozenset[str] | None]
"""For the n-th message, the words that change from run to run; None if it all does."""
Noise = Mapping[Channel, NoisyWords]


@dataclass(frozen=True)
class Message:
    number: int
    position: int
    event: Event
    words: list[str]

    def __str__(self) -> str:
        text = " ".join(_text(self.event).split())
        return repr(text if len(text) <= 100 else text[:97] + "...")


def is_text(channel: Channel) -> bool:
    return channel[1] == "printed" or channel[1].startswith("file ")


def find_noise(first: Trace, second: Trace) -> Noise:
    """Compares two runs of the same code."""
    noise: dict[Channel, dict[int, frozenset[str] | None]] = {}
    for channel in filter(is_text, first.channels):
        pairs = zip(first.channels[channel], second.channels.get(channel, ()), strict=False)
        for number, ((_, one), (_, other)) in enumerate(pairs):
            if _text(one) != _text(other) and (old := words(_text(one))) != (new := words(_text(other))):
                changed = frozenset(a for a, b in zip(old, new, strict=False) if a != b)
                noise.setdefault(channel, {})[number] = changed if len(old) == len(new) else None
    return noise


def first_unlike(
    old: Events, new: Events, noise: NoisyWords, allowance: Allowance, strictness: Strictness
) -> tuple[Message | None, Message | None]:
    """The first messages that differ. One is None if its side has run out; both, if the sides agree."""
    start = 0
    while start < min(len(old), len(new)) and _text(old[start][1]) == _text(new[start][1]):
        start += 1
    expected, actual = (list(_messages(events, start, not allowance.on_cuda)) for events in (old, new))
    if strictness == "shared":
        shared = set(map(_wording, expected)) & set(map(_wording, actual))
        expected, actual = ([m for m in side if _wording(m) in shared] for side in (expected, actual))
    for before, after in zip(expected, actual, strict=False):
        noisy = noise.get(before.number, frozenset())
        if noisy is not None and not same_text(before.words, after.words, allowance.tolerance, noisy):
            return before, after
    if strictness == "shared" or len(expected) == len(actual):
        return None, None
    return (expected[len(actual)], None) if len(expected) > len(actual) else (None, actual[len(expected)])


def _messages(events: Events, start: int, across_devices: bool) -> Iterator[Message]:
    for number, (position, event) in enumerate(events[start:], start):
        kept = words_without_device(_text(event), bool(event.cuda)) if across_devices else words(_text(event))
        if event.cuda:  # `print(x.is_cuda)` changes when a stray tensor is moved.
            kept = [word for word in kept if word not in ("True", "False")]
        if kept:
            yield Message(number, position, event, kept)


def _wording(message: Message) -> tuple[str, ...]:
    return tuple("" if is_number(word) else word for word in message.words)


def _text(event: Event) -> str:
    return event.leaves[0].text
