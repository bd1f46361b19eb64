"""Any other use of CUDA that may run on a machine with no GPU.

```python
import flash_attn
dist.init_process_group("nccl")   # "nccl" if torch.cuda.is_available() else "gloo"
start = torch.cuda.Event(enable_timing=True)
model = AutoModel.from_pretrained(name, device_map="cuda")
getattr(x, "cuda")()
```

This covers packages that need a GPU, compiled CUDA extensions, whatever else in
`torch.cuda` raises without one, a GPU's name that is handed to code outside the project, and a `cuda`
method that is not called on the spot. So do an optimizer's `capturable=`, and a choice of attention
backends that leaves none for the CPU. There is no fix; each finding says what to do.

With `--target accelerator`, it also covers what a Mac's GPU lacks: attention without the math backend, and
`fused=` for any optimizer but Adam, AdamW and SGD. Events then have a fix: those that only measure time
become `time.perf_counter()`, and those that are only made on a GPU become `torch.Event`.

The NCCL backend, `device_ids` and `SyncBatchNorm` do have fixes: see [distributed code](distributed.md).

Code that is shown not to run without a GPU is left alone, and so is an import whose failure is handled,
that follows a test of whether the package is installed, or that only an option such as `--fp16` brings about.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Plain, Unknown
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name, method_call
from torchmod.fixes import Fault
from torchmod.rules.accelerator._calls import adapted, is_adapted
from torchmod.rules.accelerator._timers import EVENT
from torchmod.rules.registry import rule
from ._distributed import fix_for, in_a_group, of_distributed
from ._kernels import of_kernel_option
from ._lookups import LOOKING_UP, of_method, of_text
from ._names import handed_out
from ._packages import IF_THERE, PLAIN_TORCH, of_import

_EXTENSION = f"this extension is compiled for CUDA only; {PLAIN_TORCH}"
_ADVICE = {
    "torch.utils.cpp_extension.CUDAExtension": _EXTENSION,
    "torch.cuda.Event": "a CUDA event needs a GPU; time other devices with `time.perf_counter()`",
    "torch.cuda.sparse.": "this sparse type needs a GPU; use `torch.sparse_coo_tensor` with `device=`",
    "torch.nn.parallel.data_parallel": "`data_parallel` needs a GPU; use `nn.DataParallel`, which does not",
}
_GPU_FUNCTIONS = tuple(
    torch_api.words(
        """torch.cuda. torch._C._cuda torch.nn.parallel.replicate torch.nn.parallel.scatter
        torch.nn.parallel.gather torch.autograd.profiler.emit_nvtx numba.cuda. pynvml.nvmlInit
        faiss.StandardGpuResources faiss.index_cpu_to_all_gpus"""
    )
)
"""The beginnings of their names."""
_ELSEWHERE = {
    f"torch.cuda.{name}"
    for name in (
        *torch_api.HARMLESS_CUDA_CALLS,
        *torch_api.CUDA_COMMANDS,
        *torch_api.CUDA_QUERIES,
        *torch_api.TENSOR_TYPES,
        "device",
    )
} | {"numba.cuda.is_available"}
"""Those that work without a GPU, or have a rule of their own."""
_BUILDERS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
_SWITCHES = ("load_in_8bit", "load_in_4bit", "capturable")
_OPTIONS = ("device_map", "device", "attn_implementation", *_SWITCHES)
_VERSIONS = ("torch.version.cuda", "torch.backends.cudnn.version")


def _candidates(facts: Facts) -> list[ast.AST]:
    calls = {
        *facts.calls_into("torch.", *_GPU_FUNCTIONS, *LOOKING_UP),
        *facts.index.calls_named("pin_memory", "record_stream", "to", "type"),
        *facts.index.calls_with(*_OPTIONS),
    }
    return [
        *facts.nodes(ast.Import, ast.ImportFrom),
        *(call for call in facts.nodes(ast.Call) if call in calls),
        *facts.index.loads_of("cuda"),
        *facts.derived(handed_out),
        *in_a_group(facts),
    ]


@rule(among=_candidates, needs_cuda=True)
def cuda_only(node: ast.stmt | ast.expr, facts: Facts) -> Iterator[Fault]:
    yield from of_distributed(node, facts)
    if isinstance(node, ast.Call) and facts.callee(node) == EVENT and is_adapted(node, facts):
        yield from adapted(node, facts)
    message = _message(node, facts)
    if message and not is_adapted(node, facts) and facts.availability.runs_without_cuda(node) is not False:
        yield Fault(node, message, fix_for(node, facts))


def _message(node: ast.AST, facts: Facts) -> str | None:
    if user := facts.derived(handed_out).get(node):
        callee = last_name(user.func) if isinstance(user, ast.Call) else ""
        use = f"is passed to `{callee}`" if callee else "goes where torchmod cannot follow it"
        return f"this names a GPU, and {use}; {IF_THERE}"
    match node:
        case ast.Import() | ast.ImportFrom():
            return of_import(node, facts)
        case ast.Attribute():
            return _of_version(node, facts) or of_method(node, facts)
        case ast.Call():
            return (
                _of_call(node, facts)
                or of_kernel_option(node, facts)
                or _of_option(node, facts)
                or of_text(node, facts)
            )
    return None


def _of_version(node: ast.Attribute | ast.Call, facts: Facts) -> str | None:
    name = facts.value(node.func if isinstance(node, ast.Call) else node)
    if not name.is_foreign(*_VERSIONS):
        return None
    user = facts.parent(node)
    is_ordered = any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in getattr(user, "ops", ()))
    is_parsed = facts.callee(user) in ("builtins.int", "builtins.float")
    if is_ordered or is_parsed or isinstance(user, ast.Attribute | ast.Subscript):
        return f"this version is None where torch has no CUDA; {IF_THERE}"
    return None


def _of_call(call: ast.Call, facts: Facts) -> str | None:
    callee = facts.callee(call)
    if callee in _BUILDERS:
        texts = (str(part.value) for part in ast.walk(call) if isinstance(part, ast.Constant))
        has_kernels = argument(call, None, "cuda_sources") or any(name.endswith(".cu") for name in texts)
        return _EXTENSION if has_kernels else None
    if advice := next((text for name, text in _ADVICE.items() if callee.startswith(name)), None):
        return advice
    is_amp = callee.startswith("torch.cuda.amp.")
    if callee.startswith(_GPU_FUNCTIONS) and callee not in _ELSEWHERE and not is_amp:
        if callee.startswith("faiss.") and _is_looked_for(call, facts):
            return None
        return f"`{last_name(call.func)}` needs a GPU; {IF_THERE}"
    # `cuda-runtime` has the pinning of what is surely a tensor.
    pinned = method_call(call, "pin_memory")
    is_pinning = pinned and not call.args and not facts.value(pinned).is_tensor
    if (is_pinning or method_call(call, "record_stream")) and not facts.callees(call):
        return f"`{last_name(call.func)}` needs a GPU; {IF_THERE}"
    return _of_version(call, facts)


def _is_looked_for(call: ast.Call, facts: Facts) -> bool:
    """Faiss's build for the CPU lacks these functions, so `hasattr` is its check for a GPU."""
    return any(holds and facts.callee(test) == "builtins.hasattr" for test, holds in facts.conditions(call))


