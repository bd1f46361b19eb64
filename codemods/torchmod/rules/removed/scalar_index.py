"""A loss or a sum is now a 0-dim tensor, and indexing it raises.

```python
total += loss.data[0]        # total += loss.item()
hits.data.cpu()[0]           # hits.item()
```

The fix is safe where the tensor is proved to have no dimensions: a reduction, a loss, or a tensor
that `backward()` is called on. It is unsafe where `.data[0]` of a tensor of unknown shape is used
as a number. Real indexing, and a `.data` that is not a tensor's, are left alone.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from torchmod.analysis.domain.atoms import ANY_RANK, Unknown
from torchmod.analysis.domain.queries import with_members
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import method_call
from torchmod.fixes import Fault, Fix, Replace
from torchmod.rules.registry import rule


@rule(ast.Subscript)
def scalar_index(node: ast.Subscript, facts: Facts) -> Iterator[Fault]:
    is_first = isinstance(node.slice, ast.Constant) and repr(node.slice.value) == "0"
    if not is_first or not isinstance(node.ctx, ast.Load):
        return
    tensor, through_data = _strip(node.value, facts)
    held = with_members(facts.value(tensor))
    if held.without(*held.each(Unknown)).atoms or not (found := held.as_tensor()):
        return
    covers = tuple(set(ast.walk(node.value)) - set(ast.walk(tensor)))
    fix = Fix((Replace(node, (tensor, ".item()")),), covers=covers, repairs=True)
    if found.ranks == {0} or (
        through_data and found.ranks <= {0, ANY_RANK} and facts.has_one_element(tensor)
    ):
        yield Fault(node, "indexing a 0-dim tensor raises", fix)
    elif through_data and found.ranks & {0, ANY_RANK} and _is_used_as_number(node, facts):
        yield Fault(
            node, "this raises if the tensor is 0-dim, as a loss or a sum is", replace(fix, safe=False)
        )


def _strip(node: ast.expr, facts: Facts) -> tuple[ast.expr, bool]:
    """The tensor under `.data`, `.cpu()`, `.detach()` and `.numpy()`, and whether `.data` was among them."""
    through_data = False
    while True:
        if isinstance(node, ast.Attribute) and node.attr == "data" and facts.value(node.value).as_tensor():
            node, through_data = node.value, True
        elif receiver := method_call(node, "cpu", "detach", "numpy"):
            node = receiver
        else:
            return node, through_data


def _is_used_as_number(node: ast.Subscript, facts: Facts) -> bool:
    parent = facts.parent(node)
    is_sequence = isinstance(parent, ast.Attribute | ast.Starred | ast.For | ast.comprehension)
    return not is_sequence and not (isinstance(parent, ast.Subscript) and parent.value is node)
