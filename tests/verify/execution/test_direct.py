"""`run_script` behaves like `python script args`, on the chosen device."""

import subprocess
import sys

import pytest

from torchmod.errors import TorchmodError
from torchmod.verify import run_script


def test_a_script_cannot_tell_it_from_python(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/protocol.py").write_text("def fail():\n    raise ValueError('mine')\n")
    (tmp_path / "src/main.py").write_text(
        "import atexit, sys, protocol\n"
        "atexit.register(print, 'bye')\n"
        "print(__name__, __file__, sys.argv, sys.path, input(), sys.modules['__main__'].protocol.__name__)\n"
        "protocol.fail()\n"
    )
    call = (
        "import pathlib, sys; from torchmod.verify import run_script;"
        "sys.exit(run_script(pathlib.Path('src/main.py'), ['--n', 'a b'], 'cpu'))"
    )
    plain, ours = (
        subprocess.run([sys.executable, *args], cwd=tmp_path, input="typed\n", capture_output=True, text=True)
        for args in (["src/main.py", "--n", "a b"], ["-c", call])
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    assert "ValueError: mine" in ours.stderr


def test_the_emulated_machine_reports_one_gpu_and_has_those_that_are_named(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = tmp_path / "main.py"
    script.write_text(
        "import torch\n"
        "torch.cuda.set_device(3)\n"
        "print(torch.cuda.device_count(), torch.ones(1).cuda().device, torch.ones(1).cuda(1).device)\n"
        "torch.ones(2).cuda() + torch.ones(2)\n"
    )
    assert run_script(script, [], None) == 1
    out, err = capfd.readouterr()
    assert out == "1 cuda:3 cuda:1\n"
    assert "CUDA is emulated" in err
    assert "same device" in err
    assert [line for line in err.splitlines() if "File " in line] == [
        f'  File "{script}", line 4, in <module>'
    ]


def test_a_spawned_process_gets_the_device(tmp_path, capfd):
    script = tmp_path / "main.py"
    script.write_text(
        "import torch\n"
        "def work(rank):\n"
        "    print(torch.ones(1).cuda(rank).device)\n"
        "if __name__ == '__main__':\n"
        "    torch.multiprocessing.spawn(work)\n"
    )
    assert run_script(script, [], "emulated") == 0
    assert capfd.readouterr().out == "cuda:0\n"


def test_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "main.py").touch()
    with pytest.raises(TorchmodError, match="no CUDA device"):
        run_script(tmp_path / "main.py", [], "cuda")


def test_no_script(tmp_path):
    with pytest.raises(TorchmodError, match="no such script"):
        run_script(tmp_path / "main.py", [], "cpu")
