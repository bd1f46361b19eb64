"""What `torch.distributed` does only on GPUs, and what takes its place with gloo on CPUs."""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Foreign, Plain
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, dotted, method_call
from torchmod.fixes import HAS_CUDA, Change, Code, Fault, Fix, Replace, Text, append

_START = "torch.distributed.init_process_group"
_BACKENDS = {_START: 0, "torch.distributed.new_group": 2}
"""Where each takes its backend."""
_WRAPPER = "torch.nn.DistributedDataParallel"
_GPU_ARGUMENTS: dict[str, dict[str, int | None]] = {
    _WRAPPER: {"device_ids": 1, "output_device": 2},
    "torch.distributed.barrier": {"device_ids": 2},
    **{name: {"device_id": None} for name in _BACKENDS},
}
"""The arguments that must be None without a GPU, by name and position."""
_SYNC_NORM = "torch.nn.SyncBatchNorm"
_OTHER_GPUS = ("torch.xpu", "torch.npu", "torch_npu", "torch.accelerator")
_OWN_STATISTICS = "without a GPU, each process normalises with the statistics of its own batch"


def of_distributed(node: ast.AST, facts: Facts) -> Iterator[Fault]:
    match node:
        case ast.Call():
            fault = _of_call(node, facts)
        case ast.Assert(test):
            fault = _of_assertion(test, facts)
        case _:
            fault = _of_layer(node, facts)
    if fault and facts.availability.runs_without_cuda(node) is not False:
        yield fault


def _of_call(node: ast.Call, facts: Facts) -> Fault | None:
    callee = facts.callee(node)
    if callee.startswith("torch.nn.") and callee.endswith(".convert_sync_batchnorm"):
        return _of_conversion(node, facts)
    if callee.startswith("torch.distributed.") and callee.endswith(".FullyShardedDataParallel"):
        return Fault(node, "FSDP needs a GPU; use `DistributedDataParallel` where there is none")
    return _of_arguments(node, callee, facts) if callee in _GPU_ARGUMENTS else None


def in_a_group(facts: Facts) -> list[ast.AST]:
    """What counts only where a process group is started. Until then `SyncBatchNorm` is a plain layer."""
    return [*facts.references_to(_SYNC_NORM), *facts.nodes(ast.Assert)] if facts.calls_into(_START) else []


def is_rank(given: ast.expr, facts: Facts) -> bool:
    """Whether a variable is one that the program gives as its `rank`, and so holds a number."""
    ranks = (argument(call, 4, "rank") for call in facts.calls_into(_START))
    return any(isinstance(rank, ast.Name) and given in facts.readers(rank) for rank in ranks)


def is_for_gpus_only(read: ast.expr, facts: Facts) -> bool:
    """Whether it is, or stands in, an argument such as `device_ids=[read]`, which gets a check of its own."""
    given = parent if isinstance(parent := facts.parent(read), ast.List) else read
    call = next((user for user in facts.file(read).ancestors(read) if isinstance(user, ast.Call)), None)
    places = _GPU_ARGUMENTS.get(facts.callee(call), {}).items()
    return any(call and argument(call, position, name) is given for name, position in places)


def fix_for(node: ast.AST, facts: Facts) -> Fix | None:
    """For two findings of `cuda-only` that are typical of ranks. Other programs may mean more by them."""
    if not facts.calls_into(_START):
        return None
    if isinstance(node, ast.Call) and method_call(node, "to") and node.args:
        # `model.to(rank)`, where `model` comes from a library.
        index = node.args[0]
        edit = Replace(index, (facts.devices.numbered(node, index),))
        return Fix((edit,), on_device=True) if facts.value(index).is_a(Plain.INT) else None
    # `map_location={"cuda:0": f"cuda:{rank}"}`
    mapping = next(
        (parent for parent in facts.file(node).ancestors(node) if isinstance(parent, ast.Dict)), None
    )
    if not mapping or node is not _first_name(mapping):
        return None
    targets = getattr(facts.parent(mapping), "targets", None)
    uses = [read for target in targets for read in facts.final_readers(target)] if targets else [mapping]
    if not uses or any(getattr(facts.parent(use), "arg", "") != "map_location" for use in uses):
        return None
    edit = append(mapping, " if ", *HAS_CUDA, " else ", Text("cpu"))
    return Fix((edit,), covers=tuple(part for part in ast.walk(mapping) if part is not node))


def _first_name(mapping: ast.Dict) -> ast.AST | None:
    parts = (part for entry in mapping.values for part in ast.walk(entry))
    return next((part for part in parts if str(getattr(part, "value", "")).startswith("cuda")), None)


def _of_arguments(call: ast.Call, callee: str, facts: Facts) -> Fault | None:
    backend = _given(call, _BACKENDS[callee], "backend", facts) if callee in _BACKENDS else None
    backends = dict(_to_gloo(backend, facts)) if backend else {}
    given = {name: _given(call, position, name, facts) for name, position in _GPU_ARGUMENTS[callee].items()}
    gpus = {name: node for name, node in given.items() if node and _may_be_set(node, facts)}
    if any(backends.values()):
        message, safe = "NCCL needs CUDA; gloo runs on the CPU", True
    elif gpus:
        message, safe = f"`{next(iter(gpus))}` needs a GPU", not _knows_other_gpus(facts)
    elif backends:
        message, safe = "the source does not show whether this backend is NCCL, which needs CUDA", False
    else:
        return None
    fix = Fix(
        (*backends, *(append(node, " if ", *HAS_CUDA, " else None") for node in gpus.values())),
        safe=safe,
        covers=tuple(part for node in gpus.values() for part in ast.walk(node)),
        may_change=Change.CPU_FALLBACK,
    )
    return Fault(call, message, fix)


