"""With `--target accelerator`, some scripts keep to CUDA and the CPU, as those that start a process group do.

    train.py    starts a group      kept: it runs on a Mac's CPU
    model.py    imported by both    fixed for any GPU, as long as it chooses no device
    sample.py   starts none         taken to any GPU

If model.py chose a device, train.py would need the CPU there, and so sample.py would be kept too.
"""

from dataclasses import replace

from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.facts import Facts
from torchmod.fixes import Available, ByTarget, Gpu, parts_of
from .diagnostic import PythonDiagnostic


def keep_to_cuda(diagnostics: list[PythonDiagnostic], facts: Facts) -> list[PythonDiagnostic]:
    """Leaves out the fixes that would take such scripts to another GPU, whatever the user ignores."""
    run_with = facts.project.run_with
    if not (starters := {found.file for found in diagnostics if found.fault.keeps_to_cuda}):
        return diagnostics
    kept, choosers = run_with(starters), {found.file for found in diagnostics if _chooses_device(found)}
    while (more := run_with(choosers & kept)) - kept:
        kept |= more
    own = {file for file in {found.file for found in diagnostics} if run_with([file]) <= kept}
    return [
        replace(found, target="cuda") if found.file in own else found
        for found in diagnostics
        if not (found.file in own and found.fault.widens)
    ]


def _chooses_device(found: PythonDiagnostic) -> bool:
    parts = (part for edit in found.edits for part in parts_of(edit))
    return any(isinstance(part, Available | ByTarget | Definition | Gpu) for part in parts)
