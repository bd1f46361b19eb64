"""The classes that may be `nn.Module`s, and how to import them. A run decides which really are."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..analysis.project import Project
from ..analysis.scopes import File
from .call_sites import last_name


@dataclass(frozen=True)
class ModelClass:
    file: File
    node: ast.ClassDef
    module: str
    folders: tuple[Path, ...]
    """What must be on `sys.path`, starting with the folder from which `module` is named."""


def model_classes(project: Project) -> list[ModelClass]:
    classes = [(file, node) for file in project.files.values() for node in file.all(ast.ClassDef)]
    classes = [(file, node) for file, node in classes if file.scope_of[node] is file.scope]
    aliases = {
        (file, alias.asname): alias.name for file in project.files.values() for alias in file.all(ast.alias)
    }
    names = {"Module", "Sequential"}
    found: dict[ast.ClassDef, File] = {}
    while new := {
        node: file
        for file, node in classes
        if node not in found
        and (_looks_like_one(node) or names & {aliases.get((file, b), b) for b in map(last_name, node.bases)})
    }:
        found |= new
        names |= {node.name for node in new}
    given = {file for file in project.given if file.path.suffix == ".py"}
    # Of two classes with one name, an import gives the later.
    last = {(file, node.name): node for node, file in sorted(found.items(), key=lambda item: item[0].lineno)}
    ordered = sorted(last.items(), key=lambda item: (item[0][0].path, item[1].lineno))
    return [
        ModelClass(file, node, *_import_of(file, project)) for (file, _), node in ordered if file in given
    ]


def _looks_like_one(node: ast.ClassDef) -> bool:
    """Its base may be a layer or a library's own kind of module, but an autograd function is none."""
    has_forward = any(isinstance(each, ast.FunctionDef) and each.name == "forward" for each in node.body)
    bases = [base for base in node.bases if last_name(base) not in ("object", "Function", "InplaceFunction")]
    return any(has_forward or ".nn." in f".{ast.unparse(base)}" for base in bases)


def _import_of(file: File, project: Project) -> tuple[str, tuple[Path, ...]]:
    levels = max((node.level for node in file.all(ast.ImportFrom)), default=0)
    top = file.path.parent
    while top != top.parent and (levels > 0 or (top / "__init__.py").is_file()):
        top, levels = top.parent, levels - 1
    path = file.path.parent if file.path.name == "__init__.py" else file.path.with_suffix("")
    modules = filter(None, (project.locate(file, name.partition(".")[0]) for name in _absolute_imports(file)))
    folders = dict.fromkeys([top, *(module.parent for module in modules)])
    return ".".join(path.relative_to(top).parts), tuple(folders)


def _absolute_imports(file: File) -> Iterator[str]:
    yield from (alias.name for node in file.all(ast.Import) for alias in node.names)
    yield from (node.module for node in file.all(ast.ImportFrom) if node.module and not node.level)
