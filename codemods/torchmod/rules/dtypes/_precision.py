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
    if evidence.other_precision or facts.index.sets_default_dtype:
        return casts
    uses = [
        (use, [dtype for dtype in use.dtypes if isinstance(dtype, Float64) and dtype.entry])
        for use in evidence.float_uses.values()
    ]
    # A float64 target only widens its loss, so it is cast just in a program that has to change anyway.
    if not any(use.crashes and doubles for use, doubles in uses):
        return casts
    for use, doubles in uses:
        # The first stands for the group, which it shares with a move of the same expression.
        entries = sorted((dtype.entry for dtype in doubles if dtype.entry), key=facts.position)
        is_editable = all(facts.file(entry) in facts.editable for entry in entries)
        if is_editable and evidence.exact_dtypes.isdisjoint(doubles):
            casts.nodes.update(entries)
            if entries:
                casts.groups.join(*entries)
        elif len(doubles) < len(use.dtypes):
            continue  # Only some of what arrives here is float64, and the source does not say when.
        elif use.node:
            casts.nodes.add(use.node)
        elif use.crashes:
            casts.unfixable.update(entries)
    return casts
