"""Ends what a run left running, even in a session of its own, where killing the run's group misses it.

Only Linux lets a process adopt the orphans among its descendants.
"""

import contextlib
import ctypes
import os
import signal
import sys

_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_orphans() -> None:
    """Kills and reaps every child of this process. Their own children come to it in turn."""
    with contextlib.suppress(ChildProcessError, PermissionError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            children = _children()
            if not children:
                return
            for child in children:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found
