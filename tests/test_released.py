"""What version 0.1.0 wrote, read and documented still works. Things may be added, and none taken away."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import entry_points
from pathlib import Path

import public_surface
import pytest
from notebooks import notebook
from public_surface import json_keys

import torchmod
from torchmod_cli import main, pytest_plugin

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
SURFACE = json.loads((RELEASED / "0.1.0-surface.json").read_text())
LEGACY = "import torch\n\nprint(torch.ones(2).cuda())\n"
SETTINGS = {
    "select": ['["variable"]'],
    "ignore": ['["variable"]'],
    "exclude": ['["build/"]'],
    "per-file-ignores": ['{"tests/" = ["cuda-call"]}'],
    "target": ['"cuda"', '"accelerator"'],
    "run": ['["train.py --epochs 1"]'],
    "cuda": ['"auto"', '"real"', '"emulated"'],
    "python": ['"python3"'],
    "steps": ["5"],
    "timeout": ["120", "0.5"],
    "synthetic-data": ["true", "false"],
}
MORE_FILES = {
    "broken.py": "def f(:\n",
    "broken.ipynb": notebook("x" + ".cuda()" * 300),
    "old.py": "import cupy, torch\nprint 'Python 2'\n",
    "demo.ipynb": notebook("import cupy, torch\nx = torch.ones(2).cuda()", "%timeit torch.ones(2).cuda()"),
    "seven.py": "raise SystemExit(7)\n",
    "six_steps.py": (
        "import torch\n"
        "weight = torch.ones(1, requires_grad=True)\n"
        "optimizer = torch.optim.SGD([weight], lr=0.1)\n"
        "for step in range(6):\n"
        "    weight.sum().backward()\n"
        "    optimizer.step()\n"
        "raise RuntimeError('this is past the five steps of the settings')\n"
    ),
    "crash.py": "import torch\nassert not torch.cuda.is_available()\n",
}
CHECK, APPLY = "check, findings and an unreadable file", "apply, an unreadable file"
VERIFY, APPLY_VERIFY = "verify, passed", "apply --verify, failed"
COMMANDS = {
    APPLY_VERIFY: (
        "apply model.py demo.ipynb --dry-run --verify --run six_steps.py --run crash.py --format json"
    ),
    "run, a script that exits with 7": "run --device cpu seven.py",
    CHECK: "check --format json",
    "check, clean": "check gpu_bench.py",
    "check, findings": "check model.py",
    "check, writing a baseline": "check model.py --write-baseline new.json",
    "apply, findings left": "apply old.py --dry-run",
    APPLY: "apply --dry-run --format json",
    "bad usage": "check --no-such-flag",
}
CTRL_C = """
import signal, sys, types
from torchmod_cli.main import main
interrupted = types.SimpleNamespace(read=lambda size: signal.raise_signal(signal.SIGINT))
sys.stdin = types.SimpleNamespace(buffer=interrupted)
main()
"""


def run(folder, *args, program=("-m", "torchmod_cli"), stdout=subprocess.PIPE):
    return subprocess.run([sys.executable, *program, *args], cwd=folder, text=True, stdout=stdout)


def copy_of_sample(folder, more_files=None):
    shutil.copytree(RELEASED / "0.1.0", folder, dirs_exist_ok=True)
    for name, text in (more_files or {}).items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def sample(tmp_path):
    return copy_of_sample(tmp_path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each command's process, by case. All but `verify` also see files that give errors, notes and cells."""
    plain = copy_of_sample(tmp_path_factory.mktemp("plain"))
    larger = copy_of_sample(tmp_path_factory.mktemp("larger"), MORE_FILES)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, ThreadPoolExecutor(2) as pool:
        started = {VERIFY: pool.submit(run, plain, "verify", "--format", "json")}
        started |= {case: pool.submit(run, larger, *command.split()) for case, command in COMMANDS.items()}
        started["a closed pipe"] = pool.submit(run, larger, "rules", stdout=closed)
        started["Ctrl-C"] = pool.submit(run, larger, "check", "-", program=("-c", CTRL_C))
        return {case: future.result() for case, future in started.items()}


def found(folder):
    return [
        (finding.path.name, finding.line, finding.rule) for finding in torchmod.check_paths(folder).findings
    ]


def missing(section, present):
    assert SURFACE[section]
    return sorted(set(SURFACE[section]) - set(present))


def test_the_baseline_passes_its_findings_and_no_new_one(sample):
    check = ["check", "--baseline", "torchmod-baseline.json", "--format", "json"]
    assert len(found(sample)) == 3
    assert run(sample, *check).returncode == 0
    (sample / "new.py").write_text(LEGACY)
    result = run(sample, *check)
    assert result.returncode == 1
    assert [finding["path"] for finding in json.loads(result.stdout)["findings"]] == ["new.py"]


def test_the_baseline_is_still_written_as_it_was(sample):
    run(sample, "check", "--write-baseline", "again.json")
    assert (sample / "again.json").read_bytes() == (sample / "torchmod-baseline.json").read_bytes()


