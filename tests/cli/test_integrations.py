"""Standard input, shell completion, pre-commit and the GitHub action."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from notebooks import notebook

ROOT = Path(__file__).parents[2]


def test_a_dash_reads_stdin_and_apply_prints_the_code(cli):
    code = Path("train.py").read_bytes()
    assert cli("check", "-", stdin=code).out.startswith("-:5:5: variable")
    printed = cli("apply", "-", stdin=code).out
    assert Path("train.py").read_bytes() == code
    cli("apply")
    assert printed == Path("train.py").read_text()


def test_stdin_has_the_settings_of_the_file_that_it_stands_for(cli):
    Path("torchmod.toml").write_text('per-file-ignores = {"new.py" = ["variable"]}')
    code = Path("train.py").read_bytes()
    assert cli("check", "-", "--stdin-filename", "new.py", stdin=code).out.startswith(
        "new.py:5:14: cuda-call"
    )
    assert cli("apply", "-", "--stdin-filename", "new.py", "--dry-run", stdin=code).out.startswith(
        "--- a/new.py"
    )


def test_a_notebook_on_stdin_is_known_by_its_content(cli):
    assert "-:cell 1:5:5" in cli("check", "-", stdin=notebook(Path("train.py").read_text()).encode()).out


def test_refused_input_comes_out_as_it_went_in(cli):
    outcome = cli("apply", "-", stdin=b"x = (\r\n")
    assert (outcome.code, outcome.out) == (2, "x = (\r\n")


@pytest.mark.parametrize(
    "args",
    [
        ["check", "-", "train.py"],
        ["check", "--stdin-filename", "a.py"],
        ["apply", "-", "-i"],
        ["apply", "-", "--verify"],
    ],
)
def test_stdin_is_refused_where_it_makes_no_sense(cli, args):
    outcome = cli(*args)
    assert (outcome.code, outcome.out) == (2, "")
    assert " -" in outcome.err


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ch", "check"),
        ("check --format sa", "sarif"),
        ("apply --select variable,cuda-ca", "variable,cuda-call"),
    ],
)
def test_the_shell_completes_commands_formats_and_rules(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_TORCHMOD_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"torchmod {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli().out.split() == [offered]


def commit(folder):
    for args in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Start"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *args], cwd=folder, check=True)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_hooks_work_with_pre_commit(project, tmp_path_factory):
    """pre-commit installs torchmod from a repository, and its dependencies from the package index."""
    hooks = tmp_path_factory.mktemp("hooks")
    for name in ("cli", "codemods"):
        shutil.copytree(ROOT / name, hooks / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".pre-commit-hooks.yaml", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, hooks)
    commit(hooks)
    revision = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=hooks, text=True).strip()
    entry = {"repo": str(hooks), "rev": revision, "hooks": [{"id": "torchmod"}, {"id": "torchmod-apply"}]}
    Path(".pre-commit-config.yaml").write_text(yaml.dump({"repos": [entry]}))
    Path("a.ipynb").write_text(notebook(Path("train.py").read_text()))
    Path("b.cpp").write_text("#include <torch/torch.h>\nauto one() { return torch::ones(1).cuda(); }\n")
    Path("sketch.ino").write_text("void loop() {}\n")
    commit(project)
    home = tmp_path_factory.mktemp("home")
    environment = os.environ | {"PRE_COMMIT_HOME": str(home), "PYTHONPATH": "", "PIP_COMPILE": "0"}
    command = [sys.executable, "-m", "pre_commit", "run", "--all-files"]
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2)
    )
    assert "5 findings in 3 of 3 files" in first.stdout
    assert "Made 5 rewrites in 3 files" in first.stdout
    assert (first.returncode, second.returncode) == (1, 0)


def test_the_action_annotates_and_no_shell_expands_its_arguments(project, tmp_path_factory):
    runner = tmp_path_factory.mktemp("runner")
    (runner / "torchmod").mkdir()
    for package in (ROOT / "codemods/torchmod", ROOT / "cli/torchmod_cli"):
        (runner / "torchmod" / package.name).symlink_to(package)
    Path("train.py").rename("$(touch ran) x.py")
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    given = {"PYTHON": sys.executable, "ARGS": '"$(touch ran) x.py" --select variable'}
    assert given.keys() == step["env"].keys()
    environment = os.environ | given | {"RUNNER_TEMP": str(runner)}
    result = subprocess.run(["bash", "-ec", step["run"]], env=environment, capture_output=True, text=True)
    assert result.stdout.startswith("::error title=torchmod (variable),file=$(touch ran) x.py,line=5,")
    assert result.returncode == 1
    assert not Path("ran").exists()
