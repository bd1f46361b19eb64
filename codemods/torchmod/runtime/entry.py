"""The program that torchmod starts by path, in an interpreter that need not have torchmod.

entry.py run FD DEVICE LIST SCRIPT [ARG...]   one script in place; a missing prerequisite is written to FD
entry.py serve                                jobs from stdin, each in a process of its own
entry.py job JSON [NAME]                      one such job, or a process that it has spawned
"""

import importlib
import importlib.util
import os
import sys

PACKAGE = "_torchmod_runtime"


def main(command: str, *arguments: str) -> None:
    folder = os.path.dirname(os.path.realpath(__file__))
    # The names of our modules must not shadow the user's.
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    module = {"run": "in_place", "serve": "server", "job": "job"}[command]
    importlib.import_module(f"{PACKAGE}.{module}").main(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
