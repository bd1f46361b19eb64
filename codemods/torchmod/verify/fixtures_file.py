"""The fixtures that the user wrote: each public function of one file returns a model and its inputs."""

import ast
from pathlib import Path

from ..errors import FileError, TorchmodError
from ..sources.reading import read_source
from .call_sites import last_name
from .scripts import FIXTURES_FILE, Script


def written_fixtures(root: Path) -> tuple[list[Script], set[str]]:
    """The fixtures, and the names that the file calls."""
    path = root / FIXTURES_FILE
    if not path.exists():
        return [], set()
    source = read_source(path)
    if isinstance(source, FileError):
        raise TorchmodError(f"{FIXTURES_FILE}{f':{source.line}' if source.line else ''}: {source.message}")
    scripts: dict[str, Script] = {}
    for node in source.tree.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            where = f"{FIXTURES_FILE}:{node.lineno}"
            if ast.unparse(node.args).partition(":")[0] not in ("", "device") or len(node.args.args) > 1:
                advice = "start the name of a helper with an underscore"
                raise TorchmodError(f"{where}: a fixture takes `device` or nothing; {advice}")
            if node.name in scripts:
                raise TorchmodError(f"{where}: there are two fixtures called {node.name}")
            name = (node.name,)
            scripts[node.name] = Script(f"{FIXTURES_FILE}::{node.name}", path, name, name, "fixture")
    called = {last_name(node.func) for node in ast.walk(source.tree) if isinstance(node, ast.Call)}
    return list(scripts.values()), called
