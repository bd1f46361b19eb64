"""Draws report.png: migrates a copy of the demo project, and shows the top of its report in Chromium."""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from browser import CHROMIUM, open_tab  # noqa: E402


def main(target: Path) -> None:
    if not CHROMIUM:
        sys.exit(f"{target.name} needs Chromium or Chrome on PATH")
    with tempfile.TemporaryDirectory() as folder, open_tab() as tab:
        page = Path(folder, "report.html")
        copy = shutil.copytree(ROOT / "fixtures/demo", Path(folder, "demo"))
        command = [
            sys.executable,
            "-m",
            "torchmod_cli",
            "apply",
            "--verify",
            "--cuda=emulated",
            "--report",
            page,
        ]
        subprocess.run(command, cwd=copy, env=os.environ | {"XDG_STATE_HOME": folder}, check=True)
        tab.open(page, width=1100, height=1060)
        target.write_bytes(base64.b64decode(tab.call("Page.captureScreenshot")["data"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs/report.png")
