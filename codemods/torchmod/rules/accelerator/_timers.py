"""CUDA events that only time some code, and the clock that can stand for them on the CPU too."""

import ast
from dataclasses import dataclass

from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.union_find import UnionFind
from torchmod.analysis.program.scopes import dotted
from torchmod.fixes import Available, ByTarget, Edit, Imported, Insert, Remove, Replace, Torch

EVENT = "torch.cuda.Event"
WAIT = ByTarget((Torch("cuda.synchronize"),), (Torch("accelerator.synchronize"),))


@dataclass(frozen=True)
class Timer:
    edits: tuple[Edit, ...]
    group: ast.AST


def timers(facts: Facts) -> dict[ast.AST, Timer]:
    """By the call that makes each event.

    start = torch.cuda.Event(enable_timing=True)    # goes
    start.record()                                  # waits for the GPU, then start = time.perf_counter()
    start.elapsed_time(end)                         # (end - start) * 1000
    """
    calls = facts.calls_into(EVENT) if facts.target != "cuda" else []
    targets = {call: target for call in calls if (target := _only_target(call, facts))}
    event_of = {read: call for call, target in targets.items() for read in facts.readers(target)}
    edits: dict[ast.AST, list[Edit]] = {call: [] for call in targets}
    pairs, kept, measured = UnionFind[ast.AST](), set[ast.AST](), set[ast.AST]()
    for read, call in event_of.items():
        method = facts.parent(read)
        use = facts.parent(method) if isinstance(method, ast.Attribute) else method
        match use, facts.parent(use):
            case ast.Call(ast.Attribute(attr="record"), [], []), ast.Expr() as line if _owns(
                read, call, facts
            ):
                now = (f"{dotted(read)} = ", Imported("time.perf_counter"), "()")
                edits[call] += [
                    Insert(line, (("if ", Available(), ":"), ("\t", WAIT, "()"), now)),
                    Remove(line),
                ]
            case ast.Call(ast.Attribute(attr="synchronize"), [], []), ast.Expr() as line:
                edits[call].append(Remove(line))
            case ast.Call(ast.Attribute(first, "elapsed_time"), [last], []), _ if {first, last} <= {
                *event_of
            }:
                pairs.join(event_of[first], event_of[last])
                measured.add(call)
                edits[call] += [Replace(use, ("(", last, " - ", first, ") * 1000"))] if read is first else []
            case _:
                kept.add(call)
    kept |= {call for call in targets if call not in measured or facts.file(call) not in facts.editable}
    kept |= {call for read, call in event_of.items() if facts.file(read) is not facts.file(call)}
    broken = set(map(pairs.find, kept))
    return {
        call: Timer((Remove(facts.file(call).statement(call)), *edits[call]), pairs.find(call))
        for call in targets
        if pairs.find(call) not in broken
    }


def _only_target(call: ast.Call, facts: Facts) -> ast.expr | None:
    """The variable that holds this event and nothing else, if its statement does no more than make events."""
    match facts.file(call).statement(call):
        case ast.Assign([ast.Tuple(names)], ast.Tuple(made)) if call in made and len(names) == len(made) == 2:
            target = names[made.index(call)] if {*map(facts.callee, made)} == {EVENT} else None
        case ast.Assign([name], made) if made is call:
            target = name
        case _:
            return None
    if isinstance(target, ast.Attribute):
        return target if len(facts.stores_of(target.attr)) == 1 else None
    is_alone = (
        isinstance(target, ast.Name) and len(facts.scope(call).owner(target.id).bindings[target.id]) == 1
    )
    return target if is_alone else None


def _owns(read: ast.expr, made: ast.Call, facts: Facts) -> bool:
    """Whether an assignment there would change the variable that holds the event."""
    return bool(dotted(read)) and (isinstance(read, ast.Attribute) or facts.scope(read) is facts.scope(made))
