"""Which files are looked at, and with which rules: the arguments, and the settings nearest to each file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from .errors import TorchmodError
from .rules.registry import Rule, all_rules, choose
from .settings import TARGETS, Settings, settings_for
from .sources.cpp_files import CPP_SUFFIXES, is_cpp, mentions_torch
from .sources.discovery import discover, discover_changed
from .sources.gitignore import anchored, excludes, matches

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Selection:
    """`select` replaces the rules of the settings, and `extend_select` adds rules, even ignored ones.

    `ignore` and `exclude` add to what they leave out.
    With `since`, a git revision, only the files that have changed since the merge base with it count.
    `contents` holds files that are not read from disk, by absolute path. Raises `TorchmodError`.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        select: Iterable[str] | None = None,
        extend_select: Iterable[str] = (),
        ignore: Iterable[str] = (),
        exclude: Iterable[str] = (),
        target: str | None = None,
        contents: Mapping[Path, bytes] | None = None,
        since: str | None = None,
    ) -> None:
        if target not in (None, *TARGETS):
            raise TorchmodError(
                f"unknown target {target!r}; it is cuda, or accelerator (also spelled mps or xpu)"
            )
        self._select, self._ignore = None if select is None else names(select), names(ignore)
        self._extend = names(extend_select)
        choose(self._select, self._ignore, self._extend)
        self._target = target
        self._settings_by_folder: dict[Path, Settings] = {}
        self.contents = contents or {}
        patterns = names(exclude)
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        found = discover(given, patterns) if since is None else discover_changed(given, patterns, since)
        self._excluded = [
            excludes(patterns, path if path.is_dir() else path.parent)
            for path in map(Path.resolve, map(Path, given))
        ]
        piped = [path for path in self.contents if not matches(path, excludes(patterns, path.parent))]
        python = (*found.files, *(path for path in piped if not is_cpp(path)))
        self.files = tuple(path for path in python if not self._is_excluded(path))
        cpp = [
            p
            for p in (*found.cpp_files, *piped)
            if p.suffix.lower() in CPP_SUFFIXES and not self._is_excluded(p)
        ]
        self.cpp_files = tuple(cpp) if any(mentions_torch(path, self.contents) for path in cpp) else ()
        """Empty unless one of them mentions torch."""
        self.errors = tuple(error for error in found.errors if not self._is_excluded(error.path))
        self.notes = found.notes
        flags = {
            "since": names(since or ()),
            "select": self._select,
            "ignore": self._ignore,
            "exclude": patterns,
        }
        self.limits = [f"--{flag} {','.join(values)}" for flag, values in flags.items() if values]
        """The arguments that leave files or rules out, as on the command line."""

    @property
    def baselines(self) -> list[Path]:
        """Those that the files' settings name."""
        named = {self._settings(path.parent).baseline for path in (*self.files, *self.cpp_files)}
        return sorted(filter(None, named))

    def _settings(self, folder: Path) -> Settings:
        if folder not in self._settings_by_folder:
            self._settings_by_folder[folder] = settings_for(folder)
        return self._settings_by_folder[folder]

    def rules(self, path: Path) -> tuple[Rule, ...]:
        settings = self._settings(path.parent)
        select, extend, ignored = self._select, [*self._extend], [*self._ignore]
        if select is None:
            select = settings.select
            extend += settings.extend_select
            ignored += [name for name in settings.ignore if name not in self._extend]
        for pattern, rules in settings.per_file_ignores.items():
            if matches(path, anchored((pattern,), settings.folder)):
                ignored += rules
        return choose(select, ignored, extend)

    def leaves_out(self, rule: str, path: Path) -> bool:
        """Whether other arguments may find more of it: these leave it out, or it is opt-in and off."""
        if any(known.opt_in and known.name == rule for known in all_rules()):
            return all(known.name != rule for known in self.rules(path))
        return rule in self._ignore or (self._select is not None and rule not in self._select + self._extend)

    def target(self, path: Path) -> str:
        """`"cuda"` or `"accelerator"`, however that was spelled."""
        given = self._target or self._settings(path.parent).target
        return "cuda" if given in (None, "cuda") else "accelerator"

    def covers(self, rule: str, path: Path) -> bool:
        """Whether a rule counts in a file that a checked one loads, such as its settings."""
        is_excluded = self._is_excluded(path) or any(matches(path, patterns) for patterns in self._excluded)
        return not is_excluded and any(known.name == rule for known in self.rules(path))

    def _is_excluded(self, path: Path) -> bool:
        settings = self._settings(path.parent)
        return matches(path, anchored(settings.exclude, settings.folder))


def names(given: Iterable[str]) -> tuple[str, ...]:
    """A lone string is one name, not its letters."""
    return (given,) if isinstance(given, str) else tuple(given)
