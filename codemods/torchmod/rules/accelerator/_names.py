"""What stands for a name such as `"cuda:0"` on any GPU."""

import ast
import re

from torchmod.analysis.domain.atoms import Device
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name
from torchmod.fixes import HAS_CUDA, Available, ByTarget, Code, Fault, Fix, Gpu, Replace, Spelled, Text, Torch

_CUDA_OR_CPU = ("xgboost.", "lightgbm.", "ctranslate2.", "faster_whisper.", "whisperx.")
"""Libraries that have a `device=` and do not compute with torch."""
_NAME = re.compile(r"""[fF]?(['"]+)cuda(.*)""", re.DOTALL)


def chosen_names(facts: Facts) -> list[ast.expr]:
    """The names that another GPU gets to once the tests are widened, and that no CPU gets to."""
    if facts.target == "cuda":
        return []
    return sorted(filter(facts.availability.is_opened, facts.availability.widening.names), key=facts.position)


def widened_name(literal: ast.expr, facts: Facts) -> Fault:
    name = facts.whole_name(literal)
    whole, code = name_for_target(name, facts)
    is_listed = isinstance(facts.parent(name), ast.List | ast.Tuple | ast.Set)
    if code == (name,) or is_listed:
        message = "this names CUDA, not any GPU; use `torch.accelerator.current_accelerator()`"
        return Fault(name, message, widens=facts.availability.is_opened(literal))
    if facts.availability.runs_without_gpu(literal) is not False:
        # As an option's default does, it runs where there is no GPU, and no accelerator to ask for.
        cpu: Code = (Text("cpu"),) if whole is name else (Torch("device"), "(", Text("cpu"), ")")
        code = (*code, " if ", Available(), " else ", *cpu)
    message, taker = "this names CUDA, not any GPU", _cuda_only_taker(literal, facts)
    message += f"; `{taker}` gets it, and takes only CUDA or the CPU" if taker else ""
    return Fault(name, message, Fix((Replace(whole, code),), safe=not taker), widens=True)


def _cuda_only_taker(literal: ast.expr, facts: Facts) -> str | None:
    for call in facts.calls_into(*_CUDA_OR_CPU):
        held = (facts.value(node) for node in ast.walk(call))
        if any(device.node is literal for value in held for device in value.each(Device)):
            return last_name(call.func)
    return None


def gpu_index(name: ast.expr) -> Gpu | None:
    """The GPU that a plain string names."""
    index = str(name.value).partition(":")[2] if isinstance(name, ast.Constant) else "?"
    return Gpu(int(index) if index else None) if not index or index.isdigit() else None


def name_for_target(name: ast.expr, facts: Facts) -> tuple[ast.expr, Code]:
    """The node to replace, and its code where there is a GPU. On CUDA that has the value which it had.

    "cuda"          current_accelerator().type
    f"cuda:{n}"     f"{current_accelerator().type}:{n}"
    "cuda:1"        "cuda:1" if torch.cuda.is_available() else current_accelerator().type

    The last is for any GPU but the first, since a Mac has only that.
    """
    if facts.target == "cuda":
        return name, (name,)
    user = facts.parent(name)
    while isinstance(user, ast.IfExp):
        user = facts.parent(user)
    built = user if isinstance(user, ast.Call) and facts.callee(user) == "torch.device" else None
    index = argument(built, 1, "index") if built else None
    if built and index and is_later_gpu(index, facts):
        return built, (built, ByTarget((), (" if ", *HAS_CUDA, " else ", Gpu())))
    current: tuple[Spelled, ...] = (Gpu(),) if built and not index else (Gpu(), ".type")
    text = facts.file(name).source.code(name)
    if gpu_index(name) == Gpu():
        return name, (ByTarget((text,), current),)
    parts = _NAME.fullmatch(text)
    numbers = [part for part in ast.walk(name) if isinstance(part, ast.Name | ast.Attribute | ast.Constant)]
    is_plain = isinstance(name, ast.JoinedStr) or not set("{}") & set(text)
    if parts and is_plain and not any(is_later_gpu(number, facts) for number in numbers):
        return name, (ByTarget((text,), (f"f{parts[1]}{{", Gpu(), f".type}}{parts[2]}")),)
    return name, (name, ByTarget((), (" if ", *HAS_CUDA, " else ", *current)))


def is_later_gpu(index: ast.expr, facts: Facts) -> bool:
    """Whether a name or an index is, by default, that of another GPU than the first."""
    values = {index.value} if isinstance(index, ast.Constant) else facts.availability.value(index).values
    numbers = (str(value).removeprefix("cuda:") for value in values)
    return any(number.isdigit() and int(number) > 0 for number in numbers)
