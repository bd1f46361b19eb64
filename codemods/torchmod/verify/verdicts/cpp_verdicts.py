"""Rewrites of C++ code, which no run reaches."""

from dataclasses import replace

from torchmod.rewrite.patch import Patch
from torchmod.verify.results import Verification

_REASON = "C++ rewrites are not run, because torchmod does not build C++; compile and test them yourself."


def with_unrun(python: Verification, cpp: Patch, *, unsafe_fixes: bool) -> Verification:
    """As in Python, a fix that was not run may be written if it is safe, or if unsafe ones were asked for."""
    doubtful = {rewrite.group for rewrite in cpp.rewrites if rewrite.finding.fix == "unsafe"}
    approved = cpp.only(rewrite for rewrite in cpp.rewrites if unsafe_fixes or rewrite.group not in doubtful)
    return replace(
        python,
        verdicts={**python.verdicts, **dict.fromkeys(cpp.rewrites, "not-run")},
        notes=(*python.notes, _REASON) if cpp.paths else python.notes,
        approved=python.approved.joined(approved),
        evidence={**python.evidence, **dict.fromkeys(cpp.rewrites, _REASON)},
    )
