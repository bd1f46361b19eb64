"""Compares a run with a reference run, channel by channel, and finds the first difference."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torchmod.fixes import Change
from torchmod.rewrite.patch import Rewrite
from torchmod.runtime.protocol import MAIN, Event, Place, Tolerated
from torchmod.verify.execution.runs import Run
from torchmod.verify.execution.traces import Channel, Events
from .allowances import allowance_at
from .logged_source import without_copies, without_held_copies
from .messages import is_text, unlike_messages
from .noise import Noise, without_noise
from .values import EMULATED, LOOSE, Allowance, mismatch, narrowed, only_nans

_SUBJECTS = {
    "output": "a module's output",
    "state_dict": "a module's state_dict",
    "loss": "the loss",
    "gradients": "the list of gradients",
    "parameters": "the list of parameters after a step",
    "saved": "what is saved",
}
_AT_THE_END = sys.maxsize
_OF_TRAINING = ("state_dict", "loss", "gradients", "parameters")


@dataclass(frozen=True)
class Difference:
    channel: Channel
    position: int
    """When it happened, among the events of its process."""
    place: Place | None
    description: str
    rewrite: Rewrite | None = None
    """The rewrite at which it shows."""
    weak: bool = False
    """Only the words of a text differ, or a message is missing. That alone blames no rewrite."""


def compare_first_values(original: Run, run: Run, *, no_grad: bool = False) -> Difference | None:
    """Checks the fixes that the reference needed against what the original computed before it crashed."""
    channels = original.trace.channels.items()
    firsts = {channel: events[:1] for channel, events in channels if run.rewrite_at(channel)}
    return Comparison(original.with_channels(firsts), run, no_grad=no_grad).difference


def compare_parameters(original: Run, run: Run) -> Difference | None:
    """A fix that makes a layer train may change what follows, but not its dtype, shape or `requires_grad`.

    The numbers may differ: registering one layer changes how many draws its model's initialisation takes.
    """
    trained = {
        channel
        for channel, events in original.trace.channels.items()
        if (rewrite := run.rewrite_at(channel)) and rewrite in run.patch.rewrites
        if any(leaf.grad for leaf in events[0][1].leaves) and Change.REGISTERS in rewrite.may_change
    }

    def outlines(side: Run) -> Run:
        channels = side.trace.channels.items()
        return side.with_channels({key: _outline(events) for key, events in channels if key in trained})

    found = Comparison(outlines(original), outlines(run)).difference
    return found if found and found.rewrite else None


def without_tests(run: Run) -> Run:
    """For comparing devices. That a rewritten `is_available()` is false on one of them is no other result."""

    def is_test(channel: Channel, events: Events) -> bool:
        kinds = {leaf.kind for _, event in events for leaf in event.leaves}
        return kinds == {"flag"} and run.rewrite_at(channel) is not None

    channels = run.trace.channels.items()
    return run.with_channels({key: events for key, events in channels if not is_test(key, events)})


def _outline(events: Events) -> Events:
    """The first event, without the numbers of its tensors. One on the CPU may yet go to any GPU."""
    position, event = events[0]
    leaves = tuple(
        leaf._replace(numbers=(), nans=0, device=leaf.device.replace("cpu", ""), blank=False)
        if leaf.kind == "tensor"
        else leaf
        for leaf in event.leaves
    )
    return [(position, event._replace(leaves=leaves))]


@dataclass
class Comparison:
    """Where a run first differs from a reference run. It runs nothing itself.

    A run records events on channels: "loss", "gradients", "printed", one for each rewrite, and so on. The
    events of each channel are compared in order, and the mismatch that happened first is the `difference`:

        channel      reference        run
        rewrite 0    float32 (4, 3)   float64 (4, 3)   <- the difference
        loss         0.31             0.35                 a later one, which follows from it

    Text is weak evidence, since programs print their settings and their surroundings. It makes a `difference`
    only where a number changes in a message that keeps its words. Any other change makes it `reworded`.
    """

    reference: Run
    run: Run
    no_grad: bool = False
    """A value that is no part of training may have lost its gradient."""
    noise: Noise = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.matched: set[Rewrite] = set()
        """The rewrites that ran on both sides, and gave the same values, not all of them NaN."""
        self.real = self.run.device.startswith("real")
        narrowing = any(self._narrows(channel) for channel in self.run.trace.channels)
        tolerance = LOOSE if narrowing or self.real else EMULATED
        on_cuda = self.run.device in ("emulated", "reference", "real", "real-reference")
        self.allowance = Allowance(tolerance, on_cuda, narrowing, no_grad=self.no_grad)
        added = set(self.run.patch.rewrites) - set(self.reference.patch.rewrites)
        self._changes = [
            (channel[0], events[0][0], rewrite.may_change)
            for channel, events in self.run.trace.channels.items()
            if events and (rewrite := self.run.rewrite_at(channel)) and rewrite in added
            if rewrite.may_change & (Change.SHAPE | Change.DTYPE)
        ]
        """The process and the position at which each declared change of a shape or a dtype first ran."""
        # What goes wrong in a loader's worker comes before what the main process makes of it.
        found = sorted(self._differences(), key=lambda one: (one.channel[0] == MAIN, one.position))
        self.difference = next((one for one in found if not one.weak), None)
        self.reworded = next((one for one in found if one.weak), None)
        self.matched -= {one.rewrite for one in found}

    def _differences(self) -> Iterator[Difference]:
        old, new = self.reference.trace, self.run.trace
        for channel in sorted({*old.channels, *new.channels}):
            if is_text(channel):
                yield from self._in_text(channel)
            elif difference := self._in_channel(channel):
                yield difference
        if old.complete and new.complete and new.ending.used_cuda and not old.ending.used_cuda:
            description = "the GPU is used, although the original never used it"
            yield Difference((MAIN, "device"), _AT_THE_END, None, description)

    def _in_channel(self, channel: Channel) -> Difference | None:
        old, new = self._events(self.reference, channel), self._events(self.run, channel)
        if rewrite := self.run.rewrite_at(channel):
            return self._at_rewrite(channel, rewrite, old, new)
        subject = _SUBJECTS[channel[1]]
        allowance = replace(self.allowance, no_grad=False) if channel[1] in _OF_TRAINING else self.allowance
        for (_, expected), (position, actual) in zip(old, new, strict=False):
            if found := self._mismatch(expected, actual, allowance):
                return Difference(channel, position, actual.place, f"{subject} differs: {found}")
        description = f"{subject} is computed {len(new)} times, not {len(old)}"
        if len(new) > len(old) and self._should_have_more(self.reference, channel):
            position, event = new[len(old)]
            return Difference(channel, position, event.place, description)
        if len(new) < len(old) and self._should_have_more(self.run, channel):
            return Difference(channel, _AT_THE_END, None, description)
        return None

    def _mismatch(self, expected: Event, actual: Event, allowance: Allowance) -> str | None:
        if mismatch(expected.leaves, actual.leaves, allowance) is None:
            return None
        old = without_held_copies(expected.leaves, self.reference.patch)
        return mismatch(old, without_held_copies(actual.leaves, self.run.patch), allowance)

    def _events(self, run: Run, channel: Channel) -> Events:
        events = run.trace.channels.get(channel, [])
        if channel in self.noise and not is_text(channel):
            events = without_noise(events, self.noise[channel])
        is_program = channel[0] in run.trace.programs
        if self.real and is_program and (steps := run.trace.channels.get((channel[0], "parameters"))):
            # Training amplifies rounding: Adam turns a gradient of pure noise into a full step.
            return [(position, event) for position, event in events if position < steps[0][0]]
        return events

    def _should_have_more(self, shorter: Run, channel: Channel) -> bool:
        """Whether a side that lacks events lacks them for a reason other than having been stopped."""
        # A loader's workers fetch ahead, and are stopped wherever they have got to.
        return shorter.trace.complete and channel[0] in shorter.trace.programs

    def _narrows(self, channel: Channel) -> bool:
        rewrite = self.run.rewrite_at(channel)
        if rewrite is None or not (rewrite.repairs or rewrite.effect):
            return False
        pairs = zip(self._events(self.reference, channel), self._events(self.run, channel), strict=False)
        return any(narrowed(old.leaves, new.leaves) for (_, old), (_, new) in pairs)

    def _at_rewrite(self, channel: Channel, rewrite: Rewrite, old: Events, new: Events) -> Difference | None:
        """A folded guard runs more often than before, so the shorter side need only recur in the longer."""
        if not old or not new:
            return None
        tolerated = bool(self.reference.trace.all(Tolerated))
        allowance = allowance_at(rewrite, self.run.patch, self.allowance, tolerated=tolerated)
        stopped = not all(self._should_have_more(side, channel) for side in (self.reference, self.run))
        found: Difference | None = None
        i = j = 0
        while i < len(old) and j < len(new):
            expected, (position, actual) = old[i][1], new[j]
            has_values = expected.leaves and actual.leaves
            problem = self._mismatch(expected, actual, allowance) if has_values else None
            if problem is None and not only_nans(actual.leaves):
                self.matched.add(rewrite)
            if problem is None or not self._mismatch(
                expected, actual, self._after(channel, position, allowance)
            ):
                i, j, found = i + 1, j + 1, None
                continue
            description = f"the value of the {rewrite.finding.rule} rewrite differs: {problem}"
            found = found or Difference(channel, position, actual.place, description, rewrite)
            spare = (len(new) - j) - (len(old) - i)
            if spare == 0 or stopped:
                break
            if spare < 0:  # Skip an event of the longer side.
                i += 1
            else:
                j += 1
        return found

    def _after(self, channel: Channel, position: int, allowance: Allowance) -> Allowance:
        """What follows a declared change may have its shape or dtype too, and then gets no verdict."""
        earlier = [change for process, at, change in self._changes if process != channel[0] or at < position]
        return replace(
            allowance,
            reshaped=allowance.reshaped or any(Change.SHAPE in change for change in earlier),
            follows_cast=any(Change.DTYPE in change for change in earlier),
        )

    def _in_text(self, channel: Channel) -> Iterator[Difference]:
        old, new = self._events(self.reference, channel), self._events(self.run, channel)
        is_file = channel[1] != "printed"
        # A file's name may hold the time, and a GPU's rounding shows in pixels and in counts.
        if self.real or (is_file and not (old and new)):
            return
        subject = f"the file {os.path.basename(channel[1])}" if is_file else "the printed text"
        old, new = without_copies(old, self.reference.patch), without_copies(new, self.run.patch)
        for before, after, weak in unlike_messages(old, new, self.noise.get(channel, {}), self.allowance):
            if after and (before or self._should_have_more(self.reference, channel)):
                change = f"differs: {after}, not {before}" if before else f"gains {after}"
                yield Difference(channel, after.position, after.event.place, f"{subject} {change}", weak=weak)
            elif before and self._should_have_more(self.run, channel):
                yield Difference(channel, _AT_THE_END, None, f"{subject} lacks {before}", weak=weak)
