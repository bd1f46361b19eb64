import gc
import io
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from torchmod_cli.main import main

LEGACY = """\
import torch
from torch.autograd import Variable

batch = torch.ones(2, 3)
x = Variable(batch.cuda())
print(x.sum().item())
"""


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, holding a `train.py` with one `Variable` and one `.cuda()` on line 5."""
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(LEGACY)
    return tmp_path


@pytest.fixture
def cli(project, monkeypatch, capfd):
    """Runs the command in this process, with the output of its children too."""

    def run(*args, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setattr(sys, "argv", ["torchmod", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        # The command counts on its process ending.
        gc.unfreeze()
        gc.enable()
        return Outcome(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def spawn(project):
    """Starts the command as a process, for what depends on its streams, signals or imports."""
    processes = []

    def start(*args, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen([sys.executable, "-m", "torchmod_cli", *args], **streams | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
