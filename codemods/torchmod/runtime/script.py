"""Runs a file as `__main__`, the way the interpreter does."""

import builtins
import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType, TracebackType

RUNTIME = os.path.dirname(os.path.realpath(__file__)) + os.sep


def run_as_main(script: str, args: Sequence[str]) -> None:
    path = os.path.abspath(script)
    loader = SourceFileLoader("__main__", path)
    module = ModuleType("__main__")
    vars(module).update(__file__=path, __loader__=loader, __cached__=None, __builtins__=builtins)
    sys.modules["__main__"] = module
    sys.argv[:] = [script, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    exec(script_code(path), vars(module))


def script_code(path: str) -> CodeType:
    """Through the loader, which verification hooks; but a script leaves no cached bytecode."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        code = SourceFileLoader("__main__", path).get_code("__main__")
    finally:
        sys.dont_write_bytecode = before
    assert code is not None
    return code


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