def _given(call: ast.Call, position: int | None, name: str, facts: Facts) -> ast.expr | None:
    """An argument, or its entry in the `options = dict(...)` of a `**options`."""
    unpacked = [keyword.value for keyword in call.keywords if not keyword.arg]
    found = [argument(call, position, name)]
    for table in (*unpacked, *(source for node in unpacked for source in facts.assigned(node))):
        if facts.file(table) is not facts.file(call) or facts.availability.runs_without_cuda(table) is False:
            continue
        if isinstance(table, ast.Dict):
            entries = zip(table.keys, table.values, strict=True)
            found += [entry for key, entry in entries if getattr(key, "value", None) == name]
        elif isinstance(table, ast.Call) and facts.callee(table) == "builtins.dict":
            found.append(argument(table, None, name))
    return next(filter(None, found), None)


def _is_lookup(node: ast.expr, facts: Facts) -> bool:
    """Whether it only reads a variable or a setting, so that it may be written twice."""
    calls = (part for part in ast.walk(node) if isinstance(part, ast.Call))
    is_plain = all(method_call(call, "get") or facts.callee(call) == "os.getenv" for call in calls)
    return is_plain and isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)


def _to_gloo(backend: ast.expr, facts: Facts) -> Iterator[tuple[Replace, bool]]:
    """Each edit, and whether the source shows that NCCL is what it replaces."""
    if facts.availability.runs_without_cuda(backend) is False:
        return
    if isinstance(backend, ast.IfExp):
        if not any(facts.callee(part) == "torch.cuda.is_available" for part in ast.walk(backend.test)):
            yield from (*_to_gloo(backend.body, facts), *_to_gloo(backend.orelse, facts))
        return
    held, value = facts.availability.value(backend), facts.value(backend)
    if held.is_hardware and not (held.is_known and all("nccl" in str(name).lower() for name in held.values)):
        return  # The program chooses by the machine already.
    names = [name for name in (*held.values, *value.literals) if isinstance(name, str)]
    nccl = min((name for name in names if "nccl" in name.lower()), default=None)
    foreign = value.only(Foreign)
    is_known = bool(names or foreign) or held.is_known
    is_lookup = _is_lookup(backend, facts)
    is_constant = dotted(backend) and value.literals == [nccl] and not facts.option(backend)
    is_fixed = nccl and (is_constant or not is_lookup)
    if is_fixed or value.is_foreign("torch.distributed.Backend.NCCL"):
        yield append(backend, " if ", *HAS_CUDA, " else ", Text("gloo")), True
    elif is_lookup and (nccl or not is_known):
        # Whoever asks for another backend, such as MPI, keeps it.
        test: Code = (" if ", backend, " == ", Text(nccl or "nccl"), " and not ", *HAS_CUDA)
        yield Replace(backend, (Text("gloo"), *test, " else ", backend)), bool(nccl)


def _may_be_set(given: ast.expr, facts: Facts) -> bool:
    """Not if the program itself has it empty where there is no GPU, or may have."""
    held = facts.availability.value(given)
    if isinstance(given, ast.Constant):
        return bool(given.value)
    return held.values.isdisjoint({None, ()})


def _knows_other_gpus(facts: Facts) -> bool:
    """There the code may work as it is, and a check for CUDA would change what it does."""
    return any(map(facts.references_to, _OTHER_GPUS))


def _of_conversion(call: ast.Call, facts: Facts) -> Fault:
    message = "`SyncBatchNorm` needs a GPU"
    if not (module := argument(call, 0, "module")):
        return Fault(call, f"{message}; convert the model only if `torch.cuda.is_available()`")
    edit = append(call, " if ", *HAS_CUDA, " else ", module)
    safe = not _knows_other_gpus(facts)
    return Fault(
        call, message, Fix((edit,), safe=safe, effect=_OWN_STATISTICS, may_change=Change.CPU_FALLBACK)
    )


def _of_assertion(test: ast.expr, facts: Facts) -> Fault | None:
    """`assert torch.cuda.device_count() > local_rank`. `cuda-flag` has those that surely fail."""
    sides = (test.left, *test.comparators) if isinstance(test, ast.Compare) else ()
    if not any(facts.callee(side) == "torch.cuda.device_count" for side in sides):
        return None
    if facts.availability.value(test).truth is not None:
        return None
    fix = Fix((Replace(test, ("not ", *HAS_CUDA, " or ", test)),), safe=False, may_change=Change.CPU_FALLBACK)
    return Fault(test, "this asks for a GPU for each process, and there may be none", fix)


def _of_layer(node: ast.AST, facts: Facts) -> Fault | None:
    """The class, where it is called or handed on. Which `BatchNorm` would do depends on its input."""
    if not isinstance(node, ast.Attribute | ast.Name) or not facts.value(node).is_foreign(_SYNC_NORM):
        return None
    user = facts.parent(node)
    is_named_here = isinstance(node, ast.Attribute) or not facts.assigned(node)
    is_tested = isinstance(user, ast.Tuple | ast.Compare | ast.Attribute) or facts.callee(user) in (
        "builtins.isinstance",
        "builtins.issubclass",
    )
    if is_tested or not is_named_here or not isinstance(node.ctx, ast.Load):
        return None
    return Fault(
        node,
        "`SyncBatchNorm` needs a GPU; use `BatchNorm`, and `convert_sync_batchnorm` if there is one",
    )
