"""Finds a project's commands, and keeps those whose short runs reach a rewrite that no other does."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Absent, Saved, TooLarge
from torchmod.verify.execution.crashes import describe_crash, last_words
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.probe_sites import original_lines
from torchmod.verify.execution.runs import OutOfTime, Runner
from torchmod.verify.finding.commands import Command, Commands, Line, Outcome
from torchmod.verify.results import Fixture
from torchmod.verify.verdicts.replanning import Planning
from torchmod.verify.verdicts.trial import NO_TIME, stand_ins
from .fitting import Fit, first_try, fit

_RUNS, _RUNS_FOR_A_REPAIR, _MOST_RUNS = 5, 3, 18
"""Verifying a script takes about as long as so many of its fitting runs."""
_SHARE, _SHARE_OF_ONE = 0.7, 0.3
"""Of the budget, fitting takes no more than the first; once a script trains, another gets the second."""
_MOST_WAYS = 6


class ScriptSearch:
    """Making one does the runs. `planning` learns the repairs that they lead to."""

    def __init__(
        self, runner: Runner, planning: Planning, commands: Commands, parse: Callable[[str], FixtureSpec]
    ) -> None:
        self.kept: list[FixtureSpec] = []
        self.skipped: list[Fixture] = []
        self.ran_out_of_time = False
        self._planning, self._commands, self._parse = planning, commands, parse
        self._tried: list[Outcome] = []
        self._running: list[Command] = []
        self._reached: set[Line] = set()
        self._shown = (False, False, False)
        """The best that a kept script does: whether it trains, gets to its end, and uses the GPU."""
        self._costs: dict[FixtureSpec, float] = {}
        """The seconds of runs that verifying each kept script will take."""
        self._prepared: set[FixtureSpec] = set()
        """Their lane holds what the first script of their command has made."""
        self._runner, self._budget = runner, runner.deadline - time.monotonic()
        runner.lanes.in_all(self._work)
        runner.lanes.share(self._costs, self._prepared)

    def _latest_start(self, *more: float) -> float:
        """Of the runs that verify the kept scripts. Those of one script follow each other."""
        costs = [*self._costs.values(), *more]
        return self._runner.deadline - max([sum(costs) / self._runner.lanes.count, *costs])

    def _work(self) -> None:
        while True:
            unreached = set(map(line_of, _probed(self._planning.current))) - self._reached
            command = self._commands.next(unreached, self._tried, self._running)
            # What does not train may need what training saves.
            if command and (command.trains or not any(other.trains for other in self._running)):
                if time.monotonic() >= self._deadline():
                    self.ran_out_of_time = True
                    return
                self._running.append(command)
                try:
                    self._try(command)
                finally:
                    self._running.remove(command)
            elif self._running:
                running = list(self._running)
                self._runner.lanes.wait_for(lambda: self._running != running)  # noqa: B023
            else:
                return

    def _deadline(self) -> float:
        """For the fitting of a script that starts now."""
        end = min(self._latest_start(), self._runner.deadline - self._budget * (1 - _SHARE))
        return min(end, time.monotonic() + self._budget * _SHARE_OF_ONE) if all(self._shown[:2]) else end

    def _try(self, first: Command) -> None:
        """Tries the other ways to start it too, for as long as one gets further."""
        planning, runner = self._planning.copy(), replace(self._runner, deadline=self._deadline())
        best: tuple[Fit, Outcome] | None = None
        ways, seen = [first], {first.text}
        missing: tuple[Path, ...] = ()
        try:
            while ways:
                command = ways.pop(0)
                start = first_try(
                    runner, replace(self._parse(command.text), is_found=True), planning, self.kept
                )
                is_longer = len(command.launches) > len(first.launches)
                if is_longer and missing and missing == _outcome(command, start).missing:
                    continue  # What ran before it did not make its files after all.
                missing = missing or _outcome(command, start).missing
                if makers := self._with_makers(command, start, seen):
                    ways[:0] = [*makers, command]
                    seen.update(way.text for way in makers)
                    continue
                new = fit(runner, start, planning)
                if is_longer and ways and missing and set(missing) <= set(_outcome(command, new).missing):
                    continue
                if best is None or _merit(new) > _merit(best[0]):
                    best = new, _outcome(command, new)
                    others = [way for way in self._commands.alternatives(best[1]) if way.text not in seen]
                    if new.run.trace.has_guessed_data:  # It lacks data, and not what training saves.
                        others = [way for way in others if not any(w.reach.trains for w in way.launches[:-1])]
                    others = others[: max(_MOST_WAYS - len(seen), 0)]
                    ways = [] if best[1].ran and best[1].steps else [*others, *ways]
                    seen.update(way.text for way in others)
        except OutOfTime:
            self.ran_out_of_time = True
        if best is None:
            self.skipped.append(Fixture(first.text, "skipped", NO_TIME, kind=first.kind))
            self._tried.append(Outcome(first, False, 0, "timeout"))
        else:
            if best[1].command != first:  # It has been tried, but nothing is to be built on it.
                self._tried.append(replace(best[1], command=replace(first, launches=())))
            self._tried.append(best[1])
            self._decide(*best, planning)

    def _with_makers(self, command: Command, start: Fit, seen: Collection[str]) -> list[Command]:
        """Data that a script of the project's makes is better than a stand-in, and is tried first."""
        trace = start.run.trace
        lacks_data = trace.all(Absent) and (trace.has_guessed_data or not trace.survived)
        if not lacks_data or len(command.launches) > 1 or len(seen) >= _MOST_WAYS:
            return []
        ways = self._commands.alternatives(_outcome(command, start))
        makers = [way for way in ways if len(way.launches) > 1 and not way.launches[0].reach.trains]
        return [way for way in makers[:1] if way.text not in seen]

    def _decide(self, best: Fit, outcome: Outcome, planning: Planning) -> None:
        """What a script did before a crash is evidence too, and the crash may be a rewrite's doing."""
        trace = best.run.trace
        adds = bool(outcome.reached - self._reached and trace.work)
        shown = (outcome.steps > 0, outcome.ran, outcome.ran and outcome.used_cuda)
        is_useful = (adds or shown > self._shown) and trace.ending.how != "timeout"
        cost = trace.seconds * _runs_to_verify(best, outcome)
        if is_useful and self.kept and shown <= self._shown and time.monotonic() > self._latest_start(cost):
            self.skipped.append(Fixture(best.fixture.name, "skipped", NO_TIME, kind=outcome.command.kind))
        elif is_useful or best.is_worse_than_original:
            self._shown = max(self._shown, shown)
            self.kept.append(best.fixture)
            self._reached |= outcome.reached
            self._costs[best.fixture] = cost
            if len(outcome.command.launches) > 1:
                self._prepared.add(best.fixture)
            self._planning.merge(planning)
        elif not outcome.ran:
            reason = f"it ended without doing any tensor work{last_words(best.run)}"
            if trace.ending.how == "timeout" and not trace.all(TooLarge):
                reason = f"even cut short, it did not finish within {trace.seconds:.0f} s"
            elif not trace.survived:
                reason = f"it {describe_crash(self._runner, best.run)}"
            name, made = best.fixture.name, stand_ins(trace)
            self.skipped.append(Fixture(name, "skipped", reason, kind=outcome.command.kind, stand_ins=made))


