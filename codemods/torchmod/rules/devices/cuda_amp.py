"""`torch.cuda.amp` is deprecated in favour of `torch.amp`.

```python
with torch.cuda.amp.autocast(on):   # with torch.amp.autocast("cuda", enabled=on, dtype=torch.float16):
scaler = GradScaler()               # scaler = torch.amp.GradScaler("cuda")
@custom_fwd                         # @torch.amp.custom_fwd(device_type="cuda")
```

The device type stays `"cuda"`, which turns itself off without a GPU; `"cpu"` would turn bfloat16 on.
Positional arguments of `autocast` become keywords, as their order differs. Its dtype is written out, because
the old one means float16 and the new one inherits the dtype of an outer `autocast`; with `**kwargs` that
cannot be done, and the fix is unsafe. The new `GradScaler` needs torch 2.3, and `custom_fwd` and `custom_bwd`
need 2.4. A fallback for older versions is left alone.

Without a GPU, nothing casts a float32 layer to match a half input, and the layer raises. Such an input is
reported under either spelling of `autocast`, and has no fix.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, unpacks
from torchmod.fixes import Code, EditCall, Fault, Fix, Replace, Text, Torch, quoted
from torchmod.rules.accelerator._amp import AMP_DEVICE, amp_can_widen, is_fallback
from torchmod.rules.registry import rule
from ._autocast import half_inputs, is_off

_NAMES = ("autocast", "GradScaler", "custom_fwd", "custom_bwd")
_AUTOCAST_ORDER = ("enabled", "dtype", "cache_enabled")


@rule(among=lambda facts: [*facts.references_to("torch.cuda.amp."), *facts.derived(half_inputs)])
def cuda_amp(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    if node in facts.derived(half_inputs):
        subject = quoted(node, "this input")
        message = f"{subject} is in half precision, which float32 layers take only under the GPU's `autocast`"
        yield Fault(node, f"{message}; keep it float32 on the CPU")
    named = [atom.name for atom in facts.value(node).only(Foreign)]
    name = named[0].rpartition(".")[2] if len(named) == 1 and named[0].startswith("torch.cuda.amp.") else ""
    parent = facts.parent(node)
    if name not in _NAMES or is_fallback(node, facts):
        return
    new, message = Torch(f"amp.{name}"), f"`torch.cuda.amp.{name}` is deprecated"
    kind: Code = (AMP_DEVICE if facts.derived(amp_can_widen) else Text("cuda"),)
    if isinstance(parent, ast.Call) and parent.func is node:
        is_spread = any(isinstance(given, ast.Starred) for given in parent.args)
        if name == "autocast" and (is_spread or len(parent.args) > len(_AUTOCAST_ORDER)):
            yield Fault(parent, f'{message}; use `torch.amp.autocast("cuda", ...)` with keyword arguments')
            return
        is_exact = name != "autocast" or not unpacks(parent) or bool(argument(parent, 1, "dtype"))
        message += "" if is_exact else "; without a `dtype`, the new one may not use float16"
        yield Fault(parent, message, Fix((_call(parent, name, new, kind),), safe=is_exact))
    elif facts.callee(parent) == "builtins.isinstance":
        yield Fault(node, message, Fix((Replace(node, (new,)),)))
    elif node in getattr(parent, "decorator_list", ()):
        yield Fault(node, message, Fix((Replace(node, (new, "(device_type=", *kind, ")")),)))


def _call(call: ast.Call, name: str, new: Torch, kind: Code) -> EditCall:
    if name.startswith("custom_"):
        return EditCall(call, function=(new,), keywords=(("device_type", kind),))
    if name != "autocast":
        return EditCall(call, function=(new,), first=(kind,))
    moved = zip(_AUTOCAST_ORDER, call.args, strict=False)
    keywords: list[tuple[str, Code]] = [(keyword, (node,)) for keyword, node in moved]
    if not (argument(call, 1, "dtype") or unpacks(call) or is_off(argument(call, 0, "enabled"))):
        keywords.append(("dtype", (Torch("float16"),)))
    return EditCall(call, function=(new,), drop=tuple(call.args), first=(kind,), keywords=tuple(keywords))
