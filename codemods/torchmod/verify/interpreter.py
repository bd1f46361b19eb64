"""Starts the runtime in another interpreter, so that torch never loads in this one."""

import os
import sys
from pathlib import Path

from .. import runtime
from ..errors import TorchmodError

ENTRY = Path(runtime.__file__).with_name("entry.py")


def runtime_command(*arguments: str) -> list[str]:
    """The command line for one of the commands of `runtime/entry.py`."""
    if os.name != "posix":
        raise TorchmodError("running code needs Linux or macOS; on Windows, use WSL")
    return [sys.executable, str(ENTRY), *arguments]
