import json
import os
import signal
import sys
import time
import venv
from pathlib import Path

import pytest

from torchmod import Finding, Fixture, Patch, Rewrite, Verification
from torchmod.sources.source import Span
from torchmod_cli.output.verification_text import print_verification

EMULATED = ("--cuda", "emulated")


def test_verify_reports_json_and_writes_nothing(cli, project, monkeypatch):
    before = Path("train.py").read_bytes()
    monkeypatch.chdir(project.parent)
    outcome = cli("verify", project.name, "--run", "train.py", *EMULATED, "--format", "json")
    document = json.loads(outcome.out)
    assert (outcome.code, document["version"], document["cuda"]) == (0, 1, "emulated")
    devices = {"cpu": "passed", "cuda": "passed"}
    script = {"name": "train.py", "status": "passed", "reason": None, "devices": devices, "template": None}
    steps = dict.fromkeys(("steps", "cpu_steps", "mps_steps"), 0)
    assert document["fixtures"] == [script | steps | {"kind": "script", "stand_ins": []}]
    assert {(r["rule"], r["path"], r["line"], r["verdict"]) for r in document["rewrites"]} == {
        ("variable", f"{project.name}/train.py", 5, "verified"),
        ("cuda-call", f"{project.name}/train.py", 5, "verified"),
    }
    assert (project / "train.py").read_bytes() == before


def test_a_verified_dry_run_keeps_stdout_for_the_patch(cli):
    outcome = cli("apply", "train.py", "--dry-run", "--verify", "--run", "train.py", *EMULATED)
    assert (outcome.code, outcome.out) == (0, cli("apply", "--dry-run").out)
    assert "Verification passed" in outcome.err
    assert "Variable" in Path("train.py").read_text()


def test_a_crash_exits_1_and_names_the_line(cli):
    Path("train.py").write_text("import torch\nraise ValueError('no [red]data\\x1b[2J')\n")
    outcome = cli("verify", "--run", "train.py", *EMULATED)
    assert outcome.code == 1
    assert "train.py:2" in outcome.out
    assert "no [red]data" in outcome.out
    assert "\x1b" not in outcome.out + outcome.err
    assert "Verification failed" in outcome.out


