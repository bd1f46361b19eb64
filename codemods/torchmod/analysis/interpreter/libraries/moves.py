"""`.cuda()`, `.cpu()`, `.to()`, `.type()` and `.type_as()`, and the devices that they take."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import ANY_DTYPE, Device, DeviceOf, DType, Object, Tensor, Unknown, today
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import ANYWHERE, ON_CPU, Combined, Made, Moved, Origins
from torchmod.analysis.domain.queries import AVAILABLE, named_dtypes, tensor_types
from torchmod.analysis.domain.values import INT, TEXT, UNKNOWN, Value, constant, value
from torchmod.analysis.interpreter.frame import Call, Frame
from torchmod.analysis.interpreter.world import heap_key
from torchmod.analysis.program.scopes import bare_calls, dotted
from .registry import function, returns

returns(AVAILABLE, "torch.cuda.is_available", "torch.accelerator.is_available")
returns(INT, "torch.cuda.current_device", "torch.cuda.device_count", "torch.accelerator.device_count")


def text(node: ast.Constant) -> Value:
    """A string, which may be the name of a device."""
    assert isinstance(node.value, str)
    kind, _, index = node.value.partition(":")
    if node.value == "cpu" or (kind == "cuda" and " " not in index):
        return value(Device(node, kind == "cuda", indexed=node.value not in ("cpu", "cuda", "cuda:0")))
    return constant(node.value)


@function("torch.accelerator.current_accelerator")
def _accelerator(frame: Frame, call: Call) -> Value:
    return value(Device(call.node, cuda=True, text=False))


@function("torch.device")
def _device(frame: Frame, call: Call) -> Value:
    named, index = call.value(0, "type", "device"), call.get(1, "index")
    other_gpu = index is not None and index.value != constant(0)
    devices = named.each(Device)
    known = [replace(device, text=False, indexed=device.indexed or other_gpu) for device in devices]
    rest = named.without(*devices, *named.each(DeviceOf))
    unnamed = [Device(call.node, cuda=True, indexed=True, text=False)] if rest else []
    return value(*known, *unnamed, *named.each(DeviceOf))


@function("os.getenv", "os.environ.get")
def or_default(frame: Frame, call: Call) -> Value:
    """A lookup such as `settings.get("device", "cuda")`, of which only the default is known."""
    return UNKNOWN | value(*(replace(known, indexed=True) for known in call.value(1, "default").each(Device)))


def destination(node: ast.expr, target: Value) -> Origins:
    """Where a device argument puts a tensor. A choice between CUDA and the CPU counts as CUDA."""
    cpus = [device for device in target.each(Device) if not device.cuda]
    followed = frozenset(atom.origin for atom in target.each(DeviceOf))
    if target.tensor:
        followed |= target.tensor.origins
    if target.present.without(*cpus, *target.each(DeviceOf)).atoms:
        return followed | {Moved(node)}
    return followed | (ON_CPU if cpus else frozenset())


def move(frame: Frame, receiver: Value, name: str, call: Call) -> Value:
    """The receiver, which holds tensors, modules and unknown things, after one of `MOVE_METHODS`."""
    if name == "type" and not call.everything:
        return TEXT
    if not all(arg.value for arg in call.everything):
        return Value()
    origins, cast = _request(frame, name, call)
    # Modules are hardly ever cast to a CPU type, and a loader's batch holds none.
    is_cpu_cast = frame.evidence.sites.get(call.node) == "cast"
    batch = [atom for atom in receiver.each(Unknown) if is_cpu_cast or not atom.grad]
    tensor = (Value(tensor=receiver.tensor) | value(*batch)).as_tensor()
    others = Value(receiver.without(*batch).atoms)
    may_cast_module = others.each(Object) or (others and ANY_DTYPE not in cast)
    if cast and cast != {"float32"} and may_cast_module:
        frame.evidence.other_precision = True
    unknowns = others.each(Unknown)
    others = others.without(*unknowns) | value(*(replace(unknown, intact=False) for unknown in unknowns))
    if origins is not None:
        frame.evidence.move_sources[call.node] = receiver.origins
        if origins == ON_CPU and others.each(Object):
            frame.evidence.moved_to_cpu[call.node] = others.origins
        if origins != ON_CPU and name in ("cuda", "to"):
            for source in (origin.node for origin in receiver.origins if isinstance(origin, Combined)):
                note_part_on_cpu(frame, source)
        others = others.relocate(lambda _: origins)
    if tensor:
        if cast and cast != {"float32"}:
            frame.exact_use(value(tensor))
        is_copy = call.value(None, "copy") == constant(True)
        frame.evidence.shares[call.node] = frozenset() if is_copy else tensor.storage
        placed = tensor.origins if origins is None else origins
        grad = frame.carries_grad(tensor)
        dtypes = cast or tensor.dtypes
        if name == "to" and not today(dtypes) <= torch_api.FLOATS and _may_cast(call):
            dtypes |= {ANY_DTYPE}
        tensor = Tensor(placed, dtypes, tensor.ranks, frozenset({call.node}), grad)
    return others | value(tensor)


def _may_cast(call: Call) -> bool:
    """Whether `.to(...)` gets something of which nothing shows that it is a device and no dtype."""
    if call.open_keywords or not (first := call.get(0)):
        return call.open_keywords
    held = first.value
    is_device = any([held.each(Device), held.each(DeviceOf)]) or getattr(first.node, "attr", "") == "device"
    return bool(held.each(Unknown)) and not is_device and not call.get(1, "dtype")


def note_part_on_cpu(frame: Frame, call: ast.AST) -> None:
    """If this calls a part of a module, that part may be on the CPU wherever the rest is.

    That is why an author writes `self.table(ids.cpu())`, or `self.table(ids).cuda()`.
    """
    part = call.func if isinstance(call, ast.Call) else None
    while isinstance(part, ast.Subscript):
        part = part.value
    if not isinstance(part, ast.Attribute):
        return
    owners, parts = (
        [atom for atom in frame.evidence.value(node).each(Object) if frame.classes.layer(atom.cls)]
        for node in (part.value, part)
    )
    for owner in owners if parts else ():
        frame.heap.write(("attribute", heap_key(owner), part.attr), value(*parts).relocate(lambda _: ON_CPU))


def note_in_place(frame: Frame, node: ast.Call, receiver: ast.expr, result: Value) -> None:
    """A module moves in place. A bare move of a tensor is noted as the rebinding that was meant."""
    before = frame.values[receiver]
    path = dotted(receiver)
    if not path or node not in frame.evidence.move_sources:
        return
    after = Value(frozenset(atom for atom in result.atoms if isinstance(atom, Object | Unknown)))
    is_bare = node in bare_calls(frame.scope.file.statement(node))
    if is_bare and result.tensor and frame.evidence.sites.get(node) != "cast":
        frame.evidence.discarded[node] = result.tensor.origins
        frame.evidence.sites[node] = "discarded"
        after |= value(replace(before.as_tensor() or result.tensor, origins=frozenset({Made(node)})))
    elif before.tensor or (not is_bare and not before.each(Object)):
        return
    if isinstance(receiver, ast.Attribute):
        owner = frame.values[receiver.value]
        for instance in owner.each(Object):
            frame.heap.write(("attribute", heap_key(instance), receiver.attr), after)
        frame.refine(receiver, after)
    elif path in frame.env:
        frame.bind(path, after | value(*(before.atoms - before.present.atoms)))
    else:
        frame.heap.write(("name", frame.scope.owner(path), path), after)


def _request(frame: Frame, name: str, call: Call) -> tuple[Origins | None, frozenset[DType]]:
    """Where the call puts its receiver, None for where it is, and the dtype it casts to, if any."""
    if name == "cpu":
        return ON_CPU, frozenset()
    if name == "cuda":
        target = call.value(0, "device")
        follows = target.only(DeviceOf)
        return destination(call.node, target) if follows else frozenset({Moved(call.node)}), frozenset()
    first = call.value(0, "device", "dtype", "other", "new_type")
    if name == "type_as" or first.is_tensor:
        other = first.as_tensor()
        return (other.origins, other.dtypes) if other else (frozenset(), frozenset())
    if cast := named_dtypes(first):
        return None, cast
    if name == "to":
        second = call.get(1, "dtype")
        cast = (named_dtypes(second.value) or frozenset({ANY_DTYPE})) if second else frozenset()
        return destination(call.node, first) if call.get(0, "device") else None, cast
    if not (types := tensor_types(first, call.node)):
        return ANYWHERE, frozenset({ANY_DTYPE})
    cast = frozenset(torch_api.TENSOR_TYPES[tensor_type.name] for tensor_type in types)
    on_cuda = any(tensor_type.cuda for tensor_type in types)
    return frozenset({Moved(call.node)}) if on_cuda else frame.site(call.node, "cast"), cast
