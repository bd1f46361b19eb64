"""The emulated Mac follows its rules, and a real one checks them."""

import collections
from pathlib import Path

import pytest
import torch
from runtime.emulator.conftest import interpreter
from runtime.emulator.mps_rules import RULES

# The cases are those of torch 2.13. Other releases have other operators, and later ones can pin.
pytestmark = pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="written for torch 2.13")


def each(rules):
    return pytest.mark.parametrize("rule", rules, ids=lambda rule: f"{rule.status}: {rule.code}")


def assert_follows(rule, outcome):
    if rule.is_error:
        assert outcome.error[:1] == [rule.expected.__name__], f"{outcome.message}\n{rule.evidence}"
        assert any(word in outcome.message.lower() for word in ("mps", "cuda"))
    else:
        assert outcome.result == rule.expected, rule.evidence


@pytest.fixture(scope="module")
def real():
    yield from interpreter("real")


@each(RULES)
def test_emulated_mac(rule, mps):
    assert_follows(rule, mps(rule.code))


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a torch with no CUDA")
@each([rule for rule in RULES if rule.status == "RAN"])
def test_a_torch_with_no_cuda_does_the_same(rule, fresh):
    assert_follows(rule, fresh(rule.code))


@pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")
@each([rule for rule in RULES if rule.status != "SELF"])
def test_real_mac(rule, real):
    assert_follows(rule, real(rule.code))


def test_a_tolerant_mac_lists_each_fault_once_and_goes_on(fresh):
    outcome = fresh("""
        emulator = install(strict=False, device="mps")
        x = torch.from_numpy(np.ones(2))
        y = x.cuda()
        z = (y * 2).add_(1).float()
        torch.mode(z)
        z, [(each.line, each.origin_line, each.message[:14]) for each in emulator.mismatches]
    """)
    found = [(3, None, "Torch not comp"), (3, 2, "Cannot convert"), (5, None, "The operator '")]
    assert outcome.result == ("mps:0", found)


def test_a_newer_torch_passes_the_self_test_as_a_mac(fresh):
    assert fresh("torch.__version__ = '3.0.0'; install(device='mps').used, m(2)").result == (False, "mps:0")


@pytest.mark.parametrize("options", ["device='xpu'", "device='mps', device_count=2"])
def test_a_machine_that_is_not_emulated_is_refused(fresh, options):
    assert fresh(f"install({options})").error[0] == "ValueError"


def test_the_manual_counts_the_evidence():
    manual = (Path(__file__).parents[3] / "docs/emulator.md").read_text(encoding="utf-8")
    for status, count in collections.Counter(rule.status for rule in RULES).items():
        assert f"| `{status}` | {count} |" in manual.partition("## The emulated Mac")[2]
