"""Checks a repository of about a million lines, made of copies of real packages, then single files in it.

python benchmarks/large.py WHEEL...
"""

import shutil
import sys
import tempfile
from pathlib import Path

from measuring import TORCHMOD, measure, unpack, verdict

_LINES = 1_000_000
_SAMPLES = 8


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / ".git").mkdir()
        lines = unpack([Path(argument) for argument in sys.argv[1:]], root / "copy0")
        copies = max(round(_LINES / lines), 1)
        for number in range(1, copies):
            shutil.copytree(root / "copy0", root / f"copy{number}")
        whole = measure([TORCHMOD, "check"], root)
        print(f"{lines * copies:,} lines: {whole.cpu:.0f} CPU s, {whole.wall:.0f} s")
        verdict("peak memory, MB", whole.megabytes, most=1000)
        users = [path for path in sorted((root / "copy0").rglob("*.py")) if b"torch" in path.read_bytes()]
        # Most of a package imports its `__init__.py`, which is therefore no leaf.
        leaves = [path for path in users[:: len(users) // _SAMPLES] if path.name != "__init__.py"]
        slowest = max(measure([TORCHMOD, "check", path], root).cpu for path in leaves)
        verdict(f"whole / the slowest of a few files ({slowest:.1f} s)", whole.cpu / slowest, least=10)


if __name__ == "__main__":
    main()
