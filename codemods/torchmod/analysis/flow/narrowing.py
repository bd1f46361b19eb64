"""What a test says about a variable in the branch that it leads to."""

import ast

from .. import torch_api
from ..values import NONE, NONE_ATOM, Value, value
from .frame import Frame


def narrow(frame: Frame, test: ast.expr, truth: bool) -> None:
    """Uses what the outcome of a test says about a variable."""
    values = frame.evidence.values
    match test:
        case ast.UnaryOp(op=ast.Not()):
            narrow(frame, test.operand, not truth)
        case ast.BoolOp() if truth == isinstance(test.op, ast.And):
            for part in test.values:
                narrow(frame, part, truth)
        case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(value=None)]):
            known = values[test.left]
            is_none = truth == isinstance(op, ast.Is)
            frame.refine(test.left, NONE if is_none else known.without(NONE_ATOM))
        case ast.Compare(
            left=ast.Call(args=[subject]) as call, ops=[ast.Eq() | ast.Is()], comparators=[kind]
        ):
            if truth and values[call.func].is_foreign("builtins.type") and _is_tensor_class(values[kind]):
                frame.refine(subject, value(values[subject].as_tensor()))
        case ast.Call(args=[subject, *kinds]) if truth and _tests_for_tensor(
            values[test.func], [values[k] for k in kinds]
        ):
            frame.refine(subject, value(values[subject].as_tensor()))


def _is_tensor_class(kind: Value) -> bool:
    return kind.is_foreign("torch.Tensor", torch_api.VARIABLE)


def _tests_for_tensor(function: Value, kinds: list[Value]) -> bool:
    if function.is_foreign("builtins.isinstance"):
        return len(kinds) == 1 and _is_tensor_class(kinds[0])
    return function.is_foreign("torch.is_tensor")
