"""Builds the scratch copy of a project that one run may do with as it likes."""

import contextlib
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from torchmod.runtime.isolation.links import make_private

LARGE_FILE = 8 << 20
LARGE_FOLDER = 1000
MAX_BYTES = 256 << 20
MAX_ENTRIES = 5000
LEVELS_AROUND = 2
"""Scripts reach for `../data` and `../../data`."""
_LONG_AGO = 10**9
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


def project_of(root: Path) -> Path:
    """The repository that holds this folder, since scripts reach for `../data`; else the folder itself."""
    for folder in (root, *root.parents):
        if folder == Path.home():
            break
        if (folder / ".git").exists():
            return folder
    return root


def in_tree(tree: Path, path: Path) -> Path:
    """Where the copy keeps an original path: `/a/b` is `<tree>/a/b`."""
    return Path(f"{tree}{path}")


class ScratchCopy:
    """The scratch copy. It is built again only after a run that changed it: most runs of a model do not."""

    def __init__(self, tree: Path, root: Path) -> None:
        self.tree, self.root, self.project = tree, root, project_of(root)
        self._contents: dict[Path, bytes] = {}
        self._state: list[object] = []

    def prepare(self, contents: Mapping[Path, bytes]) -> None:
        """Makes it a fresh copy of the project, in which these files have these contents."""
        is_untouched = self._state and self._state == _state(self.tree)
        if not (is_untouched and self._contents.keys() <= contents.keys()):
            remove(self.tree)
            _build(self.tree, self.project, self.root)
            self._contents = {}
        elif self._contents == contents:
            return
        for path, data in contents.items():
            if self._contents.get(path) != data:
                target = in_tree(self.tree, path)
                make_private(str(target), str(self.tree), content=False)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                target.write_bytes(data)
                os.utime(target, (_LONG_AGO, _LONG_AGO))  # So that a write shows, however coarse the clock.
        self._contents, self._state = dict(contents), _state(self.tree)


@contextlib.contextmanager
def scratch_copy(root: Path) -> Iterator[ScratchCopy]:
    folder = Path(tempfile.mkdtemp(prefix="torchmod-")).resolve()
    try:
        yield ScratchCopy(folder / "tree", root)
    finally:
        try:
            remove(folder)
        except BaseException:  # A Ctrl-C in the middle of it.
            remove(folder)
            raise


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # The script made a folder read-only.
        folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def _state(tree: Path) -> list[object]:
    state: list[object] = []
    pending = [tree]
    while pending:
        for entry in _entries(pending.pop()):
            status = entry.stat(follow_symlinks=False)
            state.append((entry.path, status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns))
            if entry.is_dir(follow_symlinks=False):
                pending.append(Path(entry.path))
    return state


def _build(tree: Path, project: Path, root: Path) -> None:
    """Copies what is small, and links what is large or lies beside the project."""
    copier = _Copier(tree, project)
    # The folder being verified comes first, so that it is the last to be linked when the budget runs out.
    for folder in (root, *root.parents):
        if folder.is_relative_to(project):
            copier.copy(folder)
    for folder in project.parents[:LEVELS_AROUND]:
        for entry in _entries(folder)[:LARGE_FOLDER]:
            if not os.path.lexists(link := in_tree(tree, Path(entry.path))):
                link.symlink_to(entry.path)


class _Copier:
    def __init__(self, tree: Path, project: Path) -> None:
        self._tree, self._project = tree, project
        self._bytes, self._entries = MAX_BYTES, MAX_ENTRIES

    def copy(self, top: Path) -> None:
        in_tree(self._tree, top).mkdir(parents=True, exist_ok=True)
        pending = deque([top])
        while pending:
            for entry in _entries(pending.popleft()):
                path = Path(entry.path)
                target = in_tree(self._tree, path)
                if entry.name in _CACHES or path == self._tree.parent or os.path.lexists(target):
                    continue
                if entry.is_symlink():
                    real = Path(os.path.realpath(path))
                    is_inside = real.is_relative_to(self._project)
                    target.symlink_to(in_tree(self._tree, real) if is_inside else real)
                elif entry.is_dir() and self._affords_folder(path):
                    target.mkdir()
                    pending.append(path)
                elif not (entry.is_file() and self._copied_file(path, target)):
                    target.symlink_to(path)

    def _affords_folder(self, folder: Path) -> bool:
        if folder.name == ".git" or any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
            return False
        try:
            with os.scandir(folder) as entries:
                count = sum(1 for _ in islice(entries, LARGE_FOLDER + 1))
        except OSError:
            return False
        if count > min(LARGE_FOLDER, self._entries):
            return False
        self._entries -= count
        return True

    def _copied_file(self, path: Path, target: Path) -> bool:
        size = path.stat().st_size
        if size > min(LARGE_FILE, self._bytes) and path.suffix != ".py":
            return False
        try:
            shutil.copy2(path, target)
        except OSError:
            target.unlink(missing_ok=True)
            return False
        self._bytes -= size
        return True


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []
