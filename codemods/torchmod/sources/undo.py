"""The way back from `apply` where git offers none: a reverse patch, kept outside the project."""

import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from torchmod.errors import TorchmodError
from .diffing import common_folder, reverse_diff
from .git import can_restore
from .gitignore import repository_root
from .source import Source


class Undo:
    """`save` is called before any file changes, so that the patch is there even if torchmod is killed."""

    def __init__(self) -> None:
        self.file: Path | None = None
        self.base = Path()
        """The folder in which `file` applies."""
        self._contents: Mapping[Source, bytes] = {}

    def save(self, contents: Mapping[Source, bytes]) -> None:
        """It covers all the files or none, as their rewrites depend on each other. Raises `TorchmodError`."""
        # An earlier try may have left a file that it could not put back.
        stuck = {source: data for source, data in self._contents.items() if _holds(source.path, data)}
        self._contents = contents = {**stuck, **contents}
        if can_restore({source.path.resolve(): source.data for source in contents}):
            self.discard()
            return
        import platformdirs

        folder = common_folder(source.path for source in contents)
        base = Path.cwd() if folder.is_relative_to(Path.cwd()) else repository_root(folder) or folder
        diff = b"".join(reverse_diff(source, data, base) for source, data in contents.items())
        folder = platformdirs.user_state_path("torchmod", appauthor=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._store(diff, folder)
        except OSError:  # A container's user often has no home.
            try:
                self._store(diff, None)
            except OSError as error:
                problem = f"the patch that undoes the rewrites cannot be saved in {folder}: {error.strerror}"
                outcome = "no more files were" if stuck else "no file was"
                raise TorchmodError(f"{outcome} changed, because {problem}") from None
        self.base = base

    def rewritten(self) -> list[Path]:
        """The files that hold their new text now."""
        return [source.path for source, data in self._contents.items() if _holds(source.path, data)]

    def discard(self) -> None:
        if self.file:
            self.file.unlink(missing_ok=True)
        self.file = None

    def _store(self, diff: bytes, folder: Path | None) -> None:
        """The earlier patch goes only once this one is whole."""
        descriptor, name = tempfile.mkstemp(".patch", time.strftime("undo-%Y%m%d-%H%M%S-"), folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(diff)
                file.flush()
                os.fsync(descriptor)
        except BaseException:
            os.unlink(name)
            raise
        self.discard()
        self.file = Path(name)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False
