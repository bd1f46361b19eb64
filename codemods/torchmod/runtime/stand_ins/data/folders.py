"""Lists made-up files in a folder that is missing, and says that a missing path exists.

A script may only be looking for a cache or a checkpoint. So a question that has an answer, such as
`os.path.exists` or `glob`, gets the true one until a run has failed after it.
"""

import ast
import functools
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...protocol import LIKELY, Retry
from .absences import Absences, family
from .evidence import PICTURE, Failure, Line, callee, stack, strings

_SUFFIX = re.compile(rf"{PICTURE}|\.?(np[yz]|mat|h5|hdf5|pkl|pickle|txt|csv|json|xml)$")
_WILDCARD = re.compile(r"\*+|\?+|(\[[^]]*\])+")
_NOT_DATA = re.compile(r"^\.|^readme|\.(md|sh|py|zip|gz)$|^__pycache__", re.IGNORECASE)
_CHECKPOINT = re.compile(r"\.(pth|ckpt|tar|t7)\b")
_STEMS = ("{}_{}_{}_{}", "{}_c1s1_{}_01", "{}-{}-{}-{}")
"""For code that takes a name apart. The second is a person and a camera, as in Market-1501."""
_NAMES = "folders: classes"
_CLASSES, _IN_A_CLASS = 10, 24


class _Entry:
    """An `os.DirEntry`."""

    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, **_: bool) -> bool:
        return "." not in self.name

    def is_file(self, **_: bool) -> bool:
        return "." in self.name


class _Denial(NamedTuple):
    """A question that was answered "no" or "nothing"."""

    lines: list[Line]
    path: str | None
    """Of which it asked whether it exists."""
    changes: dict[str, Any]
    """The choices that would give the other answer."""


