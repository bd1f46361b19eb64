"""Compares torchmod with TorchFix and with a bare `ast.parse` of the same files, and times its start.

python benchmarks/speed.py WHEEL... [--torchfix EXECUTABLE]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measuring import TORCHMOD, best_of, machine, measure, unpack, verdict

_PARSE = """
import ast, pathlib, warnings
warnings.simplefilter("ignore")
for path in pathlib.Path().rglob("*.py"):
    try:
        ast.parse(path.read_bytes())
    except SyntaxError:
        pass
"""
_SMALL = "import torch\nfrom torch.autograd import Variable\n\nx = Variable(torch.zeros(3)).cuda()\n"


def compare(folder: Path, torchfix: Path | None) -> None:
    commands = {
        "ast.parse": [sys.executable, "-c", _PARSE],
        "torchmod check": [TORCHMOD, "check"],
        "torchmod check --jobs 1": [TORCHMOD, "check", "--jobs", "1"],
        "torchmod apply --dry-run": [TORCHMOD, "apply", "--dry-run"],
        "torchmod apply --dry-run -j 1": [TORCHMOD, "apply", "--dry-run", "--jobs", "1"],
    }
    costs = dict(zip(commands, best_of(3, list(commands.values()), folder), strict=True))
    if torchfix:
        costs["torchfix --select=ALL"] = measure([torchfix.absolute(), "--select=ALL", "."], folder)
    print(f"{'':<32}{'CPU s':>8}{'wall s':>8}{'MB':>6}")
    for name, cost in costs.items():
        print(f"{name:<32}{cost.cpu:>8.2f}{cost.wall:>8.2f}{cost.megabytes:>6.0f}")
    print()
    check, apply = costs["torchmod check"].cpu, costs["torchmod apply --dry-run"].cpu
    verdict("check / ast.parse", check / costs["ast.parse"].cpu, most=6)
    if torchfix:
        verdict("TorchFix / check", costs["torchfix --select=ALL"].cpu / check, least=30)
        verdict("TorchFix / apply --dry-run", costs["torchfix --select=ALL"].cpu / apply, least=20)


def start(folder: Path) -> None:
    (folder / "small.py").write_text(_SMALL)
    bare, check = best_of(15, [[sys.executable, "-c", "pass"], [TORCHMOD, "check", "small.py"]], folder)
    verdict(f"one small file ({check.wall:.2f} s) / python -c pass", check.wall / bare.wall, most=30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--torchfix", type=Path, help="from an environment of its own")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as empty:
        print(f"{unpack(options.wheels, Path(corpus)):,} lines, on {machine()}\n", flush=True)
        compare(Path(corpus), options.torchfix)
        start(Path(empty))


if __name__ == "__main__":
    main()
