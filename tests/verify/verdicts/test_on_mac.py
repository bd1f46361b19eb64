"""With the target "accelerator" each fixture runs on a Mac too, and only what is worse there is blamed."""

import io
from dataclasses import replace

import pytest
from verify.planting import Edit, approved, plant, reason, verdicts, write

from torchmod.verify import verify_patch
from torchmod.verify.execution.server_client import Server, borrowed_server
from torchmod_cli.output.verification_json import verification_json
from torchmod_cli.output.verification_text import print_verification

ANY = '(torch.accelerator.current_accelerator() or "cpu")'
CHOICE = '"cuda:0" if torch.cuda.is_available() else "cpu"'
CHOOSE_ANY = Edit(CHOICE, ANY, on_device=True)
TRAIN = """
model = nn.Linear(3, 1).to(where)
loss = model(Variable(torch.ones(2, 3)).to(where)).sum()
loss.backward()
torch.optim.SGD(model.parameters(), lr=0.1).step()
"""
UNWRAP = Edit("Variable(torch.ones(2, 3))", "torch.ones(2, 3)")


def move(code, more=""):
    return Edit(code, code.replace(".cuda()", f".to({ANY}){more}"), on_device=True)


@pytest.fixture
def verify(tmp_path):
    def run(code, *edits, run=("main.py",), cuda="emulated"):
        write(tmp_path, code)
        patch = replace(plant(tmp_path, *edits), target="accelerator")
        return verify_patch(patch, tmp_path, run=run, cuda=cuda, scripts=False)

    return run


def columns(verification):
    (fixture,) = verification.fixtures
    return fixture.cpu, fixture.cuda, fixture.mps


def text(verification):
    print_verification(stream := io.StringIO(), verification)
    return " ".join(stream.getvalue().split())


def test_right_rewrites_pass_in_a_column_of_their_own(verify):
    test = Edit("bool(torch.cuda.device_count())", "torch.accelerator.is_available()")
    result = verify(f"has_gpu = {test.old}\nwhere = {CHOICE}{TRAIN}", test, CHOOSE_ANY, UNWRAP)
    assert (verdicts(result), result.notes) == (["verified"] * 3, ())
    assert "no real Mac has run its rules): CPU CUDA MPS passed passed passed main.py" in text(result)
    assert "It trains: 1 step on the CPU, on CUDA and on MPS." in text(result)
    document = verification_json(result)
    assert (document["mps"], document["fixtures"][0]["mps_steps"]) == ("emulated", 1)
    assert document["fixtures"][0]["devices"] == {"cpu": "passed", "cuda": "passed", "mps": "passed"}


def test_float64_in_code_that_never_ran_on_a_mac_blames_no_rewrite(verify):
    first, second = "torch.ones(2).double().cuda()", "torch.ones(3).cuda()"
    result = verify(f"print({first}.sum())\nprint({second}.sum())", move(first), move(second))
    assert (columns(result), verdicts(result)) == (("passed", "passed", "failed"), ["verified"] * 2)
    assert "emulated MPS run crashed at main.py:5: TypeError: Cannot convert a MPS" in reason(result)
    assert reason(result).endswith("that is a limit of MPS, and no rewrite caused it")
    assert "The MPS run did not reach 2 of them." in result.notes[0]
    assert all(approved(result))
    assert not result.passed


def test_a_rewrite_that_takes_working_code_from_a_macs_cpu_to_a_crash_fails(verify):
    result = verify(f"where = {CHOICE}{TRAIN}print(loss.double())", CHOOSE_ANY, UNWRAP)
    assert (verdicts(result), approved(result)) == (["failed", "verified"], [False, True])
    assert "the original runs on a Mac, on its CPU\nit passes without the rewrites that failed" in reason(
        result
    )


