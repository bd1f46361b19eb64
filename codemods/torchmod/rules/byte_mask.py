"""Masks used to be tensors of bytes. Now they are bools, and bytes raise, warn or invert wrongly.

```python
scores.masked_fill(mask, -1e9)    # scores.masked_fill(mask.bool(), -1e9), for a ByteTensor
x[~mask]                          # x[~mask.bool()]; on bytes ~1 is 254
1 - (lengths > 0)                 # ~(lengths > 0); bools cannot be subtracted
```

The cast goes where bytes are used as a mask: in `masked_fill`, `masked_select`, `masked_scatter`, `where`,
attention masks and indexing. So image data, and arithmetic on the same tensor, stay as they are.
"""

import ast
from collections.abc import Iterator

from ..analysis import masks
from ..analysis.facts import Facts
from ..analysis.scopes import method_call
from ..fixes import Edit, Fault, Fix, Replace, append
from .registry import rule

_INVERTED = "`~` on a mask of bytes kept every element; it inverts the mask again."


@rule(ast.expr)
def byte_mask(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    if node in facts.masks:
        is_inverted = isinstance(facts.parent(node), ast.UnaryOp)
        fix = Fix((_as_bool(node, facts),), repairs=True, effect=_INVERTED if is_inverted else None)
        yield Fault(node, "a mask has to be bool, and this is bytes", fix)
    elif isinstance(node, ast.BinOp) and _subtracts_bools(node, facts):
        is_float = ast.unparse(node.left) == "1.0"
        edit = append(node.right, ".float()") if is_float else Replace(node, ("~", node.right))
        yield Fault(
            node, "a comparison now gives bools, which cannot be subtracted", Fix((edit,), repairs=True)
        )


def _subtracts_bools(node: ast.BinOp, facts: Facts) -> bool:
    is_from_one = isinstance(node.op, ast.Sub) and getattr(node.left, "value", None) == 1
    return is_from_one and masks.dtypes(facts.world, node.right) == {"bool"}


def _as_bool(node: ast.expr, facts: Facts) -> Edit:
    source = method_call(node, "byte")
    if source and masks.dtypes(facts.world, source) == {"bool"}:
        return Replace(node, (source,))
    return append(node, ".bool()")
