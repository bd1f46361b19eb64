import os
import subprocess
import sys
from pathlib import Path

PLUGIN = "torchmod_cli.pytest_plugin"


def run_pytest(*args):
    command = [sys.executable, "-m", "pytest", "-q", "-p", PLUGIN, "--tb=line", *args]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, capture_output=True, text=True, env=environment).stdout


def test_gpu_tests_run_and_a_stray_tensor_fails_one(project):
    Path("conftest.py").write_text("import torch\nassert torch.cuda.is_available()\n")
    Path("test_gpu.py").write_text(
        "import pytest, torch\n"
        "pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='no GPU')\n"
        "def test_right(): assert torch.ones(2).cuda().sum().device.type == 'cuda'\n"
        "def test_stray(): torch.ones(2).cuda() + torch.ones(2)\n"
    )
    output = run_pytest("--emulate-cuda")
    assert "1 failed, 1 passed" in output
    assert "Expected all tensors to be on the same device" in output
    assert "CUDA was emulated (not a real GPU)" in output


def test_it_loads_nothing_when_it_is_off(project):
    Path("test_plain.py").write_text(
        "import sys\n"
        "def test_plain(): assert not {'torch', 'torchmod', 'typer', 'libcst'} & set(sys.modules)\n"
    )
    output = run_pytest()
    assert "1 passed" in output
    assert "torchmod" not in output
