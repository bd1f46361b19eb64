"""An unconditional `torch::kCUDA` or `.cuda()` fails without a GPU."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchmod.cpp.facts import Facts
from torchmod.cpp.faults import GARBLED, Fault, wrap
from torchmod.cpp.kernels import is_native
from torchmod.cpp.libtorch import CUDA_CONSTANTS, DEVICE, DEVICE_TYPE, FUNCTIONS, OPTIONS, TENSOR
from torchmod.cpp.parsing.declarations import Declared, declared_by
from torchmod.cpp.parsing.masking import CUDA
from torchmod.cpp.parsing.syntax import ARGUMENTS, Call, File, Node, call_around, is_assigned, method_on
from torchmod.rewrite.draft import Splice, insert
from ._device_choice import Choice, choice_at
from ._guards import ABOUT_DEVICES, conditions, is_guarded, is_switched
from ._moved_tensors import TO_CPU

_PLACING = {"torch::load", "torch::jit::load", *(f"torch::{name}" for name in FUNCTIONS)}
_CONSTANT_CONTEXTS = ("template_argument_list", "static_assert_declaration", "lambda_expression")
_CONSTANT = "the device has to be a compile-time constant here; make it a variable"
_CUDA_CALL = re.compile(
    r"(?:_cuda|cuda_\w+|_kernel|pin_memory|pinned_memory|[gs]et_(?:device|index))\s*\(|\bautocast\b"
    r"|\bcuda\s*::\s*(?!(?:cudnn_)?is_available|device_count|manual_seed)\w"
)
_SETUP = re.compile(r"\b(?:dlopen|LoadLibrary\w*|setenv|_?putenv\w*|fork)\s*\(")
_DTYPE = re.compile(r"(?:[\w:]*\b(?:TensorOptions|dtype|k(?!CUDA)[A-Z]\w*)\b|[\s().])*")


@dataclass(frozen=True)
class _Use:
    """What a device is used for, if that is to place tensors."""

    doubt: str | None = None
    obstacle: str | None = None


def cuda_literal(file: File, facts: Facts) -> Iterator[Fault]:
    sites = [*_constants(file, facts), *_methods(file, facts)]
    if not sites or is_native(file):
        return
    sites = [(node, use) for node, use in sites if not (is_guarded(node, facts) or facts.is_in_macro(node))]
    # Where a function needs the GPU anyway, no setting in it is a switch for the device.
    committed = {node.function for node, _ in sites if not is_switched(node, facts)}
    for node, use in sites:
        if node.function not in committed:
            continue
        choice = choice_at(node, facts)
        shown = ".cuda()" if node.kind == "field_identifier" else node.text
        edits = _edits(node, choice, facts)
        fault = Fault(node, f"`{shown}` fails without a GPU", edits, include=choice.include)
        garbled = GARBLED if node.is_garbled else None
        constant = _CONSTANT if node.function and node.function.has("constexpr") else None
        obstacle = garbled or constant or use.obstacle or choice.obstacle
        yield fault.unfixed_if(obstacle).unsafe_if(use.doubt or facts.kernel_doubt() or _meant_for_gpu(node))


def _constants(file: File, facts: Facts) -> Iterator[tuple[Node, _Use]]:
    constants = re.finditer(CUDA, file.code) if "CUDA" in file.code else ()  # The search is slow.
    for match in constants:
        node = file.at(*match.span())
        is_constant = (node.start, node.end) == match.span() and facts.names.library(node) in CUDA_CONSTANTS
        if is_constant and (use := _use(node, facts)):
            yield node, use
    for match in re.finditer(r'"cuda(?::\d+)?"', file.source.text):
        node = file.at(*match.span())
        call = call_around(node)
        is_moved = call and call.name == "to" and facts.types.of(call.receiver).name == TENSOR
        is_device = node.kind == "string_literal" and (is_moved or _built_type(node, facts) == DEVICE)
        if is_device and (use := _use(node, facts)):
            yield node, use


def _methods(file: File, facts: Facts) -> Iterator[tuple[Node, _Use]]:
    for call in (found for found in file.calls("cuda") if found.receiver and not found.arguments):
        node, name = call.function.children[-1], facts.types.receiver(call.function).name
        if name == TENSOR:
            yield node, _Use()
        elif not name and not facts.project.declares("cuda", file):
            yield node, _Use("what it is called on is not declared as a tensor")


def _use(value: Node, facts: Facts) -> _Use | None:
    """None where it is compared, listed, or otherwise names the kind of device rather than a place."""
    parent = value.parent
    if call := call_around(value):
        return _as_argument(call, value, facts)
    if variable := _initialised(value, facts):
        is_listed = parent.kind in ARGUMENTS and len(parent.children) > 1
        return None if is_listed and _built_type(value, facts) != DEVICE else _as_variable(variable, facts)
    if parent.kind == "assignment_expression" and parent.field("right") == value:
        variable = facts.types.variable(parent.children[0])
        return _as_variable(variable, facts) if variable else _Use("its variable has an unknown type")
    if parent.kind == "return_statement":
        return _Use("the device is returned, and a caller may rely on it being CUDA")
    outer = call_around(parent) if parent.kind == "initializer_list" and parent.children[0] == value else None
    if outer and outer.name in ("to", "device"):
        return _Use(obstacle="its braces have no type; write `torch::Device(...)` there")
    return None


def _as_argument(call: Call, value: Node, facts: Facts) -> _Use | None:
    name = "" if call.receiver else facts.names.library(call.function)
    if name == "torch::from_blob" or (name == DEVICE and call.arguments[0] != value):
        return None
    if name == DEVICE:
        return _use(call.node, facts)
    if call.receiver and call.name == "to":
        return _Use()
    if name in (OPTIONS, "torch::device") or (call.receiver and call.name == "device"):
        return _as_options(call, facts)
    if name in _PLACING:
        return _Use()
    if len(parameters := facts.parameters(call, value)) == 1:
        use = _as_variable(parameters[0], facts)
        if use and not any(_meant_for_gpu(site) for site in facts.uses(parameters[0])):
            return use
    is_own = call.receiver and isinstance(facts.types.receiver(call.function).name, Node)
    if is_own or (not call.receiver and not name and facts.names.resolve(call.function)):
        return _Use(f"`{call.name}` may need a GPU, or test which device it is given")
    return None


def _as_options(call: Call, facts: Facts) -> _Use | None:
    if any(outer.name == "from_blob" for outer in call.node.enclosing_calls()):
        return None
    is_known = not call.receiver or facts.types.of(call.receiver).name == OPTIONS
    doubt = None if is_known else "`device()` may not be that of a `TensorOptions`"
    return _Use(doubt, _blob(call.node.file))


def _as_variable(variable: Declared, facts: Facts) -> _Use | None:
    name, owner = facts.types.declared(variable).name, variable.owner
    if name not in (DEVICE, DEVICE_TYPE, OPTIONS):
        return _Use("it is passed to a constructor that may need a GPU") if isinstance(name, Node) else None
    uses = facts.uses(variable)
    if any(_is_chosen(use, facts) for use in uses) or (uses and all(is_guarded(use, facts) for use in uses)):
        return None
    is_constant = name == DEVICE_TYPE and owner.has("const")
    if owner.has("constexpr") or (is_constant and (variable.is_member or any(map(_needs_constant, uses)))):
        return _Use(obstacle=_CONSTANT)
    doubt = None
    if variable.is_parameter and variable.value:
        doubt = "it is a default argument, and callers may rely on the GPU"
    elif any(map(_is_compared, uses)):
        doubt = f"`{variable.name.code}` is also compared, with another result on the CPU"
    elif any(_built_type(use, facts) == DEVICE and len(use.parent.children) > 1 for use in uses):
        doubt = "it is later given a GPU index, which the CPU does not have"
    elif not variable.is_local:
        doubt = next(filter(None, map(_meant_for_gpu, uses)), None)
        if any(_SETUP.search(user.code) for user in facts.project.users(owner.file)):
            doubt = "the new test for a GPU may run before the program has set CUDA up"
    return _Use(doubt, next(filter(None, map(_blob, {use.file for use in uses})), None))


def _is_chosen(use: Node, facts: Facts) -> bool:
    """Whether a condition replaces the variable's value, or picks it among others."""
    if is_assigned(use):
        return any(conditions(use)) or bool(use.inside("catch_clause") or use.branches)
    if use.parent.kind == "conditional_expression" and use.parent.field("condition") != use:
        return True
    is_taken = use.parent.kind in ("assignment_expression", "return_statement")
    return is_taken and (any(conditions(use)) or is_guarded(use, facts))


