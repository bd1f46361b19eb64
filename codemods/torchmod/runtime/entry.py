"""The program that torchmod starts by path, in an interpreter that need not have torchmod.

entry.py run FD DEVICE LIST SCRIPT [ARG...]   one script in place; a missing prerequisite is written to FD
entry.py device DEVICE LIST                   the same device, in a process that the script has spawned
entry.py serve FD...                          jobs from these sockets, each in a process of its own
entry.py job JSON [NAME]                      one such job, or a process that it has spawned
"""

import importlib
import importlib.util
import os
import sys

PACKAGE = "_torchmod_runtime"
_COMMANDS = {"run": "in_place.main", "device": "in_place.set_up", "serve": "server.main", "job": "job.main"}


def main(command: str, *arguments: str) -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    # The names of our modules must not shadow the user's.
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    module, function = _COMMANDS[command].split(".")
    getattr(importlib.import_module(f"{PACKAGE}.{module}"), function)(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
