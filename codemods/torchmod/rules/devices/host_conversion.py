"""numpy reads host memory only, so it cannot take a tensor that is on CUDA.

```python
scores.numpy()                        # scores.cpu().numpy()
np.corrcoef(fitted, y)                # np.corrcoef(fitted.cpu(), y.cpu())
np.mean(losses)                       # np.mean([tensor.cpu() for tensor in losses])
pack_padded_sequence(x, lengths)      # pack_padded_sequence(x, lengths.cpu())
```

pandas, SciPy, scikit-learn's metrics and pyplot count as numpy. The rule fires only for a tensor that the
program puts on a device, or that follows a module. On the host `.cpu()` does nothing.

There is no fix for an array that is only there to be written to, nor for a container that also holds other
things.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Container, Unknown
from torchmod.analysis.facts import Facts
from torchmod.fixes import Change, Fault, Fix, Replace, append
from torchmod.rules.registry import rule
from . import _cpu_uses

_MESSAGE = "this may be on a device, and is used where only the host will do"


@rule(among=lambda facts: facts.evidence.cpu_uses)
def host_conversion(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    if not (held := _cpu_uses.on_device(facts, facts.mismatches.placement, node)):
        return
    whole = facts.value(node).present
    is_receiver = facts.evidence.cpu_uses[node] == "method" and not whole.without(*whole.each(Unknown)).atoms
    is_list = whole.only(Container) and all(container.kind == "list" for container in whole.each(Container))
    if is_receiver and _is_written(facts.parent(facts.parent(node)), facts):
        yield Fault(node, f"{_MESSAGE}; a write to a host copy would be lost, so write to the tensor itself")
    elif whole.is_tensor or is_receiver:
        fix = Fix((append(node, ".cpu()"),), on_device=True, may_change=Change.TO_CPU)
        call = facts.parent(facts.parent(node))
        yield Fault(call if is_receiver and isinstance(call, ast.Call) else node, _MESSAGE, fix, witness=node)
    elif is_list and held.tensor and not held.atoms:
        name = "tensor" if "tensor" not in facts.scope(node).reads else "each_tensor"
        edit = Replace(node, (f"[{name}.cpu() for {name} in ", node, "]"))
        yield Fault(node, _MESSAGE, Fix((edit,), may_change=Change.TO_CPU))
    elif not held.each(Unknown):
        yield Fault(node, f"{_MESSAGE}; call `.cpu()` on the tensors in it")


def _is_written(array: ast.AST, facts: Facts) -> bool:
    """As in `x.numpy()[0] = 1` and `x.numpy().fill(0)`."""
    user = facts.parent(array)
    is_item = isinstance(user, ast.Subscript) and user.value is array and isinstance(user.ctx, ast.Store)
    return is_item or (isinstance(user, ast.Attribute) and user.attr in ("fill", "sort", "put"))
