"""Brings a run's conditions and probes into the processes that it spawns. A fork has them already."""

import itertools
import json
import multiprocessing.spawn
import sys
from types import ModuleType
from typing import Any

from ..protocol import Job
from ..recording.recorder import Recorder
from ..script import RUNTIME, script_code


class _Start:
    """Unpickling this is the first thing that the new interpreter does."""

    def __init__(self, job: Job, name: str) -> None:
        self._arguments = ("job", json.dumps(vars(job)), name)

    def __reduce__(self) -> tuple[Any, ...]:
        code = f"import runpy; runpy.run_path({RUNTIME + 'entry.py'!r})['main']{self._arguments!r}"
        return exec, (code, {})


def follow_spawns(job: Job, recorder: Recorder) -> None:
    preparation, numbers = multiprocessing.spawn.get_preparation_data, itertools.count(1)

    def get_preparation_data(name: str) -> dict[str, Any]:
        return preparation(name) | {"torchmod": _Start(job, f"{recorder.name}.spawned{next(numbers)}")}

    vars(multiprocessing.spawn).update(
        get_preparation_data=get_preparation_data, _fixup_main_from_path=_load_main
    )


def _load_main(path: str) -> None:
    """As `multiprocessing` does, but through the loader, which adds the probes."""
    module = ModuleType("__mp_main__")
    module.__file__ = path
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    exec(script_code(path), vars(module))
