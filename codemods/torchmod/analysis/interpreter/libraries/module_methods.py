"""The methods that a module inherits from torch. Its moves are in `moves`."""

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Container, Object, Tensor, Unknown
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import AS_BUILT
from torchmod.analysis.domain.values import NONE, TEXT, UNKNOWN, Value, tuple_of, value
from torchmod.analysis.interpreter import containers
from torchmod.analysis.interpreter.frame import Call, Frame
from torchmod.analysis.interpreter.world import heap_key
from . import layers
from .ranks import ANY
from .registry import module_method


@module_method("train", "eval", "float", "requires_grad_", "share_memory")
def _itself(frame: Frame, module: Object, call: Call) -> Value:
    return value(module)


@module_method("zero_grad", "load_state_dict", "flatten_parameters")
def _keeps_no_argument(frame: Frame, module: Object, call: Call) -> Value:
    return UNKNOWN


@module_method("double", "half", "bfloat16")
def _cast(frame: Frame, module: Object, call: Call) -> Value:
    frame.evidence.other_precision = True
    return value(module)


@module_method("apply")
def _apply(frame: Frame, module: Object, call: Call) -> Value:
    frame.escape(call.node, call.value(0))
    return value(module)


@module_method("parameters", "named_parameters")
def _parameters(frame: Frame, module: Object, call: Call) -> Value:
    frame.evidence.managed.add(module.site)
    weight = layers.weight(frame, frozenset({module.origin}), call.node)
    return _iterator(frame, call, value(replace(weight, ranks=ANY)))


@module_method("modules", "children", "named_modules", "named_children")
def _submodules(frame: Frame, module: Object, call: Call) -> Value:
    if call.name.endswith("children"):
        frame.evidence.walked.add(module.cls)
    return _iterator(frame, call, value(Unknown(module.origin)))


@module_method("state_dict")
def _state_dict(frame: Frame, module: Object, call: Call) -> Value:
    origins = frozenset({module.origin})
    saved = Tensor(origins, storage=layers.weight(frame, origins, call.node).storage)
    containers.put(frame, call.node, value(saved), TEXT)
    return value(Container("dict", call.node))


@module_method("add_module", "register_module", "register_parameter", "register_buffer")
def _register(frame: Frame, module: Object, call: Call) -> Value:
    member = layers.register(frame, call.value(1, "module", "tensor", "param"))
    if member.tensor:
        member = Value(member.atoms, replace(member.tensor, origins=AS_BUILT))
    layers.store(frame, module, call.value(0, "name"), member)
    if _is_collection(frame, module):
        layers.add(frame, heap_key(module), member)
    return NONE


@module_method("append", "insert", "extend")
def _add(frame: Frame, module: Object, call: Call) -> Value | None:
    if not _is_collection(frame, module):
        return None
    added = call.value(1 if call.name == "insert" else 0)
    if call.name == "extend":
        added = frame.iterate(added, call.node)
    layers.add(frame, heap_key(module), layers.register(frame, added))
    return value(module)


@module_method("values", "items")
def _members(frame: Frame, module: Object, call: Call) -> Value | None:
    return _iterator(frame, call, layers.members(frame, module)) if _is_collection(frame, module) else None


def _is_collection(frame: Frame, module: Object) -> bool:
    return frame.classes.layer(module.cls) in torch_api.COLLECTIONS


def _iterator(frame: Frame, call: Call, member: Value) -> Value:
    """The result of a method that goes through a module's members, some with each member's name."""
    is_named = call.name == "items" or call.name.startswith("named_")
    return containers.make(frame, "iterator", call.node, tuple_of([TEXT, member]) if is_named else member)
