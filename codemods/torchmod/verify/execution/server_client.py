"""Starts the runtime in another interpreter, so that torch never loads in this one."""

import atexit
import contextlib
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from torchmod import runtime
from torchmod.errors import TorchmodError
from torchmod.runtime.protocol import Job

ENTRY = Path(runtime.__file__).with_name("entry.py")
MOST_AT_ONCE = 2
"""Of the jobs of a server. Each may hold a large model in memory."""
_MOST_IDLE = 4
_READ_AT_START = ("PYTHON", "CUDA", "TORCH", "OMP", "MKL", "LD_")


def find_python(given: str | None) -> str:
    """The interpreter that this names. A link is not followed: it is what makes a virtual environment."""
    if given is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(given))
    if found is None:
        raise TorchmodError(f"{given or repr(given)}: no such program; name one such as .venv/bin/python")
    question = [found, "-c", "import sys; print('Python %d.%d' % sys.version_info[:2])"]
    try:
        answer = subprocess.run(question, stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TorchmodError(f"{given}: cannot be started: {error}") from None
    version = re.search(rb"^Python (\d+)\.(\d+)$", answer, re.MULTILINE)
    if version is None:
        raise TorchmodError(f"{given}: not a Python interpreter")
    if (int(version[1]), int(version[2])) < (3, 10):
        raise TorchmodError(f"{given}: running code needs Python 3.10 or newer, not {version[0].decode()}")
    return os.path.abspath(found)


def runtime_command(*arguments: str, python: str = sys.executable) -> list[str]:
    """The command line for one of the commands of `runtime/entry.py`."""
    if os.name != "posix":
        raise TorchmodError("running code needs Linux or macOS; on Windows, use WSL")
    return [python, str(ENTRY), *arguments]


def run_environment() -> dict[str, str]:
    """This process's environment, with sets in a repeatable order and no window to wait for."""
    return {**os.environ, "PYTHONHASHSEED": "0", "MPLBACKEND": "Agg"}


class Server:
    """A process that has imported torch, and forks for each job. It ends when its sockets close.

    Each thread that calls `run` takes a socket that is free.
    """

    def __init__(self, python: str) -> None:
        self._python, self._settings = python, _settings()
        self._preloaded: list[str] = []
        self._is_ready = self._is_interrupted = self.has_gpu = self.has_mps = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the process)
        self._sockets, theirs = zip(*(socket.socketpair() for _ in range(MOST_AT_ONCE)), strict=True)
        self._free: queue.LifoQueue[socket.socket] = queue.LifoQueue()
        numbers = [each.fileno() for each in theirs]
        self._process = subprocess.Popen(
            runtime_command("serve", *map(str, numbers), python=python),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=numbers,
            env=run_environment(),
            start_new_session=True,  # Ctrl-C comes here first, so that the run is cleaned up after.
        )
        for own, other in zip(self._sockets, theirs, strict=True):
            own.settimeout(None)  # Whatever `socket.setdefaulttimeout` says.
            other.settimeout(None)
            other.close()
            self._free.put(own)

    def get_ready(self, preload: Collection[str]) -> None:
        """Waits for torch, and has these modules imported for every later job."""
        self._preloaded = sorted({*self._preloaded, *preload})
        if self._is_ready:
            return
        assert self._process.stdin is not None and self._process.stdout is not None
        # The folder is for what the imports write. A server that is killed could not remove it.
        with tempfile.TemporaryDirectory(prefix="torchmod-") as folder, self._ending_on_error():
            greeting = self._reply(self._process.stdout)
            if problem := greeting["problem"]:
                raise TorchmodError(
                    problem if self._python == sys.executable else f"{self._python}: {problem}"
                )
            with contextlib.suppress(BrokenPipeError):  # The missing reply says more.
                os.write(self._process.stdin.fileno(), _line([self._preloaded, folder]))
            self._reply(self._process.stdout)
        self._is_ready, self.has_gpu, self.has_mps = True, greeting["gpu"], greeting["mps"]

    def run(self, job: Job) -> int | None:
        """The exit code of the job's process, or None if its time ran out."""
        line = self._free.get()
        try:
            # The end kills the job, before its scratch folder is taken from under it.
            with self._ending_on_error(), line.makefile("rb") as replies:
                with contextlib.suppress(ConnectionError):  # The missing reply says more.
                    line.sendall(_line([self._preloaded, vars(job)]))
                code: int | None = self._reply(replies)["code"]
        finally:
            self._free.put(line)
        return code

    def interrupt(self) -> None:
        """Kills the jobs, and waits for the server to end. Any thread may call it."""
        self._is_interrupted = True
        if not self._is_ready:  # It is busy importing, and has no job.
            self._process.kill()
        for line in self._sockets:
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_WR)
        self._process.wait()

    def serves(self, python: str, preload: Collection[str]) -> bool:
        alike = (self._python, self._settings) == (python, _settings()) and {*self._preloaded} <= {*preload}
        return alike and not self._is_interrupted and self._process.poll() is None

    def close(self) -> None:
        self.interrupt()
        for stream in (*self._sockets, self._process.stdin, self._process.stdout, self._log):
            assert stream is not None
            stream.close()

    @contextlib.contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.interrupt()
            raise

    def _reply(self, replies: IO[bytes]) -> Any:
        with contextlib.suppress(ConnectionError):
            if line := replies.readline():
                return json.loads(line)
        self._log.seek(0)
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise TorchmodError(f"the process that runs the code died: {last or 'it gave no reason'}")


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


_idle: list[Server] = []
_lock = threading.Lock()


def start_early(python: str | None) -> None:
    """Lets torch load while the caller plans its patch."""
    executable = find_python(python)
    with _lock:
        if not _idle:
            _idle.append(Server(executable))


@contextlib.contextmanager
def borrowed_server(python: str = sys.executable, preload: Collection[str] = ()) -> Iterator[Server]:
    """Servers are kept between verifications, since starting one takes longer than most runs."""
    with _lock:
        if server := next((idle for idle in reversed(_idle) if idle.serves(python, preload)), None):
            _idle.remove(server)
        elif len(_idle) >= _MOST_IDLE:
            _idle.pop(0).close()
    server = server or Server(python)
    try:
        server.get_ready(preload)
        yield server
    finally:
        with _lock:
            _idle.append(server)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _settings() -> object:
    """What an interpreter and torch read only once, when they start."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)}
    return variables, os.getcwd() if variables.get("PYTHONPATH") else None
