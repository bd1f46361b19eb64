"""Keeps a run's writes inside its scratch tree. It prevents accidents and is no sandbox."""

import errno
import functools
import os
import sys
import threading
from typing import Any

from ..script import RUNTIME
from .links import is_within, make_private

_CHANGES_FILE = {"os.truncate", "os.chmod", "os.chown", "os.utime", "os.rmdir", "shutil.rmtree"}
# For each event that changes a folder's entries: the positions of each path and of its `dir_fd`.
_CHANGES_ENTRY = {
    "os.remove": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
}
_EVENTS = {"open", "os.chdir", "sqlite3.connect", *_CHANGES_FILE, *_CHANGES_ENTRY}


class Guard:
    """Breaks a link before it is written through, and refuses writes to the original project."""

    def __init__(self, tree: str, project: str) -> None:
        self.tree, self.project = tree, project
        self.written: set[str] = set()
        self._state = threading.local()

    def install(self) -> None:
        sys.addaudithook(self._audit)
        self._keep_resolved_paths_inside()

    def before_write(self, path: object, *, content: bool = True) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.fsdecode(path)
            self._privatise(name, content=content)
            self._refuse_original(os.path.realpath(name))
            self.written.add(os.path.realpath(name))

    def _keep_resolved_paths_inside(self) -> None:
        """`Path("../runs").resolve()` would follow one of our links, and give the user's own folder."""
        realpath = os.path.realpath

        @functools.wraps(realpath)
        def resolve(path: Any, **options: Any) -> Any:
            real, given = realpath(path, **options), os.path.abspath(path)
            leaves = is_within(os.fsdecode(given), self.tree) and not is_within(os.fsdecode(real), self.tree)
            return given if leaves and not sys._getframe(1).f_code.co_filename.startswith(RUNTIME) else real

        os.path.realpath = resolve  # type: ignore[assignment]

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS or getattr(self._state, "busy", False) or isinstance(args[0], int):
            return
        if event == "open":
            if args[2] & (os.O_WRONLY | os.O_RDWR):
                self.before_write(args[0], content=not args[2] & os.O_TRUNC)
        elif event in _CHANGES_ENTRY:
            for path, folder_fd in _CHANGES_ENTRY[event]:
                if args[folder_fd] in (None, -1):
                    folder = os.path.dirname(os.fsdecode(args[path]).rstrip(os.sep))
                    self._privatise(folder)
                    self._refuse_original(os.path.realpath(folder))
        elif event in _CHANGES_FILE:
            self.before_write(args[0])
        else:
            self._privatise(os.fsdecode(args[0]))

    def _privatise(self, path: str, *, content: bool = True) -> None:
        self._state.busy = True
        try:
            make_private(path, self.tree, content=content)
        finally:
            self._state.busy = False

    def _refuse_original(self, path: str) -> None:
        # The scratch folder lies in the project when that is the temporary folder itself.
        if is_within(path, self.project) and not is_within(path, os.path.dirname(self.tree)):
            message = "verification does not write to the original project; use a relative path"
            raise PermissionError(errno.EACCES, message, path)
