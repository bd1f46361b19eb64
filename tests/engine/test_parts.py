"""`check` and `apply` take a project in parts, perhaps in several processes, with the same result."""

import gc
import io
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import torchmod
from torchmod.analysis.program.import_components import split
from torchmod.analysis.program.module_paths import Layout
from torchmod.analysis.program.scopes import File
from torchmod.api import write_what_can_be
from torchmod.engine import check, parallel, parts, plan
from torchmod.selection import Selection
from torchmod_cli.terminal import progress_bar

CASES = Path(__file__).parents[2] / "fixtures" / "cases"


@pytest.fixture
def cases(tmp_path, monkeypatch):
    """Programs that are each a batch of their own, with an error and a note among them."""
    for case in sorted(CASES.iterdir())[::4]:
        shutil.copytree(case / "before", tmp_path / case.name)
    (tmp_path / "broken.py").write_text("import torch\n(")
    (tmp_path / "noted.py").write_text(
        "import torch\ntorch.ones(1).cuda()  # torchmod: ignore[no-such-rule]\n"
    )
    monkeypatch.setattr(parts, "_BATCH", 1)
    monkeypatch.setattr(parts, "_WORTH_SHARING", 1)
    return tmp_path


def test_files_stay_together_through_files_that_were_not_given(tmp_path):
    texts = {
        "a": "import helper",
        "helper": "import b",
        "b": "",
        "c": "",
        "d": "",
        "main": "import c, d",
        "e": "",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    found = split([tmp_path / f"{name}.py" for name in "abcde"], Layout())
    assert [([p.stem for p in part.given], [p.stem for p in part.importers]) for part in found] == [
        (["a", "b"], ["helper"]),
        (["c", "d"], ["main"]),
        (["e"], []),
    ]


def test_a_file_that_imports_from_its_own_package_is_an_importer(workspace):
    (package := workspace.root / "package").mkdir()
    (package / "__init__.py").write_text("")
    (package / "user.py").write_text("from . import helper\n")
    assert Layout().likely_importers([package / "__init__.py"]) == [package / "user.py"]


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_the_report_does_not_depend_on_the_workers(cases, method, monkeypatch):
    whole, alone = torchmod.plan_patch(cases), torchmod.check_paths(cases)
    assert whole.findings and whole.errors and whole.notes
    assert (alone.findings, alone.errors, alone.notes) == (whole.findings, whole.errors, whole.notes)
    monkeypatch.setattr(
        multiprocessing.context._default_context, "_actual_context", multiprocessing.get_context(method)
    )
    monkeypatch.setattr(parts, "stage", None)  # Only work in this process needs it.
    shared = check.check(Selection(cases), jobs=3)
    assert shared == alone
    assert [finding.excerpt for finding in shared.findings] == [finding.excerpt for finding in alone.findings]
    assert not multiprocessing.active_children()


def written(patch):
    return {file.source.path: file.source.encode(file.text) for file in patch.changed}


def groups(patch):
    members = {}
    for rewrite in patch.rewrites:
        members.setdefault(rewrite.group, set()).add(rewrite.finding)
    return set(map(frozenset, members.values()))


def test_the_patch_of_the_parts_is_that_of_the_whole(cases):
    cell = {"cell_type": "code", "source": ["import torch\n", "x = torch.ones(1).cuda()\n"], "outputs": []}
    (cases / "cells.ipynb").write_text(json.dumps({"cells": [cell], "nbformat": 4, "metadata": {}}))
    whole = torchmod.plan_patch(cases)
    shared = plan.plan(Selection(cases), unsafe_fixes=False, jobs=2)
    assert cases / "cells.ipynb" in written(shared)
    assert (written(shared), groups(shared)) == (written(whole), groups(whole))
    for name in ("findings", "left", "errors", "notes", "paths"):
        assert getattr(shared, name) == getattr(whole, name)
    some = {rewrite.finding for rewrite in whole.rewrites[::7]}
    ours, theirs = (patch.only(r for r in patch.rewrites if r.finding in some) for patch in (shared, whole))
    assert written(ours) == written(theirs) != written(whole)


@pytest.fixture
def two_files(tmp_path, monkeypatch):
    """They are one part, and `other.py` is another."""
    monkeypatch.setattr(parts, "_BATCH", 1)
    (tmp_path / "helper.py").write_text("import torch\n")
    (tmp_path / "other.py").write_text("import torch\nx = torch.ones(1).cuda()\n")
    for name in "ab":
        (tmp_path / f"{name}.py").write_text("import torch, helper\nx = torch.ones(1).cuda()\n")
    return plan.plan(Selection(tmp_path), unsafe_fixes=False, jobs=1)


def test_a_file_that_was_saved_since_its_part_was_planned_is_kept(two_files, tmp_path):
    (tmp_path / "a.py").write_text("import torch\nnew = torch.zeros(2).cuda()\n")
    assert [error.path.name for error in torchmod.write_patch(two_files)] == ["a.py"]
    assert (tmp_path / "a.py").read_text() == "import torch\nnew = torch.zeros(2).cuda()\n"
    assert ".to(device)" in (tmp_path / "b.py").read_text()


def test_a_part_that_no_longer_gives_the_same_plan_is_withheld(two_files, tmp_path):
    for name in ("a", "helper"):
        (tmp_path / f"{name}.py").write_text("import torch\nnew = torch.zeros(2).cuda()\n")
    patch, refused = write_what_can_be(two_files)
    assert [error.path.name for error in refused] == ["a.py"]
    assert [finding.path.name for finding in patch.left] == ["a.py", "b.py"]
    assert ".cuda()" in (tmp_path / "b.py").read_text()
    assert ".to(device)" in (tmp_path / "other.py").read_text()


def test_a_part_whose_fixes_would_now_be_written_otherwise_is_withheld(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_BATCH", 1)
    code = "import torch, helper\nx = torch.autograd.Variable(helper.make()).cuda()\n"
    (tmp_path / "helper.py").write_text("import torch\ndef make():\n    return torch.ones(3)\n")
    (tmp_path / "other.py").write_text("import torch\n")
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(code)
    patch = plan.plan(Selection(tmp_path), unsafe_fixes=False, jobs=1)
    (tmp_path / "a.py").write_text("")
    (tmp_path / "helper.py").unlink()
    assert [error.path.name for error in torchmod.write_patch(patch)] == ["a.py"]
    assert (tmp_path / "b.py").read_text() == code


def test_a_project_of_one_part_is_not_analysed_again_for_a_refused_file(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text("import torch\nx = torch.ones(1).cuda()\n")
    patch = plan.plan(Selection(tmp_path), unsafe_fixes=False, jobs=2)
    (tmp_path / "a.py").unlink()
    monkeypatch.setattr(plan, "run_rules", None)
    assert [error.path.name for error in torchmod.write_patch(patch)] == ["a.py"]
    assert ".to(device)" in (tmp_path / "b.py").read_text()


def test_the_findings_in_a_shared_file_of_settings_are_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_BATCH", 1)
    (tmp_path / "config.yaml").write_text("the_first: cuda\nsecond: cuda\n")
    for key in ("the_first", "second"):
        loading = "import torch, yaml\nconfig = yaml.safe_load(open('config.yaml'))\n"
        (tmp_path / f"{key}.py").write_text(f"{loading}torch.ones(1).to(config['{key}'])\n")
    found = torchmod.check_paths(tmp_path).findings
    assert [finding.line for finding in found if finding.path.name == "config.yaml"] == [1, 2]


def test_a_system_without_processes_does_the_work_itself(cases, monkeypatch):
    def refuse(*args, **options):
        raise NotImplementedError

    monkeypatch.setattr(parallel, "ProcessPoolExecutor", refuse)
    assert check.check(Selection(cases), jobs=2) == torchmod.check_paths(cases)


def test_a_killed_worker_is_an_error_and_no_clean_report(cases, monkeypatch):
    if multiprocessing.get_start_method() != "fork":
        pytest.skip("only a forked worker sees the stand-in")
    monkeypatch.setattr(check, "run_rules", lambda *args: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(torchmod.TorchmodError, match="a worker was killed"):
        check.check(Selection(cases), jobs=2)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_command(tmp_path, ending):
    (tmp_path / "busy.py").write_text(
        "import os, time\nfrom torchmod.engine.parallel import share\n"
        "def work(task, progress):\n    os.write(1, b'%d\\n' % os.getpid())\n    time.sleep(300)\n"
        "if __name__ == '__main__':\n    share(work, [1, 2, 3], [1, 1, 1], 2, lambda done: None)\n"
    )
    command = [sys.executable, tmp_path / "busy.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        busy = {parent.stdout.readline() for _ in range(2)}
        parent.send_signal(ending)
        # The pipe ends only when no process has it open.
        assert parent.communicate(timeout=60)[0] == b""
    assert len(busy) == 2


@pytest.mark.parametrize(
    ("module", "run"), [(check, check.check), (plan, partial(plan.plan, unsafe_fixes=False, jobs=1))]
)
def test_finished_parts_are_freed(cases, monkeypatch, module, run):
    monkeypatch.setattr(parts, "_KEPT", 1)
    alive, run_rules = {}, check.run_rules

    def counting(*args):
        folder = args[2].given[0].parent
        files = (tracked for tracked in gc.get_objects() if type(tracked) is File)
        alive[folder] = sum(cases in file.path.parents and folder not in file.path.parents for file in files)
        return run_rules(*args)

    monkeypatch.setattr(module, "run_rules", counting)
    run(Selection(sorted(filter(Path.is_dir, cases.iterdir()))[:3]))
    assert list(alive.values()) == [0] * 3


def test_progress_only_grows_and_ends_at_one(cases):
    shares = []
    check.check(Selection(cases), progress=lambda done: shares.append(round(done, 9)))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


@pytest.mark.parametrize(
    ("is_terminal", "seconds", "is_shown"), [(True, 5, True), (True, 0, False), (False, 5, False)]
)
def test_the_bar_is_for_long_runs_on_a_terminal(monkeypatch, is_terminal, seconds, is_shown):
    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    now = [0]
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Screen())
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    with progress_bar.progress_bar("checking") as progress:
        now[0] += seconds
        progress(0.42)
    assert ("42%" in sys.stderr.getvalue()) is is_shown
