"""A project's own `Variable`: a lambda that hands everything on, and perhaps moves the result."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.domain.queries import AVAILABLE
from torchmod.analysis.domain.values import Value, value
from torchmod.analysis.interpreter.frame import Frame
from torchmod.analysis.program.scopes import method_call


def as_variable(frame: Frame, node: ast.Lambda) -> Value | None:
    """What the lambda stands for, once its body has been evaluated; None if it does anything more."""
    body, values = node.body, frame.values
    if _hands_on(frame, node, body):
        return value(Foreign(torch_api.VARIABLE))
    if isinstance(body, ast.IfExp):
        if values.get(body.test) != AVAILABLE or not _hands_on(frame, node, body.orelse):
            return None
        body = body.body
    is_plain = isinstance(body, ast.Call) and not body.args and not body.keywords
    is_moved = is_plain and _hands_on(frame, node, method_call(body, "cuda"))
    return value(Foreign(torch_api.MOVING_VARIABLE)) if is_moved else None


def takes_anything(node: ast.Lambda) -> bool:
    signature = node.args
    return bool(signature.vararg and signature.kwarg) and not (signature.args or signature.kwonlyargs)


def _hands_on(frame: Frame, wrapper: ast.Lambda, call: ast.expr | None) -> bool:
    match call, wrapper.args:
        case (
            ast.Call(function, [ast.Starred(ast.Name(args))], [ast.keyword(None, ast.Name(keywords))]),
            ast.arguments(vararg=ast.arg(all_args), kwarg=ast.arg(all_keywords)),
        ):
            is_variable = frame.evidence.value(function).is_foreign(torch_api.VARIABLE)
            return is_variable and (args, keywords) == (all_args, all_keywords)
    return False
