"""Huge files, link loops, a full disk and a kill, with the real command."""

import resource
import signal
import subprocess
import sys

import pytest

LEGACY = "import torch\nx = torch.ones(2).cuda()\n"


def torchmod(folder, *args, limit=None, prelude=""):
    code = f"{prelude}\nfrom torchmod_cli.main import main\nmain()"
    return subprocess.run(
        [sys.executable, "-B", "-c", code, *args],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
    )


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_what_is_over_a_limit_is_refused_within_a_gigabyte(tmp_path):
    refused = {
        "tokens.py": ("a;" * 1_000_000, "400,000 tokens"),
        "chain.py": ("x" + ".cuda()" * 20_000, "nested too deeply"),
        "brackets.py": ("(" * 100_000, "too many nested"),
        "lambdas.py": ("print x\n" + "lambda " * 20_000, "syntax error"),
        "quotes.py": ("\\'" * 100_000, "syntax error"),
        "bytes.py": (None, "limit of 10 MiB"),
        "outputs.ipynb": (None, "limit of 100 MiB"),
    }
    for name, (code, _) in refused.items():
        with open(tmp_path / name, "w") as file:
            file.write(LEGACY + code) if code else file.truncate(2 << 30)
    (tmp_path / "fine.py").write_text(LEGACY + "y = x" + ".abs()" * 200 + ".cuda()\n")
    result = torchmod(tmp_path, "apply", limit=(resource.RLIMIT_AS, 1 << 30))
    errors = {
        line.split(":")[1].strip(): line for line in result.stderr.splitlines() if line.startswith("error:")
    }
    assert result.returncode == 2
    assert errors.keys() == refused.keys()
    assert [name for name, (_, cause) in refused.items() if cause not in errors[name]] == []
    assert ".cuda()" not in (tmp_path / "fine.py").read_text()


def test_link_loops_are_listed_and_the_rest_is_written(tmp_path):
    (tmp_path / "train.py").write_text("import loop\n" + LEGACY)
    (tmp_path / "loop.py").symlink_to("loop.py")
    (tmp_path / "again").symlink_to(".")
    for args in (["apply", "--dry-run"], ["apply"]):
        result = torchmod(tmp_path, *args)
        assert result.returncode == 2
        assert "error: loop.py: cannot be read" in result.stderr
        assert "1 rewrite in 1 file" in result.stderr


def test_a_disk_that_fills_loses_nothing(tmp_path):
    (tmp_path / "a.py").write_text(LEGACY + "#" * 5000)
    before = contents(tmp_path)
    result = torchmod(tmp_path, "apply", limit=(resource.RLIMIT_FSIZE, 1000))
    assert (result.returncode, contents(tmp_path)) == (2, before)
    assert "a.py: not written" in result.stderr


def ending(function, call, number):
    """Code that sends the process a signal at a call of a function of `os`."""
    return (
        f"import os, itertools\nreal, calls = os.{function}, itertools.count(1)\n"
        f"os.{function} = lambda *a: (next(calls) == {call} and os.kill(os.getpid(), {number}), real(*a))"
    )


def test_a_request_to_end_between_two_files_restores_the_first(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(LEGACY)
    result = torchmod(tmp_path, "apply", prelude=ending("replace", 2, signal.SIGTERM))
    assert (result.returncode, contents(tmp_path)) == (143, {"a.py": LEGACY, "b.py": LEGACY})


def test_a_kill_leaves_the_file_whole_and_the_next_run_tidies_up(tmp_path):
    (tmp_path / "a.py").write_text(LEGACY)
    assert torchmod(tmp_path, "apply", prelude=ending("fsync", 1, signal.SIGKILL)).returncode == -9
    assert (tmp_path / "a.py").read_text() == LEGACY
    assert torchmod(tmp_path, "apply").returncode == 0
    assert list(contents(tmp_path)) == ["a.py"]
