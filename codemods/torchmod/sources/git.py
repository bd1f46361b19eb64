"""Asks git which files count, which have changed, and which it could bring back."""

import hashlib
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from torchmod.errors import TorchmodError
from .gitignore import repository_root

# A hook gets these for its own repository and folder, and they would mislead git in any other.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(TorchmodError):
    """git is missing, or it refused. The message is its own."""


def ignored_paths(top: Path) -> frozenset[Path]:
    """What git ignores in this work tree; a folder stands for all in it. A tracked file is never ignored."""
    return frozenset(_paths(top, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"))


def changed_paths(folder: Path, ref: str) -> set[Path]:
    """What differs on disk from the merge base of `ref` and HEAD, with new files and deleted ones.

    A submodule that has changed is listed as its folder. Raises `TorchmodError`.
    """
    if not (top := repository_root(folder)):
        raise TorchmodError(f"--since needs a git repository, and {folder} is in none")
    _git(top, "rev-parse", "--git-dir")  # So that a fault of git's is not blamed on the name.
    try:
        commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except GitError:
        advice = "check the name with `git branch --all`, or fetch it"
        raise TorchmodError(f"--since: git knows no branch, tag or commit {ref!r}; {advice}") from None
    try:
        base = _git(top, "merge-base", commit, "HEAD").strip()
    except GitError:
        advice = "in a shallow clone, run `git fetch --unshallow` first"
        raise TorchmodError(f"--since: {ref} and HEAD have no commit in common; {advice}") from None
    tracked = _paths(top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", base, "--")
    return {*tracked, *_paths(top, "ls-files", "--others", "--exclude-standard")}


def judging_repository(folder: Path) -> Path | None:
    """The one in which to look up a branch. Seen from outside, a submodule is part of the one around it."""
    top = repository_root(folder)
    while top and not Path.cwd().is_relative_to(top) and (outer := repository_root(top.parent)):
        with suppress(GitError):
            if _paths(outer, "ls-files", "--", f":(literal){top.relative_to(outer).as_posix()}") == [top]:
                top = outer
                continue
        break
    return top


def can_restore(contents: Mapping[Path, bytes]) -> bool:
    """Whether git's index holds each of these real files, byte for byte.

    `git status` would not do: it calls a notebook unchanged although a filter keeps its outputs from git.
    """
    staged: dict[Path, str] = {}
    for top in filter(None, {repository_root(path.parent) for path in contents}):
        with suppress(GitError):
            for entry in _git(top, "ls-files", "-z", "--stage").split("\0")[:-1]:
                about, _, name = entry.partition("\t")
                _, blob, stage = about.split()
                if stage == "0":  # The others are the sides of a merge conflict.
                    staged[top / name] = blob
    return all(staged.get(path) in _blob_names(data) for path, data in contents.items())


def _blob_names(data: bytes) -> list[str]:
    blob = b"blob %d\0%b" % (len(data), data)
    return [hashlib.new(kind, blob, usedforsecurity=False).hexdigest() for kind in ("sha1", "sha256")]


def _paths(top: Path, command: str, *args: str) -> list[Path]:
    return [top / name for name in _git(top, command, "-z", *args).split("\0")[:-1]]


def _git(top: Path, *args: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    environment |= {"GIT_CEILING_DIRECTORIES": str(top.parent), "GIT_OPTIONAL_LOCKS": "0"}
    # That setting names a program to run, and listing files is to run none.
    command = ["git", "-C", str(top), "-c", "core.fsmonitor=", *args]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise GitError(f"git cannot be started: {error.strerror}") from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().partition("\n")[0].removeprefix("fatal: ")
        raise GitError(f"git failed: {said}")
    return os.fsdecode(done.stdout)
