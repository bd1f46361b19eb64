"""What a rewrite of each kind may change in the value of its own expression."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from torchmod.rewrite.patch import FilePatch, Patch, Rewrite
from torchmod.runtime.recording import instrument
from torchmod.verify.execution.probe_sites import code_of, extent
from .values import Allowance

_TESTS_FOR_VARIABLE = re.compile(r"\b(type|isinstance)\(.*Variable")
_LOADS_ON_HOST = re.compile(r"""map_location=["']cpu["']""")
_ASKS_FOR_GPU = "is_available()"


def allowance_at(rewrite: Rewrite, patch: Patch, general: Allowance, *, tolerated: bool) -> Allowance:
    """`tolerated` says that the reference got past an error."""
    file = next(file for file in patch.files if rewrite in file.spans)
    before, after = code_of(rewrite, patch)
    converts = after.count(".cpu()") > before.count(".cpu()") and "cuda" not in before
    loads = bool(_LOADS_ON_HOST.search(after)) and _is_only_copied(rewrite, file)
    restored = bool(_TESTS_FOR_VARIABLE.search(before)) and (rewrite.repairs or bool(rewrite.effect))
    falls_back = not general.on_cuda and after.count(_ASKS_FOR_GPU) > before.count(_ASKS_FOR_GPU)
    # Nested rewrites can merge into one expression, and then all have its value.
    merged = (other for other in patch.rewrites if file.spans.get(other) == file.spans[rewrite])
    # A block cannot answer for its own group, which is never run without it.
    in_group = any(turns_gradients_off(other) for other in patch.rewrites if other.group == rewrite.group)
    return replace(
        general,
        at_rewrite=True,
        to_host=(converts and tolerated) or loads,
        flags=restored or falls_back or (rewrite.on_device and not general.on_cuda),
        falls_back=falls_back,
        to_device=before.endswith(".get_device()") and after == before[: -len("get_device()")] + "device",
        to_bool=any(other.finding.rule == "byte-mask" for other in merged),
        no_grad=general.no_grad and not in_group,
    )


def turns_gradients_off(rewrite: Rewrite) -> bool:
    """Whether it puts under `torch.no_grad()` what was once computed from a volatile value."""
    return rewrite.finding.rule == "volatile" and rewrite.repairs


def _is_only_copied(rewrite: Rewrite, file: FilePatch) -> bool:
    """Whether all that its expression gives goes into `load_state_dict`, which copies it from anywhere.

    This does not ask the analysis, whose mistakes a run is there to find.
    """
    nodes = list(ast.walk(file.source.tree))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    span = extent(rewrite.span)
    loads = (node for node in nodes if isinstance(node, ast.Call) and instrument.extent(node) == span)
    users = [user for load in loads for user in _users(load, parents)]
    return bool(users) and all(
        isinstance(user, ast.Call)
        and isinstance(user.func, ast.Attribute)
        and user.func.attr == "load_state_dict"
        and len(user.args) <= 2
        and all(keyword.arg == "strict" for keyword in user.keywords)
        for user in users
    )


def _users(value: ast.AST, parents: dict[ast.AST, ast.AST]) -> Iterator[ast.AST]:
    """What takes the value or its items, through indexing and variables."""
    user = parents[value]
    if isinstance(user, ast.Subscript) and user.value is value:
        yield from _users(user, parents)
    elif isinstance(user, ast.Assign):
        for target in (part for each in user.targets for part in getattr(each, "elts", [each])):
            if isinstance(target, ast.Name):
                for read in _reads(target.id, user, parents):
                    yield from _users(read, parents)
            else:
                yield user
    else:
        yield user


def _reads(name: str, assignment: ast.Assign, parents: dict[ast.AST, ast.AST]) -> Iterator[ast.Name]:
    """The reads below an assignment, until a statement of its scope's own body assigns the name again."""
    scope = parents[assignment]
    while not isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef | ast.Module):
        scope = parents[scope]
    start = instrument.extent(assignment)[2:]
    ends = [
        instrument.extent(node)[2:]
        for node in scope.body
        if isinstance(node, ast.Assign) and instrument.extent(node)[:2] >= start
        if any(isinstance(target, ast.Name) and target.id == name for target in node.targets)
    ]
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            at = instrument.extent(node)[:2]
            if start <= at and all(at < end for end in ends):
                yield node
