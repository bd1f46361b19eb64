"""What the uses of a value show, where its origin does not say whether it is a module or a tensor."""

import ast
from collections.abc import Iterator
from functools import partial

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Class, Container, Foreign, Function, Object, Plain, Tuple, Unknown
from torchmod.analysis.domain.origins import Moved
from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.reachability import Reachable
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.program.scopes import FunctionNode, Scope, dotted, end, method_call, start

_OF_MODULES = torch_api.MODULE_ATTRIBUTES - torch_api.MOVE_METHODS - torch_api.CASTS.keys()
_OF_MODULES = _OF_MODULES - {"requires_grad_", "xpu", "ipu", "mtia"} | {"module", "weight", "bias"}
_HARMLESS = ("torch.", "builtins.print", "builtins.len", "builtins.float", "builtins.int", "builtins.range")
_Mention = ast.AST | tuple[str, str | bool | None]
"""A tuple stands for the reads of an attribute: those with this dotted name, or with True all of them."""


def is_module(node: ast.expr, facts: Facts) -> bool:
    """Whether it is surely built as a module, or is called or asked for what only a module has.

    A list stands for its items: `nets[0]` is a module if `for net in nets: net.eval()` follows.
    """
    held = facts.value(node).present
    if held.tensor or not held.each(Unknown):
        return not held.tensor
    return True in facts.derived(_module_uses)(_whole(node))


def _module_uses(facts: Facts) -> Reachable[_Mention, bool]:
    return Reachable(partial(_uses, facts))


def _whole(node: ast.expr) -> ast.expr:
    """`nets` for `nets[0]`, `nets.values()` and `enumerate(nets)`."""
    match node:
        case ast.Subscript(slice=ast.Constant(value=str())):
            return node
        case ast.Subscript(value=inner) | ast.Call(func=ast.Name("enumerate" | "reversed"), args=[inner]):
            return _whole(inner)
    receiver = method_call(node, "values", "items", *torch_api.MOVE_METHODS)
    return _whole(receiver) if receiver else node


def _uses(facts: Facts, node: _Mention) -> tuple[list[bool], list[_Mention]]:
    """Whether this mention of a value shows a module, and the other mentions that are to be looked at."""
    if isinstance(node, tuple):
        return [], [read for read in facts.index.loads_of(node[0]) if node[1] in (True, dotted(read))]
    user, file = facts.parent(node), facts.file(node)
    others: list[_Mention] = []
    if isinstance(node, ast.arg):
        others += facts.readers(node)
        # Only a sole caller speaks for the parameter: a helper may be given modules and tensors alike.
        passed = [call.arguments[node][0] for call in facts.calls_of(facts.scope(node))]
        named = facts.evidence.value(node.annotation)
        is_declared = any(facts.classes.layer(atom.scope) for atom in named.only(Class))
        is_declared |= any(torch_api.layer_name(atom.name) for atom in named.only(Foreign))
        return [is_declared], others + [_whole(given) for given in passed if given and len(passed) == 1]
    if not isinstance(node, ast.expr):
        return [False], []
    if isinstance(node, ast.Name):
        # The variable of a comprehension is bound nowhere else.
        loops = (loop for parent, _ in file.enclosing(node) for loop in getattr(parent, "generators", ()))
        others += [_whole(loop.iter) for loop in loops if dotted(loop.target) == node.id]
        owner = facts.scope(node).owner(node.id)
        bindings = owner.bindings.get(node.id, [node])
        others += [*bindings, *facts.readers(node)] if node is bindings[0] else bindings[:1]
    elif isinstance(node, ast.Attribute):
        # An unknown owner may be any object that has an attribute of this name.
        others.append((node.attr, not facts.value(node.value).only(Object) or dotted(node)))
    elif isinstance(node, ast.Subscript) and isinstance(key := node.slice, ast.Constant):
        items = file.own(ast.Subscript, facts.scope(node))
        others += [item for item in items if getattr(item.slice, "value", None) == key.value]
    elif isinstance(node, ast.List | ast.Tuple) and isinstance(node.ctx, ast.Load):
        others += node.elts
    others += facts.parameters_for(node)
    match user:
        case ast.Assign(targets=[ast.Name() | ast.Attribute() as target]):
            others += [target, user.value]
        case ast.keyword(arg=str(word)):
            others += [
                read for callee in facts.callees(file.parents[user]) for read in _entries(callee, word)
            ]
        case ast.Dict(keys, values) if isinstance(stored := file.parents[user], ast.Assign):
            names = [
                getattr(key, "value", None) for key, given in zip(keys, values, strict=True) if given is node
            ]
            others += [
                read for name in names for read in _reads(facts.scope(node), dotted(stored.targets[0]), name)
            ]
        case ast.Return():
            others += [call.node for call in facts.calls_of(facts.scope(node))]
        case ast.For() | ast.comprehension():
            others += [user.target, _whole(user.iter)]
        case ast.Subscript() if user.value is node and not facts.value(user.slice).is_a(Plain.TEXT):
            others.append(user)
        case ast.Attribute() if method_call(call := file.parents[user], "values", *torch_api.MOVE_METHODS):
            others.append(call)
        case ast.Tuple() if isinstance(loop := file.parents[user], ast.For) and user.elts[-1] is node:
            others += [_whole(loop.iter)] if _whole(loop.iter) is not loop.iter else []
    is_wrapped = facts.callee(user).removeprefix("torch.nn.") in torch_api.WRAPPERS
    is_asked = isinstance(user, ast.Attribute) and user.attr in _OF_MODULES
    is_built = (torch_api.layer_name(facts.callee(node)) or method_call(node, "eval")) is not None
    return [is_wrapped or is_asked or is_built or getattr(user, "func", None) is node], others


