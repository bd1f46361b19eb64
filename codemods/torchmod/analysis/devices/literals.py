"""The strings that name a CUDA device, and the calls that put something there."""

import ast
from collections import defaultdict

from torchmod.analysis.domain.atoms import Device, Foreign
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import argument, method_call, start

_POSITIONS = {"torch.device": 0, "torch.set_default_device": 0, "torch.Generator": 0, "torch.load": 1}
_KEYWORDS = ("device", "map_location")


def find_uses(program: Program) -> dict[ast.expr, list[ast.expr]]:
    """For each such string that ends up as a device, the arguments that it reaches."""
    found: defaultdict[ast.expr, list[ast.expr]] = defaultdict(list)
    for call in calls_with_device(program):
        given = device_argument(program, call)
        for atom in program.value(given).each(Device):
            if given and atom.cuda and isinstance(atom.node, ast.Constant):
                found[atom.node].append(given)
    return dict(found)


def calls_with_device(program: Program) -> list[ast.Call]:
    """Those that may have a `device_argument`."""
    found = (
        *program.index.calls_named("to"),
        *program.index.calls_with(*_KEYWORDS),
        *program.calls_into(*_POSITIONS),
    )
    return sorted(dict.fromkeys(found), key=lambda call: (program.file(call).path, start(call)))


def device_argument(program: Program, call: ast.Call) -> ast.expr | None:
    names = [atom.name for atom in program.value(call.func).each(Foreign)]
    position = 0 if method_call(call, "to") else next((_POSITIONS[n] for n in names if n in _POSITIONS), None)
    given = argument(call, position, *_KEYWORDS)
    is_compared = isinstance(program.parent(call), ast.Compare)
    # An autocast or a scaler for CUDA turns itself off without it; one for the CPU would not.
    is_amp = any(name.endswith(("autocast", "GradScaler")) for name in names)
    is_query = any(name.startswith("torch.cuda.") for name in names)
    is_torch = position is not None or any(name.startswith("torch.") for name in names)
    is_method = isinstance(call.func, ast.Attribute) and program.value(call).is_tensor
    if not given or is_compared or is_amp or is_query or program.parameters_for(given):
        return None
    return given if is_torch or is_method else None


def whole(program: Program, literal: ast.expr) -> ast.expr:
    """The expression that completes the name, as `"cuda:%d" % index` does."""
    parents = program.file(literal).parents
    node = literal
    while True:
        parent = parents[node]
        if isinstance(parent, ast.Attribute) and method_call(parents[parent], "format"):
            parent = parents[parent]
        elif not isinstance(parent, ast.JoinedStr | ast.BinOp):
            return node
        assert isinstance(parent, ast.expr)
        node = parent