def line_of(rewrite: Rewrite) -> Line:
    return rewrite.finding.path, rewrite.span.line


def _probed(patch: Patch) -> Iterator[Rewrite]:
    """A deletion leaves no code that a run could be seen to reach."""
    return (rewrite for file in patch.files for rewrite, span in file.spans.items() if span)


def _runs_to_verify(fit: Fit, outcome: Outcome) -> int:
    """The search for the reference is what takes many. It seldom repeats the first script of a chain."""
    doubtful = {rewrite.group for rewrite in fit.run.reached if rewrite.repairs or rewrite.effect}
    most = _MOST_RUNS // len(outcome.command.launches[:2])
    return min(_RUNS + _RUNS_FOR_A_REPAIR * len(doubtful), most)


def _merit(fit: Fit) -> tuple[int, ...]:
    work, covered, survived = fit.progress
    return work, survived and work > 0, covered


def _outcome(command: Command, fit: Fit) -> Outcome:
    run, trace = fit.run, fit.run.trace
    crash = trace.ending.crash
    place = original_lines(crash.place, run.patch)[0] if crash and crash.place else None
    return Outcome(
        command,
        ran=trace.survived and trace.work > 0,
        steps=trace.steps,
        error="timeout" if trace.ending.how == "timeout" else trace.error_text,
        place=place and (Path(place[0]), place[1]),
        missing=tuple(dict.fromkeys(Path(absent.path) for absent in trace.all(Absent))),
        saved=tuple(dict.fromkeys(Path(saved.path) for saved in trace.all(Saved))),
        reached=frozenset(line_of(rewrite) for rewrite in run.reached),
        used_cuda=trace.used_cuda,
    )
