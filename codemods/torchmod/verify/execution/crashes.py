"""Says what stopped a run, and whether the rewrites are to blame for it."""

import os

from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.isolation.refusals import REFUSAL
from torchmod.runtime.protocol import Place, Range, Tolerated, TooLarge
from torchmod.runtime.recording.instrument import contains
from .fixture_specs import FixtureSpec
from .probe_sites import code_at, code_of, extent, file_of, original_lines
from .runs import Run, Runner


def describe_crash(runner: Runner, run: Run) -> str:
    """The end of a sentence about the run, such as "crashed at train.py:12: NameError: ..."."""
    how, crash = run.trace.ending[:2]
    for limit in run.trace.all(TooLarge):
        return f"was stopped at {limit.gigabytes:.1f} GB of memory; name smaller sizes in --run"
    if crash is None:
        return f"did not finish within {runner.timeout:g} s (raise --timeout or lower --steps)"
    where = runner.at(crash.place, run.patch)
    if how == "misloaded":
        module = os.path.relpath(crash.error, runner.root)
        return f"loaded {module} from the original folder{where}, not from the copy that has the rewrites"
    error = crash.error
    if crash.stray:
        error = f"{error.rstrip('.!')}; {crash.stray[0]} was made{runner.at(crash.stray[1], run.patch)}"
    if error.startswith("it needs "):  # A short run ended so, for want of a package.
        return f"stopped{where}: {error}"
    if crash.caught:
        return f"failed{where}, and the script caught it: {error}"
    hint = (
        " (it cannot ask for input while it is verified)"
        if crash.error.startswith(("EOFError: EOF", "BdbQuit"))
        else ""
    )
    return f"crashed{where}: {error}{hint}{last_words(run)}"


def last_words(run: Run) -> str:
    """An exit code alone says little."""
    ending = run.trace.ending
    return f", after printing {ending.last_line!r}" if ending.exited and ending.last_line else ""


def caught_error(reference: Run, run: Run) -> Tolerated | None:
    """An error of CUDA's that the script caught, and that the original raises as well."""
    caught = run.trace.all(Tolerated) if run.trace.survived else ()
    return next((e for e in caught if was_tolerated(reference, run, e.place, e.message)), None)


def old_idioms(run: Run) -> list[Place]:
    """Where a tolerant run let code work that raises today, such as `loss.data[0]`."""
    return [error.place for error in run.trace.all(Tolerated) if not error.message]


def is_caused_by_patch(runner: Runner, fixture: FixtureSpec, reference: Run, run: Run) -> bool:
    """A fault that the patch left as it was is not one that it caused."""
    how, crash = run.trace.ending[:2]
    if not run.patch.rewrites or how == "misloaded" or REFUSAL.search(run.trace.error_text):
        return False
    if crash is None:
        was_quick = reference.trace.survived and reference.trace.seconds < runner.timeout / 2
        return was_quick and not run.trace.all(TooLarge)
    if "invalid device ordinal" in crash.error:
        return run.device != "real"
    # Where the run itself broke a rule of CUDA's, the reference must have broken the same one.
    tolerated = crash.place is not None and was_tolerated(reference, run, crash.place, run.trace.broken_rule)
    if tolerated and run.device != "cpu" and "cuda" in crash.error.lower():
        return False
    original = runner.run(fixture, run.patch.only(()), run.device, run.patch)
    if same_crash(original, run):
        return False
    if crashed_rewrite(run) is not None:
        return True
    if tolerated or same_crash(reference, run):
        return False
    # The reference stands for the original on emulated CUDA. Elsewhere, the original may never have run.
    baseline = reference if run.device == "emulated" else original
    return baseline.trace.survived or baseline.trace.progress > run.trace.progress


def crashed_rewrite(run: Run) -> Rewrite | None:
    """The innermost rewrite whose own new code raised the error."""
    crash = run.trace.ending.crash
    return new_code_at(run.patch, crash.place, crash.range) if crash and crash.place else None


def new_code_at(patch: Patch, place: Place, at: Range | None) -> Rewrite | None:
    """The innermost rewrite that wrote the code at this range."""
    file = file_of(patch, place.path)
    if at is None or file is None:
        return None
    code = code_at(file.text, at)
    around = [
        rewrite
        for rewrite in patch.rewrites
        if (span := file.spans.get(rewrite)) and contains(extent(span), at)
        if code not in code_of(rewrite, patch)[0]
    ]
    return min(around, key=lambda rewrite: len(code_of(rewrite, patch)[1]), default=None)


def stopped_in(run: Run) -> list[Rewrite]:
    """The rewrites on the line at which the run crashed."""
    place = run.trace.ending.crash.place if run.trace.ending.crash else None
    if place is None or (file := file_of(run.patch, place.path)) is None:
        return []
    return [
        rewrite for rewrite, span in file.spans.items() if span and span.line <= place.line <= span.end_line
    ]


def was_tolerated(reference: Run, run: Run, place: Place, message: str | None) -> bool:
    """The first words of a message name the rule; the rest names devices, which a rewrite may swap."""
    lines = set(original_lines(place, run.patch))
    return any(
        not lines.isdisjoint(original_lines(error.place, reference.patch))
        for error in reference.trace.all(Tolerated)
        if message is None or error.message.split()[:2] == message.split()[:2]
    )


def same_crash(first: Run, second: Run) -> bool:
    one, other = first.trace.ending.crash, second.trace.ending.crash
    if one is None or other is None or one.error.partition(":")[0] != other.error.partition(":")[0]:
        return False
    if one.place is None or other.place is None:
        return one.place == other.place
    return original_lines(one.place, first.patch)[0] in original_lines(other.place, second.patch)


def same_ending(first: Run, second: Run) -> bool:
    if second.trace.ending.crash is None:
        return first.trace.ending.how == second.trace.ending.how
    return same_crash(first, second)


def stops_alike(tolerant: Run, strict: Run) -> bool:
    """Whether a tolerant run ends as a strict one does, or goes past the error that ends it."""
    crash, rule = strict.trace.ending.crash, strict.trace.broken_rule
    refused = crash and crash.place and rule and was_tolerated(tolerant, strict, crash.place, rule)
    return bool(refused) or same_ending(tolerant, strict)


def gets_as_far(run: Run, other: Run) -> bool:
    """Whether it runs to its end or, if the other does not, into the same crash and no sooner."""
    if run.trace.survived or other.trace.survived:
        return run.trace.survived
    return run.trace.progress >= other.trace.progress and same_ending(run, other)
