"""One Python that a command asks for, and the process that runs its program."""

import fcntl
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..invocation import read_invocation
from ..isolation.links import is_within
from ..isolation.overlay import Overlay
from ..protocol import PYTHON, Job
from ..recording.user_frames import is_library
from ..script import RUNTIME
from ..switches import without_cuda
from .interception import intercepting

_PARENT = "TORCHMOD_PARENT"
"""The variable that names the Python from which a process descends."""
_READ_AT_START = ("PYTHON", "TORCH_", "PYTORCH_", "OMP", "MKL", "OPENBLAS", "LD_")
_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
_HARMLESS = ("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "TORCH_HOME")


@dataclass
class Python:
    """Its client sends the fields after `turn`. Raises `ValueError` if it would run no program."""

    job: Job
    turn: int
    """It grows whenever a Python starts while none runs."""
    client: int
    executable: str
    words: list[str]
    cwd: str
    environment: dict[str, str]
    streams: list[int]

    def __post_init__(self) -> None:
        self.invocation = read_invocation(self.words)
        self.parent = self.environment.get(_PARENT)
        # The order in which they were started. Two that run at once may get here in either order, and
        # a shell hands its own, older process to its last command.
        name = f"{PYTHON}{self.turn:06}{(self.client - os.getpid()) % (1 << 22):07}"
        self.name = f"{self.parent}.{name}" if self.parent else name
        self._is_launcher = os.path.basename(self.invocation.program) in _LAUNCHERS
        self.path = self._find_in_project()
        """The original path of its file or package, if that is the project's. For torchrun, of its script."""
        self.is_awaited = bool(self.path) or self.invocation.kind in ("code", "stdin")
        """The run lasts until it ends, even in the background. Not so a tool such as TensorBoard."""

    def run(self, received: list[int], folder: str, main: Callable[[Job, str], None], *, cpu: bool) -> None:
        """In a fork, which takes the client's place. A new interpreter is started only if it must be."""
        spare = [fcntl.fcntl(each, fcntl.F_DUPFD, max(self.streams) + 1) for each in received]
        for each in received:
            os.close(each)
        for number, each in zip(self.streams, spare, strict=True):
            os.dup2(each, number)
            os.close(each)
        flags, kind, program, args = self.invocation
        if kind == "file" and self.path and os.path.isabs(program) and not self._is_launcher:
            program = self.job.tree + self.path
        task = {"kind": kind, "program": program, "args": without_cuda(args) if cpu else args}
        overlay = Overlay(self.job.tree, self.job.mirrored, self.job.writable, dead=not self.job.guarded)
        environment = intercepting(self.environment, folder) | {_PARENT: self.name}
        cwd = overlay.for_writing(self.cwd)
        job = replace(self.job, task=("RunProgram", task), cwd=cwd, environment=environment)
        if self._is_like_this_one():
            sys.path[:0] = [entry for entry in self._search_path() if entry != folder]
            main(job, self.name)
        else:
            request = os.path.join(folder, self.name)
            with open(request, "w", encoding="utf-8") as file:
                json.dump(vars(job), file)
            os.chdir(cwd)
            command = [self.executable, *flags, RUNTIME + "entry.py", "job", request, self.name]
            os.execve(self.executable, command, environment)

    def _is_like_this_one(self) -> bool:
        def settings(executable: str, environment: dict[str, str]) -> object:
            names = {name for name in environment if name.startswith(_READ_AT_START)}.difference(_HARMLESS)
            # The folder tells one virtual environment from another.
            paths = os.path.realpath(os.path.dirname(executable)), os.path.realpath(executable)
            return paths, {name: environment[name] for name in names}

        alike = settings(self.executable, self.environment) == settings(sys.executable, self.job.environment)
        return alike and set(self.invocation.flags) <= {"-u", "-B"} and sys.platform == "linux"

    def _search_path(self) -> list[str]:
        given = self.environment.get("PYTHONPATH")
        entries = given.split(os.pathsep) if given else []
        return [os.path.normpath(os.path.join(self.cwd, entry)) for entry in entries]

    def _find_in_project(self) -> str | None:
        _, kind, program, args = self.invocation
        if not self._is_launcher:
            return self._find(kind, program)
        # Its script is the first word that names one, since no option of a launcher takes such a value.
        kind = "module" if {"-m", "--module"} & set(args) else "file"
        found = (self._find(kind, word) for word in args if kind == "module" or word.endswith(".py"))
        return next(filter(None, found), None)

    def _find(self, kind: str, program: str) -> str | None:
        paths = [os.path.normpath(os.path.join(self.cwd, program))] if kind == "file" else []
        if kind == "module":
            folders = [self.cwd, *self._search_path(), *sys.path]
            stems = [os.path.join(folder, *program.split(".")) for folder in folders]
            paths = [path for stem in stems for path in (f"{stem}.py", stem) if os.path.exists(path)]
        for path in paths[:1]:
            original = path.removeprefix(self.job.tree)
            in_environment = os.path.dirname(path) == os.path.dirname(self.executable)
            if is_within(original, self.job.project) and not is_library(path) and not in_environment:
                return original
        return None
