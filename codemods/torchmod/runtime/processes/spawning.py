"""Brings a run's conditions and probes into the processes that it spawns. A fork has them already."""

import itertools
import json
import multiprocessing.spawn
import sys
from types import ModuleType

from ..protocol import Job
from ..recording.recorder import Recorder
from ..script import enter_spawns, script_code


def follow_spawns(job: Job, recorder: Recorder) -> None:
    numbers = itertools.count(1)
    enter_spawns(lambda: ("job", json.dumps(vars(job)), f"{recorder.name}.spawned{next(numbers)}"))
    vars(multiprocessing.spawn).update(_fixup_main_from_path=_load_main)


def _load_main(path: str) -> None:
    """As `multiprocessing` does, but through the loader, which adds the probes."""
    module = ModuleType("__mp_main__")
    module.__file__ = path
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    exec(script_code(path), vars(module))
