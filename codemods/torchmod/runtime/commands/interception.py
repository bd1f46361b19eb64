"""Leads every way in which a command can start Python to `client.py`.

Each of the two ways covers a gap of the other. PATH is no use for `.venv/bin/python` or after
`conda activate`, and `sitecustomize` is not found after `PYTHONPATH=.` or with `python -E`.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from . import client

_CLIENT = "torchmod_client"
_SITE = f"import sys\nif sys.version_info >= (3, 10):\n    __import__({_CLIENT!r}).on_start()\n"
_LAUNCHERS = ("pytest", "py.test")


def install_client(folder: str) -> None:
    os.mkdir(folder)
    copy = shutil.copyfile(client.__file__, os.path.join(folder, f"{_CLIENT}.py"))
    programs: dict[str, list[str]] = {"python": [], "python3": [], f"python3.{sys.version_info.minor}": []}
    programs["torchrun"] = ["-m", "torch.distributed.run"]  # An environment may inherit torch, but not this.
    for name in _LAUNCHERS:
        if os.path.isfile(script := os.path.join(os.path.dirname(sys.executable), name)):
            programs[name] = [script]
    _write(os.path.join(folder, "sitecustomize.py"), _SITE)
    for name, words in programs.items():
        command = shlex.join([sys.executable, "-IS", copy, *words])
        _write(os.path.join(folder, name), f'#!/bin/sh\nexec {command} "$@"\n')


def intercepting(environment: Mapping[str, str], folder: str) -> dict[str, str]:
    """The interpreter's other programs come next on PATH, as if its environment were activated."""
    changed = dict(environment)
    firsts = {"PATH": [folder, os.path.dirname(sys.executable)], "PYTHONPATH": [folder]}
    for name, entries in firsts.items():
        others = changed[name].split(os.pathsep) if changed.get(name) else []
        if folder not in others:
            changed[name] = os.pathsep.join([*entries, *others])
    return changed


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))
    os.chmod(path, 0o755)
