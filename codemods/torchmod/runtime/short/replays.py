"""Runs the `train.py` of `train.py && test.py` once, however many versions of `test.py` are tried.

The first Python of a short command leaves its records and its files in a folder. A later run takes them from
there, if all that they depend on is the same: what the shell gave it, the code that was loaded, the choices
that were asked for, and the device. A script that makes data, with no tensor work and no rewritten file,
is alike on every device.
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
from typing import Any

from ..isolation.links import stands_for
from ..protocol import PYTHON, Chosen, Loaded, Worked
from .choices import Choices

_MOST_KEPT, _MOST_BYTES = 12, 256 << 20
_Stamp = int | str | None
"""When a file was changed, where a link leads, "" for a folder, and None for a link to the user's own."""


class Replays:
    def __init__(self, choices: Choices) -> None:
        self._choices, self._job, self._recorder = choices, choices.job, choices.recorder
        job = self._job
        self._folder = Path(job.tree).parent / "replays"
        self._conditions = repr((job.device, job.attempt, job.control, job.watched, job.fitting))
        pythons = [name for name in os.listdir(job.records) if name.startswith(PYTHON)]
        self._applies = (
            job.choices is not None
            and pythons == [self._recorder.name]
            and not job.writable  # What it writes there is in no copy.
            and all(stat.S_ISCHR(os.fstat(stream).st_mode) for stream in (0, 1))  # No `|`, `<` or `>`.
        )
        self._before = self._files() if self._applies else {}
        # The shell may have set a variable or written a file. Code counts only if it is loaded.
        variables = {name: text for name, text in job.environment.items() if not name.startswith("TORCHMOD_")}
        files = {
            str(path): stamp
            for path, stamp in self._before.items()
            if stamp is not None and path.suffix != ".py" and str(path) not in job.probes
        }
        self._program = _digest((job.task, job.cwd, sorted(variables.items()), sorted(files.items())))

    def replay(self) -> None:
        """Ends the process, if it has run before."""
        for kept in self._kept() if self._applies else ():
            known = json.loads((kept / "known").read_text())
            if (
                known["program"] == self._program
                and known["conditions"] in (None, self._conditions)
                and known["code"] == self._code(known["code"])
                and known["choices"] == self._chosen(known["asked"])
            ):
                os.utime(kept / "known")
                _copy(_stamps(kept / "files"), kept / "files", Path(self._job.tree))
                for file in (kept / "records").iterdir():
                    shutil.copy(file, Path(self._job.records, file.name.replace("_", self._recorder.name, 1)))
                os._exit(0)

    def keep(self) -> None:
        """Call it when the program has reached its end."""
        if self._applies:
            self._recorder.after_finish = self._keep

    def _keep(self) -> None:
        own, now = self._recorder.name, self._files()
        files = [file for file in Path(self._job.records).iterdir() if file.name.partition(".")[0] == own]
        records = [record for file in files for record in _records(file)]
        new = [path for path, stamp in now.items() if stamp not in (None, self._before.get(path))]
        copied = [path for path in new if any(path.is_relative_to(top) for top in self._mirrors())]
        if (
            any(isinstance(record, Chosen) for record in records)
            or self._before.keys() - now.keys()  # A copy cannot say that a file was removed.
            or not all(path.is_dir() for path in set(new).difference(copied))
            or any(map(os.path.islink, new))
            or sum(path.stat().st_size for path in new) > _MOST_BYTES
        ):
            return
        for old in self._kept()[_MOST_KEPT - 1 :]:
            shutil.rmtree(old)
        kept = self._folder / str(time.time_ns())
        for folder in ("files", "records"):
            (kept / folder).mkdir(parents=True)
        _copy(copied, Path(self._job.tree), kept / "files")
        for file in files:
            shutil.copy(file, kept / "records" / file.name.replace(own, "_", 1))
        loaded = {self._job.tree + record.path for record in records if isinstance(record, Loaded)}
        is_plain = loaded.isdisjoint(self._job.probes) and not any(isinstance(r, Worked) for r in records)
        asked = list(self._choices.asked) if len(files) == 1 else None  # A child's are not known here.
        known = {
            "program": self._program,
            "conditions": None if is_plain and not self._job.watched else self._conditions,
            "code": self._code(loaded),
            "asked": asked,
            "choices": self._chosen(asked),
        }
        (kept / "unfinished").write_text(json.dumps(known))
        (kept / "unfinished").rename(kept / "known")

    def _kept(self) -> list[Path]:
        """The one that was last used comes first."""
        names = os.listdir(self._folder) if self._folder.exists() else []
        known = [path for name in names if (path := self._folder / name / "known").exists()]
        return [path.parent for path in sorted(known, key=os.path.getmtime, reverse=True)]

    def _files(self) -> dict[Path, _Stamp]:
        return _stamps(Path(self._job.tree)) | _stamps(Path(self._job.tree).parent / "tmp")

    def _mirrors(self) -> list[str]:
        return [self._job.tree + folder for folder in self._job.mirrored]

    def _chosen(self, keys: list[str] | None) -> dict[str, Any]:
        return {key: value for key, value in (self._job.choices or {}).items() if keys is None or key in keys}

    def _code(self, paths: Iterable[str]) -> dict[str, str]:
        job, code = self._job, {}
        for path in paths:
            text = Path(path).read_bytes() if os.path.isfile(path) else None
            marks = [each.get(path) for each in (job.probes, job.excused, job.questions)]
            code[path] = _digest((text, marks))
        return code


def _stamps(folder: Path) -> dict[Path, _Stamp]:
    """`os.scandir` would see through the links to the user's own."""
    found: dict[Path, _Stamp] = {}
    for entry in posix.scandir(folder):
        path = Path(entry.path)
        if entry.is_symlink():
            target = posix.readlink(path)
            found[path] = None if stands_for(target) else target
        elif not entry.is_dir():
            found[path] = entry.stat().st_mtime_ns
        elif entry.name not in (".git", ".torchmod"):
            found |= {path: "", **_stamps(path)}
    return found


def _copy(paths: Iterable[Path], source: Path, target: Path) -> None:
    for path in paths:
        copy = target / path.relative_to(source)
        if not (folder := copy if path.is_dir() else copy.parent).is_dir():
            folder.mkdir(parents=True)
        if path.is_file():
            shutil.copy2(path, copy)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _records(path: Path) -> Iterator[object]:
    with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)
