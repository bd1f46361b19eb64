"""Calls of foreign functions and classes, by their dotted names."""

import ast

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Container, Device, Foreign, Function, Object, Plain, Tensor, Tuple
from torchmod.analysis.domain.fast_records import replace
from torchmod.analysis.domain.origins import ON_CPU, Moved
from torchmod.analysis.domain.queries import AVAILABLE, NAMESPACE
from torchmod.analysis.domain.values import BOOL, FLOAT, INT, NONE, OTHER, UNKNOWN, Value, join, value
from torchmod.analysis.interpreter import attributes, containers, operators
from torchmod.analysis.interpreter.frame import Arg, Call, Frame
from . import argparse_flags, factories, layers, loaders, losses, moves, numpy_pandas, tensors
from .ranks import shifted

DISTRIBUTION = "torch.distributions.Distribution"
_RECORD = "collections.namedtuple()"
_COLLECTIONS = torch_api.words(
    """collections.OrderedDict collections.deque itertools.cycle tqdm.tqdm random.sample random.choices
    random.choice random.shuffle"""
)
_OBJECTS = numpy_pandas.GENERATORS | {argparse_flags.PARSER}
_RESULTS = {
    "torch.cuda.is_available": AVAILABLE,
    "torch.accelerator.is_available": AVAILABLE,
    "collections.namedtuple": value(Foreign(_RECORD)),
    "torch.Size": value(Plain.SIZE),
    "torch.is_tensor": BOOL,
    "builtins.type": UNKNOWN,
    "builtins.super": UNKNOWN,
    "torch.cuda.current_device": INT,
    "torch.cuda.device_count": INT,
    "random.randint": INT,
    "math.ceil": INT,
    "math.floor": INT,
}


def call(frame: Frame, name: str, call: Call) -> Value:
    frame.evidence.foreign_calls[name].add(call.node)
    package, _, short = name.rpartition(".")
    result = _RESULTS.get(name)
    if name.startswith(torch_api.CPU_LIBRARIES) and short not in torch_api.NO_CONVERSION:
        for arg in call.everything:
            frame.cpu_use(arg.node if arg is not call.keywords.get("out") else None)
    if name in _OBJECTS:
        result = value(Object(name, call.node))
    elif name == NAMESPACE:
        result = argparse_flags.namespace(frame, call)
    elif name in ("os.getenv", "os.environ.get"):
        result = moves.or_default(call)
    elif result is None and name.startswith(("torch.", "torchvision.")):
        result = _torch(frame, name, package, short, call)
    elif name.startswith(("numpy.", "pandas.")):
        result = numpy_pandas.function(frame, name, call)
    elif result is None and (package == "builtins" or name in _COLLECTIONS):
        result = _builtin(frame, short, call)
    elif name == _RECORD:
        result = containers.make(frame, "record", call.node, join(arg.value for arg in call.everything))
    elif package == "math":
        result = result or FLOAT
    elif name in ("copy.copy", "copy.deepcopy"):
        result = _copied(frame, call)
    if result is None:
        for arg in call.everything:
            frame.escape(call.node, arg.value)
        return UNKNOWN
    return result


def _copied(frame: Frame, call: Call) -> Value:
    """A copy of a layer is another layer. Anything else is taken for its original."""
    original = call.value(0)
    kinds = {instance: frame.classes.layer(instance.cls) for instance in original.each(Object)}
    modules = [
        instance for instance, layer in kinds.items() if layer and layer not in torch_api.STATEFUL_SITES
    ]
    return original.without(*modules) | value(*(replace(instance, site=call.node) for instance in modules))


def _builtin(frame: Frame, name: str, call: Call) -> Value | None:
    if name == "getattr":
        return attributes.load_named(frame, call)
    if name == "setattr":
        attributes.store_named(frame, call.value(0), call.value(1), call.value(2), call.node)
        frame.forget()
        return NONE
    if name == "sum":
        total = frame.iterate(call.value(0), call.node) | call.value(1)
        summed = total.tensor and replace(
            total.tensor, storage=frozenset({call.node}), roles=frozenset({"plain"})
        )
        return value(summed) | join(operators.plain(ast.Add, atom, Plain.INT) for atom in total.atoms)
    return containers.builtin(frame, name, call)


