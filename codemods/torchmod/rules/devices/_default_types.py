"""Programs that make CUDA the default for new tensors with `set_default_tensor_type`."""

import ast

from torchmod.analysis.domain.atoms import TensorType
from torchmod.analysis.domain.queries import tensor_types
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import Code

SETTER = "torch.set_default_tensor_type"


def requested(facts: Facts, call: ast.Call) -> list[TensorType]:
    return tensor_types(facts.value(argument(call, 0, "t")), call)


def cuda_defaults(facts: Facts) -> list[ast.Call]:
    """The calls that may make a CUDA type the default."""
    return [call for call in facts.calls_into(SETTER) if any(kind.cuda for kind in requested(facts, call))]


def default_device(facts: Facts, node: ast.AST) -> Code | None:
    """A name, at the node, for the device that the program makes its default; None if there is none."""
    places: list[ast.AST] = []
    for call in facts.derived(cuda_defaults):
        types = requested(facts, call)
        places += [kind.node if len(types) > 1 else call for kind in types if kind.cuda]
    device = facts.devices.following(node, places)
    return (device,) if device else None


def changes_dtype(facts: Facts) -> bool:
    types = (kind for call in facts.calls_into(SETTER) for kind in requested(facts, call))
    return any(kind.name != "FloatTensor" for kind in types) or bool(
        facts.calls_into("torch.set_default_dtype")
    )


def out_of_reach(facts: Facts) -> str | None:
    """What the default type reached, and a default device would not."""
    if any(name.startswith("threading.") or "ThreadPool" in name for name in facts.evidence.foreign_calls):
        return "a default device holds for one thread only"
    for file in facts.files:
        for node in (*file.all(ast.Name), *file.all(ast.Attribute)):
            call = file.parents[node]
            if not (isinstance(call, ast.Call) and node in call.args):
                continue
            is_test = facts.value(call.func).is_foreign("builtins.isinstance", "builtins.issubclass")
            if facts.value(node).is_foreign("torch.Tensor") and not is_test:
                where = f"{file.where(node)} of {file.path.name}"
                return f"a default device does not reach `torch.Tensor` on {where}"
    return None
