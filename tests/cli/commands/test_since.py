import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml


@pytest.fixture
def branch(project, git):
    """A branch with each kind of change, from a main that has moved on since."""
    for name in ("edited", "unsaved", "deleted", "old_name", "on_main"):
        shutil.copy("train.py", f"{name}.py")
    Path(".gitignore").write_text("ignored.py\n")
    git("add", ".")
    git("commit", "-m", "Start")
    git("branch", "work")
    touch("on_main.py")
    git("commit", "-am", "Move on")
    git("checkout", "work")
    touch("edited.py", "notes.md")
    git("rm", "deleted.py")
    git("mv", "old_name.py", "new nämé.py")
    git("add", ".")
    git("commit", "-m", "Work")
    touch("unsaved.py")
    Path("sub").mkdir()
    for name in ("sub/new.py", "ignored.py"):
        shutil.copy("train.py", name)


CHANGED = ["edited.py", "new nämé.py", "sub/new.py", "unsaved.py"]


def touch(*names):
    for name in names:
        with open(name, "a") as file:
            file.write("# changed\n" if name.endswith(".py") else "It's no Python.\n")


def checked(cli, *args):
    document = json.loads(cli("check", "--format", "json", *args).out)
    assert document["errors"] == []
    return sorted({finding["path"] for finding in document["findings"]})


def test_check_takes_what_changed_since_the_merge_base(cli, branch, monkeypatch):
    assert checked(cli, "--since", "main") == CHANGED
    assert checked(cli, "--since", "HEAD", "--exclude", "sub") == ["unsaved.py"]
    assert checked(cli, "--since", "main", "deleted.py", "notes.md", "train.py", "edited.py") == ["edited.py"]
    monkeypatch.chdir("sub")
    assert checked(cli, "--since", "main") == ["new.py"]


def test_apply_leaves_the_other_files(cli, branch):
    assert cli("apply", "--since", "main").code == 0
    assert sorted(str(path) for path in Path().rglob("*.py") if ".cuda()" not in path.read_text()) == CHANGED


@pytest.mark.parametrize("command", [["check"], ["apply"], ["apply", "--verify"]])
def test_no_change_passes_and_says_so(cli, git, command):
    git("add", ".")
    git("commit", "-m", "Start")
    touch("notes.md")
    outcome = cli(*command, "--since", "main")
    assert (outcome.code, outcome.err) == (0, "No Python file has changed since main.\n")


@pytest.mark.parametrize("ref", ["mian", "", "--output=made"])
def test_an_unknown_revision_is_never_an_all_clear(cli, branch, ref):
    outcome = cli("check", f"--since={ref}")
    assert (outcome.code, Path("made").exists()) == (2, False)
    assert f"git knows no branch, tag or commit {ref!r}" in outcome.err


def test_outside_a_repository_it_says_so(cli):
    assert "--since needs a git repository" in cli("check", "--since", "main").err


def test_the_baseline_setting_works_from_any_folder_and_with_since(cli, branch, monkeypatch):
    Path("torchmod.toml").write_text('baseline = "known.json"\n')
    assert "no such baseline" in cli("check").err
    cli("check", "--write-baseline", "known.json")
    assert "gone" not in cli("check", "--since", "main", "sub").err
    monkeypatch.chdir("sub")
    assert checked(cli) == []
    assert checked(cli, "--no-baseline") == ["new.py"]
    shutil.copy("new.py", "newer.py")
    assert checked(cli, "--since", "main") == ["newer.py"]


def test_the_action_finds_the_merge_base_from_a_shallow_checkout(
    cli, branch, git, project, tmp_path_factory, monkeypatch
):
    start = git("merge-base", "main", "work").strip()
    monkeypatch.chdir(tmp_path_factory.mktemp("runner"))
    git("clone", "--depth", "1", "--no-single-branch", project.as_uri(), ".")
    assert "git fetch --unshallow" in cli("check", "--since", "origin/main").err
    *_, base, check = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_text())["runs"]["steps"]
    assert f"steps.{base['id']}.outputs.option" in check["env"]["ARGS"]

    def step(name):
        environment = os.environ | {"BASE": name, "GITHUB_OUTPUT": "output"}
        command = ["bash", "-eo", "pipefail", "-c", base["run"]]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    assert "every file is checked" in step("gone")
    assert not Path("output").exists()
    step("main")
    assert Path("output").read_text() == f"option=--since={start}\n"
    assert checked(cli, f"--since={start}") == ["edited.py", "new nämé.py"]


def test_a_submodule_that_moved_counts_also_when_it_is_the_path(cli, git, monkeypatch):
    """Its own `main` holds the new commit already, so only the outer repository knows that it is new."""
    git("init", "-b", "main", "lib")
    git("-C", "lib", "commit", "--allow-empty", "-m", "Start")
    git("add", ".")
    git("commit", "-m", "Start")
    shutil.copy("train.py", "lib/new.py")
    git("-C", "lib", "add", ".")
    git("-C", "lib", "commit", "-m", "Work")
    git("init", "-b", "main", "other")
    git("-C", "other", "commit", "--allow-empty", "-m", "Start")
    shutil.copy("train.py", "other/new.py")
    Path(".gitignore").write_text("other\n")
    for path in (".", "lib", "lib/new.py"):
        assert checked(cli, "--since", "main", path) == ["lib/new.py"]
    assert checked(cli, "--since", "main", "other") == ["other/new.py"]
    monkeypatch.chdir("lib")
    assert checked(cli, "--since", "main") == []
