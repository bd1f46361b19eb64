"""The run on a real GPU, and with no GPU, the decisions around it."""

from dataclasses import replace

import pytest
import torch
from verify.planting import BATCH, ITEM, MODEL, TRAINING, approved, move, reason, verdicts, verify

from torchmod.verify.execution.server_client import Server, borrowed_server

STAND_INS = {"real": "emulated", "real-reference": "reference"}


@pytest.fixture
def stand_in(monkeypatch):
    """The emulated device takes the GPU's jobs. A script can tell them by the variable REAL."""
    run = Server.run

    def run_emulated(server, job):
        if job.device in STAND_INS:
            job = replace(job, device=STAND_INS[job.device], environment=job.environment | {"REAL": "1"})
        return run(server, job)

    with borrowed_server() as server:
        monkeypatch.setattr(server, "has_gpu", True)
    monkeypatch.setattr(Server, "run", run_emulated)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_it_matches_the_reference_through_dropout_and_draws(tmp_path):
    code = TRAINING.replace(".pow(2)", ".mul(nn.functional.dropout(torch.rand(5, 1, device=device))).pow(2)")
    steps = []
    result = verify(
        tmp_path, code, MODEL, BATCH, ITEM, cuda="real", progress=lambda step, *_: steps.append(step)
    )
    assert result.passed, reason(result)
    assert (result.cuda, verdicts(result)) == ("real", ["verified"] * 3)
    assert steps[-1] == "main.py: GPU run"


def test_rounding_passes_and_may_grow_once_training_has_begun(tmp_path, stand_in):
    drift = "import os\ndrift = 'REAL' in os.environ\n" + TRAINING.replace(
        ".mean()", ".mean() * (1 + drift * 1e-4)"
    )
    code = drift.replace("lr=0.1", "lr=0.1 + drift * 0.1")
    steps = []
    result = verify(
        tmp_path, code, MODEL, BATCH, ITEM, cuda="auto", progress=lambda step, *_: steps.append(step)
    )
    assert (result.cuda, verdicts(result)) == ("real", ["verified"] * 3)
    assert steps[-1] == "main.py: GPU run"


def test_a_difference_that_the_original_shows_there_too_blames_no_rewrite(tmp_path, stand_in):
    code = "import os\ntie = torch.tensor([1.0, 1.0 + 1e-6 * ('REAL' in os.environ)])\ntie.argmax().cuda()"
    assert verdicts(verify(tmp_path, code, move("tie.argmax().cuda()"), cuda="real")) == ["verified"]


def test_a_fault_that_only_the_gpu_shows(tmp_path, stand_in):
    edit = replace(move("x.cuda()"), new="x.to(device) + ('REAL' in os.environ)")
    result = verify(tmp_path, "import os\nx = torch.ones(1)\nx.cuda()", edit, cuda="real")
    assert "in the GPU run at main.py:7" in reason(result)
    assert (verdicts(result), approved(result)) == (["failed"], [False])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no CUDA device")
def test_a_gpu_that_the_run_does_not_get_is_no_pass(tmp_path, monkeypatch):
    with borrowed_server() as server:
        monkeypatch.setattr(server, "has_gpu", True)
    result = verify(tmp_path, TRAINING, MODEL, BATCH, ITEM, cuda="real")
    assert "in the GPU run at main.py:5" in reason(result)
    assert "verified" not in verdicts(result)