def _torch(frame: Frame, name: str, package: str, short: str, call: Call) -> Value | None:
    if layer := torch_api.layer_name(name):
        return layers.build(frame, name, layer, call)
    if package in ("torch", "torch.nn.functional") and (result := _operation(frame, short, call)) is not None:
        return result
    match name:
        case torch_api.VARIABLE:
            return factories.variable(frame, call)
        case torch_api.MOVING_VARIABLE:
            made = factories.variable(frame, call)
            frame.evidence.move_sources[call.node] = made.origins
            return made.relocate(lambda _: frozenset({Moved(call.node)}))
        case "torch.nn.Parameter":
            return factories.parameter(frame, call)
        case "torch.Tensor":
            return factories.constructor(frame, [], call)
        case "torch.from_numpy":
            return factories.from_numpy(frame, call)
        case "torch.device":
            return moves.device(call)
        case "torch.accelerator.current_accelerator":
            return value(Device(call.node, cuda=True, text=False))
        case torch_api.DATA_LOADER:
            return loaders.data_loader(frame, call)
        case "torch.utils.data.Subset":
            return call.value(0, "dataset")
        case "torch.utils.data.random_split":
            return containers.make(frame, "list", call.node, call.value(0, "dataset"))
        case "torch.nn.utils.rnn.pad_sequence":
            return tensors.apply(frame, "stack", Call(call.node, call.args[:1]))
        case "torch.nn.utils.weight_norm" | "torch.nn.utils.spectral_norm":
            # Its `weight` is computed from other parameters now, and no longer follows the module.
            plain = [
                instance for instance in call.value(0, "module").each(Object) if isinstance(instance.cls, str)
            ]
            return call.value(0, "module").without(*plain) | value(
                *(replace(instance, cls="torch.nn.Module") for instance in plain)
            )
        case loaders.TENSOR_DATASET:
            return loaders.tensor_dataset(frame, call)
        case "torch.nn.utils.rnn.pack_padded_sequence":
            return layers.pack(frame, call)
        case "torch.nn.utils.rnn.pad_packed_sequence":
            return layers.unpack(frame, call)
        case "torch.autograd.grad" | "torch.autograd.backward":
            return _gradients(frame, call, 2 if short == "grad" else 1)
        case "torch.save":
            # Whoever loads a tensor finds it on the device that it was saved from.
            for index, item in enumerate(tensors.flatten(frame, call.get(0, "obj") or Arg(None, NONE))):
                frame.needs_cpu(call.node, item, index)
            return NONE
        case "torch.load":
            if mapper := call.get(1, "map_location"):
                frame.call(
                    value(*mapper.value.each(Function)),
                    Call(call.node, (Arg(None, value(Plain.STORAGE)), Arg(None, OTHER))),
                )
            return UNKNOWN
    if package.startswith("torch.distributions") and short[:1].isupper():
        origins = frame.combine(
            call.node, name, (tensors.operand(arg, loose=True) for arg in call.everything)
        )
        if all(arg.value.is_a(Plain.INT, Plain.FLOAT) for arg in call.everything):
            origins = ON_CPU
        return value(*(Object(DISTRIBUTION, None, origin) for origin in origins)) or None
    if package == "torch.nn.init":
        if tensor := call.value(0, "tensor").tensor:
            frame.change(tensor, call.node, "write")
        return call.value(0, "tensor")
    if package == "torch.optim":
        _optimised(frame, call.value(0, "params"), call, 4)
        return UNKNOWN
    return None


def _operation(frame: Frame, name: str, call: Call) -> Value | None:
    if name in torch_api.FACTORIES or name in torch_api.RANDOM_FACTORIES:
        return factories.factory(frame, name, call)
    if name in torch_api.LIKE_FACTORIES:
        return factories.like(frame, name, call)
    if name in torch_api.LOSSES.values():
        return losses.loss(frame, name, call, [], losses.reduction(call, 3))
    if name in torch_api.SPLITS:
        return split(frame, name, call)
    if name in ("equal", "allclose"):
        frame.combine(call.node, name, map(tensors.operand, call.args[:2]))
        return BOOL
    if name == "normal" and call.value(0, "mean").is_tensor:
        return tensors.apply(frame, "add", Call(call.node, tuple(call.everything)))
    # As functions, these take numbers and sizes where the methods take a tensor.
    return None if name in ("normal", "random", "uniform") else tensors.apply(frame, name, call)


def split(frame: Frame, name: str, call: Call) -> Value:
    whole = frame.tensor(call.value(0, "input", "tensor"))
    fewer = -1 if name == "unbind" else 0
    part = whole and replace(whole, ranks=shifted(whole.ranks, fewer), roles=frozenset({"plain"}))
    return containers.make(frame, "list", call.node, value(part))


def _gradients(frame: Frame, call: Call, position: int) -> Value:
    outputs, seeds = call.get(0, "outputs", "tensors"), call.get(position, "grad_outputs", "grad_tensors")
    if outputs and seeds:
        pairs = zip(tensors.flatten(frame, outputs), tensors.flatten(frame, seeds), strict=False)
        for index, (output, seed) in enumerate(pairs):
            root = tensors.operand(Arg(None, output.value))
            frame.combine(call.node, index, [root, tensors.operand(seed, loose=True)])
    inputs = call.get(1, "inputs")
    origins = (
        frozenset().union(*(arg.value.origins for arg in tensors.flatten(frame, inputs))) if inputs else None
    )
    return containers.make(frame, "list", call.node, value(Tensor(origins) if origins else None))


def _optimised(frame: Frame, given: Value, call: Call, depth: int) -> None:
    """An optimizer changes its tensors in place, and refuses one that it is given twice."""
    if given.tensor:
        frame.change(given.tensor, call.node, "write")
        frame.evidence.managed.update(given.tensor.storage)
    for atom in given.atoms if depth else ():
        if isinstance(atom, Container):
            _optimised(frame, containers.held(frame, atom.site), call, depth - 1)
        elif isinstance(atom, Tuple):
            _optimised(frame, frame.iterate(value(atom), call.node), call, depth - 1)
