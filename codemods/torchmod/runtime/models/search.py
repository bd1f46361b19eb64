"""Searches for arguments and inputs with which a model runs, by changing one value at a time.

A guess that gets further through the user's code replaces the one that it came from.
"""

import heapq
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count

from .attempts import Attempt, Bench, Line, TooHeavy
from .changes import alternatives, answers, starting_states
from .definitions import SMALL
from .effects import Refused
from .exercise import STAGES
from .first_guesses import Knowledge
from .stand_ins import Missing
from .terms import NOT_LITERAL, KeyPath, Term, Writer, code, tensor

ATTEMPTS = 400
"""For each first guess."""
SECONDS = 10.0
"""Of CPU time for one class, after which no new attempt begins."""
_ATTEMPTS_AFTER_A_CALL = 25
_ATTEMPTS_ANYHOW = 4
_VARIATIONS = 60
_TURN_CUDA_ON = ("0", "[0]", "device", "True")


class Search:
    """A best-first search over guesses for one class.

    For `Net(hidden)`, whose `forward(x)` starts with `nn.Linear(784, hidden)`:

        Net(hidden=4), x of shape (4, 4)      mat1 and mat2 shapes cannot be multiplied (4x4 and 784x4)
        Net(hidden=4), x of shape (4, 784)    runs

    `furthest` finds a guess that runs, `workable_stages` drops the stages that the code fails even so, and
    `widest` and `without_cuda` then flip the model's own switches for the GPU runs and for the CPU run.
    """

    def __init__(
        self, bench: Bench, writer: Writer, knowledge: Knowledge, rewritten: Collection[Line], seconds: float
    ) -> None:
        self._bench, self._writer, self._knowledge, self._rewritten = bench, writer, knowledge, rewritten
        self._tried: set[Term] = set()
        self._seconds, self._deadline = seconds, 0.0

    def furthest(self) -> Attempt:
        best: Attempt | None = None
        for knowledge, start in self._starts():
            found = self._climb(knowledge, start)
            best = found if best is None or found.progress > best.progress else best
            if best.called:
                break
        assert best is not None
        return best

    def workable_stages(self, attempt: Attempt) -> tuple[Attempt, tuple[str, ...]]:
        """Leaves out what the code fails at even so, such as a second `backward` through a kept state."""
        stages: tuple[str, ...] = STAGES
        while attempt.error and attempt.called:
            failed = attempt.stages_done
            instead = ("forward",) if stages[failed] == "train" else ()
            stages = (*stages[:failed], *instead, *stages[failed + 1 :])
            attempt = self._try(attempt.guess, stages)
        return attempt, stages

    def widest(self, attempt: Attempt, stages: Sequence[str]) -> Attempt:
        """Turns on the switches that lead to more rewrites, and those that the model needs on CUDA."""
        files = {file for file, _ in attempt.lines}
        wanted = {line for line in self._rewritten if line[0] in files}

        def is_wider(new: Attempt, old: Attempt) -> bool:
            new_reach, old_reach = ((len(one.lines & wanted), one.cuda_lines) for one in (new, old))
            # Fewer mismatches count only if no code was left out for it: that would hide a stray tensor.
            return new_reach > old_reach or (new.lines >= old.lines and new.mismatches < old.mismatches)

        if attempt.mismatches or wanted - attempt.lines:
            return self._vary(attempt, stages, _switched_on, is_wider)
        return attempt

    def without_cuda(self, attempt: Attempt, stages: Sequence[str]) -> Attempt:
        if not attempt.cuda_lines:
            return attempt

        def is_off(new: Attempt, old: Attempt) -> bool:
            # Tensors that stay on the CPU clash with the model, which is still on CUDA here.
            clashes = new.lines == old.lines and new.mismatches > old.mismatches
            return new.cuda_lines < old.cuda_lines or clashes

        return self._vary(attempt, stages, _switched_off, is_off)

    def _starts(self) -> Iterator[tuple[Knowledge, Attempt]]:
        """The first has half the time, the second a quarter, and so on."""
        seconds = self._seconds
        for knowledge, guess in self._knowledge.first_guesses(self._writer.name):
            if guess in self._tried:
                continue
            seconds /= 2
            self._tried.add(guess)
            start = self._bench.attempt(self._writer, guess, if_light=True)
            if heavy := isinstance(start.error, TooHeavy):
                self._deadline = time.process_time() + seconds
                yield knowledge, self._try(_lightened(guess))
            self._deadline = time.process_time() + seconds
            yield knowledge, self._try(guess) if heavy else start

    def _climb(self, knowledge: Knowledge, start: Attempt) -> Attempt:
        """The queue holds the attempts worth changing, furthest first, each with its untried changes."""
        best, order, errors = start, count(), {_symptom(start)}
        queue: list[tuple[tuple[int, ...], int, Attempt, Iterator[tuple[bool, Term]]]] = []

        def keep(attempt: Attempt, at_least: tuple[int, ...], *, first: bool) -> None:
            changes = chain(
                ((True, guess) for guess in answers(attempt, knowledge)),
                ((False, guess) for guess in alternatives(attempt, knowledge)),
            )
            rank = tuple(-number for number in max(attempt.progress, at_least))
            heapq.heappush(queue, (rank, -next(order) if first else next(order), attempt, changes))

        keep(start, (), first=True)
        left = _ATTEMPTS_AFTER_A_CALL if start.called else ATTEMPTS
        while queue and best.error and left and not (self._is_late() and left < ATTEMPTS - _ATTEMPTS_ANYHOW):
            rank, _, parent, changes = queue[0]
            asked, guess = next(((a, g) for a, g in changes if g not in self._tried), (False, None))
            if guess is None:
                heapq.heappop(queue)
                continue
            attempt = self._try(guess)
            left = min(left - 1, _ATTEMPTS_AFTER_A_CALL if attempt.called else left)
            # Another error at the same place may be a step forward. The same error after a detour is none.
            # Another branch, or a method that readies the model, may fail early and still be the way.
            is_new_code = attempt.frames and attempt.frames[0] not in {*parent.lines, *parent.frames}
            is_promising = (asked and is_new_code) or attempt.progress >= parent.progress
            if is_promising and _symptom(attempt) not in errors:
                errors.add(_symptom(attempt))
                parent_progress = tuple(-number for number in rank)
                keep(attempt, parent_progress, first=asked or attempt.progress > parent.progress)
                if attempt.progress > best.progress:
                    best = attempt
                    # A search that is getting somewhere gets more time.
                    self._deadline = max(self._deadline, time.process_time() + self._seconds / 4)
            best = best if attempt.error else attempt
            if isinstance(best.error, Missing | Refused | NameError):
                left = min(left, _ATTEMPTS_AFTER_A_CALL)  # Only a switch could lead around these.
        return best

    def _vary(
        self,
        best: Attempt,
        stages: Sequence[str],
        values: Callable[[KeyPath, Term, Attempt], Iterator[Term]],
        is_better: Callable[[Attempt, Attempt], bool],
    ) -> Attempt:
        self._deadline = time.process_time() + SECONDS / 4
        slots = [(keys, term) for keys, term in best.guess.walk() if len(keys) > 1]
        options = [(keys, new) for keys, term in slots for new in values(keys, term, best)]
        # A mismatch that a switch would have avoided must not fail the model, so these come first.
        options.sort(key=lambda option: option[1].text not in _TURN_CUDA_ON)
        for keys, new in options[:_VARIATIONS]:
            if self._is_late() and not (best.mismatches and new.text in _TURN_CUDA_ON):
                break
            attempt = self._try(best.guess.put(keys, new), stages)
            best = attempt if not attempt.error and is_better(attempt, best) else best
        return best

    def _try(self, guess: Term, stages: Sequence[str] = STAGES) -> Attempt:
        self._tried.add(guess)
        return self._bench.attempt(self._writer, guess, stages)

    def _is_late(self) -> bool:
        return time.process_time() > self._deadline


