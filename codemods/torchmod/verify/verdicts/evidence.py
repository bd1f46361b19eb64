"""Which rewrites the runs of a fixture really put to the test. A crash hides only what comes after it."""

from collections.abc import Mapping

from torchmod.fixes import Change
from torchmod.rewrite.patch import Patch, Rewrite
from torchmod.runtime.protocol import Absent, Device, Doubted, Place
from torchmod.verify.compare.agreement import Agreement
from torchmod.verify.execution.crashes import gets_as_far, old_idioms, stopped_in
from torchmod.verify.execution.probe_sites import code_of, file_of, original_lines
from torchmod.verify.execution.runs import Run
from torchmod.verify.results import Verdict
from .reference import groups_of, without_groups


def confirmed_rewrites(agreement: Agreement, runs: Mapping[Device, Run]) -> dict[Rewrite, Verdict]:
    """For runs of one patch on every device, in which no rewrite made a difference or caused a crash."""
    reference, emulated = agreement.reference, runs["emulated"]
    patch, repairs = emulated.patch, set(reference.patch.rewrites)
    gpu_runs = [run for device, run in runs.items() if device != "cpu"]
    deleted = {rewrite for file in patch.files for rewrite, span in file.spans.items() if span is None}
    doubted = {run.probed[doubt.probe] for run in runs.values() for doubt in run.trace.all(Doubted)}
    doubted |= {rewrite for run in runs.values() for rewrite in stopped_in(run)}
    unsafe = groups_of(repair for repair in repairs if repair.finding.fix == "unsafe")

    def is_needless(group: int) -> bool:
        """That an unsafe fix changes results as it said it would is no sign that the change is wanted."""
        return gets_as_far(agreement.controls.run(without_groups(patch, {group}), "emulated"), emulated)

    unproven = set(filter(is_needless, unsafe & groups_of(repair for repair in repairs if repair.effect)))
    # Nor is it one that the change did not show: `training=False` changes nothing with `--dropout 0`.
    unproven |= groups_of(rewrite for rewrite in patch.rewrites if rewrite.is_choice) - groups_of(repairs)
    if emulated.trace.all(Absent):  # That a stand-in can do without a repair says nothing of the real file.
        needed = repairs | {r for place in old_idioms(reference) for r in _fixes_of(place, reference, patch)}
        idle = (r for r in patch.rewrites if r.repairs and r.finding.fix == "unsafe" and r not in needed)
        unproven |= groups_of(idle)
        doubted |= {rewrite for rewrite in repairs if _reshapes_data(rewrite, emulated)}
    if emulated.trace.has_guessed_data:
        doubted |= set(filter(_depends_on_dtype, patch.rewrites))
    if not emulated.trace.survived:
        # A repair has no earlier value to match, and a wrong one can be what the crash comes from.
        unproven |= unsafe - groups_of(repair for repair in repairs if _was_trained_after(repair, emulated))

    def ran(rewrite: Rewrite) -> bool:
        if rewrite in deleted:
            old_code = agreement.original if rewrite in repairs else reference
            return old_code.exercised(rewrite) and _got_past(rewrite, old_code, emulated)
        on_gpu = rewrite in agreement.matched["emulated"] and all(run.exercised(rewrite) for run in gpu_runs)
        return on_gpu or (rewrite in agreement.matched.get("cpu", ()) and not rewrite.on_device)

    return {
        rewrite: "repaired" if rewrite in repairs else "verified"
        for rewrite in patch.rewrites
        if rewrite not in doubted and rewrite.group not in unproven and ran(rewrite)
    }


def _fixes_of(place: Place, run: Run, patch: Patch) -> list[Rewrite]:
    """Of an old idiom that the run let pass. Another rewrite on its line may well be needless."""
    line, file = original_lines(place, run.patch)[0].line, file_of(patch, place.path)
    here = (r for r in (file.spans if file else ()) if r.span.line <= line <= r.span.end_line)
    return [rewrite for rewrite in here if code_of(rewrite, patch)[0].endswith("[0]")]


def _depends_on_dtype(rewrite: Rewrite) -> bool:
    """Then data of a guessed dtype says nothing of it, unless the source itself proves the dtype."""
    is_cast = bool(rewrite.may_change & (Change.DTYPE | Change.TO_BOOL))
    return rewrite.finding.rule == "float64-input" or (is_cast and rewrite.finding.fix == "unsafe")


def _reshapes_data(rewrite: Rewrite, run: Run) -> bool:
    """Before any layer has accepted it, the shape of made-up data may be all that is wrong."""
    if rewrite.finding.fix != "unsafe" or Change.SHAPE not in rewrite.may_change:
        return False
    channels, start = run.trace.channels, _first_position(rewrite, run)
    firsts = (events[0][1] for key, events in channels.items() if run.rewrite_at(key) is rewrite)
    follows_a_model = start is not None and any(
        at < start for at, _ in channels.get((run.trace.first, "output"), ())
    )
    return not follows_a_model and not any(leaf.grad for event in firsts for leaf in event.leaves)


def _got_past(deletion: Rewrite, old_code: Run, run: Run) -> bool:
    """Deleted code has no probe, so the run must have recorded something that follows it in the old code."""
    if gets_as_far(run, old_code):
        return True
    start = _first_position(deletion, old_code)
    return start is not None and any(
        position > start
        for channel, events in old_code.trace.channels.items()
        if channel[0] == old_code.trace.first
        for position, _ in events[: len(run.trace.channels.get(channel, ()))]
    )


def _was_trained_after(rewrite: Rewrite, run: Run) -> bool:
    start = _first_position(rewrite, run)
    gradients = run.trace.channels.get((run.trace.first, "gradients"), ())
    return start is not None and any(at > start for at, _ in gradients)


def _first_position(rewrite: Rewrite, run: Run) -> int | None:
    """Among the events of the process that trains."""
    channels = run.trace.channels.items()
    return next(
        (
            events[0][0]
            for key, events in channels
            if key[0] == run.trace.first and run.rewrite_at(key) is rewrite
        ),
        None,
    )
