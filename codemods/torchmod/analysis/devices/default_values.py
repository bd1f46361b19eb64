"""What a test comes to when the program is run with no options."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from torchmod.analysis.domain.queries import as_flag
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import argument
from .assignments import assigned, option

_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_DEEPEST = 6


def by_default(program: Program, test: ast.expr) -> bool | None:
    """None if the source does not tell."""
    if (flag := as_flag(program.value(test))) and flag.default is not None:
        return flag.default
    try:
        return bool(_evaluate(program, test, _DEEPEST))
    except (ValueError, TypeError):
        return None


def _evaluate(program: Program, node: ast.expr, depth: int) -> Any:
    def of(part: ast.expr) -> Any:
        return _evaluate(program, part, depth - 1)

    match node:
        case _ if depth < 0:
            raise ValueError
        case ast.UnaryOp(op=ast.Not()):
            return not of(node.operand)
        case ast.BoolOp():
            return (all if isinstance(node.op, ast.And) else any)(map(of, node.values))
        case ast.Compare(ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
            return _COMPARISONS[type(op)](of(node.left), of(right))
        case ast.Call(args=[sized]) if program.value(node.func).is_foreign("builtins.len"):
            return len(of(sized))
        case ast.Name() | ast.Attribute():
            sources, added = list(assigned(program, node)), option(program, node)
            if added and not sources:
                return of(default) if (default := argument(added, None, "default")) else _unset(added)
            if len(sources) == 1:
                return of(sources[0])
    return ast.literal_eval(node)


def _unset(added: ast.Call) -> bool | None:
    """The value of an option that has no `default=`."""
    action = argument(added, None, "action")
    if argument(added, None, "required") or not str(getattr(added.args[0], "value", "")).startswith("-"):
        raise ValueError
    return {"store_true": False, "store_false": True}.get(ast.literal_eval(action)) if action else None
