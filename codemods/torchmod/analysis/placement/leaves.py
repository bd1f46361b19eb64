"""Moves that turn a tensor which has to be trained into a copy that is no leaf."""

import ast
from dataclasses import dataclass

from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.domain.origins import Moved
from torchmod.analysis.domain.values import constant
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import Scope, argument, dotted, method_call, start
from torchmod.analysis.torch_api import VARIABLE
from .aliasing import Aliasing
from .optional_moves import is_skipped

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
    if not _copied(program, call):
        return None
    scope = program.scope(call)
    parents, copy = scope.file.parents, call
    while outer := _copy_of(program, copy):
        copy = outer
    leaf: ast.expr = copy
    is_moved = False
    while original := _copied(program, leaf):
        leaf, is_moved = original, is_moved or _is_move(program, leaf)
    if not is_moved or not (held := program.value(leaf).tensor) or not program.value(copy).is_tensor:
        return None
    user = parents[parents[copy]] if isinstance(parents[copy], ast.IfExp) else parents[copy]
    targets = getattr(user, "targets", ())
    # Such code only ever ran with the copy, and would raise on a leaf.
    variable = dotted(targets[0]) if targets and program.callees(copy) else None
    if aliasing.is_written_as_result(copy, variable):
        return None
    is_parameter = "parameter" in held.roles
    is_stored = is_parameter and any(isinstance(target, ast.Attribute) for target in targets)
    if is_stored and any(_gets_plain_tensor(program, target) for target in targets):
        return None
    if isinstance(leaf, ast.Call):
        is_lost = makes_leaf(program, leaf) and (is_stored or aliasing.is_used_as_leaf(copy))
    else:
        is_rebound = any(dotted(target) == dotted(leaf) is not None for target in targets)
        is_last = is_rebound or (isinstance(leaf, ast.Name) and not aliasing.is_read_later(leaf))
        is_needed = scope.name == "__init__" if is_stored else aliasing.is_used_as_leaf(copy)
        is_lost = is_last and is_needed and aliasing.is_trained(leaf) and not _was_handed_on(program, leaf)
    return LostLeaf(leaf, copy, is_parameter) if is_lost else None


def _copied(program: Program, call: ast.AST) -> ast.expr | None:
    """The `x` of `x.cuda()`, and of `place(x)` where that function only moves and casts `x`."""
    if not (callees := program.callees(call)):
        return method_call(call, *COPYING)
    parameter = _returned_parameter(program, callees[0]) if len(callees) == 1 else None
    return program.evidence.invocations[call, callees[0].node].arguments[parameter][0] if parameter else None


def _copy_of(program: Program, original: ast.expr) -> ast.Call | None:
    user = program.parent(original)
    call = program.parent(user) if isinstance(user, ast.Attribute | ast.keyword) else user
    return call if isinstance(call, ast.Call) and _copied(program, call) is original else None


def _is_move(program: Program, call: ast.expr) -> bool:
    if not (callees := program.callees(call)):
        return Moved(call) in program.value(call).origins
    invocation = program.evidence.invocations[call, callees[0].node]
    moves = (move for move in callees[0].file.calls(callees[0]) if Moved(move) in program.value(move).origins)
    return any(not is_skipped(program, move, invocation) for move in moves)


@memo
def _returned_parameter(program: Program, function: Scope) -> ast.arg | None:
    """The parameter that every result of the function is, but for moves and casts."""
    file = function.file

    def sources(node: ast.AST) -> list[ast.AST]:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            return function.bindings.get(node.id, [])
        if isinstance(node, ast.Name) and isinstance(statement := file.parents[node], ast.Assign):
            return [statement.value]
        if isinstance(node, ast.IfExp):
            return [node.body, node.orelse]
        receiver = method_call(node, *COPYING)
        return [receiver] if receiver else []

    results: list[ast.AST] = [statement.value or statement for statement in file.own(ast.Return, function)]
    if isinstance(function.node, ast.Lambda):
        results = [function.node.body]
    steps = reached_from(results, sources)
    match [node for node in steps if not sources(node)]:
        case [ast.arg() as parameter] if parameter in function.parameters:
            # Any other use but a test may need the gradient.
            others = (read for read in function.reads[parameter.arg] if read not in steps)
            is_tested = (
                any(getattr(parent, "test", None) is child for parent, child in file.enclosing(read))
                for read in others
            )
            return parameter if all(is_tested) else None
    return None


def _gets_plain_tensor(program: Program, target: ast.expr) -> bool:
    """Whether the attribute is also assigned what a module refuses in place of a parameter."""
    others = [store for store in program.stores_of(getattr(target, "attr", "")) if store.target is not target]
    for source in (store.node for store in others if store.value.present):
        while source and (receiver := _copied(program, source)):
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
    return flag is not None and program.value(flag) != constant(False) and not program.callees(call)
