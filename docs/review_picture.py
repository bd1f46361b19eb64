"""Draws review.svg: runs `torchmod apply -i` on the demo project in a terminal, and saves two questions."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

DOCS = Path(__file__).parent
COLUMNS = 108
# Rich's own template loads a font from the web, which a README cannot.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" width="{width}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
.{unique_id}-title {{ font: bold 18px "DejaVu Sans", sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def record(keys: str) -> str:
    """What the terminal shows when these keys are typed. A dry run leaves the demo as it is."""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": str(COLUMNS), "NO_COLOR": ""}
    with subprocess.Popen(
        [sys.executable, "-m", "torchmod_cli", "apply", "-i", "--dry-run"],
        cwd=DOCS.parent / "fixtures/demo",
        env=environment,
        stdin=terminal,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    ):
        os.close(terminal)
        shown, pressed = b"", 0
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
                if shown.count(b"]? ") > pressed:
                    os.write(screen, (keys[pressed : pressed + 1] or "q").encode())
                    pressed += 1
    # On a slow machine a progress bar comes first. It hides the cursor, shows it again, and erases itself.
    shown = re.sub(rb"(?s)\x1b\[\?25l.*\x1b\[\?25h.*?\x1b\[2K", b"", shown)
    return shown.decode().replace("\r\n", "\n")


def main(target: Path) -> None:
    shown = record("y")
    # Up to the second prompt, before it is answered.
    questions = shown[: shown.rindex("]? ") + len("]? ")].strip("\n")
    with open(os.devnull, "w") as nowhere:
        console = Console(record=True, width=COLUMNS, file=nowhere)
        console.print(Text.from_ansi(questions), soft_wrap=True)
    console.save_svg(
        str(target), title="torchmod apply -i", theme=MONOKAI, code_format=TEMPLATE, unique_id="review"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DOCS / "review.svg")
