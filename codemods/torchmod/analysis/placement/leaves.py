"""Moves that turn a tensor which has to be trained into a copy that is no leaf."""

import ast
from dataclasses import dataclass

from torchmod.analysis.domain.origins import Moved
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import argument, dotted, method_call, start
from torchmod.analysis.torch_api import VARIABLE
from .aliasing import Aliasing

COPYING = ("cuda", "to", "type", "float", "double", "half")


@dataclass(frozen=True)
class LostLeaf:
    leaf: ast.expr
    """The call that makes the tensor, or the variable that holds it."""
    copy: ast.Call
    """The last of the moves and casts that follow."""
    is_parameter: bool


def lost_leaf(program: Program, aliasing: Aliasing, call: ast.Call) -> LostLeaf | None:
    """For a move that comes after `requires_grad`, and whose result is used as only a leaf can be."""
    if not method_call(call, *COPYING):
        return None
    scope = program.scope(call)
    parents, copy = scope.file.parents, call
    while isinstance(outer := parents.get(parents[copy]), ast.Call) and method_call(outer, *COPYING) is copy:
        copy = outer
    leaf: ast.expr = copy
    is_moved = False
    while receiver := method_call(leaf, *COPYING):
        leaf, is_moved = receiver, is_moved or Moved(leaf) in program.value(leaf).origins
    if not is_moved or not (held := program.value(leaf).tensor) or not program.value(copy).is_tensor:
        return None
    # Such code only ever ran with the copy, and would raise on a leaf.
    if aliasing.is_written_as_result(copy):
        return None
    user = parents[parents[copy]] if isinstance(parents[copy], ast.IfExp) else parents[copy]
    targets = getattr(user, "targets", ())
    is_parameter = "parameter" in held.roles
    is_stored = is_parameter and any(isinstance(target, ast.Attribute) for target in targets)
    if is_stored and any(_gets_plain_tensor(program, target) for target in targets):
        return None
    if isinstance(leaf, ast.Call):
        is_lost = makes_leaf(program, leaf) and (is_stored or aliasing.is_used_as_leaf(copy))
    else:
        is_rebound = any(dotted(target) == dotted(leaf) is not None for target in targets)
        is_needed = scope.name == "__init__" if is_stored else aliasing.is_used_as_leaf(copy)
        is_lost = is_rebound and is_needed and aliasing.is_trained(leaf) and not _was_handed_on(program, leaf)
    return LostLeaf(leaf, copy, is_parameter) if is_lost else None


def _gets_plain_tensor(program: Program, target: ast.expr) -> bool:
    """Whether the attribute is also assigned what a module refuses in place of a parameter."""
    others = [store for store in program.stores_of(getattr(target, "attr", "")) if store.target is not target]
    for source in (store.node for store in others if store.value.present):
        while receiver := method_call(source, *COPYING):
            source = receiver
        if not (tensor := program.value(source).tensor) or "parameter" not in tensor.roles:
            return True
    return False


def _was_handed_on(program: Program, variable: ast.expr) -> bool:
    """Whether something else, such as an optimizer, may have got the tensor before this point."""
    scope, path = program.scope(variable), dotted(variable)
    file = scope.file
    same = (
        node for node in file.all(type(variable)) if program.scope(node) is scope and dotted(node) == path
    )
    earlier = [file.parents[node] for node in same if start(node) < start(file.statement(variable))]
    made = [node for node in earlier if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)]
    return not made or not all(node in made or isinstance(node, ast.Attribute) for node in earlier)


def makes_leaf(program: Program, call: ast.Call) -> bool:
    callee = program.value(call.func)
    if callee.is_foreign("torch.nn.Parameter"):
        return argument(call, 0, "data") is not None
    if method_call(call, "requires_grad_"):
        return not call.args and not call.keywords
    flag = argument(call, 1 if callee.is_foreign(VARIABLE) else None, "requires_grad")
    return getattr(flag, "value", None) is True and not program.callees(call)
