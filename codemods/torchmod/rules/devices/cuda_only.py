"""Code that needs CUDA, and that no rewrite can take to another device.

```python
import cupy
dist.init_process_group("nccl")
start = torch.cuda.Event(enable_timing=True)
```

This covers CuPy, Apex, PyCUDA, NVRTC and DALI, the NCCL backend, compiled CUDA extensions, streams,
events and graphs. There is no fix; each finding says what to use instead. Code behind a check for
CUDA, and an import in a `try`, are left alone.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import Fault
from torchmod.rules.registry import rule

_IF_THERE = "use it only if `torch.cuda.is_available()`"
_PACKAGES = {
    "cupy": "CuPy needs CUDA; use torch or numpy instead, or import it only where there is a GPU",
    "apex": "Apex needs CUDA; use `torch.amp` and `torch.nn.parallel` instead",
    "pycuda": f"PyCUDA needs CUDA; {_IF_THERE}",
    "pynvrtc": "NVRTC compiles kernels for CUDA only; add a version in plain torch",
    "nvidia.dali": "DALI needs CUDA; add a `DataLoader` for other machines",
}
_EXTENSION = "this extension is compiled for CUDA only; add a version in plain torch"
_CALLS = {
    "torch.utils.cpp_extension.CUDAExtension": _EXTENSION,
    "torch.cuda.Event": "a CUDA event needs a GPU; time other devices with `time.perf_counter()`",
    "torch.nn.parallel.data_parallel": "`data_parallel` needs a GPU; use `nn.DataParallel`, which does not",
    **{
        f"torch.cuda.{name}": f"`{name}` needs a GPU; {_IF_THERE}"
        for name in ("Stream", "current_stream", "default_stream", "CUDAGraph", "cudart")
    },
}
_BUILDERS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")


@rule(among=lambda facts: [*facts.nodes(ast.Import, ast.ImportFrom), *facts.calls_into("torch.")])
def cuda_only(node: ast.Import | ast.ImportFrom | ast.Call, facts: Facts) -> Iterator[Fault]:
    message = _of_call(node, facts) if isinstance(node, ast.Call) else _of_import(node, facts)
    if message and not facts.availability.is_for_cuda_alone(node):
        yield Fault(node, message)


def _of_import(node: ast.Import | ast.ImportFrom, facts: Facts) -> str | None:
    if any(isinstance(parent, ast.Try) for parent, _ in facts.file(node).enclosing(node)):
        return None
    module = getattr(node, "module", None)
    names = [f"{module}.{alias.name}." if module else f"{alias.name}." for alias in node.names]
    is_foreign = node.names[0].name == "*" or any(facts.value(alias).only(Foreign) for alias in node.names)
    found = (text for package, text in _PACKAGES.items() for name in names if name.startswith(f"{package}."))
    return next(found, None) if is_foreign and not getattr(node, "level", 0) else None


def _of_call(call: ast.Call, facts: Facts) -> str | None:
    callee = facts.callee(call)
    if callee == "torch.distributed.init_process_group":
        backend = argument(call, 0, "backend")
        added = facts.option(backend) if backend else None
        backends = set(facts.value(argument(added, None, "default") if added else backend).literals)
        return 'NCCL needs CUDA; use "gloo" where there is no GPU' if backends == {"nccl"} else None
    if callee == "torch.nn.DistributedDataParallel" and isinstance(argument(call, 1, "device_ids"), ast.List):
        return "`device_ids` needs a GPU; pass None where there is none"
    if callee in _BUILDERS:
        texts = (str(part.value) for part in ast.walk(call) if isinstance(part, ast.Constant))
        has_kernels = argument(call, None, "cuda_sources") or any(name.endswith(".cu") for name in texts)
        return _EXTENSION if has_kernels else None
    if callee.startswith("torch.cuda.sparse."):
        return "this sparse type needs a GPU; use `torch.sparse_coo_tensor` with `device=`"
    return _CALLS.get(callee)
