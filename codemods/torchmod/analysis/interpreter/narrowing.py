"""What a test says about a variable in the branch that it leads to."""

import ast

from torchmod.analysis.domain.values import NONE, NONE_ATOM, value
from torchmod.analysis.torch_api import TENSOR_CLASSES
from .frame import Frame


def narrow(frame: Frame, test: ast.expr, truth: bool) -> None:
    """Uses what the outcome of a test says about a variable."""
    values = frame.values
    if type(test) is ast.UnaryOp:
        if type(test.op) is ast.Not:
            narrow(frame, test.operand, not truth)
    elif type(test) is ast.BoolOp and type(test.op) is (ast.And if truth else ast.Or):
        # Only a true `and` and a false `or` tell the outcome of every operand.
        for operand in test.values:
            narrow(frame, operand, truth)
    elif type(test) is ast.Compare and len(test.ops) == 1:
        _compared(frame, test.left, type(test.ops[0]), test.comparators[0], truth)
    elif truth and type(test) is ast.Call and test.args and _tests_for_tensor(frame, test):
        frame.refine(test.args[0], value(values[test.args[0]].as_tensor()))


def _compared(frame: Frame, left: ast.expr, op: type[ast.cmpop], right: ast.expr, truth: bool) -> None:
    values = frame.values
    if op in (ast.Is, ast.IsNot) and type(right) is ast.Constant and right.value is None:
        frame.refine(left, NONE if truth == (op is ast.Is) else values[left].without(NONE_ATOM))
    elif truth and op in (ast.Eq, ast.Is) and type(left) is ast.Call and len(left.args) == 1:
        asks_type = values[left.func].is_foreign("builtins.type")
        if asks_type and values[right].is_foreign(*TENSOR_CLASSES):
            frame.refine(left.args[0], value(values[left.args[0]].as_tensor()))


def _tests_for_tensor(frame: Frame, test: ast.Call) -> bool:
    function = frame.values[test.func]
    if function.is_foreign("builtins.isinstance"):
        return len(test.args) == 2 and frame.values[test.args[1]].is_foreign(*TENSOR_CLASSES)
    return function.is_foreign("torch.is_tensor")