def _is_compared(use: Node) -> bool:
    outer = use.parent.parent if method_on(use) == "type" else use
    is_operand = outer.parent.kind == "binary_expression" and outer.parent.code_of("operator") in ("==", "!=")
    return is_operand and not re.search(r"\bk?(?:CUDA|CPU)\b", outer.parent.code)


def _needs_constant(use: Node) -> bool:
    is_label = use.parent.kind == "case_statement"
    return is_label or use.inside(*_CONSTANT_CONTEXTS) is not None or "constexpr" in use.statement.code


def _blob(file: File) -> str | None:
    """The options of `from_blob` say where memory is, and do not put it there."""
    options = (argument for call in file.calls("from_blob") for argument in call.arguments[2:])
    if not all(_DTYPE.fullmatch(option.code) for option in options):
        return "`from_blob` may use it to describe memory that is on the GPU"
    return None


def _initialised(value: Node, facts: Facts) -> Declared | None:
    """The variable that starts with this value, or with these arguments."""
    whole = value.parent if value.parent.kind in ARGUMENTS else value
    if whole.parent.kind == "field_initializer":
        return facts.types.variable(whole.parent.children[0])
    owner = whole.parent.parent if whole.parent.kind == "init_declarator" else whole.parent
    return next((variable for variable in declared_by(owner) if variable.value == whole), None)


