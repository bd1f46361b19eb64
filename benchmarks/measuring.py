"""Runs a command, and measures it with all the processes that it starts."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

TORCHMOD = str(Path(sys.executable).with_name("torchmod"))
# An installed package has its bytecode.
_ENVIRONMENT = {name: setting for name, setting in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float
    """The most that its processes held at once."""


def measure(command: Sequence[str | Path], folder: Path) -> Cost:
    """Ends the benchmark if the command does worse than report findings: a failure is no speed."""
    held, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.25):
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                held.append(sum(process.memory_info().rss for process in family))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=_ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        watcher.join()
        errors.seek(0)
        said = errors.read()[-2000:]
        if process.returncode not in (0, 1) or b"Traceback" in said:
            sys.exit(f"{command} exited with {process.returncode}:\n{said.decode(errors='replace')}")
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, wall, max(largest, *held) / 1e6)


def best_of(rounds: int, commands: Sequence[Sequence[str | Path]], folder: Path) -> list[Cost]:
    """Each command's least times and most memory. They take turns, so a slow spell hits them all."""
    costs = [[measure(command, folder) for command in commands] for _ in range(rounds)]
    return [
        Cost(min(c.cpu for c in own), min(c.wall for c in own), max(c.megabytes for c in own))
        for own in zip(*costs, strict=True)
    ]


def unpack(wheels: Sequence[Path], folder: Path) -> int:
    """Each wheel into a folder of its own. Returns the lines of Python."""
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / wheel.stem)
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))


def machine() -> str:
    described = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    model = found[1] if (found := re.search(r"model name\s*: (.*)", described)) else platform.machine()
    return f"{os.cpu_count()} cores of {model}, {platform.system()}, Python {platform.python_version()}"


def verdict(what: str, measured: float, *, least: float = 0, most: float = float("inf")) -> None:
    target = f"at least {least}" if least else f"at most {most}"
    print(
        f"{what:<52}{measured:>8.1f}  {target:<14}{'met' if least <= measured <= most else 'MISSED'}",
        flush=True,
    )
