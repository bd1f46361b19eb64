"""How much of the interpreter's time an analysis that starts from the findings could save at best.

    python benchmarks/skippable.py WHEEL...

It notes each scope's own time. A scope *depends* on those that wrote the cells of the heap that it read. No
real analysis knows beforehand where the findings are, so it would need more than the shares that are printed.
"""

import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

from measuring import unpack

import torchmod
from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.domain.heap import Heap
from torchmod.analysis.graphs.search import reached_from
from torchmod.engine.python import run_rules

execute, write, diagnose = Heap._execute, Heap.write, run_rules._diagnose_all
seconds, writers, inner, totals = Counter(), defaultdict(set), [0.0], Counter()


def timed(heap, scope):
    started = time.process_time()
    inner.append(0.0)
    execute(heap, scope)
    spent = time.process_time() - started
    seconds[scope] += spent - inner.pop()
    inner[-1] += spent


def noted(heap, cell, value):
    if heap.reader and value:
        writers[cell].add(heap.reader.scope)
    write(heap, cell, value)


def tallied(facts):
    found = diagnose(facts)
    following = defaultdict(set, writers)
    for cell, slot in facts._heap._slots.items():
        for reader in slot.readers:
            following[reader.scope].add(cell)
    with_torch = (
        node
        for node, held in facts.evidence.values.items()
        if held.tensor or any(atom.name.startswith("torch") for atom in held.each(Foreign))
    )
    starts = {"have a finding": (each.fault.node for each in found), "touch a tensor or torch": with_torch}
    totals[""] += seconds.total()
    for name, nodes in starts.items():
        scopes = set(map(facts.scope, nodes))
        totals[f"scopes that {name}"] += sum(seconds[scope] for scope in scopes)
        needed = reached_from(scopes, following.__getitem__)
        totals[f"scopes that {name}, and what they depend on"] += sum(seconds[scope] for scope in needed)
    seconds.clear()
    writers.clear()
    return found


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(Heap, _execute=timed, write=noted),
        patch.object(run_rules, "_diagnose_all", tallied),
    ):
        unpack([Path(wheel) for wheel in sys.argv[1:]], Path(folder))
        if failed := [error for error in torchmod.check_paths(folder).errors if "analys" in error.message]:
            sys.exit(f"{failed[0].path}: {failed[0].message}")
    whole = totals.pop("")
    for name, spent in totals.items():
        print(f"{name:<64}{spent / whole:>6.0%}")


if __name__ == "__main__":
    main()