def test_a_new_test_that_keeps_the_old_name_fails_even_if_the_original_needs_cuda(verify):
    half = Edit(CHOICE, CHOICE.replace("torch.cuda", "torch.accelerator"), on_device=True)
    code = "torch.ones(2).cuda()"
    result = verify(f"print({code})\nwhere = {CHOICE}{TRAIN}", move(code), half)
    assert (columns(result), verdicts(result)) == (("passed", "passed", "failed"), ["verified", "failed"])
    assert "Torch not compiled with CUDA enabled" in reason(result)


@pytest.mark.parametrize("slip", ["(1 + torch.mps.is_available())", "(1 / (not torch.mps.is_available()))"])
def test_new_code_that_is_wrong_only_on_a_mac_fails(verify, slip):
    first, second = "torch.ones(2).cuda()", "torch.ones(3).cuda()"
    result = verify(f"print({first})\nprint({second})", move(first), move(second, f".mul({slip})"))
    assert verdicts(result) == ["verified", "failed"]
    assert "emulated MPS run" in reason(result)


def test_values_that_the_program_chooses_for_a_mac_get_a_note(verify):
    code = "x.cuda()"
    result = verify(f"x = torch.ones(2) + torch.mps.is_available()\nprint({code})", move(code))
    assert (result.passed, verdicts(result)) == (True, ["verified"])
    assert "computes other values on MPS than on CUDA and on the CPU. First at main.py:6" in result.notes[0]


def test_a_fault_that_the_patch_leaves_fails_the_fixture_alone(verify):
    code = "torch.ones(2).cuda()"
    program = f"x = {code}\ny = torch.ones(2)\nprint(x + (y.to(x.device) if x.is_cuda else y))"
    result = verify(program, Edit(code, "torch.ones(2).to(where())", on_device=True), Edit(
        "from torch import nn", f"from torch import nn; where = lambda: {ANY}", group=100
    ))  # fmt: skip
    assert (columns(result), "failed" in verdicts(result)) == (("passed", "passed", "failed"), False)
    assert "mps:0 and cpu" in reason(result)
    assert reason(result).endswith("no rewrite caused this")


def test_an_argument_that_names_cuda_names_mps_on_a_mac(verify):
    result = verify(f"import sys\nwhere = sys.argv[2]{TRAIN}", UNWRAP, run=["main.py --device cuda"])
    assert columns(result) == ("passed",) * 3


def test_a_switch_that_insists_on_cuda_is_left_out(verify):
    program = f"import sys\nassert torch.cuda.is_available() or not sys.argv[1:]\nwhere = device{TRAIN}"
    result = verify(program, UNWRAP, run=["main.py --cuda"])
    assert (result.passed, columns(result)) == (True, ("passed", "passed", "not-run"))
    assert "main.py --cuda asks for CUDA, so on the Mac it was run as main.py." in result.notes


def test_a_model_is_run_on_the_mac(verify, tmp_path):
    (tmp_path / "torchmod_fixtures.py").write_text(
        "import torch\nfrom main import Net\ndef net():\n    return Net(2, 2), torch.ones(2, 2)\n"
    )
    program = "class Net(nn.Linear):\n    def forward(self, x):\n        return Variable(x).mode()[0]"
    result = verify(program, Edit("Variable(x)", "x"), run=())
    assert (columns(result), verdicts(result)) == (("passed", "passed", "failed"), ["verified"])
    assert "'aten::mode' is not currently implemented for the MPS device" in reason(result)


def test_a_real_mac_takes_the_place_of_the_emulated_one(verify, monkeypatch):
    """The emulator stands in for it."""
    run, asked = Server.run, []

    def run_emulated(server, job):
        asked.append(job.device)
        return run(server, replace(job, device=job.device.replace("real-", "")))

    with borrowed_server() as server:
        monkeypatch.setattr(server, "has_mps", True)
        monkeypatch.setattr(server, "has_gpu", False)
    monkeypatch.setattr(Server, "run", run_emulated)
    result = verify(f"where = {CHOICE}{TRAIN}", CHOOSE_ANY, cuda="auto")
    assert (result.mps, columns(result)) == ("real", ("passed",) * 3)
    assert [device for device in asked if "mps" in device] == ["real-mps"]
    assert "this Mac's GPU" in text(result)
