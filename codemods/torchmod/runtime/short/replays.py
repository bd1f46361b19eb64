"""Runs the `train.py` of `train.py && test.py` once, however many versions of `test.py` are tried.

The first Python of a short command leaves its records and its files in a folder. A later run takes them from
there, if all that they depend on is the same: the code that was loaded, the choices that were asked for, and
the device. A script that makes data, with no tensor work and no rewritten file, is alike on every device.
"""

import contextlib
import hashlib
import json
import os
import pickle
import posix
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..isolation.links import stands_for
from ..protocol import PYTHON, Chosen, Loaded, Worked
from .choices import Choices

_MOST_KEPT, _MOST_BYTES = 12, 256 << 20


class Replays:
    def __init__(self, choices: Choices) -> None:
        self._choices, self._job, self._recorder = choices, choices.job, choices.recorder
        job = self._job
        self._folder = Path(job.tree).parent / "replays"
        self._project = job.tree + job.project
        self._program = repr((job.task, job.cwd, job.environment.get("PYTHONPATH")))
        self._conditions = repr((job.device, job.attempt, job.control, job.watched, job.fitting))
        pythons = [name for name in os.listdir(job.records) if name.startswith(PYTHON)]
        is_piped = stat.S_ISFIFO(os.fstat(1).st_mode)
        self._applies = job.choices is not None and pythons == [self._recorder.name] and not is_piped
        self._before = _files(job.tree) if self._applies else {}

    def replay(self) -> None:
        """Ends the process, if it has run before."""
        for kept in self._kept() if self._applies else ():
            known = json.loads((kept / "known").read_text())
            if (
                known["program"] == self._program
                and known["conditions"] in (None, self._conditions)
                and known["code"] == self._code(known["code"])
                and all(self._choices.get(key) == value for key, value in known["choices"].items())
            ):
                os.utime(kept / "known")
                shutil.copytree(kept / "files", self._project, dirs_exist_ok=True)
                for file in (kept / "records").iterdir():
                    shutil.copy(file, Path(self._job.records, file.name.replace("_", self._recorder.name, 1)))
                os._exit(0)

    def keep(self) -> None:
        """Call it when the program has reached its end."""
        if self._applies:
            self._recorder.after_finish = self._keep

    def _keep(self) -> None:
        own, now = self._recorder.name, _files(self._job.tree)
        files = [file for file in Path(self._job.records).iterdir() if file.name.partition(".")[0] == own]
        records = [record for file in files for record in _records(file)]
        new = [path for path, changed in now.items() if changed and changed != self._before.get(path)]
        if (
            any(isinstance(record, Chosen) for record in records)
            or self._before.keys() - now.keys()  # A copy cannot say that a file was removed.
            or not all(path.is_dir() or path.is_relative_to(self._project) for path in new)
            or any(map(os.path.islink, new))
            or sum(path.stat().st_size for path in new) > _MOST_BYTES
        ):
            return
        for old in self._kept()[_MOST_KEPT - 1 :]:
            shutil.rmtree(old)
        kept = self._folder / str(time.time_ns())
        for folder in ("files", "records"):
            (kept / folder).mkdir(parents=True)
        for path in (path for path in new if path.is_relative_to(self._project)):
            target = kept / "files" / path.relative_to(self._project)
            (target if path.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if path.is_file():
                shutil.copy2(path, target)
        for file in files:
            shutil.copy(file, kept / "records" / file.name.replace(own, "_", 1))
        loaded = {self._job.tree + record.path for record in records if isinstance(record, Loaded)}
        is_plain = loaded.isdisjoint(self._job.probes) and not any(isinstance(r, Worked) for r in records)
        known = {
            "program": self._program,
            "conditions": None if is_plain and not self._job.watched else self._conditions,
            "code": self._code(loaded),
            "choices": {key: self._choices.get(key) for key in list(self._choices.asked)},
        }
        (kept / "unfinished").write_text(json.dumps(known))
        (kept / "unfinished").rename(kept / "known")

    def _kept(self) -> list[Path]:
        """The one that was last used comes first."""
        names = os.listdir(self._folder) if self._folder.exists() else []
        known = [path for name in names if (path := self._folder / name / "known").exists()]
        return [path.parent for path in sorted(known, key=os.path.getmtime, reverse=True)]

    def _code(self, paths: Iterable[str]) -> dict[str, str]:
        job, code = self._job, {}
        for path in paths:
            text = Path(path).read_bytes() if os.path.isfile(path) else None
            marks = [each.get(path) for each in (job.probes, job.excused, job.questions)]
            code[path] = hashlib.sha256(repr((text, marks)).encode()).hexdigest()
        return code


def _files(folder: str) -> dict[Path, int]:
    """When each was changed; 0 for a link to the user's own, which `os.scandir` would see through."""
    found = {}
    for entry in posix.scandir(folder):
        if entry.name not in (".cache", ".config", ".git"):
            is_users = entry.is_symlink() and stands_for(posix.readlink(entry.path))
            found[Path(entry.path)] = 0 if is_users else entry.stat(follow_symlinks=False).st_mtime_ns
            found |= _files(entry.path) if entry.is_dir(follow_symlinks=False) else {}
    return found


def _records(path: Path) -> Iterator[object]:
    with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)
