"""Remembers what each statement did, so that running a scope again repeats only those that may differ.

    def f(x):
        w = torch.ones(3)   # skipped when a new caller widens `x`: `w` just gets its value back
        return x * w        # run again, since it mentions `x`

A statement depends on the variables that it mentions and the cells that it reads. While those stay as they
are, its effects on the heap and the evidence stand, and only its effects on the variables are needed again.
Code that makes a statement depend on anything else must call `Frame.never_skip`.
"""

import ast
from collections.abc import Callable
from typing import TypeVar

from .frame import Frame
from .world import Step

S = TypeVar("S", bound=ast.stmt)
T = TypeVar("T")


def step(frame: Frame, node: S, run: Callable[[Frame, S], T]) -> T:
    """`run(frame, node)`, for a simple statement or the header of a compound one."""
    names = frame.scope.file.mentions[node]
    inputs = tuple(map(frame.env.get, names))
    known = frame.world.steps.get(node)
    if known is None:
        known = frame.world.steps[node] = Step(frame.scope)
    elif (
        not known.is_stale
        and known.inputs == inputs
        and known.conditional == frame.conditional
        and known.fallback == frame.fallback
    ):
        _repeat(frame, known)
        return known.result  # type: ignore[return-value]
    known.is_stale, known.inputs = False, inputs
    known.conditional, known.fallback = frame.conditional, frame.fallback
    heap, first_forgotten, first_bound = frame.heap, len(frame.forgotten), len(frame.bound)
    outer, heap.reader = heap.reader, known
    known.result = result = run(frame, node)
    heap.reader = outer
    known.forgotten, known.bound = tuple(frame.forgotten[first_forgotten:]), tuple(frame.bound[first_bound:])
    env = frame.env
    assigned = [(name, env.get(name)) for name, _ in known.bound] if known.bound else []
    if frame.has_paths or tuple(map(env.get, names)) != inputs:
        for name, before in zip(names, inputs, strict=True):
            if (after := env.get(name)) is not before or (after is not None and "." in name):
                assigned.append((name, after))
    # Most statements assign just what they bind, and one tuple for both saves memory.
    known.assigned = known.bound if (changes := tuple(assigned)) == known.bound else changes
    return result


def _repeat(frame: Frame, known: Step) -> None:
    """Does to the variables what the statement did when it last ran."""
    if frame.has_paths:
        for prefix in known.forgotten:
            frame.forget(prefix)
        for name, _ in known.bound:
            frame.forget(name)
    if frame.watchers:
        for name, value in known.bound:
            frame.watch(name, value)
    for name, after in known.assigned:
        if after is None:
            frame.drop(name)
        else:
            frame.put(name, after)
