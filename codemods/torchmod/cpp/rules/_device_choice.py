"""How to spell the choice of a device at a place, and the header that this needs."""

from dataclasses import dataclass

from torchmod.cpp.facts import Facts
from torchmod.cpp.parsing.syntax import Node
from torchmod.rewrite.draft import Splice, insert

_UMBRELLAS = {"torch/torch.h", "torch/all.h", "torch/extension.h"}
_HEADERS = {*_UMBRELLAS, "torch/cuda.h"}


@dataclass(frozen=True)
class Choice:
    test: str
    accelerator: str | None
    """What takes the place of `kCUDA`, if anything does."""
    prefix: str
    """The namespace in which `Device` and `kCPU` are found here."""
    include: Splice | None = None
    obstacle: str | None = None


def choice_at(node: Node, facts: Facts) -> Choice:
    file = node.file
    seen = [(other, include) for other in facts.project.visible(file) for include in other.masked.includes]
    headers = {include.name for _, include in seen}
    has_types = headers & {*_UMBRELLAS, "torch/script.h", "torch/types.h"} or "torch::Tensor" in file.code
    prefix = _root("torch" if has_types else "at", node, facts)
    if facts.target(file.path) == "accelerator" and not facts.tests_for_cuda():
        space = f"{_root('at', node, facts)}accelerator::"
        return Choice(f"{space}deviceCount() > 0", f"{space}getAccelerator(true).value()", prefix)
    test = f"{_root('torch', node, facts)}cuda::is_available()"
    if any(include.name in _HEADERS and not other.branches(include.start) for other, include in seen):
        return Choice(test, None, prefix)
    if "torch::" not in file.code and not any(name.startswith("torch/") for name in headers):
        return Choice(test, None, prefix, obstacle="the file uses only ATen; choose with `at::hasCUDA()`")
    above = (include for include in file.masked.includes if include.end < node.start)
    unconditional = (include for include in above if not file.branches(include.start))
    includes = [include for include in unconditional if "{" not in file.code[: include.start]]
    if not includes:
        return Choice(test, None, prefix, obstacle="there is no place for `#include <torch/cuda.h>`")
    last = ([line for line in includes if line.name.startswith("torch/")] or includes)[-1]
    lines = file.source.lines
    line = lines.line_at(last.end - 1)
    text = "#include <torch/cuda.h>" + lines.newline(line)
    return Choice(test, None, prefix, insert(lines.start(line + 1), text))


def _root(name: str, node: Node, facts: Facts) -> str:
    return f"{name}::" if facts.names.resolve(node, name) == "torch" else f"::{name}::"
