"""The Python command lines in a project's README, its other documents and its shell scripts."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmod.sources.discovery import INSTALLED

PLACEHOLDER = "<value>"
"""In place of what the reader is to fill in."""

_PROSE = (".md", ".rst", ".markdown")
_SHELL = (".sh", ".bash")
_LARGEST = 300_000
_DEEPEST = 5
_SPAN = re.compile(r"`+([^`]+)`+")
_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)=(\"[^\"]*\"|'[^']*'|[^\s;]*)\s*(?:[;#].*)?$")
_LOOP = re.compile(r"\s*for\s+(\w+)\s+in\s+([^\s;]+)")
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^{}]*))?\}|(\w+))")
_OPTIONAL = re.compile(
    r"(?<!\S)\[(?:-[^\[\]]*|options?|args|\.\.\.)\]|\"?\$[@*]\"?|\.\.\.(?!\S)", re.IGNORECASE
)
_TO_FILL = re.compile(
    r"(?<![^\s=])\([A-Za-z][^()]*\)|<[^<>\s][^<>]*>|\$?\{[^{}]*\}|(?<!\S)\[[A-Za-z][^\[\]]*\]|\$\([^()]*\)|\$\w+|`[^`]*`"
)
_MADE_UP = re.compile(r"\0|(?i:path[-_/]?to|(^|[/_])your[-_/])|^[A-Z]+(_[A-Z]+)+$|^(PATH|DIR|FILE)$|[*$]")
_LAUNCHERS = ("torch.distributed.launch", "torch.distributed.run")


@dataclass(frozen=True)
class Documented:
    script: Path
    folder: Path | None
    """Where it is run, if the line tells."""
    words: tuple[str, ...]
    as_module: bool = False


def documented(root: Path, scripts: Collection[Path]) -> list[Documented]:
    """Those that run one of these files: from READMEs first, and the upper folders first."""
    found: list[Documented] = []
    for path in sorted(_documents(root), key=lambda path: (path.suffix in _SHELL, len(path.parts), path)):
        try:
            text = path.read_text(errors="replace") if path.stat().st_size < _LARGEST else ""
        except OSError:
            continue
        folders = [path.parent, root]
        for words in _commands(text):
            if words[0] == "cd" and len(words) == 2:
                moved = (Path(os.path.normpath(folder / words[1])) for folder in folders)
                inside = [folder for folder in moved if folder.is_relative_to(root) and os.path.isdir(folder)]
                folders = [*inside[:1], path.parent, root]
            elif line := _python_line(words, folders, scripts):
                found.append(line)
    return list(dict.fromkeys(found))


def _documents(root: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(root):
        is_last = len(Path(folder).relative_to(root).parts) >= _DEEPEST or {"pyvenv.cfg", "conda-meta"} & {
            *names,
            *below,
        }
        below[:] = [
            n for n in below if not (is_last or n.startswith(".") or n in (*INSTALLED, "node_modules"))
        ]
        for name in names:
            is_document = name.endswith((*_PROSE, *_SHELL)) or name.lower() in ("readme", "readme.txt")
            if is_document and (path := Path(folder, name)).is_file():
                yield path


def _commands(text: str) -> Iterator[list[str]]:
    """The words of each simple command, with the variables filled in that the text sets."""
    variables: dict[str, str] = {}
    text = re.sub(r"\\[ \t]*\n", " ", text.replace("\0", ""))
    for line in re.sub(r"\n[ \t]*(?=--\w)", " ", text).splitlines():
        line = _VARIABLE.sub(lambda m: variables.get(m[1] or m[3], m[2] or m[0]), line)[:4000]
        if assigned := _ASSIGNMENT.match(line) or _LOOP.match(line):
            variables[assigned[1]] = assigned[2].strip("\"'")
        is_code = re.match(r"\s*(\$ |\w+=\S* )*python", line)
        for code in [line] if is_code else _SPAN.findall(line) or [line]:
            code = _TO_FILL.sub("\0", _OPTIONAL.sub("", re.sub(r"(^|\s)#.*", "", code)))
            lexer = shlex.shlex(re.sub(r"\s\d?>", " >", code), posix=True, punctuation_chars=";&|<>")
            lexer.whitespace_split, lexer.commenters = True, ""
            try:
                words = list(lexer)
            except ValueError:
                continue
            command: list[str] = []
            for word in [*words, ";"]:
                if word and not word.strip(";&|<>"):
                    yield from filter(None, [command])
                    command = []
                elif command or word not in ("$", "%", "do", "then"):
                    command.append(word)


def _python_line(words: list[str], folders: list[Path], scripts: Collection[Path]) -> Documented | None:
    """What stands before the script is left out: variables, `nohup`, launchers and Python's flags."""
    for index, word in enumerate(words):
        as_module = words[index - 1 : index] == ["-m"] and word not in _LAUNCHERS
        is_named = any(Path(os.path.normpath(folder / word)) in scripts for folder in folders)
        if not (as_module or word.endswith(".py") or is_named):
            continue
        is_started = any(re.search(r"python[\d.]*$|torchrun$", before, re.I) for before in words[:index])
        rest = words[index + 1 :]
        if not (is_started or (word.startswith("./") and not index) or (rest and rest[0].startswith("--"))):
            return None
        rest = [_without_placeholder(argument) for argument in rest]
        stem = word.replace(".", "/")
        for name in (f"{stem}.py", f"{stem}/__main__.py") if as_module else (word,):
            for folder in folders:
                if (path := Path(os.path.normpath(folder / name))) in scripts:
                    return Documented(path, folder, tuple(rest), as_module)
        # The text says in words where to go, or the reader is to guess.
        below = [path for path in scripts if path.name == word and path.is_relative_to(folders[-2])]
        return Documented(below[0], None, tuple(rest)) if len(below) == 1 else None
    return None


def _without_placeholder(word: str) -> str:
    flag, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    return flag + equals + PLACEHOLDER if _MADE_UP.search(value) else word
