"""The values that a project's own code gives to its classes and options, as code that needs no context."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from ..analysis.scopes import File

_DEPTH = 6
_PLAIN = (ast.List, ast.Tuple, ast.Dict, ast.UnaryOp, ast.BinOp, ast.keyword)


@dataclass(frozen=True)
class Option:
    """One `add_argument`."""

    flags: tuple[str, ...]
    attribute: str
    default: str | None
    required: bool
    is_flag: bool
    """It takes no value."""


def last_name(node: ast.expr) -> str:
    """`Net` for `Net`, `models.Net` and `Net[T]`."""
    node = node.value if isinstance(node, ast.Subscript) else node
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def options_of(file: File) -> Iterator[Option]:
    for call in file.all(ast.Call):
        flags = tuple(a.value for a in call.args if isinstance(a, ast.Constant) and isinstance(a.value, str))
        if last_name(call.func) != "add_argument" or not flags:
            continue
        given = {keyword.arg: _code(keyword.value, file, {}) for keyword in call.keywords}
        longest = next((flag for flag in flags if flag.startswith("--")), flags[0])
        attribute = (given.get("dest") or longest).strip("'").lstrip("-").replace("-", "_")
        default = given.get("default") or {"'store_true'": "False", "'store_false'": "True"}.get(
            given.get("action") or ""
        )
        positional = not longest.startswith("-") and given.get("nargs") not in ("'?'", "'*'")
        yield Option(
            flags, attribute, default, positional or given.get("required") == "True", "action" in given
        )


class CallSites:
    def __init__(self) -> None:
        self.defaults = cache(self._defaults)
        self._calls = cache(self._calls_by_name)

    def of(self, name: str, file: File, defaults: dict[str, str]) -> Iterator[dict[str, str | None]]:
        """The arguments of each call of this name, by keyword or by `*0`, `*1` and so on."""
        defaults = defaults | self.defaults(file)
        for call in self._calls(file).get(name, ()):
            if not any(isinstance(argument, ast.Starred) for argument in call.args):
                arguments = {f"*{index}": argument for index, argument in enumerate(call.args)}
                arguments |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
                yield {key: _code(argument, file, defaults) for key, argument in arguments.items()}

    def _defaults(self, file: File) -> dict[str, str]:
        return {option.attribute: option.default for option in options_of(file) if option.default}

    def _calls_by_name(self, file: File) -> dict[str, list[ast.Call]]:
        calls: dict[str, list[ast.Call]] = {}
        for call in file.all(ast.Call):
            calls.setdefault(last_name(call.func), []).append(call)
        return calls


def _code(node: ast.expr, file: File, defaults: dict[str, str]) -> str | None:
    try:
        return ast.unparse(_closed(node, file, defaults, _DEPTH))
    except (LookupError, RecursionError):
        return None


def _closed(node: ast.AST, file: File, defaults: dict[str, str], depth: int) -> ast.AST:
    """The node with what its names stand for in their place. Raises `LookupError` if that is not known."""
    if isinstance(node, ast.Constant | ast.operator | ast.unaryop | ast.expr_context):
        return node
    if isinstance(node, ast.Attribute) and _is_in_nn(node):
        return ast.Attribute(ast.Name("nn"), node.attr)
    if isinstance(node, ast.Attribute):
        return ast.parse(defaults[node.attr], mode="eval").body
    if isinstance(node, ast.Name) and depth:
        for binding in file.scope_of[node].owner(node.id).bindings.get(node.id, ()):
            assignment = file.parents.get(binding)
            if isinstance(assignment, ast.Assign) and binding in assignment.targets:
                return _closed(assignment.value, file, defaults, depth - 1)
    if isinstance(node, _PLAIN) or (isinstance(node, ast.Call) and _is_in_nn(node.func)):
        closed = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(closed, field, [_closed(item, file, defaults, depth) for item in value])
            elif isinstance(value, ast.AST):
                setattr(closed, field, _closed(value, file, defaults, depth))
        return closed
    raise LookupError


def _is_in_nn(node: ast.expr) -> bool:
    """By spelling, which is enough for a guess that will be tried."""
    return isinstance(node, ast.Attribute) and last_name(node.value) == "nn" and node.attr[0].isupper()
