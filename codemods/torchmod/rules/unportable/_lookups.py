"""CUDA that is reached by a lookup or through a string, such as `getattr(x, "cuda")()`."""

import ast

from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import method_call
from ._packages import IF_THERE, is_handled, of_package

_IMPORTING = ("importlib.import_module", "builtins.__import__")
_RUNNING = ("builtins.eval", "builtins.exec")
_SHELLS = ("subprocess.", "os.popen")
LOOKING_UP = ("builtins.getattr", "operator.methodcaller", *_IMPORTING, *_RUNNING, *_SHELLS)
"""The beginnings of the names of the functions that `of_text` knows."""
_TO_DEVICE = "this reaches `cuda()`, which fails without a GPU; call `.to(device)` instead"


def of_method(node: ast.Attribute, facts: Facts) -> str | None:
    """`x.cuda` that is passed or kept, as in `map(torch.Tensor.cuda, batch)`."""
    is_called = getattr(facts.parent(node), "func", None) is node
    return _TO_DEVICE if not is_called and _has_cuda_method(node.value, facts) else None


def _has_cuda_method(owner: ast.expr, facts: Facts) -> bool:
    held = facts.value(owner)
    if held.is_tensor or held.is_foreign("torch.Tensor", "torch.nn.Module"):
        return True
    modules = [each for each in held.only(Object) if facts.classes.layer(each.cls)]
    return bool(modules) and not any(facts.stores_on(each.cls, "cuda") for each in modules)


def of_text(call: ast.Call, facts: Facts) -> str | None:
    """CUDA that is spelled in a string, for Python or the shell to look up."""
    callee = facts.callee(call)
    if callee == "builtins.getattr" and len(call.args) > 1:
        return _of_getattr(call, facts)
    if not call.args:
        return None
    given = call.args[0]
    if callee == "operator.methodcaller" and facts.value(given).literals == ["cuda"]:
        return _TO_DEVICE
    if callee in _IMPORTING:
        return of_package(_text_in(given), call, facts)
    is_composed_type = method_call(call, "type") and isinstance(given, ast.BinOp | ast.JoinedStr | ast.Call)
    if (is_composed_type or callee in _RUNNING) and ".cuda" in _text_in(given):
        return f"this text names CUDA, and fails without a GPU; {IF_THERE}"
    if callee.startswith(_SHELLS) and _text_in(given).startswith("nvidia-smi"):
        is_safe = is_handled(call, facts, "OSError", "FileNotFoundError", "CalledProcessError")
        return None if is_safe else f"`nvidia-smi` comes with a GPU's driver; {IF_THERE}"
    return None


def _of_getattr(call: ast.Call, facts: Facts) -> str | None:
    owner, user = call.args[0], facts.parent(call)
    if facts.value(owner).is_foreign("torch.cuda") and len(call.args) == 2:
        return f"what this takes from `torch.cuda` may need a GPU; {IF_THERE}"
    is_used = isinstance(user, ast.Attribute) or getattr(user, "func", None) is call
    is_cuda = facts.value(call.args[1]).literals == ["cuda"]
    return _TO_DEVICE if is_cuda and (is_used or _has_cuda_method(owner, facts)) else None


def _text_in(node: ast.expr) -> str:
    constants = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return " ".join(constant for constant in constants if isinstance(constant, str))
