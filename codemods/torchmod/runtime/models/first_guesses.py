"""Where the search for a model's arguments starts: call sites, defaults, annotations and options."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

from torch import nn

from .definitions import SMALL
from .terms import Term, code, guess_of, tensor

Site = Mapping[str, "str | None"]
"""The code of each argument at a call, by keyword or by `*0`, `*1`; None where the source does not tell."""

_LARGE, _SHRUNK = 64, 16
_ANNOTATIONS = {
    "int": code(SMALL),
    "float": code(0.5),
    "bool": code(False),
    "str": code("''"),
    "device": code("device"),
    "List[int]": code([SMALL] * SMALL),
    "list[int]": code([SMALL] * SMALL),
    "PackedSequence": tensor(SMALL, SMALL, SMALL, sort="packed"),
    "LongTensor": tensor(SMALL, SMALL, sort="indices"),
    "IntTensor": tensor(SMALL, SMALL, sort="indices"),
    "BoolTensor": tensor(SMALL, SMALL, sort="mask"),
    "Tensor": tensor(SMALL, SMALL),
}
_Parameter = inspect.Parameter


@dataclass(frozen=True)
class Knowledge:
    """What the source says about one class."""

    kind: type[nn.Module]
    names: Mapping[str, object]
    """The namespace of its module."""
    sites: Sequence[Site]
    options: Mapping[str, str]
    """The code of the default of each command-line option, by the attribute that holds it."""
    shrink: bool = True

    def option(self, name: str) -> Term:
        """The guess for `options.name` or `options["name"]`."""
        return self._known(self.options.get(name)) or code(SMALL)

    def first_guesses(self, name: str) -> Iterator[tuple[Knowledge, Term]]:
        """Large sizes are first tried small: they verify as much, in far less time."""
        inputs = _call("", self.kind.forward, lambda _: tensor(SMALL, SMALL), {})
        for knowledge, site in [(k, s) for s in self.sites[:2] for k in (self, replace(self, shrink=False))]:
            yield knowledge, guess_of(knowledge.build(name, self.kind, site), inputs)
        yield self, guess_of(self.build(name, self.kind, {}), inputs)

    def build(self, name: str, kind: type, site: Site, depth: int = 0) -> Term:
        def unknown(annotation: object) -> Term:
            held = next((key for key, value in self.names.items() if value is annotation), None)
            if held and _is_model(annotation) and depth < 2:
                return self.build(held, annotation, {}, depth + 1)
            return code(SMALL)

        known = {key: self._known(text) for key, text in site.items()}
        return _call(name, kind.__init__, unknown, known)  # type: ignore[misc]

    def call(self, name: str, method: Callable[..., Any]) -> Term:
        return _call(f"model.{name}", method, lambda _: code(SMALL), {})

    def neighbours(self) -> Iterator[Term]:
        """The other models that the class's module knows, any of which an argument may want."""
        for name, value in self.names.items():
            if _is_model(value) and value is not self.kind and not value.__module__.startswith("torch."):
                yield self.build(name, value, {})

    def _known(self, text: str | None) -> Term | None:
        if text is None:
            return None
        tree = ast.parse(text, mode="eval")
        for node in ast.walk(tree):
            if self.shrink and isinstance(node, ast.Constant) and type(node.value) is int:
                node.value = _SHRUNK if node.value > _LARGE else node.value
        return code(ast.unparse(tree))


def _is_model(value: object) -> TypeGuard[type]:
    is_class = issubclass(type(value), type) and issubclass(value, nn.Module)  # type: ignore[arg-type]
    return is_class and value.forward is not nn.Module.forward  # type: ignore[attr-defined]


def _call(
    name: str, method: Callable[..., Any], unknown: Callable[[object], Term], known: Mapping[str, Term | None]
) -> Term:
    try:
        parameters = list(inspect.signature(method).parameters.values())[1:]
    except (TypeError, ValueError):
        parameters = []
    parts: dict[str, Term] = {}
    for position, parameter in enumerate(parameters):
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            rest = [key for key in known if key.startswith("*")][position:]
            if rest:
                parts = {f"*{index}": part for index, part in enumerate(parts.values())}
                parts |= {key: known.get(key) or unknown(None) for key in rest}
            elif not name and not parts:  # `forward(self, *inputs)` gets one input.
                parts["*0"] = known.get("*0") or unknown(None)
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            parts |= {key: term for key, term in known.items() if term and key not in parts and key[0] != "*"}
        else:
            given = known.get(parameter.name) or known.get(f"*{position}")
            key = f"*{position}" if parameter.kind is _Parameter.POSITIONAL_ONLY else parameter.name
            parts[key] = given or _unsaid(parameter, unknown)
    only_keywords = any(parameter.kind is _Parameter.KEYWORD_ONLY for parameter in parameters)
    return Term("call", name or ("keywords" if only_keywords else ""), tuple(parts.items()))


def _unsaid(parameter: inspect.Parameter, unknown: Callable[[object], Term]) -> Term:
    if parameter.default is not _Parameter.empty:
        plain = type(parameter.default) in (bool, int, float, str, list, tuple, type(None))
        return Term("default", repr(parameter.default) if plain else "")
    annotation = parameter.annotation
    spelled = annotation.__name__ if isinstance(annotation, type) else annotation
    return _ANNOTATIONS.get(str(spelled).rpartition(".")[2]) or unknown(annotation)
