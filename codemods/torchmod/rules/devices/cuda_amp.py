"""`torch.cuda.amp` is deprecated in favour of `torch.amp`.

```python
with torch.cuda.amp.autocast(use_amp):   # with torch.amp.autocast("cuda", enabled=use_amp):
scaler = GradScaler()                    # scaler = torch.amp.GradScaler("cuda")
@custom_fwd                              # @torch.amp.custom_fwd(device_type="cuda")
```

The device type stays `"cuda"`, which turns itself off without a GPU; `"cpu"` would turn bfloat16 on.
Positional arguments of `autocast` become keywords, as their order differs. The new `GradScaler` needs
torch 2.3, and `custom_fwd` and `custom_bwd` need 2.4. A fallback for older versions is left alone.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import unpacks
from torchmod.fixes import Code, Edit, EditCall, Fault, Fix, Replace, Text, Torch
from torchmod.rules.registry import rule

_NAMES = ("autocast", "GradScaler", "custom_fwd", "custom_bwd")
_AUTOCAST_ORDER = ("enabled", "dtype", "cache_enabled")
_CUDA: Code = (Text("cuda"),)


@rule(among=lambda facts: facts.references_to("torch.cuda.amp."))
def cuda_amp(node: ast.Name | ast.Attribute, facts: Facts) -> Iterator[Fault]:
    named = [atom.name for atom in facts.value(node).only(Foreign)]
    name = named[0].rpartition(".")[2] if len(named) == 1 and named[0].startswith("torch.cuda.amp.") else ""
    parent = facts.parent(node)
    if name not in _NAMES or _is_fallback(node, facts):
        return
    new, message = Torch(f"amp.{name}"), f"`torch.cuda.amp.{name}` is deprecated"
    edit: Edit
    if isinstance(parent, ast.Call) and parent.func is node:
        if name == "autocast" and (unpacks(parent) or len(parent.args) > len(_AUTOCAST_ORDER)):
            yield Fault(parent, f'{message}; use `torch.amp.autocast("cuda", ...)` with keyword arguments')
            return
        edit = _call(parent, name, new)
        yield Fault(parent, message, Fix((edit,)))
    elif facts.callee(parent) == "builtins.isinstance":
        yield Fault(node, message, Fix((Replace(node, (new,)),)))
    elif node in getattr(parent, "decorator_list", ()):
        yield Fault(node, message, Fix((Replace(node, (new, "(device_type=", *_CUDA, ")")),)))


def _call(call: ast.Call, name: str, new: Torch) -> EditCall:
    if name.startswith("custom_"):
        return EditCall(call, function=(new,), keywords=(("device_type", _CUDA),))
    moved = call.args if name == "autocast" else []
    keywords = tuple((keyword, (node,)) for keyword, node in zip(_AUTOCAST_ORDER, moved, strict=False))
    return EditCall(call, function=(new,), drop=tuple(moved), first=(_CUDA,), keywords=keywords)


def _is_fallback(node: ast.expr, facts: Facts) -> bool:
    """Whether a `try` or an `if` around it has the new spelling on another path."""
    choices = (
        parent
        for parent, _ in facts.file(node).enclosing(node)
        if isinstance(parent, ast.Try | ast.If | ast.IfExp)
    )
    parts = (facts.value(part) for choice in choices for part in ast.walk(choice))
    return any(
        atom.name.startswith(("torch.amp", "torch.autocast")) for item in parts for atom in item.each(Foreign)
    )
