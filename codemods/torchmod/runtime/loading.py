"""Compiles the user's modules with their probes, and makes sure that they come from the scratch tree."""

import ast
import builtins
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType
from typing import Any

from .instrument import HOOK, add_probes
from .legacy import ScalarIndexing, parse_with_async
from .links import is_within
from .places import is_library
from .probes import Probes
from .recorder import Recorder
from .records import Crash, Job, Place, Tolerated


def hook_imports(job: Job, recorder: Recorder, probes: Probes) -> None:
    setattr(builtins, HOOK, probes)
    sys.dont_write_bytecode = True
    # PYTHONPATH and most editable installs point at the original project.
    sys.path[:] = [
        job.tree + real if is_within(real, job.project) and not is_library(real) else entry
        for entry, real in zip(sys.path, map(os.path.realpath, sys.path), strict=True)
    ]
    get_code: Callable[..., CodeType | None] = SourceFileLoader.get_code

    def instrumented_code(loader: Any, name: str) -> CodeType | None:
        path = os.path.realpath(loader.path)
        if path in job.rewritten:
            recorder.end("misloaded", Crash(path, recorder.places.here()))
        # Cached bytecode is passed over for the user's files: it has no probes.
        if recorder.places.original(loader.path) and (job.legacy or path in job.probes):
            return _compile(job, recorder, loader.get_data(loader.path), loader.path)
        return get_code(loader, name)

    SourceFileLoader.get_code = instrumented_code  # type: ignore[assignment,method-assign]


def _compile(job: Job, recorder: Recorder, data: bytes, path: str) -> CodeType:
    # JSON has turned each span into a list.
    probes = [(probe, (*span,)) for probe, span in job.probes.get(os.path.realpath(path), [])]
    text = decode_source(data)
    try:
        tree = ast.parse(text, path)
    except SyntaxError:
        if not job.legacy or "async" not in text:
            raise
        tree, lines = parse_with_async(text, path)
        for line in lines:
            recorder.write(Tolerated(Place(recorder.places.original(path) or path, line)))
    tree = add_probes(tree, probes)
    if job.legacy:
        tree = ScalarIndexing([span for _, span in probes]).visit(tree)
    return compile(tree, path, "exec", dont_inherit=True)
