"""Programs that make CUDA the default for new tensors with `set_default_tensor_type`."""

import ast

from torchmod.analysis.conditions import cuda_switches
from torchmod.analysis.domain.atoms import TensorType
from torchmod.analysis.domain.queries import tensor_types
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import argument, start
from .definitions import Definition
from .selection import Devices


def requested(program: Program, call: ast.Call) -> list[TensorType]:
    return tensor_types(program.value(argument(call, 0, "t")), call)


def cuda_defaults(program: Program) -> list[ast.Call]:
    calls = program.evidence.foreign_calls.get("torch.set_default_tensor_type", ())
    found = (call for call in calls if isinstance(call, ast.Call))
    return sorted((call for call in found if any(t.cuda for t in requested(program, call))), key=start)


def default_device(program: Program, devices: Devices, node: ast.AST) -> str | Definition | None:
    """A name, at the node, for the device that the program makes its default; None if there is none."""
    calls = cuda_defaults(program)
    places = [
        t.node if len(requested(program, c)) > 1 else c
        for c in calls
        for t in requested(program, c)
        if t.cuda
    ]
    wanted = [cuda_switches.guarding(program, place) for place in places]
    is_followed = all(
        found or all("__name__" in ast.unparse(test) for test, _ in cuda_switches.conditions(program, place))
        for place, found in zip(places, wanted, strict=True)
    )
    keys = {switch.key if switch else cuda_switches.AVAILABILITY for switch in wanted}
    if not is_followed or len(keys) != 1:
        return None
    choice = devices.at(node, wanted[0])
    return choice.device if choice.key in keys else None


def out_of_reach(program: Program) -> str | None:
    """What the default type reached, and a default device would not."""
    if any(name.startswith("threading.") or "ThreadPool" in name for name in program.evidence.foreign_calls):
        return "a default device holds for one thread only"
    for file in program.files:
        for node in (*file.all(ast.Name), *file.all(ast.Attribute)):
            user = file.parents[node]
            is_passed = isinstance(user, ast.Call) and node in user.args
            if is_passed and program.value(node).is_foreign("torch.Tensor"):
                assert isinstance(user, ast.Call)
                if not program.value(user.func).is_foreign("builtins.isinstance", "builtins.issubclass"):
                    where = f"{file.where(node)} of {file.path.name}"
                    return f"a default device does not reach `torch.Tensor` on {where}"
    return None