def _of_option(call: ast.Call, facts: Facts) -> str | None:
    """An argument that asks a library for the GPU without naming it."""
    if facts.callees(call):
        return None
    # `cuda-literal` has the moves of what is surely a tensor or a module.
    moved = method_call(call, "to")
    is_unknown = moved is not None and bool(facts.value(moved).only(Unknown))
    if is_unknown and call.args and _is_gpu_index(call.args[0], facts):
        return "a number here names a GPU; pass a `torch.device` that is the CPU where there is none"
    for keyword in call.keywords:
        given = facts.value(keyword.value).literals
        parts = keyword.value.values if isinstance(keyword.value, ast.Dict) else [keyword.value]
        is_placing = keyword.arg == "device_map" or (
            keyword.arg == "device" and facts.callee(call).startswith("transformers.")
        )
        if (
            (is_placing and any(_is_gpu_index(part, facts) for part in parts))
            or (keyword.arg in _SWITCHES and given == [True])
            or (keyword.arg == "attn_implementation" and given and "flash_attention" in str(given[0]))
        ):
            return f"this `{keyword.arg}=` needs a GPU; {IF_THERE}"
    return None


def _is_gpu_index(node: ast.expr, facts: Facts) -> bool:
    return facts.value(node).is_a(Plain.INT) and not any(
        isinstance(part, ast.USub) for part in ast.walk(node)
    )
