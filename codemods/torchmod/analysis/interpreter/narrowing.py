"""What a test says about a variable in the branch that it leads to.

A test of a type shows that the function takes other values too, whatever its known callers pass:

    def total(x):
        if isinstance(x, np.ndarray):
            return np.sum(x)    # an array, even if the only caller passes a tensor
        return x.sum()
"""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import ANY_DTYPE, Array, Foreign, Tuple, Unknown
from torchmod.analysis.domain.values import NONE, NONE_ATOM, OTHER, Value, join, value
from torchmod.analysis.program.scopes import dotted
from .frame import Frame

_NO_TENSORS = ("builtins.", "numpy.", "pandas.", "numbers.", "PIL.", "torch.nn.utils.rnn.PackedSequence")
"""No tensor is an instance of a class from here, `object` aside."""
_OF_TENSORS = {*torch_api.OPS, *torch_api.MOVE_METHODS, "numpy", "device", "is_cuda", "dim", "shape"}


def narrow(frame: Frame, test: ast.expr, truth: bool) -> None:
    """Uses what the outcome of a test says about a variable."""
    if type(test) is ast.UnaryOp:
        if type(test.op) is ast.Not:
            narrow(frame, test.operand, not truth)
    elif type(test) is ast.BoolOp and type(test.op) is (ast.And if truth else ast.Or):
        # Only a true `and` and a false `or` tell the outcome of every operand.
        for operand in test.values:
            narrow(frame, operand, truth)
    elif type(test) is ast.Compare and len(test.ops) == 1:
        _compared(frame, test.left, type(test.ops[0]), test.comparators[0], truth)
    elif type(test) is ast.Call and test.args:
        _called(frame, test, truth)


def _compared(frame: Frame, left: ast.expr, op: type[ast.cmpop], right: ast.expr, truth: bool) -> None:
    values = frame.values
    if op in (ast.Is, ast.IsNot) and type(right) is ast.Constant and right.value is None:
        frame.refine(left, NONE if truth == (op is ast.Is) else values[left].without(NONE_ATOM))
    elif subject := _asked_for_type(frame, left):
        if op in (ast.Eq, ast.Is, ast.In, ast.NotEq, ast.IsNot, ast.NotIn):
            _instance(frame, subject, values[right], truth == (op in (ast.Eq, ast.Is, ast.In)))
    elif type(left) is ast.Attribute and (subject := _asked_for_type(frame, left.value)):
        # As in `type(x).__name__ == "ndarray"`: in either branch it may be something else.
        held = values[subject]
        _refine(frame, subject, held | OTHER if held.tensor else held)


def _asked_for_type(frame: Frame, node: ast.expr) -> ast.expr | None:
    """The `x` of `type(x)`."""
    if type(node) is ast.Call and len(node.args) == 1 and frame.values[node.func].is_foreign("builtins.type"):
        return node.args[0]
    return None


def _called(frame: Frame, test: ast.Call, truth: bool) -> None:
    function, subject = frame.values[test.func], test.args[0]
    if function.is_foreign("torch.is_tensor"):
        _instance(frame, subject, value(Foreign("torch.Tensor")), truth)
    elif len(test.args) == 2 and function.is_foreign("builtins.isinstance"):
        _instance(frame, subject, frame.values[test.args[1]], truth)
    elif len(test.args) == 2 and function.is_foreign("builtins.hasattr"):
        names = frame.values[test.args[1]].literals
        if not truth and _OF_TENSORS.intersection(names):
            _no_tensor(frame, subject)


def _instance(frame: Frame, subject: ast.expr, classes: Value, truth: bool) -> None:
    """`subject` is, or is not, an instance of a class or of one in a tuple of classes."""
    held = frame.values[subject]
    if tuples := classes.only(Tuple):
        classes = join(item for atom in tuples for item in atom.items)
    names = [atom.name for atom in classes.only(Foreign)]
    if not held or not names:
        return
    are_others = all(name.startswith(_NO_TENSORS) and name != "builtins.object" for name in names)
    if truth and classes.is_foreign(*torch_api.TENSOR_CLASSES):
        _refine(frame, subject, value(held.as_tensor()))
    elif truth and names == ["numpy.ndarray"]:
        arrays = held.each(Array)
        is_open = not arrays or held.each(Unknown)
        _refine(frame, subject, value(*arrays, Array("ndarray", ANY_DTYPE) if is_open else None))
    elif are_others if truth else not set(names).isdisjoint(torch_api.TENSOR_CLASSES):
        _no_tensor(frame, subject)
    elif not truth and "numpy.ndarray" in names and held.tensor:
        _refine(frame, subject, held.without(*held.each(Array)))


def _no_tensor(frame: Frame, subject: ast.expr) -> None:
    held = frame.values[subject]
    if held.tensor:
        rest = Value(held.atoms)
        _refine(frame, subject, rest if rest.present else rest | OTHER)


def _refine(frame: Frame, subject: ast.expr, held: Value) -> None:
    """As `Frame.refine`, but also for an attribute with a tensor that this scope has not assigned."""
    if type(subject) is ast.Attribute and (path := dotted(subject)) and frame.values[subject].tensor:
        frame.put(path, held)
    frame.refine(subject, held)
