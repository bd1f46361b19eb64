"""Runs snippets, one JSON string a line, and answers each with its outcome. Started by conftest.py.

strict, tolerant   on two emulated devices
mps                on an emulated Mac
real               on whatever this machine has
fresh              each in a new fork of a parent that has only imported torch; the snippet calls `install`
"""

import ast
import dataclasses
import importlib.util
import itertools
import json
import os
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
import vocabulary

PACKAGE = Path(__file__).parents[3] / "codemods/torchmod/runtime/emulator"


def load():
    """Import the emulator by path, as an interpreter without torchmod does."""
    spec = importlib.util.spec_from_file_location("emulator", PACKAGE / "__init__.py")
    sys.modules["emulator"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def plain(value):
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, torch.Tensor):
        return str(value.device)
    if isinstance(value, (torch.dtype, torch.device)):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def outcome(code, file, emulator):
    scope = {**vars(vocabulary), "emulator": emulator, "load": load}
    scope["install"] = lambda **options: load().install(**options)
    known = len(emulator.mismatches) if emulator else 0
    tree = ast.parse(code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    try:
        exec(compile(tree, file, "exec"), scope)
        value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), file, "eval"), scope)
        answer = {"value": repr(plain(value))}
    except Exception as error:
        answer = {"error": [kind.__name__ for kind in type(error).__mro__], "message": str(error)}
        # Frees a failed loader now. Left to the collector, it waits five seconds for its worker.
        traceback.clear_frames(error.__traceback__)
    finally:
        torch.set_default_tensor_type("torch.FloatTensor")
    mismatches = emulator.mismatches[known:] if emulator else []
    return {**answer, "file": file, "mismatches": [dataclasses.asdict(mismatch) for mismatch in mismatches]}


def main(kind):
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    emulator = None
    if kind in ("strict", "tolerant"):
        emulator = load().install(strict=kind == "strict", device_count=2)
    elif kind == "mps":
        emulator = load().install(device="mps")
    elif kind == "fresh":
        importlib.import_module("torch._dynamo")
    for number, line in zip(itertools.count(), sys.stdin):
        if kind == "fresh" and (child := os.fork()):
            if os.waitpid(child, 0)[1]:
                sys.exit(f"the snippet killed its process: {line}")
            continue
        print(
            json.dumps(outcome(json.loads(line), f"<snippet {number}>", emulator)), file=answers, flush=True
        )
        if kind == "fresh":
            os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
