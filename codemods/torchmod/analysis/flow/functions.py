"""Calls of the project's own functions and classes. Each function has one summary for all its callers."""

import ast

from .. import torch_api
from ..evidence import Arguments, Invocation
from ..origins import Fixed, Given, Origins, Returned
from ..records import replace
from ..scopes import FunctionNode, Scope
from ..values import (
    ANY_DTYPE,
    BOOL,
    NOTHING,
    UNKNOWN,
    Atom,
    Class,
    Const,
    Container,
    Function,
    Object,
    Plain,
    Tuple,
    Unknown,
    Value,
    Wide,
    constant,
    join,
    value,
)
from . import containers
from .frame import Arg, Call, Frame


def decorated_with(function: Scope, *names: str) -> bool:
    return not function.decorators.isdisjoint(names)


def self_parameter(function: Scope) -> ast.arg | None:
    is_method = function.cls and not decorated_with(function, "staticmethod", "classmethod")
    return function.positional[0] if is_method and function.positional else None


def bound(member: Value, receiver: Object | Class) -> Value:
    """A class's member as an instance, or the class itself, sees it."""
    cls = receiver.scope if isinstance(receiver, Class) else receiver.cls
    functions = member.each(Function)
    methods = []
    for function in functions:
        if decorated_with(function.scope, "classmethod") and isinstance(cls, Scope):
            function = replace(function, bound=Class(cls))
        elif isinstance(receiver, Object) and not decorated_with(function.scope, "staticmethod"):
            function = replace(function, bound=function.bound or receiver)
        methods.append(function)
    return member.without(*functions) | value(*methods)


def method(frame: Frame, receiver: Object, name: str) -> Value | None:
    """A method that the project defines for this object."""
    definer = frame.world.definer(receiver.cls, name)
    return bound(frame.heap.read(("name", definer, name)), receiver) if definer else None


def invoke(frame: Frame, function: Scope, call: Call) -> Value:
    arguments = _match(frame, function, call)
    key = (call.node, function.node)
    if earlier := frame.evidence.invocations.get(key):
        for parameter, (node, given) in earlier.arguments.items():
            now = arguments.get(parameter, (node, NOTHING))
            arguments[parameter] = (node if node is now[0] else None, given | now[1])
    frame.evidence.invocations[key] = Invocation(call.node, frame.scope, function, arguments, frame.fallback)
    for parameter, (_, given) in arguments.items():
        if given.tensor:
            shares = frame.evidence.shares
            shares[parameter] = shares.get(parameter, frozenset()) | given.tensor.storage
            grad = frame.carries_grad(given.tensor)
            given = Value(given.atoms, replace(given.tensor, storage=frozenset({parameter}), grad=grad))
        frame.heap.write(("parameter", parameter, None), _as_given(given, parameter, function))
    frame.heap.enter(function)
    frame.forget()
    for parameter, (_, given) in arguments.items():
        if given.tensor and frame.heap.read(("grad", parameter, None), optional=True):
            for storage in given.tensor.storage:
                frame.heap.write(("grad", storage, None), BOOL)
    if function.is_generator:
        return value(Container("iterator", function.node))
    result = _without_others_data(frame, frame.heap.read(("result", function, None)), arguments)
    return _as_returned(frame, result, Returned(call.node, function.node, ()))


def construct(frame: Frame, cls: Scope, call: Call) -> Value:
    instance = Object(cls, call.node)
    for base in frame.world.order(cls):
        if isinstance(base, Scope):
            frame.world.instances[base].add(cls)
    if (initialiser := method(frame, instance, "__init__")) is not None:
        frame.call(initialiser, call)
    else:
        for arg in call.everything:
            frame.escape(call.node, arg.value)
    return value(instance)


def enter(frame: Frame) -> None:
    """Binds the parameters to what all the callers pass."""
    function = frame.scope
    assert isinstance(function.node, FunctionNode)
    is_open = bool(frame.heap.read(("open", function, None), optional=True))
    for parameter in function.parameters:
        given = frame.heap.read(("parameter", parameter, None), optional=is_open)
        if is_open:
            given |= _as_given(_unknown_argument(frame, parameter), parameter, function)
            if frame.evidence.values.get(parameter.annotation or parameter, NOTHING).is_foreign(
                "torch.Tensor", torch_api.VARIABLE
            ) and not frame.heap.read(("default", parameter, None), optional=True):
                frame.evidence.tensor_parameters.add(parameter)
        frame.evidence.values[parameter] = given
        frame.bind(parameter.arg, given)
    for variadic, kind in ((function.node.args.vararg, "list"), (function.node.args.kwarg, "dict")):
        if variadic:
            if is_open:
                containers.put(frame, variadic, UNKNOWN, UNKNOWN)
            frame.bind(variadic.arg, value(Container("list" if kind == "list" else "dict", variadic)))


