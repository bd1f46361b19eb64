"""Moves that turn a tensor which has to be trained into a copy that is no leaf."""

import ast

from .aliasing import Aliasing
from .flow.world import World
from .origins import Moved
from .scopes import argument, dotted, method_call, start
from .torch_api import VARIABLE


def loses_leaf(world: World, aliasing: Aliasing, move: ast.Call) -> bool:
    """Whether the move comes after `requires_grad`, and its result is used as only a leaf can be."""
    receiver, result = method_call(move, "cuda", "to"), world.value(move)
    if not receiver or not result.is_tensor or Moved(move) not in result.origins:
        return False
    held, parent = world.value(receiver).tensor, world.scope_of(move).file.parents[move]
    targets = parent.targets if isinstance(parent, ast.Assign) else []
    is_new = isinstance(receiver, ast.Call) and makes_leaf(world, receiver)
    is_rebound = any(dotted(each) == dotted(receiver) is not None for each in targets)
    if not held or not (is_new or (is_rebound and aliasing.is_trained(receiver))):
        return False
    if is_new and held.roles == {"parameter"} and any(isinstance(each, ast.Attribute) for each in targets):
        return True
    return aliasing.is_used_as_leaf(move) and (is_new or not _was_handed_on(world, receiver))


def _was_handed_on(world: World, variable: ast.expr) -> bool:
    """Whether something else, such as an optimizer, may have got the tensor before this point."""
    scope, path = world.scope_of(variable), dotted(variable)
    same = (
        each
        for each in scope.file.all(type(variable))
        if world.scope_of(each) is scope and dotted(each) == path
    )
    earlier = [
        scope.file.parents[each] for each in same if start(each) < start(scope.file.statement(variable))
    ]
    made = [each for each in earlier if isinstance(each, ast.Assign) and isinstance(each.value, ast.Call)]
    return not made or not all(each in made or isinstance(each, ast.Attribute) for each in earlier)


def makes_leaf(world: World, call: ast.Call) -> bool:
    callee = world.value(call.func)
    if callee.is_foreign("torch.nn.Parameter"):
        return argument(call, 0, "data") is not None
    if method_call(call, "requires_grad_"):
        return not call.args and not call.keywords
    flag = argument(call, 1 if callee.is_foreign(VARIABLE) else None, "requires_grad")
    return getattr(flag, "value", None) is True and not world.callees(call)
