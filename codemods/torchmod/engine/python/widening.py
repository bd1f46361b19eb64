"""With `--target accelerator`, the fixes that take a program to another GPU are made together or not at all.

    device = "cuda" if torch.cuda.is_available() else "cpu"     # two such fixes
    x = torch.ones(3, dtype=torch.float64).to(device)           # and a fault that has none

This ran on a Mac's CPU, and would fail on its GPU. So the two fixes are unsafe, and the program's other fixes
write their new code for CUDA, as they do for the default target.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.union_find import UnionFind
from torchmod.analysis.program.scopes import File
from torchmod.fixes import ByTarget, parts_of
from .diagnostic import PythonDiagnostic

_KEPT = "until then, fixes keep the program to CUDA and the CPU"


def join_widening(
    diagnostics: list[PythonDiagnostic], facts: Facts, is_wanted: Callable[[PythonDiagnostic], bool]
) -> list[PythonDiagnostic]:
    """Gives one group to such fixes in all the files that run together."""

    def is_waived(diagnostic: PythonDiagnostic) -> bool:
        """An ignore comment on a fault that has no fix says that it is none."""
        is_selected = facts.is_selected(diagnostic.finding.rule, diagnostic.file)
        return is_selected and not diagnostic.finding.fix and not is_wanted(diagnostic)

    groups = {found.group for found in diagnostics if found.fault.widens and not is_waived(found)}
    members = [found for found in diagnostics if found.group in groups]
    files = dict.fromkeys(member.file for member in members)
    together, neighbours = UnionFind[File](), {file: facts.project.run_with([file]) for file in files}
    for file in files:
        together.join(file, *(other for other in files if other in neighbours[file]))
    blockers = defaultdict(list)
    for member in members:
        if member.finding.fix != "safe" or not is_wanted(member):
            blockers[together.find(member.file)].append(member)
    held_back = {other for file in files if together.find(file) in blockers for other in neighbours[file]}
    scripts = {other: together.find(file) for file in files for other in neighbours[file]}
    joined = []
    for found in diagnostics:
        if found.group in groups:
            found = _joined(found, together.find(found.file), blockers.get(together.find(found.file), []))
        elif found.file in held_back:
            found = replace(found, target="cuda")
        elif found.file in scripts and _names_gpu(found) and is_wanted(found):
            found = replace(found, group=("widening", scripts[found.file]))
        joined.append(found)
    return joined


def _names_gpu(found: PythonDiagnostic) -> bool:
    """Whether it is a safe fix of a hard-coded name, such as `device = "cuda"`, that a test may read."""
    is_name = any(isinstance(part, ByTarget) for edit in found.edits for part in parts_of(edit))
    return is_name and found.finding.fix == "safe" and not (found.fault.fix and found.fault.fix.group)


def _joined(member: PythonDiagnostic, script: File, blockers: list[PythonDiagnostic]) -> PythonDiagnostic:
    if member in blockers and not member.finding.fix:
        member = replace(
            member, finding=replace(member.finding, message=f"{member.finding.message}; {_KEPT}")
        )
    elif blockers and member.finding.fix == "safe" and member not in blockers:
        file, finding = blockers[0].file, blockers[0].finding
        place = f"{file.where(blockers[0].fault.node)} of {file.path.name}"
        member = member.unsafe(f"on another GPU the program may then fail at {place} ({finding.rule})")
    return replace(member, group=("widening", script))
