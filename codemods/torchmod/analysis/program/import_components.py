"""Splits the given files, before any is parsed, into parts that can be analysed one without the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchmod.analysis.graphs.union_find import UnionFind
from .module_paths import Layout


@dataclass
class Part:
    given: list[Path] = field(default_factory=list)
    importers: list[Path] = field(default_factory=list)
    """The other files that seem to import the given ones."""
    size: int = 0
    """The bytes of all the files that its analysis will read."""


def split(paths: Sequence[Path], layout: Layout) -> list[Part]:
    """Imports are scanned for, so a part may hold several programs; no program lies in two parts."""
    importers = layout.likely_importers(paths)
    if len(paths) == 1:
        return [Part(list(paths), importers, 1)]
    connected: UnionFind[Path] = UnionFind()
    pending = [*paths, *importers]
    seen = set(pending)
    for path in pending:
        imported = {layout.file_of(module) for module, _ in layout.targets(path, layout.scanned(path))}
        connected.join(path, *imported)
        pending += imported - seen
        seen |= imported
    parts: dict[Path, Part] = {}
    for path in paths:
        parts.setdefault(connected.find(path), Part()).given.append(path)
    for path in importers:
        parts[connected.find(path)].importers.append(path)
    for path in seen:
        if part := parts.get(connected.find(path)):
            part.size += _size(path)
    return list(parts.values())


def batches(parts: Sequence[Part], size: int) -> list[Part]:
    """The same parts, with small ones joined until they have this size."""
    joined = [part for part in parts if part.size >= size]
    for part in (part for part in parts if part.size < size):
        if not joined or joined[-1].size >= size:
            joined.append(Part())
        joined[-1].given += part.given
        joined[-1].importers += part.importers
        joined[-1].size += part.size
    return joined


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
