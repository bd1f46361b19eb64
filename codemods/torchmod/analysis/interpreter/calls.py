"""Decides what a call calls, and hands it to the part that knows."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import (
    Array,
    Class,
    Const,
    Container,
    Device,
    DeviceOf,
    Foreign,
    Function,
    Object,
    Package,
    Plain,
    Tensor,
    TensorType,
    Unknown,
)
from torchmod.analysis.domain.evidence import Operand
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import Moved
from torchmod.analysis.domain.queries import with_members
from torchmod.analysis.domain.values import FLOAT, INT, NONE, NOTHING, TEXT, UNKNOWN, Value, value
from torchmod.analysis.program.scopes import Scope
from . import attributes, containers, functions, names
from .frame import Arg, Call, Frame
from .libraries import argparse_flags, dispatch, factories, layers, moves, numpy_pandas, tensors
from .world import heap_key


def call_value(frame: Frame, callee: Value, call: Call) -> Value:
    result = NOTHING
    if not callee.atoms:
        return result
    own: list[Function] = []
    types: list[TensorType] = []
    builtin_layers: dict[tuple[str, object], list[Object]] = {}
    for atom in callee.ordered:
        match atom:
            case Function():
                own.append(atom)
            case Class():
                result |= functions.construct(frame, atom.scope, call)
            case Foreign():
                if atom.name != "torch.Tensor" or not callee.each(TensorType):
                    result |= dispatch.call(frame, atom.name, call)
            case Object():
                layer = frame.classes.layer(atom.cls)
                method = functions.method(frame, atom, "__call__")
                method = functions.method(frame, atom, "forward") if method is None and layer else method
                if method is not None:
                    own += method.each(Function)
                    result |= unknown_call(frame, call) if method.each(Unknown) else NOTHING
                elif (
                    _is_autograd(frame, atom.cls)
                    and (forward := functions.method(frame, atom, "forward")) is not None
                ):
                    result |= _with_graph(call_value(frame, forward, call))
                elif layer:
                    builtin_layers.setdefault((layer, heap_key(atom)), []).append(atom)
                else:
                    result |= unknown_call(frame, call)
            case Unknown(origin=Moved()) if (first := call.get(0)) and first.value.tensor:
                # Something callable that was moved is a module.
                module = Operand(None, frozenset({atom.origin}), "module")
                result |= value(
                    *map(Unknown, frame.combine(call.node, atom, [tensors.operand(first), module]))
                )
            case TensorType():
                types.append(atom)
            case _:
                result |= unknown_call(frame, call)
    if types:
        result |= factories.constructor(frame, types, call)
    for (layer, _), modules in builtin_layers.items():
        result |= layers.forward(frame, layer, modules[0], value(*modules).origins, call)
    return result | _call_functions(frame, own, call) if own else result


def _call_functions(frame: Frame, own: list[Function], call: Call) -> Value:
    if len(own) == 1:
        scope, bound = own[0].scope, own[0].bound
        return functions.invoke(frame, scope, call.after(Arg(None, value(bound))) if bound else call)
    receivers: dict[tuple[Scope, bool], Value] = {}
    for function in own:
        key = function.scope, function.bound is not None
        receivers[key] = receivers.get(key, NOTHING) | value(function.bound)
    result = NOTHING
    for key in sorted(receivers, key=_by_name):
        result |= functions.invoke(frame, key[0], call.after(Arg(None, receivers[key])) if key[1] else call)
    return result


def _by_name(key: tuple[Scope, bool]) -> tuple[str, tuple[str, int, int], bool]:
    return key[0].name, key[0].position, key[1]


def _is_autograd(frame: Frame, cls: Scope | str) -> bool:
    return bool(torch_api.AUTOGRAD_FUNCTIONS.intersection(frame.classes.foreign_bases(cls)))


def _with_graph(result: Value) -> Value:
    """Whatever its `forward` does, the result of an autograd function may carry a gradient."""
    tensor = value(result.tensor and replace(result.tensor, grad=True))
    return tensor | (UNKNOWN if result.atoms else NOTHING)


def unknown_call(frame: Frame, call: Call) -> Value:
    for arg in call.everything:
        frame.escape(call.node, arg.value)
    return UNKNOWN


def call_method(frame: Frame, function: ast.Attribute, receiver: Value, call: Call) -> Value:
    name = function.attr
    result = callee = NOTHING
    movable = value(receiver.tensor) if name in torch_api.MOVE_METHODS else NOTHING
    for atom in (with_members(receiver) if receiver.tensor else receiver).ordered:
        match atom:
            case Foreign():
                callee |= names.foreign(f"{atom.name}.{name}", function)
            case Class() if name == "apply" and _is_autograd(frame, atom.scope):
                forward = attributes.load(frame, function, value(atom), "forward")
                result |= _with_graph(call_value(frame, forward, call.after(Arg(None, UNKNOWN))))
            case Unknown() if name in torch_api.MOVE_METHODS:
                movable |= value(atom)
                _open_methods(frame, name)
            case Unknown():
                pass
            case Object() if name in torch_api.MOVE_METHODS and _inherits(frame, atom, name):
                movable |= value(atom)
            case Object() if (own := _object_method(frame, atom, name, call)) is not None:
                result |= own
            case Object() | Class() | Package():
                callee |= attributes.load(frame, function, value(atom), name)
            case Container():
                result |= containers.method(frame, atom, name, call)
            case Array():
                result |= numpy_pandas.method(atom, name, call)
            case Device(text=True) if name == "format":
                result |= value(replace(atom, indexed=True))
            case Plain.TEXT | Const(kind=Plain.TEXT) if name in (
                "format",
                "join",
                "strip",
                "lower",
                "replace",
            ):
                result |= TEXT
            case _:
                result |= UNKNOWN
    if name in torch_api.MOVE_METHODS:
        result |= moves.move(frame, movable, name, call) if movable else NOTHING
    elif receiver.tensor or receiver.each(Unknown):
        result |= _loose_method(frame, function.value, receiver, name, call)
    frame.values[function] = callee
    return result | call_value(frame, callee, call) if callee.atoms else result


def call_super(frame: Frame, function: ast.Attribute, call: Call) -> Value:
    """`super().name(...)`."""
    method = next((scope for scope in frame.scope.outward() if scope.cls), None)
    if method is None or not method.positional or method is not frame.scope:
        return unknown_call(frame, call)
    frame.never_skip()
    result = callee = NOTHING
    own = frame.env.get(method.positional[0].arg, UNKNOWN)
    for atom in [*own.ordered, *own.atoms - own.present.atoms]:
        layer = frame.classes.layer(atom.cls) if isinstance(atom, Object) else None
        if not isinstance(atom, Object):
            result |= unknown_call(frame, call)
        elif definer := frame.classes.definer(atom.cls, function.attr, after=method.cls):
            callee |= functions.bound(frame.heap.read(("name", definer, function.attr)), atom)
        elif layer and function.attr == "forward":
            result |= layers.forward(frame, layer, atom, frozenset({atom.origin}), call)
        elif layer and function.attr in torch_api.MOVE_METHODS:
            result |= moves.move(frame, value(atom), function.attr, call)
        else:
            result |= unknown_call(frame, call)
    return result | call_value(frame, callee, call)


def _inherits(frame: Frame, instance: Object, name: str) -> bool:
    return bool(frame.classes.layer(instance.cls)) and not frame.classes.definer(instance.cls, name)


def _object_method(frame: Frame, instance: Object, name: str, call: Call) -> Value | None:
    """A method of a foreign class; None where the attribute is to be looked up and called."""
    if instance.cls == argparse_flags.PARSER:
        return argparse_flags.parser_method(frame, instance, name, call)
    if instance.cls == dispatch.DISTRIBUTION and name in torch_api.DRAWS:
        own = Operand(None, frozenset({instance.origin}), "module")
        return value(
            Tensor(
                frame.combine(
                    call.node, instance, [own, *map(tensors.operand, call.args[: name == "log_prob"])]
                )
            )
        )
    if instance.cls in numpy_pandas.GENERATORS:
        return numpy_pandas.function(frame, f"numpy.random.{name}", call)
    if not _inherits(frame, instance, name):
        return None
    return (
        call_value(frame, value(instance), call)
        if name == "forward"
        else layers.method(frame, instance, name, call)
    )


def _open_methods(frame: Frame, name: str) -> None:
    for method in frame.index.methods.get(name, ()):
        frame.open(method)


def _loose_method(frame: Frame, node: ast.expr, receiver: Value, name: str, call: Call) -> Value:
    """A method of a tensor, or of an unknown value that its name may show to be one."""
    unknowns = receiver.each(Unknown)
    if name == "numpy" and not call.keywords and name not in frame.index.methods:
        frame.evidence.cpu_uses[node] = "method"
    telling = name in torch_api.ONLY_TENSORS or (name == "size" and not call.keywords)
    if name in ("double", "half") and any(atom.grad for atom in unknowns):
        frame.evidence.other_precision = True
    if name in frame.index.methods and unknowns:
        _open_methods(frame, name)
        telling = False
    sure: list[Unknown] = []
    unsure: list[Unknown] = []
    for atom in unknowns:
        is_sure = telling or (not atom.grad and name not in torch_api.SHARED_WITH_NUMPY)
        (sure if is_sure else unsure).append(atom)
    if telling:
        frame.tensor(receiver.present, node)
    result = NOTHING
    if tensor := value(receiver.tensor, *sure).as_tensor():
        whole = receiver.is_tensor or (telling and not receiver.without(*unknowns).present.atoms)
        result = _tensor_method(frame, name, call.after(Arg(node if whole else None, value(tensor))))
    for atom in unsure:
        if name == "size" and not call.keywords:
            result |= INT if call.args else value(Plain.SIZE)
        elif name == "item":
            result |= FLOAT | INT
        elif name == "get" and call.value(1).only(Device):
            result |= moves.or_default(call)
        elif (op := torch_api.OPS.get(name.removesuffix("_"))) and name not in frame.index.methods:
            grad = op.keeps_grad and (atom.grad or any(arg.value.grad for arg in call.everything))
            result |= value(Unknown(atom.origin, grad and name != "detach", atom.intact and not op.pair))
        else:
            result |= unknown_call(frame, call)
            break
    if name == "backward" and not call.get(0, "gradient") and not call.open_keywords:
        frame.evidence.backward_roots.add(node)
    return result


def _tensor_method(frame: Frame, name: str, call: Call) -> Value:
    receiver = call.args[0]
    tensor = receiver.value.tensor
    assert tensor
    if (result := tensors.apply(frame, name, call)) is not None:
        return result
    if name in torch_api.NEW_METHODS:
        return factories.like(frame, name, call)
    if name in torch_api.SPLITS:
        return dispatch.split(frame, name, call)
    if name == "get_device":
        return value(*map(DeviceOf, tensor.origins))
    if name in torch_api.COUNTS or (name == "size" and call.get(1, "dim")):
        return INT
    if name in ("numpy", "pin_memory"):
        frame.needs_cpu(call.node, receiver)
        return numpy_pandas.of_tensor(tensor.dtypes) if name == "numpy" else receiver.value
    if name == "backward":
        if gradient := call.get(1, "gradient"):
            frame.combine(
                call.node,
                name,
                [
                    tensors.operand(Arg(None, receiver.value)),
                    tensors.operand(gradient, loose=True),
                ],
            )
        return NONE
    if name == "tolist":
        return (
            containers.make(frame, "list", call.node, UNKNOWN)
            if min(tensor.ranks, default=1) > 0
            else UNKNOWN
        )
    known = {"size": value(Plain.SIZE), "item": FLOAT | INT, "storage": value(Plain.STORAGE)}
    if name not in known:
        unknown_call(frame, call)
        if name.endswith("_"):
            frame.change(tensor, call.node, "reshape")
    return known.get(name, UNKNOWN)