def test_a_missing_torch_is_told_before_the_project_is_read(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    outcome = cli("verify", "no-such-folder")
    assert outcome.code == 2
    assert outcome.err == "error: running code needs torch, which is not installed: pip install torch numpy\n"


def test_nothing_to_run_exits_1(cli):
    outcome = cli("verify", "--no-scripts", *EMULATED)
    assert outcome.code == 1
    assert "2 not-run" in outcome.out
    assert "Nothing was verified" in outcome.out


def test_apply_writes_only_what_verification_approved(cli, monkeypatch):
    def condemn(patch, root, **options):
        failed = dict.fromkeys(patch.rewrites, "failed")
        return Verification("emulated", (Fixture("train.py", "failed", "why"),), failed, (), patch.only([]))

    monkeypatch.setattr("torchmod_cli.commands.running.verify_patch", condemn)
    before = Path("train.py").read_bytes()
    outcome = cli("apply", "--verify", "--run", "train.py")
    assert outcome.code == 1
    assert "Verification failed" in outcome.out
    assert "No file was changed." in outcome.err
    assert outcome.err.count("[fix failed]") == 2
    assert Path("train.py").read_bytes() == before


@pytest.mark.parametrize(("device", "available"), [("cpu", False), ("emulated", True)])
def test_run_hands_everything_after_the_script_to_it(cli, device, available):
    Path("show.py").write_text(
        "import sys, torch\nprint(sys.argv[1:], torch.cuda.is_available())\nsys.exit(7)"
    )
    args = ["--device", "tpu", "--help", "--", "two words"]
    outcome = cli("run", "--device", device, "show.py", *args)
    assert (outcome.code, outcome.out) == (7, f"{args} {available}\n")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_verification_leaves_nothing_behind(spawn, tmp_path_factory, stop):
    scratch, started = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("marks") / "started"
    with open("train.py", "a") as file:
        file.write(f"import time\nopen({str(started)!r}, 'w').close()\ntime.sleep(60)\n")
    before = Path("train.py").read_bytes()
    process = spawn(
        *("apply", "--verify", "--run", "train.py", "--allow-write", str(started.parent), *EMULATED),
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    while not started.exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 128 + stop
    assert list(scratch.rglob("train.py")) == []
    assert Path("train.py").read_bytes() == before


def test_the_report_groups_rewrites_by_verdict(project, capsys):
    verdicts = {
        Rewrite(Finding(rule, project / "train.py", line, 5, "", fix), line, Span(line, 4, line, 9)): verdict
        for rule, line, fix, verdict in [
            ("cuda-call", 3, "safe", "failed"),
            ("variable", 9, "safe", "verified"),
            ("scalar-index", 12, "unsafe", "verified"),
        ]
    }
    fixtures = (
        Fixture("test.py", "failed", "differs\nat step 2", cuda="failed"),
        Fixture("net.py::Net", "skipped", "it needs a tree", template="def net(device):\n    ...\n"),
        Fixture("train.py --epochs 1", "passed", cpu="passed", cuda="passed"),
    )
    evidence = {next(iter(verdicts)): "test.py: 2, not 1"}
    patch = Patch((), (), (), (), tuple)
    print_verification(
        sys.stdout, Verification("real", fixtures, verdicts, ("Stopped early.",), patch, evidence)
    )
    assert capsys.readouterr().out == (
        "What was run, on the CPU and on a real GPU:\n"
        "  CPU      GPU\n"
        "  passed   passed   train.py --epochs 1\n"
        "  skipped  skipped  net.py::Net\n"
        "      it needs a tree\n"
        "  -        failed   test.py\n"
        "      differs\n"
        "      at step 2\n"
        "\n"
        "To run a skipped model, fill in its fixture and put it in torchmod_fixtures.py:\n"
        "\n"
        "    def net(device):\n"
        "        ...\n"
        "\n"
        "2 verified: ran, and gave the original's values\n"
        "  train.py:9:5   variable\n"
        "  train.py:12:5  scalar-index [unsafe fix]\n"
        "\n"
        "1 failed: caused a crash or a difference\n"
        "  train.py:3:5  cuda-call\n"
        "      test.py: 2, not 1\n"
        "\n"
        "Note: Stopped early.\n"
        "\n"
        "Verification failed. Of 3 rewrites: 2 verified, 1 failed.\n"
    )


def test_a_pass_that_reached_no_rewrite_says_so(cli):
    Path("other.py").write_text("import torch\nprint(torch.ones(1))\n")
    outcome = cli("verify", "--run", "other.py", *EMULATED)
    assert outcome.out.endswith(
        "No rewrite was verified, although no fixture failed. Of 2 rewrites: 2 not-run.\n"
    )


def test_a_gate_can_demand_a_share_of_verified_rewrites(cli):
    Path("unused.py").write_text("import torch\nx = torch.ones(1).cuda()\n")
    Path("torchmod.toml").write_text("min-verified = 70")
    command = ("verify", "--run", "train.py", *EMULATED)
    outcome = cli(*command)
    assert outcome.code == 1
    assert "66.6% of the rewrites were verified, not the 70% asked for" in outcome.out
    outcome = cli(*command, "--min-verified", "66", "--format", "json")
    assert (outcome.code, round(json.loads(outcome.out)["verified_percent"])) == (0, 67)


STRAYS = """\
import sys, torch
mask = torch.ones(2)
x = torch.ones(2).cuda()
for _ in range(3):
    x = x * mask
x = x + mask
print(x.numpy())
sys.exit(3)
"""


def test_keep_going_lists_each_mismatch_under_the_line_that_made_the_tensor(cli):
    Path("train.py").write_text(STRAYS)
    outcome = cli("run", "--device", "emulated", "--keep-going", "train.py")
    assert (outcome.code, outcome.out) == (3, "[2. 2.]\n")
    assert [
        line.partition(": Expected")[0].partition(": can't")[0] for line in outcome.err.splitlines() if line
    ] == [
        "train.py:2: mask = torch.ones(2)",
        "  fails at train.py:5",
        "  fails at train.py:6",
        "train.py:3: x = torch.ones(2).cuda()",
        "  fails at train.py:7",
        "3 mismatches from 2 lines on an emulated GPU (not a real one).",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--device", "cpu", "--keep-going", "train.py"], "--keep-going needs --device emulated"),
        (["run", "--python", "no/such/python", "train.py"], "no/such/python: no such program"),
        (["verify", "--min-verified", "101"], "min-verified must be a percentage from 0 to 100"),
        (["apply", "--min-verified", "0"], "--min-verified needs --verify"),
        (["verify", "--python", "true"], "true: not a Python interpreter"),
    ],
)
def test_options_that_cannot_work(cli, arguments, message):
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert outcome.err.startswith(f"error: {message}")


def test_python_names_an_interpreter_that_lacks_torchmod(cli, tmp_path_factory, monkeypatch):
    import torch

    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    command = ("verify", "--run", "train.py", "--python", home / "bin/python", *EMULATED)
    assert f"{home}/bin/python: running code needs torch" in cli(*command).err

    # A folder that is named in a .pth file is searched, but its own .pth files are not read.
    (next(home.glob("lib/*/site-packages")) / "torch.pth").write_text(str(Path(torch.__file__).parents[1]))
    with open("train.py", "a") as file:
        file.write("import importlib.util, sys\nassert not importlib.util.find_spec('torchmod')\n")
        file.write(f"assert sys.prefix == {str(home)!r}\n")
    outcome = cli(*command)
    assert (outcome.code, outcome.out.splitlines()[-1]) == (
        0,
        "Verification passed. Of 2 rewrites: 2 verified.",
    )


def test_run_on_an_emulated_mac_lists_what_a_mac_refuses(cli):
    Path("train.py").write_text(
        "import torch\n"
        "x = torch.ones(2, dtype=torch.float64)\n"
        "print(torch.cuda.is_available(), x.to(torch.accelerator.current_accelerator()).device)\n"
    )
    outcome = cli("run", "--device", "emulated-mps", "--keep-going", "train.py")
    assert outcome.out == "False mps:0\n"
    assert "fails at train.py:3: Cannot convert a MPS Tensor to float64" in outcome.err
    assert "No Mac has run its rules" in " ".join(outcome.err.split())
