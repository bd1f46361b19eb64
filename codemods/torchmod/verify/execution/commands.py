"""Reads what `--run` was given, and says what is wrong with it before anything is run."""

import os
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

from torchmod.errors import FileError, TorchmodError
from torchmod.runtime.invocation import read_invocation, shell
from torchmod.sources.notebooks.exports import Export
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.reading import read_source
from .fixture_specs import FixtureSpec, Script, ShellCommand
from .scratch_copy import project_of

SHORT = "short:"
"""Before a command, it asks for cut loops and stand-ins."""

_EXAMPLE = 'as in "train.py --epochs 1", "python -m pkg.train", "bash train.sh" or "pytest tests"'
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_WORD = rf"""(?:\$\([^()]*\)|[<>]&|&>|[^\s'"\\;&|()]|{_QUOTED})+"""
_TOKEN = re.compile(rf"(?P<word>{_WORD})|[;&|()\n]", re.DOTALL)
_IS_UNKNOWN = re.compile("[$`~*?<>]")
"""In a word whose meaning only the shell can tell."""
_EXPANDS = re.compile(r"[$`]")
_FOR_THE_SHELL = re.compile(r"[;&|<>*\n]|(^|\s)[~#]")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PYTHON = re.compile(r"python[\d.]*")
_STARTS_PYTHON = re.compile(rb"""sys\.executable|["' ]python[\d.]*["' ]""")
_STARTS_PROGRAMS = re.compile(rb"subprocess|os\.(system|popen)")
_INTERPRETERS = {".py": "python", ".sh": "bash"}


def parse_command(command: str, root: Path, python: str) -> FixtureSpec:
    if command.startswith(SHORT):
        return replace(_parse(command.removeprefix(SHORT).strip(), root, python), choices="{}")
    return _parse(command, root, python)


def _parse(command: str, root: Path, python: str) -> FixtureSpec:
    """A Python file or a notebook with plain arguments is a `Script`. All else goes to the shell."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise TorchmodError(f"cannot read the command {command!r}: {str(error).lower()}") from None
    if not words:
        raise TorchmodError(f"a command must name a script, {_EXAMPLE}")
    names_python = bool(words[1:] and _PYTHON.fullmatch(words[0]))
    name, *args = words[names_python:]
    if _is_python_file(root / name, names_python) and not _needs_shell(command):
        return _script(command, _existing(name, root, root), root, tuple(args))
    text = _with_interpreters(command)
    checked = subprocess.run([shell(), "-n", "-c", text], capture_output=True, text=True, errors="replace")
    if checked.returncode:
        reason = checked.stderr.partition("\n")[0].rpartition(": ")[2]
        raise TorchmodError(f"cannot read the command {command!r}: {reason}")
    return ShellCommand(command, _first_program(text, root, python) or root, text)


def _is_python_file(path: Path, names_python: bool) -> bool:
    if path.suffix.lower() in (".py", ".pyw", ".ipynb") and not _ASSIGNMENT.match(path.name):
        return True
    if path.suffix == ".sh" or not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        first = file.readline(200)
    return names_python or (b"python" in first if first.startswith(b"#!") else not os.access(path, os.X_OK))


def _needs_shell(command: str) -> bool:
    expanded = re.sub(_QUOTED, lambda found: found[0] if found[0].startswith('"') else "_", command)
    unquoted = re.sub(_QUOTED, "_", command).strip()
    return bool(_EXPANDS.search(expanded) or _FOR_THE_SHELL.search(unquoted) or _ASSIGNMENT.match(unquoted))


def _script(command: str, path: Path, root: Path, args: tuple[str, ...]) -> FixtureSpec:
    if path.suffix.lower() != ".ipynb":
        file = os.path.relpath(path, root)
        if isinstance(export := read_source(path), Export):
            note = f"{file} was run without its `!` and `%` lines, which only IPython can run."
            return Script(command, path, file, args, notebook=export, notes=(note,))
        if _starts_python(path):
            return ShellCommand(command, path, shlex.join(["python", file, *args]))
        return Script(command, path, file, args)
    notebook = read_source(path)
    if isinstance(notebook, FileError):
        raise TorchmodError(f"{path.name}: {notebook.message}")
    note = f"{command} was run from its first cell to its last, without its magics and shell commands."
    if isinstance(notebook, Notebook) and notebook.broken:
        cells = ", ".join(f"cell {error.cell}" for error in notebook.broken)
        note += f" What is not valid Python was left out too, and may stop it in Jupyter: {cells}."
    return Script(command, path, path.name, args, notebook=notebook, notes=(note,))


def _starts_python(path: Path) -> bool:
    """Only under the shell are those Pythons followed. A wrong yes costs no more than a few forks."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise TorchmodError(f"{path}: {error.strerror}") from None
    return bool(_STARTS_PROGRAMS.search(source) and _STARTS_PYTHON.search(source))


