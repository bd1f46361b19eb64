"""The `--run` command that is likeliest to reach the rewrites which no run has reached."""

import ast
import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from torchmod.analysis.program.project import Project
from torchmod.analysis.program.scopes import File, last_name
from torchmod.rewrite.patch import Rewrite
from torchmod.runtime.switches import is_cuda_switch
from torchmod.verify.execution.fixture_specs import FIXTURES_FILE, FixtureSpec
from torchmod.verify.execution.runs import Runner
from torchmod.verify.fixtures.call_sites import options_of

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class NextRun:
    command: str
    synthetic_data: bool
    reach: int
    """How many of the rewrites lie in code that it names."""


def next_run(
    project: Project, runner: Runner, missed: Collection[Rewrite], tried: Collection[FixtureSpec]
) -> NextRun | None:
    """A script that has been run is proposed again only with something that it lacked."""
    lines = defaultdict(list)
    for rewrite in missed:
        lines[rewrite.finding.path].append(rewrite.span.line)
    mentions = cache(_mentions)
    best = None
    for script in project.given:
        if not _is_script(script) or not script.path.is_relative_to(runner.root):
            continue
        files = _imported(project, script)
        if lines.keys().isdisjoint(file.path for file in files):
            continue
        parts = [(file, node) for file in files for node in file.source.tree.body]
        reached = [(f, node) for f, node in parts if not isinstance(node, _DEFINITIONS)]
        reached = [(f, node) for f, node in reached if f is script or not _is_main_guard(node)]
        names: set[str] = set()
        while new := {name for _, node in reached for name in mentions(node)} - names:
            names |= new
            reached += [(f, node) for f, node in parts if isinstance(node, _DEFINITIONS) and node.name in new]
        reach = sum(
            node.lineno <= line <= (node.end_lineno or 0) for f, node in reached for line in lines[f.path]
        )
        arguments = list(_arguments(files, script))
        wants_data = any(map(uses_torchvision_data, files))
        switches = set(filter(is_cuda_switch, arguments))
        was_run = any(old.path == script.path.resolve() and switches <= set(old.command()) for old in tried)
        lacked_data = wants_data and not runner.synthetic_data
        if reach > (best.reach if best else 0) and (not was_run or lacked_data):
            command = shlex.join([os.path.relpath(script.path, runner.root), *arguments])
            best = NextRun(command, wants_data, reach)
    return best


def uses_torchvision_data(file: File) -> bool:
    imported = [f"{node.module}.{alias.name}" for node in file.all(ast.ImportFrom) for alias in node.names]
    return "torchvision.datasets" in file.source.text or "torchvision.datasets" in imported


def _is_script(file: File) -> bool:
    """It has a `__main__` block, or at its top it loops, parses arguments or calls a function."""
    if file.path.name in (FIXTURES_FILE, "__init__.py", "setup.py"):
        return False
    if any(node.level for node in file.all(ast.ImportFrom)):
        return False
    return any(
        _is_main_guard(node)
        or isinstance(node, ast.For | ast.While | ast.With)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        or (isinstance(node, ast.Assign) and "parse_args" in _mentions(node))
        for node in file.source.tree.body
    )


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in _mentions(node.test)


def _mentions(node: ast.AST) -> frozenset[str]:
    return frozenset(last_name(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))


def _imported(project: Project, script: File) -> list[File]:
    files = [script]
    for file in files:
        files += [other for other in dict.fromkeys(project.imported_by(file)) if other not in files]
    return files


def _arguments(files: Sequence[File], script: File) -> Iterator[str]:
    """The switch that turns CUDA on, and a name in capitals for each value that the script demands."""
    options = list(options_of(script)) or [option for file in files for option in options_of(file)]
    for option in {option.attribute: option for option in options}.values():
        flag = option.flags[-1]
        if option.required:
            if flag.startswith("-"):
                yield flag
            yield option.attribute.upper()
        elif option.default == "False" and (switch := next(filter(is_cuda_switch, option.flags), None)):
            yield switch
            if not option.is_flag:
                yield "True"
