"""Reading and assigning attributes and items, and iterating."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import (
    ANY_RANK,
    Array,
    Class,
    Const,
    Container,
    Device,
    DeviceOf,
    Foreign,
    Object,
    Package,
    Plain,
    Tensor,
    Tuple,
    Unknown,
)
from torchmod.analysis.domain.evidence import AttributeStore, Operand
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import Fixed, Moved
from torchmod.analysis.domain.queries import NAMESPACE, with_members
from torchmod.analysis.domain.values import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    NOTHING,
    UNKNOWN,
    Value,
    constant,
    join,
    value,
)
from torchmod.analysis.program.scopes import Scope, dotted, end, start
from . import containers, functions, names
from .frame import ANY_KEY, Arg, Call, Frame
from .libraries import layers, loaders, numpy_pandas, tensors
from .libraries.ranks import SCALAR, shifted
from .world import heap_key

_ANYTHING = "<any attribute>"


def load(frame: Frame, node: ast.expr, owner: Value, name: str) -> Value:
    found = _of_tensor(frame, node, owner.tensor, name) if owner.tensor else NOTHING
    for atom in (with_members(owner) if owner.tensor else owner).ordered:
        match atom:
            case Container(kind="record"):
                found |= containers.held(frame, atom.site)
            case Foreign():
                found |= names.foreign(f"{atom.name}.{name}", node)
            case Package():
                found |= names.member(frame, atom, name, node)
            case Class():
                definer = frame.classes.definer(atom.scope, name)
                found |= (
                    functions.bound(frame.heap.read(("name", definer, name)), atom) if definer else UNKNOWN
                )
            case Object():
                found |= _of_object(frame, node, atom, name)
            case Array():
                found |= numpy_pandas.attribute(atom, name)
            case Unknown():
                found |= _of_unknown(frame, atom, name)
                # Settings are often attributes of an object from a library, as in `cfg.DEVICE = "cuda"`.
                if name in frame.index.assigned_attributes and atom.origin is Fixed.UNKNOWN:
                    found |= frame.heap.read(("device", None, name), optional=True)
            case Tuple(items=(first, second)) if name in ("values", "indices") and first.tensor:
                found |= first if name == "values" else second
            case _:
                found |= UNKNOWN
    return found


def _of_tensor(frame: Frame, node: ast.expr, tensor: Tensor, name: str) -> Value:
    plain = replace(tensor, roles=frozenset({"plain"}))
    match name:
        case "data":
            frame.evidence.shares[node] = tensor.storage
            return value(replace(plain, grad=False, storage=frozenset({node})))
        case "T":
            return value(plain)
        case "grad":
            frame.evidence.grad_read.update(tensor.storage)
            return value(replace(plain, storage=frozenset(), grad=True)) | NONE
        case "device":
            return value(*map(DeviceOf, tensor.origins))
    return {"shape": value(Plain.SIZE), "ndim": INT, "is_cuda": BOOL, "requires_grad": BOOL}.get(
        name, UNKNOWN
    )


def _of_unknown(frame: Frame, unknown: Unknown, name: str) -> Value:
    if name == "data":
        return value(Unknown(unknown.origin, grad=False))
    if name in ("weight", "bias", "grad") and unknown.grad:
        return value(Unknown(unknown.origin))
    if name == "device" and unknown.origin is not Fixed.UNKNOWN:
        return value(DeviceOf(unknown.origin))
    return value(Plain.SHAPE) if name == "shape" else UNKNOWN


def _of_object(frame: Frame, node: ast.expr, instance: Object, name: str) -> Value:
    world, key = frame.world, heap_key(instance)
    layer = world.classes.layer(instance.cls)
    found = functions.method(frame, instance, name)
    if found is not None:
        if (getters := functions.getters(found)) is not NOTHING:
            found = frame.call(getters, Call(node))
    elif instance.cls == NAMESPACE:
        return _option(frame, node, instance, name) | frame.heap.read(
            ("attribute", key, _ANYTHING), optional=True
        )
    elif name in ("weight", "bias") and layer in torch_api.WEIGHT_LAYERS | torch_api.NORMS:
        found = value(layers.weight(frame, frozenset({instance.origin}), node))
    elif name == "device" and world.classes.is_lightning(instance.cls):
        return value(DeviceOf(instance.origin))
    if frame.heap.read(("attribute", key, _ANYTHING), optional=True):
        found = (found or NOTHING) | UNKNOWN
    if name in world.index.assigned_attributes or not isinstance(instance.cls, Scope):
        stored = frame.heap.read(
            ("attribute", key, name),
            optional=found is not None or name not in world.index.assigned_attributes,
        )
        # Whoever assigns this attribute on an unknown object may be assigning it on this one.
        stored |= frame.heap.read(("attribute", None, name), optional=True)
        stored = layers.owned(stored, frozenset({instance.origin})) if layer else stored
        return (
            (found or NOTHING) | stored
            if stored or found is not None or name in world.index.assigned_attributes
            else UNKNOWN
        )
    return UNKNOWN if found is None else found


def _option(frame: Frame, node: ast.expr, namespace: Object, name: str) -> Value:
    """An option that the script recomputes right after parsing has only its new value."""
    recomputed = frame.index.always_assigned.get(name, {})
    cell = ("attribute", namespace.site, name)
    if (statement := recomputed.get(frame.scope)) and start(node) < end(statement):
        return frame.heap.read(("option", namespace.site, name))
    if any(
        scope is frame.index.scope_of[namespace.site or node] or scope is frame.scope for scope in recomputed
    ):
        return frame.heap.read(cell)
    assigned = frame.heap.read(cell, optional=True) | frame.heap.read(
        ("attribute", None, name), optional=True
    )
    return assigned | frame.heap.read(("option", namespace.site, name))


def load_named(frame: Frame, call: Call) -> Value:
    """`getattr(...)`."""
    owner, named = call.value(0), call.value(1).only(Const)
    if named:
        return join(load(frame, call.node, owner, str(atom.value)) for atom in named) | call.value(2)
    if owner.is_foreign("torch.nn"):
        return value(Foreign("torch.nn.Module"))
    for instance in owner.each(Object) if call.value(1) else ():
        frame.escape(call.node, frame.heap.read(("attribute", heap_key(instance), ANY_KEY), optional=True))
    return UNKNOWN if call.value(1) else NOTHING


def overwrite(frame: Frame, owner: Value) -> None:
    """Attributes are set whose names are not known, as by `vars(args).update(...)`."""
    frame.forget()
    for instance in owner.each(Object):
        frame.heap.write(("attribute", heap_key(instance), _ANYTHING), UNKNOWN)


def store_named(frame: Frame, owner: Value, name: Value, item: Value, node: ast.AST) -> None:
    if name and not name.only(Const):
        overwrite(
            frame,
            value(*(instance for instance in owner.each(Object) if not frame.classes.layer(instance.cls))),
        )
    for atom in owner.present.atoms:
        if isinstance(atom, Object):
            is_module = frame.classes.layer(atom.cls)
            layers.store(frame, atom, name, layers.register(frame, item) if is_module else item)
        for const in name.only(Const):
            if isinstance(atom, Class):
                frame.heap.write(("name", atom.scope, const.value), item)
            elif isinstance(atom, Package) and (file := frame.world.project.file(atom.path)):
                frame.heap.write(("name", file.scope, const.value), item)
            elif isinstance(atom, Unknown):
                frame.heap.write(("attribute", None, const.value), UNKNOWN)
                frame.heap.write(("device", None, const.value), value(*item.only(Device)))
        if not isinstance(atom, Object | Class | Package):
            frame.escape(node, item)


def store(frame: Frame, target: ast.Attribute, owner: Value, item: Arg) -> None:
    frame.evidence.stores[target] = AttributeStore(target, frame.scope, owner, item.node, item.value)
    if target.attr in ("data", "grad", "requires_grad") and (tensor := owner.as_tensor()):
        _store_on_tensor(frame, target, tensor, item)
        owner = owner.without(*owner.each(Unknown))
    stored = loaders.mark_entry(frame, item.node, item.value) if item.node else item.value
    store_named(frame, owner, constant(target.attr), stored, target)
    if owner.only(Object) and (path := dotted(target)) and not (stored.each(Object) or _is_parameter(stored)):
        frame.forget(path)
        frame.env[path], frame.has_paths = stored, True
    elif path := dotted(target):
        frame.forget(path)
        frame.env.pop(path, None)


def _is_parameter(stored: Value) -> bool:
    return stored.tensor is not None and "parameter" in stored.tensor.roles


def _store_on_tensor(frame: Frame, target: ast.Attribute, tensor: Tensor, item: Arg) -> None:
    if target.attr == "requires_grad":
        if item.value != constant(False):
            frame.change(tensor, target, "grad")
        return
    frame.change(tensor, target, "reshape")
    new = item.value.tensor
    if new and (tensor.grad or "parameter" in tensor.roles):
        # An optimizer will write to the new data, and the layer takes on its dtype.
        frame.change(new, target, "write")
        frame.note_precision(new.dtypes)
    if new and "parameter" not in tensor.roles and any(isinstance(origin, Moved) for origin in new.origins):
        frame.refine(target.value, value(replace(tensor, origins=new.origins)))
    elif new:
        # Whatever replaces a weight's data must be where the weight was.
        holder = Operand(target.value, tensor.origins, lenient=True)
        frame.combine(target, "assign", [tensors.operand(item), holder])


def subscript(frame: Frame, node: ast.Subscript, owner: Value, key: Value) -> Value:
    is_slice = isinstance(node.slice, ast.Slice)
    found = value(tensors.index(frame, node, owner.tensor)) if owner.tensor else NOTHING
    if owner.tensor and _may_take_number(node, owner.tensor):
        found = FLOAT | (NOTHING if owner.tensor.ranks == SCALAR else found)
    for atom in owner.ordered:
        match atom:
            case Tuple(items=items):
                found |= _of_tuple(frame, node, items, key)
            case Container():
                found |= value(atom) if is_slice else containers.held(frame, atom.site, key)
            case Object() if (getter := functions.method(frame, atom, "__getitem__")) is not None:
                found |= frame.call(getter, Call(node, (Arg(node.slice, key),)))
            case Object() if frame.classes.layer(atom.cls) in torch_api.COLLECTIONS:
                found |= value(atom) if is_slice else layers.members(frame, atom)
            case Array():
                frame.needs_cpu(node, Arg(None, key))
                is_part = atom.kind == "frame" or any(
                    isinstance(part, ast.Slice) for part in ast.walk(node.slice)
                )
                found |= value(atom) if is_part else containers.plain_items(atom)
            case Plain.SIZE | Plain.SHAPE | Plain.INTS if is_slice:
                found |= value(atom)
            case _:
                found |= containers.plain_items(atom)
    return found


def _may_take_number(node: ast.Subscript, tensor: Tensor) -> bool:
    """`loss.data[0]` gave a Python number, and does again once it is `loss.item()`."""
    if not isinstance(node.slice, ast.Constant) or repr(node.slice.value) != "0":
        return False
    through_data = any(getattr(part, "attr", "") == "data" for part in ast.walk(node.value))
    return 0 in tensor.ranks or (through_data and ANY_RANK in tensor.ranks)


def _of_tuple(frame: Frame, node: ast.Subscript, items: tuple[Value, ...], key: Value) -> Value:
    if isinstance(node.slice, ast.Slice):
        return containers.make(frame, "list", node, join(items))
    positions = [atom.value for atom in key.only(Const) if isinstance(atom.value, int)]
    if key and not positions:
        return join(items)
    return join(items[position] for position in positions if -len(items) <= position < len(items))


def store_item(frame: Frame, target: ast.Subscript, owner: Value, key: Value, item: Arg) -> None:
    if tensor := owner.tensor:
        tensors.index(frame, target, tensor, stored=item)
        frame.change(tensor, target, "write")
        if source := tensors.operand(item):
            # A copy may cross devices, but it shows where the target would best be.
            frame.combine(
                target, "fill", [Operand(None, tensor.origins, lenient=True), replace(source, lenient=True)]
            )
        if item.value.grad:
            frame.change(tensor, target, "grad")
    for atom in owner.present.atoms:
        if isinstance(atom, Container):
            stored = frame.iterate(item.value, target) if isinstance(target.slice, ast.Slice) else item.value
            frame.evidence.container_uses[atom.site].add(
                "slice=" if isinstance(target.slice, ast.Slice) else "item="
            )
            containers.put(frame, atom.site, stored, key if atom.kind == "dict" else None)
        elif isinstance(atom, Object) and frame.classes.layer(atom.cls) in torch_api.COLLECTIONS:
            layers.add(frame, heap_key(atom), layers.register(frame, item.value))
        else:
            frame.escape(target, item.value)
            # A single number is taken out of a tensor wherever that is.
            if isinstance(atom, Array) and item.value.tensor and 0 not in item.value.tensor.ranks:
                frame.cpu_use(item.node)


def iterate(frame: Frame, iterable: Value, node: ast.expr) -> Value:
    tensor = iterable.tensor
    items = NOTHING
    if tensor:
        items = value(replace(tensor, ranks=shifted(tensor.ranks, -1), roles=frozenset({"plain"})))
    for atom in iterable.ordered:
        if isinstance(atom, Container):
            items |= frame.heap.read(("keys" if atom.kind == "dict" else "items", atom.site, None))
        elif not isinstance(atom, Object):
            items |= containers.plain_items(atom)
        elif atom.cls in (torch_api.DATA_LOADER, loaders.TENSOR_DATASET):
            items |= frame.heap.read(("items", atom.site, None))
        elif (generator := functions.method(frame, atom, "__iter__")) is not None:
            iterator = frame.call(generator, Call(node))
            items |= (
                iterate(frame, value(*iterator.only(Container)), node)
                if iterator.only(Container)
                else UNKNOWN
            )
        elif (layer := frame.classes.layer(atom.cls)) in torch_api.COLLECTIONS and not str(layer).endswith(
            "Dict"
        ):
            items |= layers.members(frame, atom)
        else:
            items |= UNKNOWN
    return items
