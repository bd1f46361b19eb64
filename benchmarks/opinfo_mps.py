"""Holds the emulated Mac against the failures that PyTorch's own tests expect of a real one.

    python benchmarks/opinfo_mps.py [NAME...]

It runs some float32 samples of each operator in the OpInfo database on emulated MPS, forward and backward.
A false alarm is an operator that the emulator refuses, and that PyTorch's tests expect to work on MPS. A miss
is one that `common_mps.py` lists as unimplemented, and that the emulator runs. Exits with 1 on a false alarm.
"""

import ast
import itertools
import sys
import warnings
from pathlib import Path

import torch
from opinfo import compute, load_emulator, op_db

SAMPLES = 12


def listed(*tables: str) -> set[str]:
    """The operators that fail in float32. The tables are local variables, and exist only on a Mac."""
    source = (Path(torch.__file__).parent / "testing/_internal/common_mps.py").read_text()
    names = set()
    for node in ast.walk(ast.parse(source)):
        if (
            isinstance(node, (ast.Assign, ast.AnnAssign))
            and ast.unparse(node).split()[0].strip(":") in tables
        ):
            for name, dtypes in zip(node.value.keys, node.value.values, strict=True):
                if ast.unparse(dtypes) == "None" or "torch.float32" in ast.unparse(dtypes):
                    names.add(name.value)
    return names


def refusal(op, emulator) -> str | None:
    differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    known = len(emulator.mismatches)
    try:
        for sample in itertools.islice(op.sample_inputs("mps", torch.float32, differentiable), SAMPLES):
            compute(op, sample)
    except Exception as error:
        is_refused = len(emulator.mismatches) > known or "MPS" in str(error)
        return str(error) if is_refused else None
    return None


def main(names: list[str]) -> int:
    warnings.simplefilter("ignore")
    unimplemented = listed("UNIMPLEMENTED_XFAILLIST")
    failing = unimplemented | listed("ON_MPS_XFAILLIST", "XFAILLIST_GRAD")
    ops = [
        op for op in op_db if torch.float32 in op.supported_dtypes("cpu") and (not names or op.name in names)
    ]
    emulator = load_emulator().install(device="mps")
    refused, alarms, misses = 0, [], []
    for op in ops:
        torch.manual_seed(0)
        name = op.name + op.variant_test_name
        if error := refusal(op, emulator):
            refused += 1
            is_marked = any(getattr(mark, "cls_name", "") == "TestConsistency" for mark in op.skips)
            if name not in failing and not is_marked:
                alarms.append(name)
                print(f"alarm: {name}: {error[:150]}", flush=True)
        elif name in unimplemented:
            misses.append(name)
    print("missed:", *misses)
    print(
        f"torch {torch.__version__}: {refused} of {len(ops)} operators refused, "
        f"{len(alarms)} false alarms, {len(misses)} misses"
    )
    return bool(alarms)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
