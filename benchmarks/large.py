"""Checks one very large package, then single files in it, with this torchmod and with an earlier one.

    python benchmarks/large.py WHEEL [--against COMMIT]

The commit is taken from this repository, and defaults to version 0.1.0.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import TORCHMOD, measure, unpack, verdict

_SAMPLES = 8


def earlier(commit: str, folder: Path) -> list[str]:
    """The command that runs that commit's torchmod."""
    archive = subprocess.run(
        ["git", "archive", commit, "codemods", "cli"],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        check=True,
    )
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder}/codemods:{folder}/cli", sys.executable, "-m", "torchmod_cli"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--against", default="e793998", metavar="COMMIT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as checkout:
        root, commands = Path(scratch), ([TORCHMOD], earlier(options.against, Path(checkout)))
        (root / ".git").mkdir()
        print(f"{unpack([options.wheel], root):,} lines", flush=True)
        now, then = (measure([*command, "check"], root) for command in commands)
        verdict(
            f"{options.against} ({then.cpu:.0f} s) / check ({now.cpu:.0f} s)", then.cpu / now.cpu, least=3
        )
        verdict(f"peak memory, MB ({options.against}: {then.megabytes:.0f})", now.megabytes, most=1500)
        users = [path for path in sorted(root.rglob("*.py")) if b"torch" in path.read_bytes()]
        # Most of a package imports its `__init__.py`, which is therefore no leaf.
        leaves = [path for path in users[:: len(users) // _SAMPLES] if path.name != "__init__.py"]
        times = [[measure([*command, "check", path], root).cpu for command in commands] for path in leaves]
        ours, theirs = map(max, zip(*times, strict=True))
        verdict(
            f"slowest of {len(leaves)} files, then ({theirs:.1f} s) / now ({ours:.1f} s)",
            theirs / ours,
            least=5,
        )


if __name__ == "__main__":
    main()
