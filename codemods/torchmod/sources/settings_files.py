"""A project's own YAML, TOML and JSON files, and the values in them that name CUDA."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .discovery import INSTALLED
from .gitignore import enclosing_ignores, folder_ignores, is_ignored
from .source import Source, Span
from .suppressions import read_directive

FORMATS = {".yaml": "yaml", ".yml": "yaml", ".toml": "toml", ".json": "json"}
_LARGEST, _DEEPEST, _MOST_ENTRIES, _MOST_FOLDERS = 200_000, 5, 1000, 1000
"""What is beyond these is a data set."""
_TOKEN = re.compile(
    r"""(?P<comment>(?<!\S)\#.*)
    | (?:"(?P<quoted_key>[^"\n]*)"|(?<![\w.-])(?P<key>[\w.-]++))[ \t]*(?:=|:(?!\d)|(?<=["]):)
    | (?:(?<=[:=\[,-])|^)[ \t]*(?:[&!][!\w-]+[ \t]+)?
      (?P<name>(?P<quote>["']?)cuda(?::\d+)?(?P=quote))(?=[ \t]*(?:[,\]}\#\r\n]|$))
    | "(?:[^"\\\n]|\\.)*+" """,
    re.VERBOSE | re.MULTILINE,
)
"""Only the keys and these values matter, and no parser of the standard library tells their lines."""
_DIRECTIVE = re.compile(r"#\s*torchmod\s*:\s*([^#\r\n]*)")


@dataclass(frozen=True)
class Setting:
    """A value such as the `cuda:0` of `device: cuda:0`."""

    source: Source
    span: Span
    key: str
    """The nearest one before it."""

    def is_ignored(self, rule: str) -> bool:
        lines = self.source.lines
        comments = ((lines.line_at(found.start()), found[1]) for found in _DIRECTIVE.finditer(lines.text))
        directives = (read_directive(text.strip(), line, range(line, line + 1)) for line, text in comments)
        return any(directive.silences(rule, self.span.line) for directive in directives)


def settings_files(root: Path) -> list[Path]:
    """Those in a folder and below it, but for hidden ones and what git ignores."""
    found: list[Path] = []
    folders = [(root, enclosing_ignores(root))]
    for folder, outer in islice(folders, _MOST_FOLDERS):
        ignores = (*outer, *folder_ignores(folder))
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in sorted(islice(entries, _MOST_ENTRIES), key=lambda entry: entry.name):
                path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
                is_wanted = (
                    len(path.parts) - len(root.parts) < _DEEPEST if is_folder else path.suffix in FORMATS
                )
                is_skipped = entry.name.startswith(".") or entry.name in (*INSTALLED, "node_modules")
                if is_wanted and not is_skipped and not is_ignored(path, ignores, folder=is_folder):
                    if is_folder:
                        folders.append((path, ignores))
                    else:
                        found.append(path)
    return found


def cuda_settings(path: Path) -> Iterator[Setting]:
    """There are none in a file that cannot be read."""
    try:
        data = path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST else b""
    except OSError:
        return
    if b"cuda" not in data:
        return
    text = data.decode("utf-8-sig", errors="replace")
    source, key = Source(path, data, "utf-8", text, ast.Module([], [])), ""
    for token in _TOKEN.finditer(text):
        key = token["quoted_key"] or token["key"] or key
        if token["name"] and key:
            yield Setting(source, source.lines.span(*token.span("name")), key.rpartition(".")[2])
