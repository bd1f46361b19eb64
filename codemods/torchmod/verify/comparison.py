"""Compares a run with a reference run, channel by channel, and finds the first difference."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..rewrite.patch import Rewrite
from ..runtime.records import MAIN, Event, Place
from .runs import Run
from .sites import code_of
from .text import is_number, same_word, words, words_without_device
from .traces import Channel, probe_of
from .values import EMULATED, LOOSE, Allowance, mismatch, narrowed, only_nans

Events = Sequence[tuple[int, Event]]
Noise = frozenset[tuple[Channel, int, int | None]]
"""Words of text (channel, message, word) that change from run to run; with no word, the whole message."""

_SUBJECTS = {
    "output": "a module's output",
    "state_dict": "a module's state_dict",
    "loss": "the loss",
    "gradients": "the list of gradients",
    "parameters": "the list of parameters after a step",
    "saved": "what is saved",
    "printed": "the printed text",
}
_TESTS_FOR_VARIABLE = re.compile(r"\btype\(.*Variable")


@dataclass(frozen=True)
class Difference:
    channel: Channel
    position: int
    """When it happened, among the events of its process."""
    place: Place | None
    description: str
    rewrite: Rewrite | None = None
    """The rewrite at which it shows."""


@dataclass(frozen=True)
class Comparison:
    difference: Difference | None
    matched: frozenset[Rewrite]
    """The rewrites that ran on both sides, and gave the same values, not all of them NaN."""


def compare(
    reference: Run,
    run: Run,
    rewrites: Sequence[Rewrite],
    *,
    noise: Noise = frozenset(),
    text: Literal["all", "shared", "none"] = "all",
) -> Comparison:
    """With `text="shared"`, a message that only one side prints is no difference."""
    comparer = _Comparer(reference, run, rewrites, noise, text)
    channels = sorted({*reference.trace.channels, *run.trace.channels})
    differences = [found for channel in channels if (found := comparer.difference(channel))]
    # What goes wrong in a loader's worker comes before what the main process makes of it.
    first = min(differences, key=lambda d: (d.channel[0] == MAIN, d.position), default=None)
    return Comparison(first, frozenset(comparer.matched))


def compare_first_values(original: Run, run: Run, rewrites: Sequence[Rewrite]) -> Difference | None:
    """Checks the fixes that the reference needed against what the original computed before it crashed."""
    firsts = {
        key: events[:1] for key, events in original.trace.channels.items() if probe_of(key[1]) is not None
    }
    start = replace(original, trace=replace(original.trace, channels=firsts))
    return compare(start, run, rewrites, text="none").difference


def find_noise(first: Run, second: Run) -> Noise:
    """The words that two runs of the same code print differently."""
    noise: set[tuple[Channel, int, int | None]] = set()
    for channel in filter(_is_text, first.trace.channels):
        pairs = zip(first.trace.channels[channel], second.trace.channels.get(channel, ()), strict=False)
        for index, ((_, one), (_, other)) in enumerate(pairs):
            old, new = words(one.leaves[0].text), words(other.leaves[0].text)
            if len(old) != len(new):
                noise.add((channel, index, None))
            else:
                noise.update((channel, index, word) for word in range(len(old)) if old[word] != new[word])
    return frozenset(noise)


def _is_text(channel: Channel) -> bool:
    return channel[1] == "printed" or channel[1].startswith("file ")


class _Comparer:
    def __init__(
        self, reference: Run, run: Run, rewrites: Sequence[Rewrite], noise: Noise, text: str
    ) -> None:
        self.reference, self.run, self.rewrites, self.noise, self.text = reference, run, rewrites, noise, text
        self.matched: set[Rewrite] = set()
        self.real = run.device == "real"
        narrowing = any(self._narrows(channel) for channel in run.trace.channels)
        tolerance = LOOSE if narrowing or self.real else EMULATED
        self.allowance = Allowance(tolerance, on_cuda=run.device != "cpu", narrowing=narrowing)

    def difference(self, channel: Channel) -> Difference | None:
        old, new = self._events(self.reference, channel), self._events(self.run, channel)
        if rewrite := self._rewrite(channel):
            return self._at_rewrite(channel, rewrite, old, new)
        if _is_text(channel):
            return self._in_text(channel, old, new)
        subject = _SUBJECTS[channel[1]]
        for (_, expected), (position, actual) in zip(old, new, strict=False):
            if found := mismatch(expected.leaves, actual.leaves, self.allowance):
                return Difference(channel, position, actual.place, f"{subject} differs: {found}")
        if self._uneven(channel, len(old), len(new)):
            position, event = new[len(old)] if len(new) > len(old) else (1 << 62, None)
            description = f"{subject} is computed {len(new)} times, not {len(old)}"
            return Difference(channel, position, event.place if event else None, description)
        return None

    def _events(self, run: Run, channel: Channel) -> Events:
        events = run.trace.channels.get(channel, [])
        if self.real and channel[0] == MAIN and (steps := run.trace.channels.get((MAIN, "parameters"))):
            # Training amplifies rounding: Adam turns a gradient of pure noise into a full step.
            return [(position, event) for position, event in events if position < steps[0][0]]
        return events

    def _uneven(self, channel: Channel, old: int, new: int) -> bool:
        """Whether one side lacks events for a reason other than having been stopped."""
        shorter = self.reference if old < new else self.run
        # A loader's workers fetch ahead, and are stopped wherever they have got to.
        return old != new and shorter.trace.complete and channel[0] == MAIN

    def _rewrite(self, channel: Channel) -> Rewrite | None:
        probe = probe_of(channel[1])
        return None if probe is None else self.rewrites[probe]

    def _narrows(self, channel: Channel) -> bool:
        rewrite = self._rewrite(channel)
        if rewrite is None or not (rewrite.repairs or rewrite.effect):
            return False
        pairs = zip(self._events(self.reference, channel), self._events(self.run, channel), strict=False)
        return any(narrowed(old.leaves, new.leaves) for (_, old), (_, new) in pairs)

    def _at_rewrite(self, channel: Channel, rewrite: Rewrite, old: Events, new: Events) -> Difference | None:
        """A folded guard runs more often than before, so the shorter side need only recur in the longer."""
        if not old or not new:
            return None
        allowance = self._allowance_at(rewrite)
        stopped = channel[0] != MAIN or not (self.reference.trace.complete and self.run.trace.complete)
        found: Difference | None = None
        i = j = 0
        while i < len(old) and j < len(new):
            expected, (position, actual) = old[i][1], new[j]
            problem = (
                expected.leaves and actual.leaves and mismatch(expected.leaves, actual.leaves, allowance)
            )
            if not problem:
                if not only_nans(actual.leaves):
                    self.matched.add(rewrite)
                i, j, found = i + 1, j + 1, None
                continue
            description = f"the value of the {rewrite.finding.rule} rewrite differs: {problem}"
            found = found or Difference(channel, position, actual.place, description, rewrite)
            spare = (len(new) - j) - (len(old) - i)
            if spare == 0 or stopped:
                break
            i, j = (i + 1, j) if spare < 0 else (i, j + 1)
        return found

    def _allowance_at(self, rewrite: Rewrite) -> Allowance:
        before, after = code_of(rewrite, self.run.patch)
        converts = after.count(".cpu()") > before.count(".cpu()") and "cuda" not in before
        return replace(
            self.allowance,
            at_rewrite=True,
            to_host=converts and bool(self.reference.trace.tolerated),
            flags=bool(_TESTS_FOR_VARIABLE.search(before))
            or (rewrite.on_device and self.run.device == "cpu"),
        )

    def _in_text(self, channel: Channel, old: Events, new: Events) -> Difference | None:
        is_file = channel[1] != "printed"
        # A file's name may hold the time, and a GPU's rounding shows in pixels and decides comparisons.
        if self.text == "none" or self.real or (is_file and not (old and new)):
            return None
        subject = f"the file {os.path.basename(channel[1])}" if is_file else _SUBJECTS["printed"]
        expected, actual = list(self._messages(old)), list(self._messages(new))
        if self.text == "shared":
            shared = {_wording(m[2]) for m in expected} & {_wording(m[2]) for m in actual}
            expected, actual = ([m for m in side if _wording(m[2]) in shared] for side in (expected, actual))
        for (index, (_, was), before), (_, (position, event), after) in zip(expected, actual, strict=False):
            if not self._same_message(channel, index, before, after, words(was.leaves[0].text)):
                description = f"{subject} differs: {_quote(event)}, not {_quote(was)}"
                return Difference(channel, position, event.place, description)
        if not self._uneven(channel, len(expected), len(actual)) or self.text == "shared":
            return None
        if len(actual) < len(expected):
            return Difference(
                channel, 1 << 62, None, f"{subject} lacks {_quote(expected[len(actual)][1][1])}"
            )
        position, event = actual[len(expected)][1]
        return Difference(channel, position, event.place, f"{subject} gains {_quote(event)}")

    def _messages(self, events: Events) -> Iterator[tuple[int, tuple[int, Event], list[str]]]:
        for index, (position, event) in enumerate(events):
            text = event.leaves[0].text
            kept = words(text) if self.allowance.on_cuda else words_without_device(text, bool(event.cuda))
            if kept:
                yield index, (position, event), kept

    def _same_message(
        self, channel: Channel, index: int, old: list[str], new: list[str], whole: list[str]
    ) -> bool:
        if (channel, index, None) in self.noise:
            return True
        noisy = {word for number, word in enumerate(whole) if (channel, index, number) in self.noise}
        return len(old) == len(new) and all(
            a in noisy or same_word(a, b, self.allowance.tolerance) for a, b in zip(old, new, strict=True)
        )


def _wording(message: list[str]) -> tuple[str, ...]:
    return tuple("" if is_number(word) else word for word in message)


def _quote(event: Event) -> str:
    text = " ".join(event.leaves[0].text.split())
    return repr(text if len(text) <= 100 else text[:97] + "...")
