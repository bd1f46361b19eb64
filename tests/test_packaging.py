"""The built distribution works away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent


def source_files():
    return {
        path.relative_to(root).as_posix()
        for root in (ROOT / "codemods", ROOT / "cli")
        for path in root.rglob("*")
        if path.suffix in (".py", ".typed", ".css", ".js")
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so a file that either leaves out is missed."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The command in an environment that has the wheel and its dependencies, but no torch."""
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        # The editable install is among those left out: it would lead back to the checkout.
        if "torch" not in package.name and package.suffix != ".pth" and not (site / package.name).exists():
            (site / package.name).symlink_to(package)
    return folder / "bin/torchmod"


@pytest.fixture
def demo(tmp_path):
    return shutil.copytree(ROOT / "fixtures/demo", tmp_path / "demo")


def run(command, *args, cwd, path=""):
    environment = os.environ | {"PYTHONPATH": path}
    return subprocess.run([command, *args], cwd=cwd, env=environment, capture_output=True, text=True)


def test_the_wheel_holds_the_two_packages_and_the_licence(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    assert names - metadata == source_files()
    assert any(name.endswith("/LICENSE") for name in metadata)


def test_without_torch_only_running_code_is_refused(installed, demo):
    assert run(installed, "check", cwd=demo).returncode == 1
    before = (demo / "train.py").read_bytes()
    for args in (
        ["verify", "--run", "train.py"],
        ["apply", "--verify", "--run", "train.py"],
        ["run", "train.py"],
    ):
        result = run(installed, *args, cwd=demo)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 2
        assert "pip install" in line
        assert "torch" in line.partition("pip install")[2].replace("torchmod", "")
    assert (demo / "train.py").read_bytes() == before
    assert run(installed, "apply", cwd=demo).returncode == 0
    assert (demo / "train.py").read_bytes() != before


def test_with_torch_the_main_job_runs(installed, demo):
    # PYTHONPATH offers torch, and does not follow the .pth file of the editable install.
    job = ["apply", "--verify", "--run", "train.py --epochs 1"]
    result = run(installed, *job, cwd=demo, path=sysconfig.get_path("purelib"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert "x = batch.to(device)\n" in (demo / "train.py").read_text()
    assert "class_weights = class_weights.to(device)\n" in (demo / "train.py").read_text()
    assert "total_loss += loss.item()\n" in (demo / "train.py").read_text()
    assert "self.layers = nn.ModuleList()\n" in (demo / "model.py").read_text()
    assert "torch.zeros(x.size(0), self.n_hidden, device=x.device)" in (demo / "model.py").read_text()
    assert sorted(path.name for path in demo.iterdir()) == ["data.py", "model.py", "train.py"]


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    extras = project["optional-dependencies"]
    for requirement in map(Requirement, project["dependencies"] + extras["verify"] + extras["cpp"]):
        assert pins[requirement.name] in requirement.specifier
