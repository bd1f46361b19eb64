import gc
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("migrating", "libtorch")

from migrating import Workspace  # noqa: E402

# Tests that are run in the background inherit an ignored SIGINT, and would hand it on to what they start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Or each full collection of garbage would search torch and all the tests again."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Where `apply` saves its reverse patches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def git(tmp_path, tmp_path_factory, monkeypatch):
    """Runs git in the current folder, which is a new repository, with none of the user's settings."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    settings = tmp_path_factory.mktemp("git") / "config"
    settings.write_text("[user]\nname = t\nemail = t@t\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(tmp_path)

    def run(*args):
        return subprocess.run(["git", *map(str, args)], check=True, capture_output=True, text=True).stdout

    run("init")
    return run


@pytest.fixture(scope="session")
def run_main():
    """Runs a folder's main.py on "cpu", "emulated" or "real", and returns what it printed."""
    command = [sys.executable, str(Path(__file__).with_name("script_server.py"))]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as server:

        def run(folder, device):
            print(json.dumps([str(folder), device]), file=server.stdin, flush=True)
            status, output, errors = json.loads(server.stdout.readline())
            assert status == 0, f"on {device}:\n{errors}"
            return output

        yield run


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