def _entries(function: Scope, key: str) -> list[ast.Subscript]:
    """Where a function reads a keyword from its `**kwargs`."""
    rest = function.node.args.kwarg if isinstance(function.node, FunctionNode) else None
    return _reads(function, rest.arg, key) if rest else []


def _reads(scope: Scope, holder: str | None, key: object) -> list[ast.Subscript]:
    items = scope.file.own(ast.Subscript, scope) if holder and isinstance(key, str) else []
    return [
        item for item in items if dotted(item.value) == holder and getattr(item.slice, "value", None) == key
    ]


def works_on_gpu(move: ast.expr, receiver: ast.expr, facts: Facts) -> bool:
    """Whether a variable, and all that is computed from it, meets only what is moved too.

    model.cuda(); x.cuda()
    print(model(x).sum().item())    # it does
    score(x)                        # unknown code, which may need `x` on the CPU
    """
    scope, file = facts.scope(move), facts.file(move)
    if not isinstance(receiver, ast.Name):
        return False
    first = min(map(start, file.loops(move)), default=end(move))

    def statements(name: str) -> Iterator[ast.stmt]:
        return (file.statement(read) for read in scope.reads.get(name, ()) if start(read) >= first)

    def results(name: str) -> Iterator[str]:
        for statement in statements(name):
            stored = (part for part in ast.walk(statement) if isinstance(part, ast.Name))
            yield from (part.id for part in stored if isinstance(part.ctx, ast.Store))

    names = reached_from([receiver.id], results)
    if any(name in scope.captured or (scope, name) in facts.evidence.exported for name in names):
        return False
    using = {statement for name in names for statement in statements(name)}
    return all(_stays_among(set(names), statement, facts) for statement in using)


def _stays_among(names: set[str], statement: ast.stmt, facts: Facts) -> bool:
    """Whether a statement brings these variables together with nothing that may be on the CPU."""

    def is_fine(node: ast.AST) -> bool:
        held = facts.evidence.value(node)
        match node:
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if not facts.callee(node):
                is_own = name in ("numpy", "cpu", "append", "extend") or facts.callees(node)
                return not is_own and all(map(is_fine, [owner, *node.args, *node.keywords]))
            case ast.Name() | ast.Attribute() if foreign := held.only(Foreign):
                return all(atom.name.startswith(_HARMLESS) and atom.name != "torch.save" for atom in foreign)
            case ast.Attribute() | ast.Subscript() if isinstance(node.ctx, ast.Store):
                return False
            case ast.Name() | ast.Attribute() if (path := dotted(node)) and path.split(".")[0] not in names:
                if held.origins:
                    return all(isinstance(term, Moved) for term in facts.moves.where(node))
                return not any(map(held.each, (Function, Container, Tuple, Object)))
            case ast.Call() if facts.made_by(node) and node not in facts.mismatches.sites:
                return node in facts.evidence.discarded
            case ast.Return(value=result) if facts.evidence.value(result).origins:
                return False
        return all(map(is_fine, ast.iter_child_nodes(node)))

    return isinstance(statement, ast.Expr | ast.Assign | ast.AugAssign | ast.Return) and is_fine(statement)
