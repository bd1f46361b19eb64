"""Lets the user change a text in their own editor."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from torchmod import TorchmodError

_GO_TO_LINE = ("vi", "vim", "nvim", "nano", "pico", "emacs", "emacsclient", "micro", "kak", "joe", "gedit")
"""These take `+LINE`. Another would open a file of that name."""


def edit(data: bytes, name: str, line: int) -> bytes:
    """Raises `TorchmodError` if the editor does not start or fails, as after `:cq` in vim."""
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    editor = editor or ("notepad" if sys.platform == "win32" else "vi")
    with tempfile.TemporaryDirectory(prefix="torchmod-edit-") as folder:
        file = Path(folder, name)
        file.write_bytes(data)
        # Piped answers are not for the editor, and stdout may be the file that gets a patch.
        stdin = None if sys.stdin.isatty() else subprocess.DEVNULL
        # Ctrl-C is the editor's. It must not end the review, with all its answers.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            command = shlex.split(editor, posix=os.name == "posix")
            command += [f"+{line}"] if Path(command[0]).stem in _GO_TO_LINE else []
            if code := subprocess.run([*command, file], stdin=stdin, stdout=sys.stderr).returncode:
                raise TorchmodError(f"{editor} exited with {code}, so the edit is dropped")
            return file.read_bytes()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise TorchmodError(f"cannot edit with {editor}: {reason}; set EDITOR to your editor") from None
        finally:
            signal.signal(signal.SIGINT, handler)
