"""Runs the float32 samples of PyTorch's OpInfo database on the emulated device, forward and backward.

    python benchmarks/opinfo.py [NAME...]

A false alarm is a sample that works on the plain CPU, and that the emulator refuses or leaves on the host.
Exits with 1 if there is one. PyTorch's test helpers need the package `expecttest`.
"""

import importlib.util
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

EMULATOR = Path(__file__).parents[1] / "codemods/torchmod/runtime/emulator/__init__.py"


def load_emulator():
    """By path, so that any interpreter with torch can run this."""
    spec = importlib.util.spec_from_file_location("emulator", EMULATOR)
    sys.modules["emulator"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def outcomes(op, device: str) -> Iterator[Exception | list[torch.Tensor]]:
    """For each sample, its error or its results and gradients. The database places the inputs."""
    differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cuda")
    torch.manual_seed(0)
    for sample in op.sample_inputs(device, torch.float32, requires_grad=differentiable):
        try:
            result = op(sample.input, *sample.args, **sample.kwargs)
            results = [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
            processed = tree_leaves(sample.output_process_fn_grad(result))
            roots = [each for each in processed if isinstance(each, torch.Tensor) and each.requires_grad]
            given = tree_leaves((sample.input, sample.args, sample.kwargs))
            inputs = [each for each in given if isinstance(each, torch.Tensor) and each.requires_grad]
            if roots and inputs:
                seeds = [torch.ones_like(root) for root in roots]
                gradients = torch.autograd.grad(roots, inputs, seeds, allow_unused=True)
                for given, gradient in zip(inputs, gradients, strict=True):
                    assert gradient is None or gradient.device == given.device, "a gradient is misplaced"
            asks_for_host = "cpu" in str(
                [a for a in (*sample.args, *sample.kwargs.values()) if not torch.is_tensor(a)]
            )
            yield [] if asks_for_host else results
        except Exception as error:
            yield error


def main(names: list[str]) -> int:
    warnings.simplefilter("ignore")
    ops = [
        op for op in op_db if torch.float32 in op.supported_dtypes("cpu") and (not names or op.name in names)
    ]
    emulator = load_emulator().install()

    @cache
    def plain_errors(position: int) -> set[type]:
        with emulator.paused():
            return {type(each) for each in outcomes(ops[position], "cpu") if isinstance(each, Exception)}

    counts: Counter[str] = Counter()
    for position, op in enumerate(ops):
        for number, outcome in enumerate(list(outcomes(op, "cuda"))):
            counts["samples"] += 1
            if not isinstance(outcome, Exception):
                alarm = "a result is on the host" if any(not each.is_cuda for each in outcome) else None
            elif type(outcome) in plain_errors(position) and "device" not in str(outcome):
                alarm, counts["errors"] = None, counts["errors"] + 1
            else:
                alarm = repr(outcome)[:200]
            if alarm:
                counts["alarms"] += 1
                print(f"{op.name} {op.variant_test_name}, sample {number}: {alarm}", flush=True)
    print(
        f"torch {torch.__version__}: {counts['samples']} samples of {len(ops)} operators, "
        f"{counts['alarms']} false alarms; {counts['errors']} samples fail on the plain CPU too"
    )
    return bool(counts["alarms"])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
