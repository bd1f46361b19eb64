"""Copy on write for the scratch tree, whose large files and folders are links to the user's."""

import os
import shutil


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def make_private(path: str, tree: str, *, content: bool = True) -> None:
    """Replaces every link that leads `path` out of `tree`, so that a write to it stays inside.

    A linked folder becomes a folder of links. A linked file is copied, or with `content=False` emptied.
    """
    current: str = os.sep
    for name in os.path.join(os.getcwd(), path).split(os.sep):
        current = os.path.normpath(os.path.join(current, name))
        if not os.path.islink(current):
            continue
        target = os.path.realpath(current)
        if not is_within(current, tree) or is_within(target, tree):
            current = target
        elif os.path.isdir(target):
            entries = os.listdir(target)
            os.unlink(current)
            os.mkdir(current)
            for entry in entries:
                os.symlink(os.path.join(target, entry), os.path.join(current, entry))
        elif os.path.isfile(target):
            os.unlink(current)
            shutil.copyfile(target if content else os.devnull, current)
        elif not os.path.exists(target):
            os.unlink(current)
