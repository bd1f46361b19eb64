"""What a test says about a variable in the branch that it leads to."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.values import NONE, NONE_ATOM, Value, value
from .frame import Frame


def narrow(frame: Frame, test: ast.expr, truth: bool) -> None:
    """Uses what the outcome of a test says about a variable."""
    values = frame.values
    if type(test) is ast.UnaryOp:
        if type(test.op) is ast.Not:
            narrow(frame, test.operand, not truth)
    elif type(test) is ast.BoolOp:
        for part in test.values if truth == (type(test.op) is ast.And) else ():
            narrow(frame, part, truth)
    elif type(test) is ast.Compare and len(test.ops) == 1:
        _compared(frame, test.left, type(test.ops[0]), test.comparators[0], truth)
    elif truth and type(test) is ast.Call and test.args and _tests_for_tensor(frame, test):
        frame.refine(test.args[0], value(values[test.args[0]].as_tensor()))


def _compared(frame: Frame, left: ast.expr, op: type[ast.cmpop], right: ast.expr, truth: bool) -> None:
    values = frame.values
    if op in (ast.Is, ast.IsNot) and type(right) is ast.Constant and right.value is None:
        frame.refine(left, NONE if truth == (op is ast.Is) else values[left].without(NONE_ATOM))
    elif (
        truth
        and op in (ast.Eq, ast.Is)
        and type(left) is ast.Call
        and len(left.args) == 1
        and values[left.func].is_foreign("builtins.type")
        and _is_tensor_class(values[right])
    ):
        frame.refine(left.args[0], value(values[left.args[0]].as_tensor()))


def _is_tensor_class(kind: Value) -> bool:
    return kind.is_foreign("torch.Tensor", torch_api.VARIABLE)


def _tests_for_tensor(frame: Frame, test: ast.Call) -> bool:
    function = frame.values[test.func]
    if function.is_foreign("builtins.isinstance"):
        return len(test.args) == 2 and _is_tensor_class(frame.values[test.args[1]])
    return function.is_foreign("torch.is_tensor")
