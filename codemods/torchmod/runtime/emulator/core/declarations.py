"""Reads torch's `native_functions.yaml`, which says how each operator checks devices and where it runs."""

import functools
import re

from . import internals


def checks_devices(operator: str) -> bool:
    """Whether torch generates a check that all tensors share a device. `operator` is as in `aten::mm.out`."""
    return "\n  device_check: NoCheck" not in _entries().get(operator, "")


@functools.cache
def backends(operator: str) -> frozenset[str]:
    """The dispatch keys that have a kernel, such as CPU, SparseCUDA or CompositeExplicitAutograd."""
    entry = _entries().get(operator, "")
    keys = {
        key
        for row in re.findall(r"^    ([\w, ]+): \S", entry, re.MULTILINE)
        for key in re.findall(r"\w+", row)
    }
    if "ufunc_inner_loop:" in entry:
        keys |= {"CPU", "CUDA"}
    if internals.has_kernel(operator, "MPS"):  # torch registers a few from Python.
        keys.add("MPS")
    delegate = re.search(r"structured_delegate: (\S+)", entry)
    return frozenset(keys | backends(f"aten::{delegate[1]}") if delegate else keys)


@functools.cache
def _entries() -> dict[str, str]:
    text = re.sub(r"#.*", "", internals.OPERATOR_LIST.read_text(encoding="utf-8"))
    return {"aten::" + entry.partition("(")[0]: entry for entry in text.split("\n- func: ")}
