"""Names of the GPU that reach code which torchmod cannot see, such as `load(path, device_map="cuda")`.

Nothing says what that code does with the name, so it counts as a use of the GPU.
"""

import ast
import sys
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Container, Device, Foreign, TensorType, Tuple, Unknown
from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.domain.values import Value
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name
from torchmod.rules.accelerator._names import chosen_names

_TEXT_METHODS = {*dir(str), *dir(dict), *dir(list), *dir(set), "write", "add_argument", "set_defaults"}
_ANY_DEVICE = (
    "autocast",
    "GradScaler",
    "custom_fwd",
    "custom_bwd",
    "autocast_enabled",
    "autocast_dtype",
    "device_of",
)
"""Given "cuda" on a machine with no GPU, these turn themselves off."""
_HAVE_RULES = ("torch.device", "torch.set_default_tensor_type")
_DEEPEST = 3


def handed_out(facts: Facts) -> dict[ast.AST, ast.AST]:
    """For each string or tensor type that names the GPU, the first place where it leaves the project."""
    found: dict[ast.AST, ast.AST] = {
        name: name for name in (*_unread_defaults(facts), *_enum_defaults(facts))
    }
    for user, given in _exits(facts):
        names = _names_in(facts.value(given), facts, _DEEPEST)
        # No tensor type names another GPU, so one that a widened test chooses is as good as hard-coded.
        opened = (name for name in names if isinstance(name, TensorType) and name.cuda)
        found |= {name.node: user for name in opened if facts.availability.is_opened(name.node)}
        only_gpus = names and all(name.cuda for name in names)
        if only_gpus and facts.availability.runs_without_cuda(user) is not False:
            for name in names:
                is_fixed = name.node in facts.devices.literals or name.node in facts.derived(chosen_names)
                if not is_fixed or _is_listed(name.node, facts):
                    found.setdefault(name.node, user)
    return found


def _exits(facts: Facts) -> Iterator[tuple[ast.AST, ast.expr]]:
    """The names that unknown code gets, and what is stored on an object that is not the project's."""
    for call in facts.all(ast.Call):
        for given in (*call.args, *(keyword.value for keyword in call.keywords)):
            if not _names_in(facts.value(given), facts, _DEEPEST):
                continue
            if _is_lost(given, facts) if facts.callees(call) else not _is_harmless(call, facts):
                yield call, given
    for statement in facts.all(ast.Assign):
        for target in statement.targets:
            if isinstance(target, ast.Attribute | ast.Subscript) and isinstance(
                statement.value, ast.Constant
            ):
                owner = facts.value(target.value)
                if any(isinstance(atom, Unknown | Foreign) for atom in owner.atoms):
                    yield statement, statement.value


def _is_lost(given: ast.expr, facts: Facts) -> bool:
    """Whether it is a device's name for a parameter that gets more values than the analysis follows."""
    if not facts.value(given).only(Device):
        return False
    return any(facts.value(parameter).only(Unknown) for parameter in facts.parameters_for(given))


def _unread_defaults(facts: Facts) -> list[ast.AST]:
    """Defaults of options and fields that no code is seen to read, as when they go through `vars(args)`."""
    fields: list[ast.Assign | ast.AnnAssign] = [*facts.all(ast.Assign), *facts.all(ast.AnnAssign)]
    defaults = [
        *(argument(call, None, "default") for call in facts.index.calls_named("add_argument")),
        *(field.value for field in fields if isinstance(facts.parent(field), ast.ClassDef)),
    ]
    gpus = [name.node for default in defaults for name in facts.value(default).only(Device) if name.cuda]
    if not gpus:
        return []
    readers = (*facts.all(ast.Name), *facts.all(ast.Attribute), *facts.all(ast.Subscript))
    loads = (reader for reader in readers if isinstance(getattr(reader, "ctx", None), ast.Load))
    read = {name.node for reader in loads for name in facts.value(reader).each(Device)}
    return [node for node in gpus if node not in read]


def _enum_defaults(facts: Facts) -> Iterator[ast.expr]:
    """Such as `device: Device = Device.cuda`, which is how typer spells an option with choices."""
    for scope in (
        scope for file in facts.files if "Enum" in file.source.text for scope in file.scopes.values()
    ):
        for default in facts.defaults(scope).values():
            for name in facts.value(default).only(Device):
                bases = getattr(facts.scope(name.node).node, "bases", ())
                is_member = any(facts.value(base).is_foreign("enum.Enum", "enum.StrEnum") for base in bases)
                if name.cuda and is_member and name.node not in facts.devices.literals:
                    yield default


def _is_harmless(call: ast.Call, facts: Facts) -> bool:
    callee, name = facts.callee(call), last_name(call.func)
    if callee.endswith(_ANY_DEVICE) or callee.startswith("torch.cuda.") or facts.is_message(call):
        return True
    if callee.partition(".")[0] in sys.stdlib_module_names:
        return callee != "functools.partial"
    return callee in _HAVE_RULES or (not callee and name in (*_TEXT_METHODS, "type"))


@memo
def _names_in(held: Value, facts: Facts, depth: int) -> list[Device | TensorType]:
    # `torch.device(name)` of an unknown name counts as a GPU for placement, but it names none.
    devices = (device for device in held.each(Device) if isinstance(device.node, ast.Constant))
    found: list[Device | TensorType] = [*devices, *held.each(TensorType)]
    if depth:
        inner = [facts.items(container) for container in held.each(Container)]
        for each in (*inner, *(item for whole in held.each(Tuple) for item in whole.items)):
            found += _names_in(each, facts, depth - 1)
    return found


def _is_listed(name: ast.AST, facts: Facts) -> bool:
    """`cuda-literal` leaves a list of devices alone, since one CPU cannot stand for each."""
    return isinstance(facts.parent(name), ast.List | ast.Tuple | ast.Set)
