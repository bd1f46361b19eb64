"""Reads `torchmod.toml`, or `[tool.torchmod]` in `pyproject.toml`."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .errors import TorchmodError, unknown
from .rules.registry import choose
from .sources.gitignore import check_patterns

TARGETS = ("cuda", "accelerator", "mps", "xpu")


@dataclass(frozen=True)
class Settings:
    """A value that is not set is None or empty. Paths and patterns start from `folder`."""

    folder: Path
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    target: str | None = None
    baseline: Path | None = None
    run: tuple[str, ...] = ()
    cuda: Literal["auto", "real", "emulated"] | None = None
    python: str | None = None
    steps: int | None = None
    timeout: float | None = None
    budget: float | None = None
    scripts: bool | None = None
    synthetic_data: bool | None = None
    min_verified: float | None = None
    allow_write: tuple[Path, ...] | None = None


def settings_for(folder: Path) -> Settings:
    """Those of the nearest settings file, in this folder or above it but not outside its repository.

    Raises `TorchmodError` if that file is wrong in any way.
    """
    for above in (folder, *folder.parents):
        for path in (above / "torchmod.toml", above / "pyproject.toml"):
            try:
                if (table := _table(path)) is not None:
                    return _settings(above, table)
            except TorchmodError as error:
                raise TorchmodError(f"{path}: {error}") from None
        if os.path.exists(above / ".git"):
            break
    return Settings(folder)


def _table(path: Path) -> dict[str, Any] | None:
    if not os.path.isfile(path):
        return None
    is_shared = path.name == "pyproject.toml"
    try:
        data = path.read_bytes()
        # A broken file that says nothing to torchmod, such as a template, is not torchmod's concern.
        if is_shared and b"torchmod" not in data.replace(b"\0", b""):
            return None
        document = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise TorchmodError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TorchmodError("TOML must be UTF-8, and this file is not; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = '; text needs quotes, as in target = "cuda"' if "Invalid value" in str(error) else ""
        raise TorchmodError(f"not valid TOML: {error}{hint}") from None
    match document:
        case {"tool": {"torchmod": dict(table)}} if is_shared or len(document) == 1:
            return table
        case {"tool": {"torchmod": _}} | {"torchmod": _}:
            raise TorchmodError("the settings must be in the one table [tool.torchmod]")
    return None if is_shared else document


def _settings(folder: Path, table: dict[str, Any]) -> Settings:
    values = {}
    for key, value in table.items():
        if key not in _READERS:
            raise TorchmodError(unknown("setting", key, _READERS))
        try:
            values[key.replace("-", "_")] = _READERS[key](value)
        except TorchmodError as error:
            raise TorchmodError(f"{key}: {error}") from None
    if os.path.dirname(python := os.path.expanduser(values.get("python", ""))):
        values["python"] = str(folder / python)
    if "baseline" in values:
        values["baseline"] = folder / os.path.expanduser(values["baseline"])
    if "allow_write" in values:
        values["allow_write"] = tuple(folder / os.path.expanduser(path) for path in values["allow_write"])
    return Settings(folder, **values)


def _expect(is_right: bool, value: Any, wanted: str) -> Any:
    if not is_right:
        raise TorchmodError(f"expected {wanted}, not {value!r}")
    return value


def _texts(value: object) -> tuple[str, ...]:
    texts = [value] if isinstance(value, str) else value
    is_right = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
    return tuple(_expect(is_right, texts, "a list of strings"))


def _rules(value: object) -> tuple[str, ...]:
    choose(None, names := _texts(value))
    return names


def _selected(value: object) -> tuple[str, ...]:
    """No rule at all would pass every check."""
    _expect(value != [], value, "at least one rule")
    return _rules(value)


def _patterns(value: object) -> tuple[str, ...]:
    check_patterns(patterns := _texts(value))
    return patterns


def _per_file(value: Any) -> dict[str, tuple[str, ...]]:
    _expect(isinstance(value, dict), value, 'a table such as {"tests/" = ["cuda-call"]}')
    check_patterns(value)
    return {pattern: _rules(rules) for pattern, rules in value.items()}


def _one_of(choices: tuple[str, ...]) -> Callable[[object], object]:
    def read(value: object) -> object:
        if value not in choices:
            raise TorchmodError(unknown("value", str(value), choices))
        return value

    return read


_READERS: dict[str, Callable[[Any], Any]] = {
    "select": _selected,
    "extend-select": _rules,
    "ignore": _rules,
    "exclude": _patterns,
    "per-file-ignores": _per_file,
    "target": _one_of(TARGETS),
    "baseline": lambda value: _expect(isinstance(value, str) and bool(value), value, "the path of a file"),
    "run": _texts,
    "allow-write": _texts,
    "min-verified": lambda value: _expect(
        type(value) in (int, float) and 0 <= value <= 100, value, "0 to 100"
    ),
    "cuda": _one_of(("auto", "real", "emulated")),
    "python": lambda value: _expect(isinstance(value, str) and bool(value), value, "the path of a Python"),
    "steps": lambda value: _expect(type(value) is int and value > 0, value, "a whole number above 0"),
    "timeout": lambda value: _expect(type(value) in (int, float) and value > 0, value, "seconds above 0"),
    "budget": lambda value: _expect(type(value) in (int, float) and value > 0, value, "seconds above 0"),
    "scripts": lambda value: _expect(isinstance(value, bool), value, "true or false"),
    "synthetic-data": lambda value: _expect(isinstance(value, bool), value, "true or false"),
}