def test_the_settings_leave_out_a_folder_a_rule_and_a_rule_in_one_file(sample):
    (sample / "third_party").mkdir()
    (sample / "third_party" / "vendored.py").write_text(LEGACY)
    (sample / "amp.py").write_text("import torch\n\nscaler = torch.cuda.amp.GradScaler()\n")
    with_settings = found(sample)
    (sample / "torchmod.toml").unlink()
    left_out = {("vendored.py", 3, "cuda-call"), ("amp.py", 3, "cuda-amp"), ("gpu_bench.py", 3, "cuda-call")}
    assert set(found(sample)) - set(with_settings) == left_out


def test_the_target_comes_from_the_settings(sample):
    def migrated():
        return "".join(file.text for file in torchmod.plan_patch(sample).changed)

    assert "torch.cuda.is_available()" in migrated()
    settings = sample / "torchmod.toml"
    settings.write_text(settings.read_text().replace('target = "cuda"', 'target = "accelerator"'))
    assert "torch.accelerator.is_available()" in migrated()


def test_the_settings_reach_verification(sample, monkeypatch):
    monkeypatch.setattr("torchmod.verify.verify_patch", lambda patch, root, **options: options)
    options = torchmod.verify_patch(torchmod.plan_patch(sample), sample)
    assert options == {"cuda": "emulated", "steps": 5, "timeout": 120, "synthetic_data": False}


def test_a_script_stops_after_the_steps_of_the_settings(results):
    fixtures = json.loads(results[APPLY_VERIFY].stdout)["verification"]["fixtures"]
    statuses = {fixture["name"]: fixture["status"] for fixture in fixtures}
    assert (statuses["six_steps.py"], statuses["crash.py"]) == ("passed", "failed")


def test_the_ignore_comment_holds(sample):
    model = sample / "model.py"
    ignored = model.read_text().splitlines()[-1]
    assert ("model.py", 20, "cuda-call") not in found(sample)
    assert ignored in torchmod.plan_patch(sample).changed[0].text
    model.write_text(model.read_text().replace(ignored, ignored.partition("#")[0]))
    assert ("model.py", 20, "cuda-call") in found(sample)


def test_both_fixtures_run_and_pass(results):
    document = json.loads(results[VERIFY].stdout)
    assert (document["passed"], document["cuda"]) == (True, "emulated")
    on_both = {"cpu": "passed", "cuda": "passed"}
    passed = [fixture["name"] for fixture in document["fixtures"] if fixture["devices"] == on_both]
    assert passed == SURFACE["fixture names"]


def test_every_rule_can_be_selected(tmp_path):
    assert torchmod.check_paths(tmp_path, select=SURFACE["rules"]).findings == ()
    with pytest.raises(torchmod.TorchmodError):
        torchmod.check_paths(tmp_path, select="no-such-rule")


def test_every_command_option_and_choice_is_there():
    assert missing("command line", public_surface.command_line()) == []


def test_every_setting_is_accepted(tmp_path):
    assert missing("settings", SETTINGS) == []
    (tmp_path / "main.py").write_text(LEGACY)
    for key, values in SETTINGS.items():
        for value in values:
            (tmp_path / "pyproject.toml").write_text(f"[tool.torchmod]\n{key} = {value}\n")
            assert torchmod.check_paths(tmp_path).file_count == 1


def test_the_entry_points_and_the_pytest_flag_are_there():
    (script,) = entry_points(group="console_scripts", name="torchmod")
    (plugin,) = entry_points(group="pytest11", name="torchmod")
    assert [script.value, plugin.value] == SURFACE["entry points"]
    assert script.load() is main.main
    parser = pytest.Parser(_ispytest=True)
    pytest_plugin.pytest_addoption(parser)
    assert parser.parse_known_args(SURFACE["pytest flags"]).emulate_cuda


def test_the_exit_codes_are_the_same(results):
    assert {case: result.returncode for case, result in results.items()} == SURFACE["exit codes"]


def test_every_json_key_is_there(results):
    cases = {"check": CHECK, "apply": APPLY, "apply --verify": APPLY_VERIFY, "verify": VERIFY}
    for command, case in cases.items():
        document = json.loads(results[case].stdout)
        assert document["version"] == 1
        assert missing(f"JSON of {command}", json_keys(document)) == []


def test_every_python_name_and_parameter_is_there():
    assert missing("Python names", [name for name in torchmod.__all__ if hasattr(torchmod, name)]) == []
    assert missing("Python functions", public_surface.python_functions()) == []


def test_every_documented_attribute_is_there():
    present = []
    for name in torchmod.__all__:
        cls = getattr(torchmod, name)
        present += [
            f"{name}.{attribute}" for attribute in (*dir(cls), *getattr(cls, "__dataclass_fields__", ()))
        ]
    assert missing("Python attributes", present) == []


def test_the_emulators_api_is_there():
    result = subprocess.run(
        [sys.executable, public_surface.__file__], capture_output=True, text=True, check=True
    )
    assert missing("emulator", result.stdout.splitlines()) == []
