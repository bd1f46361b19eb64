"""Plants wrong rewrites in the migrations of fixtures/cases, and counts those that verification catches.

    python benchmarks/planted.py [--each N] [--seed N]

Whether a plant changes behaviour is decided without the verifier: the program is run as it is, on the CPU
and on emulated CUDA. It must crash or print other than it should, and not merely undo the fix. Exits with 1
if under 98% are caught and rightly blamed, or if a correct migration fails.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tampering import KINDS, Change, changes, idle_patch, tampered

import torchmod
from torchmod.sources.reading import read_source
from torchmod.verify.execution.probe_sites import code_of

REPOSITORY = Path(__file__).parents[1]
CASES = sorted((REPOSITORY / "fixtures/cases").iterdir())
# A made-up method on something that is no tensor is a slip of the planting, and too easy to catch.
_SLIPS = ("AttributeError", "SyntaxError")

Behaviour = Callable[[torchmod.Patch, Path], list[str]]


@dataclass(frozen=True)
class Plant:
    case: Path
    root: Path
    right: torchmod.Patch
    victim: torchmod.Rewrite
    change: Change

    @property
    def wrong(self) -> torchmod.Patch:
        return tampered(self.right, self.victim, self.change)

    def __str__(self) -> str:
        return f"{self.case.name}:{self.victim.finding.line}: {code_of(self.victim, self.wrong)[1]}"


def plants(cases: Sequence[Path], scratch: Path) -> dict[str, list[Plant]]:
    found = defaultdict(list)
    for case in cases:
        root, migrated = case / "before", scratch / case.name
        patch = torchmod.plan_patch(root)
        write(patch, root, migrated)
        for folder, right in ((root, patch), (migrated, idle_patch(read_source(migrated / "main.py")))):
            for victim in right.rewrites:
                for kind, change in changes(right, victim):
                    if folder is root or kind in ("lost registration", "lost detach", "size for data"):
                        found[kind].append(Plant(case, folder, right, victim, change))
    return found


def write(patch: torchmod.Patch, root: Path, target: Path) -> None:
    shutil.copytree(root, target, dirs_exist_ok=True)
    for file in patch.files:
        (target / file.source.path.relative_to(root)).write_text(file.text, encoding="utf-8")


@contextmanager
def plain_runs() -> Iterator[Behaviour]:
    command = [sys.executable, str(REPOSITORY / "tests/script_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def run(folder: str, device: str) -> str:
            print(json.dumps([folder, device]), file=server.stdin, flush=True)
            status, output, errors = json.loads(server.stdout.readline())
            kinds = [line.partition(":")[0] for line in errors.splitlines() if "Error: " in line]
            return f"{output}crash: {kinds[-1:]}" if status else output

        def behaviour(patch: torchmod.Patch, root: Path) -> list[str]:
            with tempfile.TemporaryDirectory() as folder:
                write(patch, root, Path(folder))
                return [run(folder, device) for device in ("cpu", "emulated")]

        yield behaviour


def changes_behaviour(plant: Plant, behaviour: Behaviour) -> bool:
    seen = behaviour(plant.wrong, plant.root)
    if seen == [(plant.case / "expected.txt").read_text()] * 2 or any(slip in seen[1] for slip in _SLIPS):
        return False
    undone = tampered(plant.right, plant.victim, lambda _: code_of(plant.victim, plant.right)[0])
    return seen != behaviour(undone, plant.root)


def verify(patch: torchmod.Patch, root: Path, command: str = "main.py") -> torchmod.Verification:
    return torchmod.verify_patch(patch, root, run=[command], cuda="emulated", timeout=60)


def judge(plant: Plant) -> str:
    """Rightly blamed means that the victim's group failed, and no other."""
    result = verify(plant.wrong, plant.root)
    failed = {rewrite.group for rewrite, verdict in result.verdicts.items() if verdict == "failed"}
    if failed == {plant.victim.group} and not result.passed:
        return "blamed"
    return "missed" if result.passed else "misplaced" if failed else "unblamed"


def trials(cases: Sequence[Path], each: int, seed: int) -> Iterator[tuple[str, Plant, str]]:
    """Up to `each` plants of every kind, with what verification made of them."""
    with tempfile.TemporaryDirectory() as scratch, plain_runs() as behaviour:
        for kind, candidates in plants(cases, Path(scratch).resolve()).items():
            random.Random(seed).shuffle(candidates)
            real = (plant for plant in candidates if changes_behaviour(plant, behaviour))
            for _, plant in zip(range(each), real, strict=False):
                yield kind, plant, judge(plant)


def false_alarms() -> Iterator[str]:
    programs = [(case / "before", "main.py") for case in CASES]
    for root, command in (*programs, (REPOSITORY / "fixtures/demo", "train.py --epochs 1")):
        result = verify(torchmod.plan_patch(root), root, command)
        if result.evidence or any(fixture.status == "failed" for fixture in result.fixtures):
            yield f"{root.relative_to(REPOSITORY)}: {result.fixtures[0].reason}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=30, help="the most plants of one kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in (*KINDS, "total")}
    for kind, plant, outcome in trials(CASES, options.each, options.seed):
        counts[kind][outcome] += 1
        counts["total"][outcome] += 1
        if outcome != "blamed":
            print(f"{outcome}: {plant}", flush=True)
    print(f"{'kind':<20}{'planted':>9}{'caught':>9}{'blamed':>9}")
    for kind, count in counts.items():
        print(
            f"{kind:<20}{count.total():>9}{count.total() - count['missed']:>9}{count['blamed']:>9}",
            flush=True,
        )
    alarms = list(false_alarms())
    print(*alarms, f"{len(alarms)} of {len(CASES) + 1} correct migrations fail", sep="\n")
    return bool(alarms) or counts["total"]["blamed"] < 0.98 * counts["total"].total()


if __name__ == "__main__":
    sys.exit(main())
