"""Removes what the fixes have made pointless: `x = x`, and imports and aliases that nothing uses now."""

import ast
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from torchmod.analysis.program.scopes import File, dotted, walk
from . import statements
from .draft import Draft, Splice

_CHECKS = ("cuda.is_available", "accelerator.is_available")


def own_blocks(node: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    """The lists of statements of one statement and its clauses, each with the node that holds it."""
    for name in ("body", "orelse", "finalbody"):
        if isinstance(block := getattr(node, name, None), list) and block:
            yield node, block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause, clause.body


def blocks(tree: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt]]]:
    """Those at every depth, outer ones first."""
    for holder, block in own_blocks(tree):
        yield holder, block
        for child in block:
            yield from blocks(child)


def remove(draft: Draft, doomed: Collection[ast.AST]) -> Draft:
    """Deletes statements and imported names, and any simple `if` that is left with nothing to do."""
    gone = set(doomed)
    splices: list[Splice] = []
    found = list(blocks(draft.tree))
    for holder, block in reversed(found):
        for each in block:
            if isinstance(each, ast.Import | ast.ImportFrom) and gone.issuperset(each.names):
                gone.add(each)
            is_elif = isinstance(holder, ast.If) and holder.col_offset == each.col_offset
            if (
                isinstance(each, ast.If)
                and not is_elif
                and gone.issuperset(each.body + each.orelse)
                and _is_simple(each.test)
            ):
                gone.add(each)
    for holder, block in found:
        if holder in gone:
            gone.update(block)
            continue
        if not gone.isdisjoint(block):
            splices += statements.remove(draft, block, gone)
        for each in block:
            if isinstance(each, ast.Import | ast.ImportFrom) and each not in gone:
                splices += statements.remove_aliases(draft, each, gone)
    return draft.splice(statements.close_gaps(draft, splices))


def self_assignments(draft: Draft, edited: Collection[int]) -> list[ast.stmt]:
    """The `x = x` statements that start at these offsets. In a class body, one copies an outer name."""
    return [
        each
        for holder, block in blocks(draft.tree)
        for each in block
        if isinstance(each, ast.Assign)
        and len(each.targets) == 1
        and not isinstance(holder, ast.ClassDef)
        and draft.lines.range(each)[0] in edited
        and _is_simple(each.value)
        and ast.unparse(each.targets[0]) == ast.unparse(each.value)
    ]


def unused_bindings(file: File, draft: Draft, is_needed: Callable[[str], bool]) -> list[ast.AST]:
    """The imports and plain aliases of the names that the file used to read, and no longer does."""
    unused = {name for name in _reads(file.all(ast.Name)) - _reads(walk(draft.tree)) if not is_needed(name)}
    bindings: defaultdict[str, list[ast.AST]] = defaultdict(list)
    for holder, block in blocks(draft.tree) if unused else ():
        for each in block if not isinstance(holder, ast.ClassDef) else ():
            if isinstance(each, ast.Import | ast.ImportFrom):
                for alias in each.names:
                    bindings[alias.asname or alias.name].append(alias)
            elif isinstance(each, ast.Assign) and len(each.targets) == 1 and _is_simple(each.value):
                bindings[dotted(each.targets[0]) or ""].append(each)
    return [node for name in unused for node in bindings[name]]


def _reads(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}


def _is_simple(node: ast.expr) -> bool:
    """Whether evaluating it does nothing."""
    for each in ast.walk(node) if not isinstance(node, ast.Lambda) else ():
        if isinstance(each, ast.Call) and not (dotted(each.func) or "").endswith(_CHECKS):
            return False
        if isinstance(each, ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr | ast.Subscript):
            return False
    return True
