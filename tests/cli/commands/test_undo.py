import errno
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from notebooks import notebook


@pytest.fixture
def saved(tmp_path_factory, monkeypatch):
    """Lists the reverse patches."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return lambda: list(state.rglob("*.patch"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize("start", [".", "elsewhere"])
def test_the_printed_command_brings_back_every_byte(cli, project, saved, start, monkeypatch):
    code = Path("train.py").read_text()
    Path("my é's.py").write_bytes(
        f"# coding: latin-1\n# é\n{code.strip()}".replace("\n", "\r\n").encode("latin-1")
    )
    Path("a.ipynb").write_text(notebook(code))
    Path("elsewhere").mkdir()
    monkeypatch.chdir(start)
    before = contents(project)
    command = cli("apply", project).err.splitlines()[-1]
    assert contents(project).keys() == before.keys()
    assert all(data != before[path] for path, data in contents(project).items())
    assert str(*saved()) in command
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL)
    assert contents(project) == before


@pytest.mark.parametrize("state", ["committed", "staged", "untracked", "modified", "filtered"])
def test_a_patch_is_saved_only_if_git_lacks_the_very_bytes(cli, git, saved, state):
    if state == "filtered":
        Path(".gitattributes").write_text("*.py filter=strip\n")
        git("config", "filter.strip.clean", "sed /print/d")
    if state != "untracked":
        git("add", ".")
    if state not in ("untracked", "staged"):
        git("commit", "-m", "Start")
    if state == "modified":
        Path("train.py").write_text(Path("train.py").read_text() + "print(1)\n")
    said = cli("apply").err
    assert ("To undo" in said) == bool(saved()) == (state not in ("committed", "staged"))


def test_nothing_is_saved_if_nothing_is_written(cli, saved):
    cli("apply", "--dry-run")
    Path("train.py").chmod(0o444)
    assert (cli("apply").code, saved()) == (2, [])


def test_with_no_home_the_patch_is_a_temporary_file_and_without_that_nothing_is_written(cli, monkeypatch):
    before = Path("train.py").read_text()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("train.py").absolute()))
    with monkeypatch.context() as patch:  # pytest needs temporary files too.
        patch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
        outcome = cli("apply")
        assert (outcome.code, Path("train.py").read_text()) == (2, before)
        assert "no file was changed, because the patch that undoes" in outcome.err
        Path("temporary").mkdir()
        assert f"{tempfile.tempdir}/undo-" in cli("apply").err


def test_ctrl_c_while_writing_says_how_things_stand(cli, project, saved, monkeypatch):
    shutil.copy("train.py", "other.py")
    before, replace = contents(project), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), replace(*paths)))
    outcome = cli("apply")
    assert (outcome.code, contents(project), saved()) == (130, before, [])
    assert "Stopped. Every file is as it was." in outcome.err


@pytest.mark.parametrize("others", [0, 1])
def test_a_file_that_could_not_be_put_back_stays_in_the_patch(cli, saved, others, monkeypatch):
    for name in ("a.py", "z.py")[: 1 + others]:
        shutil.copy("train.py", name)
    replace, done = os.replace, []

    def once_and_not_train(draft, path):
        if path in done or path.name == "train.py":
            raise OSError(errno.ENOSPC, "No space left on device")
        done.append(path)
        replace(draft, path)

    monkeypatch.setattr(os, "replace", once_and_not_train)
    said = cli("apply").err
    assert "a.py: rewritten, and could not be restored" in said
    assert ("To undo" in said, "No file was changed" in said) == (True, False)
    [patch] = saved()
    assert re.findall(r"(?m)^--- a/(.*)", patch.read_text()) == ["a.py", "z.py"][: 1 + others]


def test_ctrl_c_after_writing_still_names_the_patch(cli, saved, monkeypatch):
    monkeypatch.setattr(
        "torchmod_cli.commands.reporting.markdown", lambda _: signal.raise_signal(signal.SIGINT)
    )
    outcome = cli("apply", "--report", "r.md")
    assert (outcome.code, "Stopped, with 1 file rewritten: train.py" in outcome.err) == (130, True)
    assert str(*saved()) in outcome.err