def _built_type(argument: Node, facts: Facts) -> str | Node:
    """The type of which this is a constructor's first argument."""
    if argument.parent.kind not in ARGUMENTS or argument.parent.children[0] != argument:
        return ""
    if call := call_around(argument):
        return "" if call.receiver else facts.names.library(call.function)
    variable = _initialised(argument, facts)
    return facts.types.declared(variable).name if variable else ""


def _meant_for_gpu(node: Node) -> str | None:
    if not (function := node.function):
        return None
    title = function.code_of("declarator").partition("(")[0]
    # A macro such as `TEST` has the name among its arguments.
    if ABOUT_DEVICES.search(function.code_of("declarator") if title.isupper() else title):
        return "its function's name suggests that it is only for the GPU or the CPU"
    if _CUDA_CALL.search(function.code):
        return "its function has other code that needs a GPU"
    is_borrowed = "from_blob" in function.code and not re.search(r"\b(?:clone|toType|div)\b", function.code)
    if is_borrowed and title != "main":
        return "on the CPU nothing is copied, so a tensor of `from_blob` may outlive its memory"
    is_copied_back = TO_CPU.search(function.code)
    if re.search(r"\b(?:\w*data_ptr|packed_accessor\d*)\b", function.code) and not is_copied_back:
        return "its function takes a raw pointer, which may have to be one to GPU memory"
    return None


def _edits(node: Node, choice: Choice, facts: Facts) -> tuple[Splice, ...]:
    test, prefix = f"{choice.test} ? ", choice.prefix
    if node.kind == "field_identifier":
        chosen = f"{test}{choice.accelerator or f'{prefix}kCUDA'} : {prefix}kCPU"
        return Splice(node.start, node.end, "to"), insert(node.parent.parent.end - 1, chosen)
    if node.kind == "string_literal":
        if not choice.accelerator:
            return wrap(node.start, node.end, test, ' : "cpu"')
        index = node.text.strip('"').partition(":")[2]
        gpu = f"{prefix}Device({choice.accelerator}{f', {index}' if index else ''})"
        return (Splice(node.start, node.end, f"{test}{gpu} : {prefix}Device({prefix}kCPU)"),)
    cpu = node.code.removesuffix("CUDA") + "CPU"
    cpu = cpu if facts.names.library(node, cpu) and "\n" not in cpu else f"{prefix}kCPU"
    gpu_edit = (Splice(node.start, node.end, choice.accelerator),) if choice.accelerator else ()
    siblings, call = node.parent.children, call_around(node)
    is_option = call and call.name in ("device", "TensorOptions") and siblings[0] == node
    if len(siblings) == 2 and (_built_type(node, facts) == DEVICE or is_option):
        # The CPU has no index but 0, and cpu:0 does not compare equal to the device of its tensors.
        if call and not call.receiver and call.name == "Device":
            return *wrap(call.node.start, call.node.end, test, f" : {call.function.text}({cpu})"), *gpu_edit
        device = f"{prefix}Device("
        return *wrap(node.start, siblings[1].end, test + device, f") : {device}{cpu})"), *gpu_edit
    return *wrap(node.start, node.end, test, f" : {cpu}"), *gpu_edit
