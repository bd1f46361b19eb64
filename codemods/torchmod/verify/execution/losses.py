"""The losses that runs recorded, for a plot."""

import math
from collections import defaultdict
from collections.abc import Iterable

from torchmod.runtime.protocol import Place
from torchmod.verify.results import Losses
from .runs import Run, Runner


def losses_of(runner: Runner, runs: Iterable[Run]) -> Losses:
    """A GAN has two losses, so each `backward()` has its own. Of several processes, the first one counts."""
    losses: defaultdict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
    for run in runs:
        by_place: defaultdict[Place | None, list[float]] = defaultdict(list)
        for _, event in next(
            (events for (_, name), events in run.trace.channels.items() if name == "loss"), ()
        ):
            if (
                len(event.leaves) == 1
                and len((leaf := event.leaves[0]).numbers) == math.prod(leaf.shape) == 1
            ):
                by_place[event.place].append(math.nan if leaf.nans else leaf.numbers[0])
        for place, values in by_place.items():
            losses[runner.at(place, run.patch).removeprefix(" at ")][run.device] = tuple(values)
    return dict(losses)
