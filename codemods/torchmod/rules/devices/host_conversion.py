"""numpy works on the CPU only, so it cannot take a tensor that is on the GPU.

```python
scores.numpy()                        # scores.cpu().numpy()
np.corrcoef(fitted, y)                # np.corrcoef(fitted.cpu(), y.cpu())
np.mean(losses)                       # np.mean([tensor.cpu() for tensor in losses])
pack_padded_sequence(x, lengths)      # pack_padded_sequence(x, lengths.cpu())
```

pandas, SciPy, scikit-learn's metrics and pyplot count as numpy. The rule fires only for a tensor that the
program puts on the GPU, or that is wherever its module is. On the CPU, `.cpu()` does nothing.

There is no fix for an array that is only there to be written to, nor for a container that also holds other
things.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Container, Unknown
from torchmod.analysis.facts import Facts
from torchmod.fixes import Change, Fault, Fix, Replace, append, quoted
from torchmod.rules.registry import rule
from ._cpu_uses import find_cpu_uses


@rule(among=lambda facts: facts.derived(find_cpu_uses))
def host_conversion(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    held, is_receiver = facts.derived(find_cpu_uses)[node]
    whole, call = facts.value(node).present, facts.parent(facts.parent(node))
    is_receiver = is_receiver and not whole.without(*whole.each(Unknown)).atoms
    is_list = whole.only(Container) and all(container.kind == "list" for container in whole.each(Container))
    message = f"{quoted(node, 'this')} may be on the GPU, but is used where only the CPU will do"
    if is_receiver and _is_written(call, facts):
        yield Fault(node, f"{message}; a write to a CPU copy would be lost, so write to the tensor itself")
    elif whole.is_tensor or is_receiver:
        fix = Fix((append(node, ".cpu()"),), on_device=True, may_change=Change.TO_CPU)
        yield Fault(call if is_receiver and isinstance(call, ast.Call) else node, message, fix, witness=node)
    elif is_list and held.tensor and not held.atoms:
        name = "tensor" if "tensor" not in facts.scope(node).reads else "each_tensor"
        edit = Replace(node, (f"[{name}.cpu() for {name} in ", node, "]"))
        yield Fault(node, message, Fix((edit,), may_change=Change.TO_CPU))
    elif not held.each(Unknown):
        yield Fault(node, f"{message}; call `.cpu()` on the tensors in it")


def _is_written(array: ast.AST, facts: Facts) -> bool:
    """As in `x.numpy()[0] = 1` and `x.numpy().fill(0)`."""
    user = facts.parent(array)
    is_item = isinstance(user, ast.Subscript) and user.value is array and isinstance(user.ctx, ast.Store)
    return is_item or (isinstance(user, ast.Attribute) and user.attr in ("fill", "sort", "put"))
