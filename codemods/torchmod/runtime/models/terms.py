"""A guess at how to build and call a model, as a tree that can be changed, and written as code."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

KeyPath = tuple[str, ...]
"""The keys that lead from a term to one of its parts."""

_TENSORS = {
    "floats": "torch.rand({shape}{device})",
    "indices": "torch.randint(2, {shape}{device})",
    "ones": "torch.ones({shape}, dtype=torch.long{device})",
    "mask": "torch.ones({shape}, dtype=torch.bool{device})",
    "empty mask": "torch.zeros({shape}, dtype=torch.bool{device})",
    "packed": "nn.utils.rnn.pack_sequence(list(torch.rand({shape}{device})))",
}
TENSOR_SORTS = tuple(_TENSORS)
_IMPORTS = {
    "importlib": "import importlib",
    "sys": "import sys",
    "SimpleNamespace": "from types import SimpleNamespace",
    "torch": "import torch",
    "nn": "from torch import nn",
}
NOT_LITERAL = object()


@dataclass(frozen=True)
class Term:
    """One value of a guess. `Net(hidden=4)` is `Term("call", "Net", (("hidden", Term("code", "4")),))`."""

    kind: Literal["code", "default", "tensor", "tuple", "dict", "object", "function", "call"]
    text: str = ""
    """The code, the default of an omitted argument, the sort of tensor, or what is called."""
    parts: tuple[tuple[str, Term], ...] = ()
    """Arguments go by name, and those that have none by `*0`, `*1` and so on."""
    shape: tuple[int, ...] = ()
    on_cpu: bool = False

    @property
    def literal(self) -> Any:
        try:
            return ast.literal_eval(self.text) if self.kind in ("code", "default") else NOT_LITERAL
        except (ValueError, SyntaxError):
            return NOT_LITERAL

    def walk(self, keys: KeyPath = ()) -> Iterator[tuple[KeyPath, Term]]:
        for key, part in self.parts:
            yield (*keys, key), part
            yield from part.walk((*keys, key))

    def put(self, keys: KeyPath, new: Term) -> Term:
        if not keys:
            return new
        parts = dict(self.parts)
        parts[keys[0]] = parts[keys[0]].put(keys[1:], new) if keys[1:] else new
        return replace(self, parts=tuple(parts.items()))

    def __str__(self) -> str:
        values = [str(part) for _, part in self.parts]
        if self.kind == "tensor":
            device = "" if self.on_cpu else ", device=device"
            return _TENSORS[self.text].format(shape=self.shape, device=device)
        if self.kind == "tuple":
            return f"({values[0]},)" if len(values) == 1 else f"({', '.join(values)})"
        if self.kind == "dict":
            return "{" + ", ".join(f"{key!r}: {part}" for key, part in self.parts) + "}"
        if self.kind == "function":
            return f"lambda *args, **kwargs: {values[0]}"
        if self.kind in ("call", "object"):
            given = [(key, part) for key, part in self.parts if part.kind != "default"]
            arguments = (str(part) if key.startswith("*") else f"{key}={part}" for key, part in given)
            return f"{self.text or 'SimpleNamespace'}({', '.join(arguments)})"
        return self.text


def code(text: object) -> Term:
    return Term("code", str(text))


def tensor(*shape: int, sort: str = "floats") -> Term:
    return Term("tensor", sort, shape=shape)


def several(*items: Term) -> Term:
    return Term("tuple", parts=tuple((f"*{index}", item) for index, item in enumerate(items)))


def guess_of(build: Term, inputs: Term) -> Term:
    """A third part, `setup`, may be added: a statement that readies the model for its first call."""
    return Term("dict", parts=(("build", build), ("inputs", inputs)))


@dataclass(frozen=True)
class Writer:
    """Writes the guesses for one class as a fixture."""

    name: str
    module: str
    folders: Sequence[str]
    """What must be on `sys.path`, from the folder of the fixtures file."""
    names: Mapping[str, object]
    """The namespace of the class's module, from which a guess may take other classes."""
    own_cuda: bool = False

    def steps(self, guess: Term) -> tuple[list[str], list[str], list[str]]:
        """The lines that import, those that build `model`, and those that prepare it and set `inputs`."""
        parts = dict(guess.parts)
        build, inputs = parts["build"], _arguments(parts["inputs"])
        building = [f"model = {build}.to(device)"]
        if self.own_cuda:
            building = [f"model = {build}", 'if device.type == "cuda":', "    model.cuda()"]
        preparing = [str(parts["setup"])] if "setup" in parts else []
        preparing.append(f"inputs = {inputs}")
        return self._imports("\n".join([*building, *preparing])), building, preparing

    def source(self, guess: Term) -> str:
        imports, building, preparing = self.steps(guess)
        lines = [*imports, "", *building, *preparing, "return model, inputs"]
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", self.name).lower().strip("_")
        return f"def build_{name}(device):\n" + "".join(f"    {line}\n" if line else "\n" for line in lines)

    def _imports(self, lines_after: str) -> list[str]:
        used = {node.id for node in ast.walk(ast.parse(lines_after)) if isinstance(node, ast.Name)}
        own = sorted({self.name, *(used - {"model", "inputs", "device", *_IMPORTS}) & set(self.names)})
        folders = [folder for folder in self.folders if folder != "."]
        lines = [f"sys.path[:0] = {folders!r}"] if folders else []
        if all(part.isidentifier() for part in self.module.split(".")):
            lines.append(f"from {self.module} import {', '.join(own)}")
        else:
            lines += [f"{name} = importlib.import_module({self.module!r}).{name}" for name in own]
            used.add("importlib")
        if folders:
            used.add("sys")
        return [*(line for name, line in _IMPORTS.items() if name in used), *lines]


def _arguments(inputs: Term) -> Term:
    """A tuple if the arguments can go by position, and otherwise a dict."""
    omitted = [part.kind == "default" for _, part in inputs.parts]
    given = tuple((key, part) for key, part in inputs.parts if part.kind != "default")
    by_position = omitted == sorted(omitted) and inputs.text != "keywords"
    return Term("tuple" if by_position else "dict", parts=given)
