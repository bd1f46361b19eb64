"""Runs a program as `__main__`, the way the interpreter does."""

import builtins
import multiprocessing.spawn
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from .invocation import Kind

RUNTIME = os.path.dirname(os.path.realpath(__file__)) + os.sep


def run_program(kind: Kind, program: str, args: Sequence[str]) -> None:
    run_module = vars(runpy)["_run_module_as_main"]  # The interpreter's own way.
    if kind == "module":
        _become_main(["-m", *args], os.getcwd())
        run_module(program)
    elif kind != "file":
        scope = _become_main(["-c" if kind == "code" else "-", *args], "")
        source = program if kind == "code" else sys.stdin.buffer.read()
        exec(compile(source, "<string>", "exec", dont_inherit=True), scope)
    elif os.path.isdir(program):
        _become_main([program, *args], None)
        sys.path.insert(0, os.path.abspath(program))
        run_module("__main__", alter_argv=False)
    else:
        run_as_main(program, args)


def run_as_main(script: str, args: Sequence[str]) -> None:
    path = os.path.abspath(script)
    scope = _become_main([script, *args], os.path.dirname(os.path.realpath(path)))
    scope.update(__file__=path, __loader__=SourceFileLoader("__main__", path), __cached__=None)
    exec(script_code(path), scope)


def _become_main(argv: list[str], folder: str | None) -> dict[str, object]:
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins)
    sys.argv[:] = argv
    if folder is not None and not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path.insert(0, folder)
    return vars(module)


def script_code(path: str) -> CodeType:
    """Through the loader, which verification hooks; but a script leaves no cached bytecode."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        code = SourceFileLoader("__main__", path).get_code("__main__")
    finally:
        sys.dont_write_bytecode = before
    assert code is not None
    return code


class _Entry:
    """Unpickling this is the first thing that a spawned interpreter does."""

    def __init__(self, arguments: tuple[str, ...]) -> None:
        self._code = f"import runpy; runpy.run_path({RUNTIME + 'entry.py'!r})['main'](*{arguments!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (self._code, {})


def enter_spawns(arguments: Callable[[], tuple[str, ...]]) -> None:
    """Has each process that `multiprocessing` spawns begin with `entry.py` and these arguments."""
    preparation = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return preparation(name) | {"torchmod": _Entry(arguments())}

    multiprocessing.spawn.get_preparation_data = get_preparation_data


def hide_our_frames(error: BaseException) -> None:
    """Takes the runtime out of the traceback of an error and of those that it is chained to."""
    pending, seen = [error], set()
    while pending:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            current.__traceback__ = _without_our_frames(current.__traceback__)
            pending += [linked for linked in (current.__cause__, current.__context__) if linked is not None]


def entries(traceback: TracebackType | None) -> list[TracebackType]:
    """The entries of a traceback, outermost first."""
    found = []
    while traceback is not None:
        found.append(traceback)
        traceback = traceback.tb_next
    return found


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = None
    for entry in reversed(entries(traceback)):
        if not entry.tb_frame.f_code.co_filename.startswith((RUNTIME, "<frozen importlib")):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept
