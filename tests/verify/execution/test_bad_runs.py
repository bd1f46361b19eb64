"""Whatever a script does, its verification ends in a clear status and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from verify.planting import Edit, approved, move, plant, reason, verdicts, verify, write

from torchmod.errors import TorchmodError
from torchmod.verify import verify_patch

START = "x = torch.ones(2).cuda()\n"
MOVE = move("torch.ones(2).cuda()")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return not state.strip() or state.strip().startswith("Z")


@pytest.mark.parametrize(
    ("code", "evidence"),
    [
        (
            "input('name? ')",
            "main.py:6: EOFError: EOF when reading a line (it cannot ask for input while it is verified)",
        ),
        ("import pdb; pdb.set_trace()\nx += 1", "BdbQuit (it cannot ask for input while it is verified)"),
        ("import sys; sys.exit(3)", "main.py:6: sys.exit(3)"),
        (
            "import argparse; argparse.ArgumentParser().parse_args(['--bad'])",
            "sys.exit(2), after printing 'main.py: error: unrecognized arguments: --bad'",
        ),
        (
            "import threading; threading.Thread(target=lambda: x + torch.ones(2)).start()",
            "crashed at main.py:6: RuntimeError: Expected all tensors",
        ),
        (
            "import multiprocessing as mp; mp.get_context('fork').Process(target=lambda: 1 / 0).start()",
            "crashed at main.py:6: ZeroDivisionError",
        ),
        (
            "try: print(x + torch.ones(2))\nexcept RuntimeError: pass",
            "failed at main.py:6, and the script caught it: RuntimeError: Expected all tensors",
        ),
        ("import os; os._exit(4)", "the process exited with code 4"),
        ("import os; os.kill(os.getpid(), 11)", "the process was killed: Segmentation fault"),
    ],
)
def test_a_script_that_ends_badly_blames_no_rewrite(tmp_path, code, evidence):
    result = verify(tmp_path, START + code, MOVE)
    assert result.fixtures[0].status == "failed"
    assert evidence in reason(result)
    assert (verdicts(result), approved(result)) == (["verified"], [True])


def test_an_error_on_cuda_that_the_script_recovers_from_is_noted(tmp_path):
    result = verify(
        tmp_path, START + "try: y = x.numpy()\nexcept TypeError: y = x.cpu().numpy()\nprint(y)", MOVE
    )
    assert result.passed
    assert result.notes[0].startswith("main.py raises an error on the GPU at main.py:6, and catches it")


def test_one_script_does_not_see_what_another_wrote(tmp_path):
    write(tmp_path, "torch.load('x.pt')", "evaluate.py")
    result = verify(tmp_path, START + "torch.save(x, 'x.pt')", MOVE, run=["main.py", "evaluate.py"])
    assert [fixture.status for fixture in result.fixtures] == ["passed", "failed"]
    assert "No script sees what another has written." in result.notes[0]


def test_added_lines_do_not_shift_the_line_that_is_named(tmp_path):
    added = Edit("start = 0", "start = 0\n\nhome = device\n")
    code = "start = 0\nundefined(torch.ones(2).cuda())\nprint(torch.ones(3).cuda())\n"
    result = verify(tmp_path, code, added, MOVE, move("torch.ones(3).cuda()"))
    assert "crashed at main.py:6: NameError" in reason(result)


def test_an_exit_with_success_is_the_end_of_the_script(tmp_path):
    result = verify(tmp_path, START + "import sys; sys.exit()\nx.cuda()", MOVE, move("x.cuda()"))
    assert result.passed
    assert verdicts(result) == ["verified", "not-run"]


def test_a_flood_of_output_stops_the_run(tmp_path):
    result = verify(tmp_path, START + "while True:\n    print('x' * 1_000_000)", MOVE)
    assert verdicts(result) == ["verified"]
    assert "was stopped because it produced too much to record" in result.notes[0]


def test_a_timeout_leaves_no_process_and_no_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    code = f"""
    import subprocess
    x = torch.ones(2).cuda()
    with open({str(tmp_path / "pid")!r}, "w") as file:
        file.write(str(subprocess.Popen(["sleep", "100"]).pid))
    while True:
        pass
    """
    result = verify(tmp_path / "project", code, MOVE, timeout=2, allow_write=[tmp_path])
    assert (
        reason(result)
        == "the run of the original did not finish within 2 s (raise --timeout or lower --steps)"
    )
    assert (verdicts(result), approved(result)) == (["not-run"], [True])
    assert wait_until(lambda: is_gone((tmp_path / "pid").read_text()))
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("slow", ["project/main.py", "installed/torchvision.py"])
def test_ctrl_c_leaves_no_process_and_no_scratch_folder(tmp_path, slow):
    (tmp_path / "tmp").mkdir()
    pid = tmp_path / "pid"
    write(tmp_path / "project", "import torchvision")
    write(
        tmp_path, f"import os, time\nprint(os.getpid(), file=open({str(pid)!r}, 'w'))\ntime.sleep(999)", slow
    )
    code = (
        # A test run in the background inherits an ignored SIGINT.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from torchmod.rewrite.patch import Patch; from torchmod.verify import verify_patch;"
        "verify_patch(Patch((), (), (), (), lambda _: ()), 'project', run=['main.py'], allow_write=['.'])"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(tmp_path / "installed")}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment) as process:
        assert wait_until(lambda: pid.exists() and pid.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    assert is_gone(pid.read_text().strip())
    assert not [path for pattern in ("torchmod-*", "tmp*") for path in (tmp_path / "tmp").glob(pattern)]


def test_a_rewritten_module_loaded_from_the_original_tree(tmp_path):
    write(tmp_path, START, "lib/layers.py")
    code = f"import sys\nsys.path.insert(0, {str(tmp_path / 'lib')!r})\nimport layers"
    result = verify(tmp_path, code, move("torch.ones(2).cuda()", file="lib/layers.py"))
    assert result.fixtures[0].status == "failed"
    assert "loaded lib/layers.py from the original folder at main.py:7" in reason(result)
    assert verdicts(result) == ["not-run"]


def test_pythonpath_leads_to_the_scratch_copy_and_a_hidden_gpu_does_not_hide_the_emulated_one(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "lib"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    write(tmp_path, START, "lib/layers.py")
    edit = move("torch.ones(2).cuda()", file="lib/layers.py")
    assert verdicts(verify(tmp_path, "import layers", edit)) == ["verified"]
    with pytest.raises(TorchmodError, match="no CUDA device"):
        verify(tmp_path, "import layers", edit, cuda="real")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": ["train.py --epochs 1"]}, "train.py: no such script"),
        ({"run": ["main.py 'open"]}, "no closing quotation"),
        ({"run": [" "]}, "must name a script"),
        ({"steps": 0}, "at least 1"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    with pytest.raises(TorchmodError, match=message):
        verify(tmp_path, START, MOVE, **options)


def test_a_torch_that_cannot_be_used(tmp_path, monkeypatch):
    write(tmp_path, START)
    Path(tmp_path, "torch.py").write_text("raise OSError('libcudart.so:\\nno such file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(TorchmodError, match=r"^torch cannot be imported: libcudart\.so: no such file$"):
        verify_patch(plant(tmp_path, MOVE), tmp_path, run=["main.py"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to a process that asks")
def test_a_crash_leaves_no_loader_worker_and_no_daemon(tmp_path):
    code = f"""
    import os, subprocess
    x = torch.ones(2).cuda()
    batches = iter(torch.utils.data.DataLoader(range(99), num_workers=1))
    daemon = subprocess.Popen(["sleep", "100"], start_new_session=True)
    with open({str(tmp_path / "pids")!r}, "a") as file:
        print(batches._workers[0].pid, daemon.pid, file=file)
    os.kill(os.getpid(), 11)
    """
    assert "Segmentation fault" in reason(verify(tmp_path / "project", code, MOVE, allow_write=[tmp_path]))
    pids = (tmp_path / "pids").read_text().split()
    assert pids
    assert all(map(is_gone, pids))


def test_a_run_that_changes_a_file_in_place_does_not_pass_it_on(tmp_path):
    (tmp_path / "count.txt").write_text("0")
    code = "import os\nassert open('count.txt').read() == '0'\nos.system('printf 1 > count.txt')"
    assert verify(tmp_path, START + code, MOVE).passed
