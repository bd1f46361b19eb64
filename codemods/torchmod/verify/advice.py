"""The notes that end a verification: what limited it, and what was withheld."""

from collections.abc import Iterator

from .settling import Settlement


def closing_notes(settled: Settlement) -> Iterator[str]:
    trials = settled.trials.values()
    yield from dict.fromkeys(note for trial in trials for note in trial.notes)
    if not trials:
        yield 'Nothing was run. Name a script with --run, as in --run "train.py --epochs 1".'
    if any("FileNotFoundError" in (trial.fixture.reason or "") for trial in trials):
        alone = " No script sees what another has written." if len(trials) > 1 else ""
        yield f"Each run starts in a fresh copy of the folder that --run is relative to.{alone}"
    failed = len(settled.evidence)
    if failed:
        subject = "The rewrite that failed is" if failed == 1 else f"The {failed} rewrites that failed are"
        rest = " The rest of the patch was run again." if settled.approved.rewrites else ""
        yield f"{subject} withheld.{rest}"
    if settled.excused:
        yield (
            "The code that a failed rewrite would have replaced still crashes. So that the other rewrites "
            "could be verified, it was made to work as it once did."
        )
    if doubtful := len(settled.planned.rewrites) - len(settled.approved.rewrites) - failed:
        subject = "An unsafe rewrite" if doubtful == 1 else f"{doubtful} unsafe rewrites"
        yield f"{subject} that no run confirmed {'is' if doubtful == 1 else 'are'} withheld."
