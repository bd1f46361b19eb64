"""Decides where float64 data that reaches float32 arithmetic is cast."""

import ast
from dataclasses import dataclass, field

from torchmod.analysis.domain.atoms import Float64
from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.union_find import UnionFind


@dataclass
class Casts:
    nodes: set[ast.expr] = field(default_factory=set)
    """Where the data enters torch, or, if it is also needed as it is, the operand itself."""
    unfixable: set[ast.expr] = field(default_factory=set)
    groups: UnionFind[ast.AST] = field(default_factory=UnionFind)


def find_casts(facts: Facts) -> Casts:
    evidence = facts.evidence
    casts = Casts()
    uses = [
        (use, [d for d in use.dtypes if isinstance(d, Float64) and d.entry])
        for use in evidence.float_uses.values()
    ]
    # A float64 target only widens its loss, so it is cast just in a program that has to change anyway.
    if (
        evidence.other_precision
        or facts.index.sets_default_dtype
        or not any(use.crashes and wide for use, wide in uses)
    ):
        return casts
    for use, wide in uses:
        # The first stands for the group, which it shares with a move of the same expression.
        entries = sorted((dtype.entry for dtype in wide if dtype.entry), key=facts.position)
        if all(dtype not in evidence.exact_dtypes for dtype in wide) and all(
            facts.file(e) in facts.editable for e in entries
        ):
            casts.nodes.update(entries)
            if entries:
                casts.groups.join(*entries)
        elif len(wide) < len(use.dtypes):
            continue  # Only some of what arrives here is float64, and the source does not say when.
        elif use.node:
            casts.nodes.add(use.node)
        elif use.crashes:
            casts.unfixable.update(entries)
    return casts
