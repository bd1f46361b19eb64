"""A command of `--run`, and the switches with which it asks for CUDA."""

import re
import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchmod.errors import FileError, TorchmodError
from torchmod.runtime.protocol import Task
from torchmod.runtime.switches import is_cuda_switch
from torchmod.sources.reading import read_source
from torchmod.sources.source import Source
from .scratch_copy import project_of

FIXTURES_FILE = "torchmod_fixtures.py"
_EXAMPLE = 'as in "train.py --epochs 1"'
_SWITCH_VALUE = re.compile(r"[\d,]+|true|yes|on", re.IGNORECASE)
_CUDA_DEVICE = re.compile(r"(^|(?<==))cuda(:\d+)?$")


@dataclass(frozen=True)
class FixtureSpec:
    """Anything that is run as a fixture."""

    name: str
    path: Path
    args: tuple[str, ...]
    cpu_args: tuple[str, ...]
    """The arguments for a machine with no GPU."""
    task: Task = "script"
    notes: tuple[str, ...] = ()
    notebook: Source | None = field(default=None, compare=False)


def parse_script(command: str, root: Path) -> FixtureSpec:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise TorchmodError(f"cannot read the command {command!r}: {str(error).lower()}") from None
    if words[1:] and re.fullmatch(r"python[\d.]*", words[0]):
        del words[0]
    if not words:
        raise TorchmodError(f"a command must name a script, {_EXAMPLE}")
    path = root / words[0]
    if path.suffix == ".sh" or (not path.is_file() and not words[0].endswith((".py", ".ipynb"))):
        raise TorchmodError(f"{words[0]}: a command must start with a Python file in {root}, {_EXAMPLE}")
    if not path.is_file():
        raise TorchmodError(f"{words[0]}: no such script in {root}")
    if not path.resolve().is_relative_to(project_of(root)):
        raise TorchmodError(f"{words[0]}: the script lies outside {project_of(root)}")
    script = FixtureSpec(command, path.resolve(), tuple(words[1:]), tuple(words[1:]))
    if path.suffix != ".ipynb":
        return script
    notebook = read_source(script.path)
    if isinstance(notebook, FileError):
        raise TorchmodError(f"{words[0]}: {notebook.message}")
    note = f"{command} was run from its first cell to its last, without its magics and shell commands."
    return replace(script, notebook=notebook, notes=(note,))


def without_cuda(args: tuple[str, ...]) -> tuple[str, ...]:
    """Leaves out `--cuda`, `--use-gpu true` and `--gpu 0`, and turns `--device cuda` into `--device cpu`."""
    kept = []
    after_switch = False
    for argument in args:
        is_switch = is_cuda_switch(argument.partition("=")[0])
        if not is_switch and not (after_switch and _SWITCH_VALUE.fullmatch(argument)):
            kept.append(_CUDA_DEVICE.sub("cpu", argument))
            after_switch = False
        elif is_switch:
            after_switch = "=" not in argument
    return tuple(kept)