def _simple_commands(text: str) -> list[list[re.Match[str]]]:
    """The words of each part of `cd sub && A=1 python train.py`, without the assignments before them."""
    commands: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(text):
        is_prefix = _ASSIGNMENT.match(token[0]) or token[0] in ("\\\n", "do", "then", "else", "time")
        if not token["word"] and token[0] != ")":
            commands.append([])
        elif commands[-1] or not is_prefix:
            commands[-1].append(token)
    return list(filter(None, commands))


def _with_interpreters(text: str) -> str:
    """`cd sub && train.py` needs no `python`, as `train.py` needs none. Any version means `--python`."""
    for first, *_ in reversed(_simple_commands(text)):
        word, (start, end) = first[0], first.span()
        if interpreter := _INTERPRETERS.get(os.path.splitext(word.strip("'\""))[1]):
            text = f"{text[:start]}{interpreter} {text[start:]}"
        elif _PYTHON.fullmatch(word):
            text = f"{text[:start]}python{text[end:]}"
    return text


def _first_program(text: str, root: Path, python: str) -> Path | None:
    """Checks the command up to its first program, which may make what the rest needs. Gives its file."""
    folder = root
    for tokens in _simple_commands(text):
        if any(_IS_UNKNOWN.search(token[0]) for token in tokens[:2]):
            break
        name, *args = shlex.split(" ".join(token[0] for token in tokens if token["word"]) or ":")
        if name == "cd" and len(args) == 1:
            if not os.path.isdir(folder / args[0]):
                raise TorchmodError(f"{args[0]}: no such folder in {folder}")
            folder /= args[0]
            continue
        if (args[0] if name == "python" and args else name).endswith(".ipynb"):
            raise TorchmodError('a notebook is run by its name alone, as in --run "sub/train.ipynb"')
        if name == "python":
            return _python_file(args, folder, root)
        if name in ("bash", "sh") and args and not args[0].startswith("-"):
            return _existing(args[0], folder, root)
        if name != "torchrun" and "PATH=" not in text.replace("PYTHONPATH=", ""):
            _check_program(name, folder, python)
        break
    return None


def _python_file(args: list[str], folder: Path, root: Path) -> Path | None:
    try:
        invocation = read_invocation(args)
    except ValueError as error:
        raise TorchmodError(f"python: {error}; a command must run a program, {_EXAMPLE}") from None
    if not args or (invocation.kind == "stdin" and args == invocation.flags):
        raise TorchmodError(f"a command must name a script, {_EXAMPLE}")
    if invocation.kind == "module":
        stem = folder.joinpath(*invocation.program.split("."))
        return next((p.resolve() for p in (Path(f"{stem}.py"), stem / "__main__.py") if p.is_file()), None)
    is_known = not _IS_UNKNOWN.search(invocation.program) and not os.path.isdir(folder / invocation.program)
    return _existing(invocation.program, folder, root) if invocation.kind == "file" and is_known else None


def _check_program(name: str, folder: Path, python: str) -> None:
    path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", os.defpath)])
    words = [shell(), "-c", f"command -v -- {shlex.quote(name)}"]
    if subprocess.run(words, cwd=folder, env={"PATH": path}, capture_output=True).returncode:
        if os.path.isfile(folder / name):
            raise TorchmodError(f"{name}: not a program that can be run; name its interpreter before it")
        raise TorchmodError(f"{name}: no such program or script in {folder}; give a command {_EXAMPLE}")


def _existing(name: str, folder: Path, root: Path) -> Path:
    if not os.path.isfile(folder / name):
        raise TorchmodError(f"{name}: no such script in {folder}")
    if not (path := (folder / name).resolve()).is_relative_to(project_of(root)):
        raise TorchmodError(f"{name}: the script lies outside {project_of(root)}")
    return path