def _lightened(guess: Term) -> Term:
    for keys, term in guess.walk():
        if keys[0] == "build" and term.kind == "code" and type(term.literal) is int and term.literal > 2:
            guess = guess.put(keys, code(2))
    return guess


def _symptom(attempt: Attempt) -> object:
    return (attempt.progress[0], attempt.offset, *attempt.frames, repr(attempt.error)[:200])


def _switched_on(keys: KeyPath, term: Term, attempt: Attempt) -> Iterator[Term]:
    value = term.literal
    if term.kind == "tensor" and term.text in ("indices", "ones") and attempt.mismatches:
        yield replace(term, on_cpu=True)  # Lengths belong there.
    elif type(value) is bool:
        yield code(not value)
    elif value is None and keys[0] == "inputs":
        yield from (tensor(SMALL, SMALL, sort="ones"), *starting_states(attempt.model))
    elif type(value) in (int, float) and value == 0:
        yield code(0.5)
    elif value == -1 or (value in (None, SMALL) and attempt.mismatches and attempt.cuda_lines):
        yield code(0)  # The number of a GPU.
    elif value == []:
        yield code([0])
    if value in (None, "cpu", SMALL) and attempt.mismatches and keys[0] == "build":
        yield code("device")


def _switched_off(keys: KeyPath, term: Term, attempt: Attempt) -> Iterator[Term]:
    value = term.literal
    if value is NOT_LITERAL or value is False or value is None or keys[0] != "build":
        return
    if isinstance(value, list):
        yield code([])
    else:
        yield code(-1 if value == 0 else False)  # 0 is the number of a GPU.
