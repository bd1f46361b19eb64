"""Migrates every case for any accelerator, and runs it on the CPU, emulated CUDA and emulated MPS.

    python benchmarks/accelerator.py [NAME ...]

A program passes if it prints its expected text on all three, or has a finding that says why not. With
`--all`, the programs of fixtures/devices that the default target mends are run too.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torchmod

ROOT = Path(__file__).parents[1]
DEVICES = ("cpu", "emulated", "emulated-mps")


def run(server: "subprocess.Popen[str]", folder: Path, device: str) -> str:
    """What main.py prints, or the last line of its error."""
    assert server.stdin and server.stdout
    print(json.dumps([str(folder), device]), file=server.stdin, flush=True)
    status, output, errors = json.loads(server.stdout.readline())
    return str(errors.strip().splitlines()[-1] if status else output)


def outcome(server: "subprocess.Popen[str]", program: Path, expected: str) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(program, Path(scratch, "program")))
        torchmod.write_patch(torchmod.plan_patch(folder, target="accelerator"))
        if torchmod.plan_patch(folder, target="accelerator").changed:
            return "FAILED", "a second apply changes it"
        findings = torchmod.check_paths(folder, target="accelerator").findings
        wrong = {device: text for device in DEVICES if (text := run(server, folder, device)) != expected}
    left = ", ".join(sorted({finding.rule for finding in findings}))
    if not wrong:
        return ("runs, with a finding", left) if findings else ("runs", "")
    return "reported" if findings else "FAILED", f"{left} {wrong}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    programs = {case / "before": case / "expected.txt" for case in sorted(ROOT.glob("fixtures/cases/*"))}
    for about in sorted(ROOT.glob("fixtures/devices/*/about.txt")) if options.all else ():
        if about.read_text().split()[1] in ("fix", "keep"):
            programs |= {text.parent: text for text in sorted(about.parent.glob("*/expected.txt"))}
    counts = Counter[str]()
    command = [sys.executable, str(ROOT / "tests" / "script_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for program, expected in programs.items():
            name = str(expected.parent.relative_to(ROOT / "fixtures"))
            if not options.names or any(wanted in name for wanted in options.names):
                verdict, detail = outcome(server, program, expected.read_text())
                counts[verdict] += 1
                print(f"{name:60} {verdict}  {detail}".rstrip(), flush=True)
    print(", ".join(f"{verdict}: {count}" for verdict, count in counts.most_common()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