def _unknown_argument(frame: Frame, parameter: ast.arg) -> Value:
    function = frame.scope
    if function.cls and parameter in function.positional[:1]:
        if decorated_with(function, "classmethod"):
            return value(Class(function.cls))
        if self_parameter(function):
            return value(*(Object(cls) for cls in frame.world.instances[function.cls] or [function.cls]))
    return UNKNOWN | frame.heap.read(("default", parameter, None), optional=True)


def _match(frame: Frame, function: Scope, call: Call) -> Arguments:
    assert isinstance(function.node, FunctionNode)
    signature = function.node.args
    matched = dict(zip(function.positional, call.args, strict=False))
    if signature.vararg:
        extra = join(arg.value for arg in call.args[len(function.positional) :])
        containers.put(frame, signature.vararg, extra | (call.rest or NOTHING))
    by_name = {parameter.arg: parameter for parameter in function.parameters}
    for name, named in call.keywords.items():
        if name in by_name:
            matched[by_name[name]] = named
        elif signature.kwarg:
            containers.put(frame, signature.kwarg, named.value, constant(name))
    if signature.kwarg and call.open_keywords:
        containers.put(frame, signature.kwarg, UNKNOWN, UNKNOWN)
    for parameter in function.parameters:
        arg = matched.get(parameter)
        # A keyword that came out of a dict may be absent from it on another path.
        if arg is None or (arg.node is None and parameter.arg in call.keywords):
            given = frame.heap.read(("default", parameter, None), optional=True) | (
                arg.value if arg else NOTHING
            )
            given |= (call.rest or NOTHING) if parameter in function.positional else NOTHING
            matched[parameter] = Arg(None, given | (UNKNOWN if call.open_keywords else NOTHING))
    return {parameter: (arg.node, arg.value) for parameter, arg in matched.items()}


def _as_given(argument: Value, parameter: ast.arg, function: Scope) -> Value:
    """Inside a function, a value is wherever the caller's argument is, whoever the caller."""
    given, is_self = Given(parameter), parameter is self_parameter(function)
    atoms: set[Atom] = set()
    for atom in argument.atoms:
        if isinstance(atom, Unknown):
            atom = Unknown(given, atom.grad, intact=True)
        elif isinstance(atom, Object):
            atom = Object(atom.cls, None if is_self else atom.site, given)
        elif (
            isinstance(atom, Const)
            and atom.kind in (Plain.INT, Plain.TEXT)
            and "Tensor" not in str(atom.value)
        ):
            # Each new constant would run the function again, to no gain unless it names a tensor type.
            atom = atom.kind
        atoms.add(atom)
    return Value(frozenset(atoms), argument.tensor and replace(argument.tensor, origins=frozenset({given})))


def _as_returned(frame: Frame, result: Value, returned: Returned) -> Value:
    """Back in the caller, the function's origins are read against the arguments of this call."""
    if not result.origins and not result.each(Tuple):
        return result
    tuples, unknowns, objects = result.each(Tuple), result.each(Unknown), result.each(Object)
    frame.evidence.results[returned] = result.origins

    def relocated(origins: Origins) -> Origins:
        return origins if origins <= {Fixed.UNKNOWN, Fixed.BUILT} else frozenset({returned})

    outside = result.without(*tuples, *unknowns, *objects)
    outside |= value(*(replace(each, intact=False) for each in unknowns))
    outside |= value(*(_renamed(frame, each, returned) for each in objects))
    outside = outside.relocate(relocated)
    for each in tuples:
        parts = enumerate(each.items)
        paths = (
            (item, replace(returned, part=(*returned.part, len(each.items), index))) for index, item in parts
        )
        outside |= value(Tuple(tuple(_as_returned(frame, item, path) for item, path in paths)))
    return outside


def _without_others_data(frame: Frame, result: Value, arguments: Arguments) -> Value:
    """Float64 that another caller passed in does not come out of this call."""
    if not result.tensor or not any(isinstance(each, Wide) for each in result.tensor.dtypes):
        return result
    everyone = join(frame.heap.peek(("parameter", parameter, None)) for parameter in arguments).tensor
    own = join(given for _, given in arguments.values()).tensor
    foreign = (everyone.dtypes if everyone else frozenset()) - (own.dtypes if own else frozenset())
    dtypes = frozenset(
        ANY_DTYPE if isinstance(each, Wide) and each in foreign else each for each in result.tensor.dtypes
    )
    return Value(result.atoms, replace(result.tensor, dtypes=dtypes))


def _renamed(frame: Frame, instance: Object, returned: Returned) -> Object:
    """A helper such as `conv3x3()` builds another layer for each of its callers."""
    site = instance.site
    if (
        not site
        or frame.world.scope_of(site).node is not returned.function
        or not frame.world.layer(instance.cls)
    ):
        return instance
    if isinstance(instance.cls, str) and frame.world.layer(instance.cls) in torch_api.STATEFUL_SITES:
        return instance
    frame.evidence.renamed[returned.call].add(site)
    return replace(instance, site=returned.call)