class Folders:
    """The choice for a family of folders is the pattern of its entries, as "{}.png", or "{}" for folders."""

    def __init__(self, absences: Absences) -> None:
        self._absences, self._choices = absences, absences.choices
        self._listdir, self._isdir = os.listdir, os.path.isdir
        self._denied: dict[object, _Denial] = {}
        """By the line that asked, the latest last."""
        self._listed: dict[str, str] = {}
        self._wrap(os, "listdir", self._names)
        self._wrap(os, "scandir", self._scan)
        self._wrap(os, "walk", self._walk)
        self._wrap(
            glob, "glob", lambda real, pathname, **options: self._glob(real(pathname, **options), pathname)
        )
        self._wrap(
            glob, "iglob", lambda real, pathname, **more: iter(self._glob(real(pathname, **more), pathname))
        )
        self._wrap(Path, "iterdir", lambda _, path: (path / name for name in self._listing(path)))
        for name in ("glob", "rglob"):
            self._wrap(Path, name, self._glob_path)
        for kind, names in {"": "exists exists", "file": "isfile is_file", "folder": "isdir is_dir"}.items():
            for owner, name in zip((os.path, Path), names.split(), strict=True):
                self._wrap(owner, name, functools.partial(self._exists, kind))
        absences.advise(self._advice)

    def _wrap(self, owner: Any, name: str, instead: Callable[..., Any]) -> None:
        """Only the user's code sees what is made up."""
        real = getattr(owner, name)

        @functools.wraps(real)
        def function(*args: Any, **kwargs: Any) -> Any:
            caller = next(itertools.islice(stack(), 1, None))
            is_asked = args and isinstance(args[0], str | os.PathLike) and self._absences.places.owns(caller)
            return instead(real, *args, **kwargs) if is_asked else real(*args, **kwargs)

        function.__module__ = getattr(owner, "__module__", owner.__name__)  # For pickle.
        setattr(owner, name, function)

    def _deny(self, key: str, value: Any, path: Any = None) -> None:
        if self._choices.is_fitting:
            lines = self._absences.lines()
            place = lines[0].frame.f_code, lines[0].number
            self._denied[place] = denial = self._denied.pop(place, _Denial(lines, path, {}))
            if len(denial.changes) < 64:
                denial.changes[key] = value

    def _exists(self, kind: str, real: Any, path: Any, **options: Any) -> bool:
        if (answer := bool(real(path, **options))) or not (name := self._absences.missing(path)):
            return answer
        folder, entry = os.path.split(name)
        pattern = self._choices.get(_key(folder))
        if pattern and re.fullmatch(re.escape(pattern).replace(r"\{\}", r"\d+"), entry):
            if kind == "folder" and pattern != "{}":
                self._deny(_key(folder), "{}")
            return kind != ("file" if pattern == "{}" else "folder")
        key = f"{kind or 'path'} {family(name)} exists"
        self._absences.note(name)
        if self._choices.is_fitting and key not in self._choices:
            statement = self._absences.lines()[0].around[-1]
            if isinstance(statement, ast.Assert) and "not " not in ast.unparse(statement.test):
                self._choices.settle(key, True)
            else:
                self._deny(key, True, os.path.abspath(path))
        return bool(self._choices.get(key))

    def _names(self, real: Any, path: Any) -> list[str]:
        return self._listing(path)

    def _listing(self, path: Any) -> list[str]:
        if name := self._absences.wanted(path):
            return self._fill(name, certain=True)
        names = self._listdir(path)
        return names if _has_data(names) else self._fill(self._absences.name(path), certain=False) or names

    def _scan(self, real: Any, path: Any) -> Any:
        names = self._listing(path)
        if self._isdir(path) and names == self._listdir(path):
            return real(path)
        methods = {"__enter__": lambda self: self, "__exit__": lambda *_: None, "close": lambda _: None}
        return type("Listing", (list,), methods)(_Entry(path, name) for name in names)

    def _walk(self, real: Any, top: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        found = real(top, *args, **kwargs)
        if any(_has_data(files) for _, _, files in real(top, followlinks=True)):
            yield from found
            return
        pending = [os.fspath(top)]
        for folder in pending:
            names = self._fill(self._absences.name(folder), certain=len(pending) > 1)
            folders = [name for name in names if "." not in name]
            yield from [(folder, folders, [] if folders else names)] if names else found
            pending += [os.path.join(folder, name) for name in folders]

    def _glob_path(self, real: Any, path: Path, pattern: str, **options: Any) -> Iterator[Path]:
        return map(Path, self._glob(real(path, pattern, **options), path / pattern))

    def _glob(self, found: Any, pattern: Any) -> list[Any]:
        found, name = list(found), self._absences.name(pattern)
        if (
            _has_data(list(map(os.path.basename, found)))
            or _CHECKPOINT.search(name)
            or not _WILDCARD.search(name)
        ):
            return list(found)
        if not self._choices.get(key := f"{family(name)} has matches"):
            self._absences.note(os.path.dirname(_WILDCARD.split(name)[0]))
            self._deny(key, True)
            return list(found)
        *folders, last = os.fspath(pattern).replace("**/", "").split(os.sep)
        paths = [""]
        for part in folders:
            count = self._absences.classes(_CLASSES) if _WILDCARD.search(part) else 1
            paths = [f"{path}{_match(part, number)}/" for path in paths for number in range(count)]
        if not last:
            return paths
        folder = self._absences.name(paths[0] or ".")
        stem, dot, suffix = self._pattern(folder).replace("{}", "*").partition(".")
        if last.endswith("*"):
            last = last.removesuffix(".*").rstrip("*") + "*" + dot + suffix
        last = stem + last[1:] if last.startswith("*.") else last
        count = self._count(folder, are_folders="." not in last)
        return [path + _match(last, number) for path in paths for number in range(count)]

    def _fill(self, name: str, *, certain: bool) -> list[str]:
        if not certain and _key(name) not in self._choices:
            self._absences.note(name)
            self._deny(_key(name), _pattern(self._absences.lines()) if self._choices.is_fitting else None)
            return []
        pattern = self._pattern(name)
        if pattern == "{}":
            return list(self._choices.get(_NAMES) or map(str, range(self._count(name, are_folders=True))))
        return [
            pattern.replace("{}", f"{number:04}") for number in range(self._count(name, are_folders=False))
        ]

    def _pattern(self, name: str) -> str:
        above = _key(os.path.dirname(name))
        if self._choices.is_fitting and _key(name) not in self._choices:
            if re.match(r"\d+.*\.", os.path.basename(name)) and self._choices.get(above, "{}") != "{}":
                self._choices.settle(above, "{}")  # What was listed as a file is a folder.
                self._choices.restart()
            self._choices.settle(_key(name), _pattern(self._absences.lines()))
        self._absences.announce(os.path.join(name, ""), "files")
        return self._listed.setdefault(_key(name), self._choices.get(_key(name), "{}.png"))

    def _count(self, name: str, *, are_folders: bool) -> int:
        if are_folders:
            return self._absences.classes(_CLASSES)
        is_class = os.path.basename(name).isdigit() or self._choices.get(_key(os.path.dirname(name))) == "{}"
        return self._absences.length(_IN_A_CLASS) if is_class else self._absences.length()

    def _may_explain(self, denial: _Denial, failure: Failure) -> bool:
        if failure.says("URLError|Connection|network|urlopen|CalledProcess|ImportError|ModuleNotFound"):
            # It was about to be downloaded.
            return denial.path is not None and failure.passes_through(denial.lines[:2])
        if denial.path and os.path.lexists(denial.path):  # The script has made it since.
            return False
        if (failure.lacks_items or not failure.lines) and not _CHECKPOINT.search(denial.path or ""):
            return True
        is_near = any(last.frame is line.frame for last in failure.lines[:1] for line in denial.lines)
        return is_near and (failure.is_complaint or isinstance(failure.error, OSError))

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        denials = [each for each in self._denied.values() if self._may_explain(each, failure)][::-1][:4]
        if failure.lacks_items:  # The two halves of a paired set are often listed on two lines.
            listings = [each.changes for each in denials if each.path is None]
            yield Retry({key: value for each in listings for key, value in each.items()}, LIKELY)
        yield from (Retry(each.changes, LIKELY + 0.5) for each in denials)
        if "{}" in self._listed.values() and (words := failure.known_words()):
            yield Retry({_NAMES: words}, LIKELY)
        if failure.says("attribute 'group") or (
            failure.mentions("split") and failure.says("^(Index|Value)Error")
        ):
            plain = {key: text for key, text in self._listed.items() if text.startswith("{}.")}
            for stem in _STEMS:
                yield Retry({key: stem + text[2:] for key, text in plain.items()}, LIKELY + 1)


def _key(name: str) -> str:
    return f"entries of {family(name or '.')}"


def _has_data(names: list[str]) -> bool:
    return not all(_NOT_DATA.search(name) for name in names)


def _match(pattern: str, number: int) -> str:
    def filled(wildcard: re.Match[str]) -> str:
        text = wildcard[0]
        if text.startswith("[") and "0-9" not in text:
            return "".join(re.findall(r"\[(.)", text))
        return f"{number:0{text.count('?') or text.count('[') or 4}}"

    return _WILDCARD.sub(filled, pattern)


def _pattern(lines: list[Line]) -> str:
    """`if "_left" in name and name.endswith(".jpg")` gives "{}_left.jpg"."""
    nearby, marks = lines[0].nearby, []
    for node in nearby:
        if callee(node) in ("find", "endswith"):
            marks += strings(vars(node)["args"])
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In):
            marks += strings([node.left])
    texts = [*marks, *strings(nearby), *strings(list(ast.walk(lines[0].module)))]
    suffixes = (found[0] for text in texts if (found := _SUFFIX.match(text.lstrip("*"))))
    mark = next((mark for mark in marks if re.fullmatch(r"[\w.-]+", mark) and not _SUFFIX.match(mark)), "")
    return "{}" + (mark if _SUFFIX.search(mark) else f"{mark}.{next(suffixes, 'png').lstrip('.')}")
