"""Works out a test of `torch.__version__` for a given release."""

import ast
import builtins
import operator
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import walk
from torchmod.analysis.torch_api import words
from .replacing._names import bindings, spelled

TODAY = "2.13.0"
OLDER = (
    "0.1.12",
    *(f"{major}.{minor}.{patch}" for major in "012" for minor in range(14) for patch in "01"),
)

# Only code that is made of these is run, so it can do nothing but take a string apart and compare it.
_SYNTAX = (
    *(ast.Attribute, ast.BoolOp, ast.Call, ast.Compare, ast.Constant, ast.List, ast.Name, ast.Set, ast.Slice),
    *(ast.Subscript, ast.Tuple, ast.UnaryOp, ast.GeneratorExp, ast.ListComp),
)
_PARSERS = words("LooseVersion StrictVersion Version parse parse_version")
_MEMBERS = words("__version__ find partition rsplit split startswith version") | _PARSERS
_BUILTINS = words("float int list map str tuple")


def _numbers(version: Any) -> tuple[int, ...]:
    """`"1.2.0"` and `(1, 2)` both give `(1, 2)`."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else re.split(r"[^\d.]", version)[0]
    return tuple(map(int, re.sub(r"(\.0*)+$", "", text).split(".")))


def _comparing(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    return lambda one, other: compare(_numbers(one), _numbers(other))


# As `torch.__version__` is, it is a string that compares as a version: 2.13 comes after 2.2.
_Version = type(
    "_Version",
    (str,),
    {f"__{name}__": _comparing(getattr(operator, name)) for name in ("lt", "le", "eq", "ne", "ge", "gt")}
    | {"__hash__": str.__hash__},
)


def outcome(test: ast.expr, release: str, facts: Facts) -> bool | None:
    """None unless the test depends on PyTorch's version, and on nothing else."""
    library = SimpleNamespace(__version__=_Version(release), **dict.fromkeys(_PARSERS, _Version))
    library.version = library
    read: set[str] = set()

    def evaluate(node: ast.expr, within: frozenset[ast.Name]) -> Any:
        parts = [part for part in walk(node) if isinstance(part, ast.expr)]
        if not all(
            isinstance(part, _SYNTAX) and getattr(part, "attr", "split") in _MEMBERS for part in parts
        ):
            raise ValueError(node)
        read.update(spelled(facts, part) for part in parts if isinstance(part, ast.Name | ast.Attribute))
        names = [part for part in parts if isinstance(part, ast.Name)]
        own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        variables = {name.id: look_up(name, within) for name in names if name.id not in own}
        return eval(ast.unparse(node), {"__builtins__": {}, **variables})

    def look_up(name: ast.Name, within: frozenset[ast.Name]) -> Any:
        if name in within:
            raise ValueError(name)  # As in `version = version.split(".")`.
        within |= {name}
        bound, meaning = bindings(facts, name), spelled(facts, name)
        if not bound and name.id in _BUILTINS:
            return getattr(builtins, name.id)
        (target,) = bound
        match facts.file(target).statement(target):
            case ast.Assign([only], held) if only is target:
                return evaluate(held, within)
            case ast.Assign([ast.Tuple(items)], held) if all(isinstance(item, ast.Name) for item in items):
                return dict(zip(items, evaluate(held, within), strict=True))[target]  # type: ignore[index]
        if meaning == "torch.__version__" or meaning.partition(".")[0] in ("packaging", "distutils"):
            return getattr(library, meaning.rpartition(".")[2], library)
        return {"torch": library}[meaning]

    try:
        found = bool(evaluate(test, frozenset()))
    except (ValueError, TypeError, LookupError, AttributeError, NameError, RecursionError):
        return None
    return found if {name for name in read if name.endswith("__version__")} == {"torch.__version__"} else None
