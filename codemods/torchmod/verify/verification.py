"""Verifies a patch against its fixtures, and decides what may be written."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..errors import TorchmodError
from ..rewrite.patch import Patch, Rewrite
from ..runtime.prerequisites import NO_GPU
from .interpreter import borrowed_server
from .results import Fixture, Verdict, Verification
from .runs import Runner, scratch_folder
from .scripts import parse_script
from .trial import NOT_CAUSED, Trial, try_patch

DEFAULT_STEPS = 50
DEFAULT_TIMEOUT = 300.0
_PASSES_WITHOUT = "it passes without the unsafe rewrites that are withheld"

Round = Callable[[Patch], list[Trial]]
"""Puts a patch through every fixture."""


def verify_patch(
    patch: Patch,
    root: Path,
    *,
    run: Sequence[str] = (),
    cuda: Literal["auto", "real", "emulated"] = "auto",
    steps: int | None = DEFAULT_STEPS,
    timeout: float = DEFAULT_TIMEOUT,
    unsafe_fixes: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Verification:
    """Runs each command of `run` in scratch copies of the folder `root`, with and without the patch.

    Each run is stopped after `steps` optimizer steps, and fails after `timeout` seconds. With
    `unsafe_fixes`, an unsafe fix is approved unless it fails; otherwise only if a run confirms it.
    Raises `TorchmodError` if a script, torch or the GPU that was asked for is missing.
    """
    root = Path(root).resolve()
    _check_arguments(root, cuda, steps, timeout)
    scripts = [parse_script(command, root) for command in ([run] if isinstance(run, str) else run)]
    with borrowed_server() as server, scratch_folder() as scratch:
        if cuda == "real" and not server.has_gpu:
            raise TorchmodError(NO_GPU)
        real = server.has_gpu and cuda != "emulated"
        runner = Runner(server, scratch, root, patch.rewrites, steps, timeout, progress or (lambda _: None))
        return _settle(
            patch,
            lambda part: [try_patch(runner, script, part, real=real) for script in scripts],
            "real" if real else "emulated",
            unsafe_fixes,
        )


def _check_arguments(root: Path, cuda: str, steps: int | None, timeout: float) -> None:
    if not root.is_dir():
        raise TorchmodError(f"{root}: no such folder")
    if cuda not in ("auto", "real", "emulated"):
        raise TorchmodError(f"cuda must be auto, real or emulated, not {cuda!r}")
    if steps is not None and steps < 1:
        raise TorchmodError(f"steps must be at least 1, not {steps}")
    if not timeout > 0:
        raise TorchmodError(f"the timeout must be more than 0 seconds, not {timeout:g}")


def _settle(
    patch: Patch, put_through: Round, cuda: Literal["real", "emulated"], unsafe_fixes: bool
) -> Verification:
    """Sheds the unsafe fixes that fail or stay unconfirmed, and runs what is left until it stands."""
    unsafe = {rewrite.group for rewrite in patch.rewrites if rewrite.finding.fix == "unsafe"}
    current, rounds = patch, [put_through(patch)]
    failed: set[int] = set()
    accused: set[int] = set()
    confirmed: dict[Rewrite, Verdict] = {}
    while True:
        trials = rounds[-1]
        blamed = [trial for trial in trials if trial.blamed]
        held = unsafe & _groups(current.rewrites)
        confirmed = {r: v for r, v in confirmed.items() if r not in current.rewrites} | _confirmed(trials)
        if blamed and not held:
            failed |= _suspects(blamed, current)
            current = current.only(())
            break
        if blamed:
            pinned = held & _groups(trial.suspect for trial in blamed if trial.suspect)
            failed |= pinned
            dropped = pinned or held & _reached(blamed) or held
            accused = dropped - pinned
        else:
            failed |= accused  # Without them it no longer fails.
            unconfirmed = _groups(rewrite for rewrite in current.rewrites if rewrite not in confirmed)
            dropped = set() if unsafe_fixes else held & unconfirmed
        if not dropped:
            break
        # Even a fix that never ran can matter: `async=` anywhere stops its file from loading.
        current = current.only(r for r in current.rewrites if r.group not in dropped)
        rounds.append(put_through(current))
        for index, retry in enumerate(rounds[-1]):
            if cured := _cured(trials[index], retry):
                trials[index] = cured
                failed |= dropped & _reached([cured]) or dropped
    verdicts: dict[Rewrite, Verdict] = {
        rewrite: "failed" if rewrite.group in failed else confirmed.get(rewrite, "not-run")
        for rewrite in patch.rewrites
    }
    fixtures = tuple(_reported(history) for history in zip(*rounds, strict=True))
    return Verification(cuda, fixtures, verdicts, _notes(patch, current, rounds[-1], verdicts), current)


def _cured(trial: Trial, retry: Trial) -> Trial | None:
    """A crash that looked like the original's own was the patch's after all, if less of it passes."""
    reason = trial.fixture.reason or ""
    if not reason.endswith(NOT_CAUSED) or retry.fixture.status != "passed":
        return None
    return replace(trial, blamed=True, fixture=replace(trial.fixture, reason=reason.removesuffix(NOT_CAUSED)))


def _groups(rewrites: Iterable[Rewrite]) -> set[int]:
    return {rewrite.group for rewrite in rewrites}


def _reached(trials: Sequence[Trial]) -> set[int]:
    return _groups(rewrite for trial in trials for rewrite in trial.reached)


def _suspects(blamed: Sequence[Trial], patch: Patch) -> set[int]:
    """Where a failure shows at no one rewrite, any that ran may have caused it."""
    suspects = (
        rewrite for trial in blamed for rewrite in ([trial.suspect] if trial.suspect else trial.reached)
    )
    return _groups(suspects) or _groups(patch.rewrites)


def _confirmed(trials: Sequence[Trial]) -> dict[Rewrite, Verdict]:
    """One fixture's pass does not clear a rewrite that took part in another's failure."""
    doubted = _reached([trial for trial in trials if trial.blamed])
    verdicts: dict[Rewrite, Verdict] = {}
    for trial in trials:
        for rewrite, verdict in trial.confirmed.items():
            if rewrite.group not in doubted and verdicts.get(rewrite) != "repaired":
                verdicts[rewrite] = verdict
    return verdicts


def _reported(history: Sequence[Trial]) -> Fixture:
    """A failure stays on the record when a retry without some fixes passes."""
    for trial in reversed(history):
        if trial.blamed and history[-1].fixture.status == "passed":
            return replace(trial.fixture, reason=f"{trial.fixture.reason}\n{_PASSES_WITHOUT}")
        if trial.blamed:
            return trial.fixture
    return next((trial for trial in history if trial.fixture.status != "passed"), history[-1]).fixture


def _notes(
    patch: Patch, approved: Patch, trials: Sequence[Trial], verdicts: Mapping[Rewrite, Verdict]
) -> tuple[str, ...]:
    notes = [note for trial in trials for note in trial.notes]
    if not trials:
        notes.append('Nothing was run. Name a script with --run, as in --run "train.py --epochs 1".')
    if any("FileNotFoundError" in (trial.fixture.reason or "") for trial in trials):
        alone = " No script sees what another has written." if len(trials) > 1 else ""
        notes.append(f"Each run starts in a fresh copy of the folder that --run is relative to.{alone}")
    if any(trial.blamed for trial in trials):
        notes.append("The whole patch is withheld, because a rewrite changes what the program does.")
    elif withheld := len(patch.rewrites) - len(approved.rewrites):
        failed = sum(verdict == "failed" for verdict in verdicts.values())
        for count, why in ((failed, "failed"), (withheld - failed, "no run confirmed")):
            if count:
                subject = "An unsafe rewrite" if count == 1 else f"{count} unsafe rewrites"
                notes.append(f"{subject} that {why} {'is' if count == 1 else 'are'} withheld.")
        if failed and approved.rewrites and all(trial.fixture.status == "passed" for trial in trials):
            notes.append("Only unsafe rewrites failed. The rest of the patch was run again, and passed.")
    return tuple(notes)
