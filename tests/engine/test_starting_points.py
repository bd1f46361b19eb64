"""Searches that start from where a finding could be give what searching the whole program would."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest

import torchmod
from torchmod.analysis.devices.flags import Flags
from torchmod.analysis.placement import locations
from torchmod.engine.python import run_rules
from torchmod.rules.registry import all_rules

FIXTURES = Path(__file__).parents[2] / "fixtures"
CUDA_ONLY = """\
import faiss, library, operator, subprocess, torch
from torch.cuda import Stream as Queue
Queue()
faiss.StandardGpuResources()
library.load(load_in_8bit=True).to(0)
library.batch().pin_memory()
operator.methodcaller("cuda")
subprocess.run(["nvidia-smi"])
"""


class Everything:
    def __contains__(self, item):
        return True


def from_every_call(rule):
    if rule.name != "cuda-only":
        return rule
    return replace(rule, among=lambda facts: [*facts.nodes(ast.Call), *rule.among(facts)])


def solve_afresh(placement, settled, moved):
    placement._settled, placement._moved = settled, moved
    placement._table |= dict.fromkeys(map(locations.Made, settled), frozenset())
    placement._solve(list(placement._table))


def test_the_samples_have_the_findings_of_the_exhaustive_analysis(tmp_path, monkeypatch):
    (tmp_path / "main.py").write_text(CUDA_ONLY)
    samples = [tmp_path, FIXTURES / "devices", *FIXTURES.glob("cases/*/before")]
    narrowed = torchmod.check_paths(samples)
    assert {"cuda-flag", "cuda-only", "stray-tensor"} <= {finding.rule for finding in narrowed.findings}
    monkeypatch.setattr(Flags, "_feeding", Everything())
    monkeypatch.setattr(locations.Placement, "assume", solve_afresh)
    monkeypatch.setattr(run_rules, "all_rules", lambda: list(map(from_every_call, all_rules())))
    assert torchmod.check_paths(samples) == narrowed


@pytest.mark.parametrize(
    "way",
    [
        "use = on",
        "use = not (not on)",
        "use = on == True",
        "class Options:\n    gpu = on\nuse = Options.gpu",
        "def keep(given):\n    global use\n    use = given\nkeep(given=on)",
    ],
)
def test_only_the_switch_that_feeds_a_guard_is_followed(workspace, monkeypatch, way):
    followed, guards = [], Flags._guards

    def noting(flags, reads, seen):
        followed.extend(map(ast.unparse, seen))
        return guards(flags, reads, seen)

    monkeypatch.setattr(Flags, "_guards", noting)
    code = f"loud = True\non = True\n{way}\nx = torch.ones(1)\nif use:\n    x = x.cuda()\nprint(loud)"
    assert "on = torch.cuda.is_available()" in workspace.fix(code)
    assert "on" in followed
    assert "loud" not in followed
