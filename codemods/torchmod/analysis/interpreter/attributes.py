"""Reading and assigning attributes."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import (
    Array,
    Class,
    Const,
    Container,
    Device,
    DeviceOf,
    Flag,
    Foreign,
    Function,
    Object,
    Package,
    Tuple,
    Unknown,
)
from torchmod.analysis.domain.evidence import AttributeStore
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import Fixed
from torchmod.analysis.domain.queries import NAMESPACE, with_members
from torchmod.analysis.domain.values import NONE, NOTHING, UNKNOWN, Value, constant, join, value
from torchmod.analysis.program.scopes import Scope, dotted, end, start
from . import containers, functions, names
from .frame import ANY_KEY, Arg, Call, Frame
from .libraries import layers, loaders, numpy_pandas, tensor_members
from .libraries.registry import function
from .world import heap_key

ANYTHING = "<any attribute>"


def load(frame: Frame, node: ast.expr, owner: Value, name: str) -> Value:
    found = tensor_members.attribute(frame, node, owner.tensor, name) if owner.tensor else NOTHING
    for atom in with_members(owner).ordered:
        if isinstance(atom, Package | Class):
            found |= frame.heap.read(("attribute", atom, ANYTHING), optional=True)
        match atom:
            case Container(kind="record"):
                found |= containers.held(frame, atom.site)
            case Foreign():
                found |= names.foreign(f"{atom.name}.{name}", node)
            case Package():
                found |= names.member(frame, atom, name, node)
            case Class() if definer := frame.classes.definer(atom.scope, name):
                found |= functions.bound(frame.heap.read(("name", definer, name)), atom)
            case Object():
                found |= _of_object(frame, node, atom, name)
            case Device(ast.Call(ast.Attribute(attr="current_accelerator"))) if name == "type":
                found |= value(replace(atom, text=True))
            case Array():
                found |= numpy_pandas.attribute(atom, name)
            case Unknown():
                found |= tensor_members.attribute_of_unknown(atom, name)
                # Settings are often attributes of an object from a library, as in `cfg.DEVICE = "cuda"`.
                if name in frame.index.assigned_attributes and atom.origin is Fixed.UNKNOWN:
                    found |= frame.heap.read(("device", None, name), optional=True)
            case Tuple(items=(first, second)) if name in ("values", "indices") and first.tensor:
                found |= first if name == "values" else second
            case _:
                found |= UNKNOWN
    return found


def _of_object(frame: Frame, node: ast.expr, instance: Object, name: str) -> Value:
    key, layer = heap_key(instance), frame.classes.layer(instance.cls)
    found = functions.method(frame, instance, name)
    if found is not None:
        if getters := [getter for getter in found.each(Function) if getter.scope.decorated_with("property")]:
            found = frame.call(value(*getters), Call(node))
    elif instance.cls == NAMESPACE:
        option = _option(frame, node, instance, name)
        if frame.heap.read(("option", key, ANYTHING), optional=True):
            # The program gives its own command line. A switch stays one, though it may now be on or off.
            flags = [replace(flag, default=None) for flag in option.only(Flag)]
            option = value(*flags) if flags else option | UNKNOWN
        return option | frame.heap.read(("attribute", key, ANYTHING), optional=True)
    elif name in ("weight", "bias") and layer in torch_api.WEIGHT_LAYERS | torch_api.NORMS:
        found = value(layers.weight(frame, frozenset({instance.origin}), node))
    elif name == "device" and frame.classes.is_lightning(instance.cls):
        return value(DeviceOf(instance.origin))
    if frame.heap.read(("attribute", key, ANYTHING), optional=True):
        found = (found or NOTHING) | UNKNOWN
    is_assigned = name in frame.index.assigned_attributes
    if not is_assigned and isinstance(instance.cls, Scope):
        return UNKNOWN if found is None else found
    stored = frame.heap.read(("attribute", key, name), optional=found is not None or not is_assigned)
    # Whoever assigns this attribute on an unknown object may be assigning it on this one.
    stored |= frame.heap.read(("attribute", None, name), optional=True)
    if layer:
        stored = layers.owned(stored, frozenset({instance.origin}))
    if found is not None:
        return found | stored
    return stored if stored or is_assigned else UNKNOWN


def _option(frame: Frame, node: ast.expr, namespace: Object, name: str) -> Value:
    """An option that the script recomputes right after parsing has only its new value."""
    recomputed = frame.index.always_assigned.get(name, {})
    cell = ("attribute", namespace.site, name)
    if (statement := recomputed.get(frame.scope)) and start(node) < end(statement):
        return frame.heap.read(("option", namespace.site, name))
    if frame.scope in recomputed or frame.index.scope_of[namespace.site or node] in recomputed:
        return frame.heap.read(cell)
    assigned = frame.heap.read(cell, optional=True)
    assigned |= frame.heap.read(("attribute", None, name), optional=True)
    return assigned | frame.heap.read(("option", namespace.site, name))


@function("builtins.setattr")
def _setattr(frame: Frame, call: Call) -> Value:
    store_named(frame, call.value(0), call.value(1), call.value(2), call.node)
    frame.forget()
    return NONE


@function("builtins.getattr")
def _getattr(frame: Frame, call: Call) -> Value:
    owner, named = call.value(0), call.value(1).only(Const)
    if named:
        return join(load(frame, call.node, owner, str(atom.value)) for atom in named) | call.value(2)
    if owner.is_foreign("torch.nn"):
        return value(Foreign("torch.nn.Module"))
    if not call.value(1):
        return NOTHING
    for instance in owner.each(Object):
        frame.escape(call.node, frame.heap.read(("attribute", heap_key(instance), ANY_KEY), optional=True))
    return UNKNOWN


def overwrite(frame: Frame, owner: Value) -> None:
    """Attributes are set whose names are not known, as by `vars(args).update(...)`."""
    frame.forget()
    for key in (*map(heap_key, owner.each(Object)), *owner.each(Package), *owner.each(Class)):
        frame.heap.write(("attribute", key, ANYTHING), UNKNOWN)


def store_named(frame: Frame, owner: Value, name: Value, item: Value, node: ast.AST) -> None:
    if name and not name.only(Const):
        modules = [instance for instance in owner.each(Object) if frame.classes.layer(instance.cls)]
        overwrite(frame, owner.without(*modules))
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
        tensor_members.store(frame, target, tensor, item)
        owner = owner.without(*owner.each(Unknown))
    stored = loaders.mark_entry(frame, item.node, item.value) if item.node else item.value
    store_named(frame, owner, constant(target.attr), stored, target)
    if path := dotted(target):
        frame.forget(path)
        # Layers and parameters follow their owner's moves, so they are read from the heap each time.
        is_parameter = stored.tensor and "parameter" in stored.tensor.roles
        if owner.only(Object) and not stored.each(Object) and not is_parameter:
            frame.put(path, stored)
        else:
            frame.drop(path)
