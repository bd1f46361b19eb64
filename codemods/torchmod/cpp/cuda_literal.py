"""An unconditional `torch::kCUDA` or `.cuda()` fails without a GPU."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..rewrite.draft import Splice
from .choices import Choice, choice_at
from .declarations import Declared, declared_by, declared_name
from .facts import Facts
from .faults import GARBLED, Fault, insert, wrap
from .guards import ABOUT_DEVICES, conditions, is_conditional, is_guarded
from .libtorch import CUDA_CONSTANTS, DEVICE, DEVICE_TYPE, FUNCTIONS, OPTIONS, TENSOR, TO_HOST
from .masking import CUDA
from .syntax import ARGUMENTS, Call, File, Node, call_around, call_of, is_macro, method_on

_PLACING = {OPTIONS, "torch::device", "torch::load", "torch::jit::load", *(f"torch::{f}" for f in FUNCTIONS)}
_CONSTANT_CONTEXTS = ("template_argument_list", "static_assert_declaration", "lambda_expression")
_CONSTANT = "it has to be known at compile time"
_CUDA_CALL = re.compile(r"(?:_cuda|cuda_\w+|_kernel)\s*\(|\bcuda\s*::\s*(?!is_available|device_count)\w")
_DTYPE = re.compile(r"(?:[\w:]*\b(?:TensorOptions|dtype|k(?!CUDA)[A-Z]\w*)\b|[\s().])*")


@dataclass(frozen=True)
class _Use:
    """What a device is used for, if that is to place tensors."""

    doubt: str | None = None
    obstacle: str | None = None


def cuda_literal(file: File, facts: Facts) -> Iterator[Fault]:
    sites = [*_constants(file, facts), *_methods(file, facts)]
    if not sites or facts.kernels.is_native(file):
        return
    for node, use in sites:
        if is_conditional(node, facts) or _is_in_macro(node):
            continue
        choice = choice_at(node, facts)
        shown = ".cuda()" if node.kind == "field_identifier" else node.text
        fault = Fault(
            node, f"`{shown}` fails without a GPU", _edits(node, choice, facts), include=choice.include
        )
        garbled = GARBLED if node.statement.is_garbled and not _is_header(node) else None
        constant = _CONSTANT if node.function and node.function.has("constexpr") else None
        obstacle = garbled or constant or use.obstacle or facts.kernels.obstacle(file) or choice.obstacle
        yield fault.blocked(obstacle).doubted(use.doubt or facts.kernels.doubt or _meant_for_gpu(node))


def _is_header(node: Node) -> bool:
    """An error in the body of a loop or a function does not reach back to its header."""
    body = node.statement.field("body")
    return bool(body and not node.inside("ERROR")) and not any(
        each.raw.has_error for each in node.statement.children if each != body
    )


def _constants(file: File, facts: Facts) -> Iterator[tuple[Node, _Use]]:
    for match in re.finditer(CUDA, file.code) if "CUDA" in file.code else ():
        node = file.at(*match.span())
        if (node.start, node.end) != match.span() or facts.names.library(node) not in CUDA_CONSTANTS:
            continue
        if node.inside("ERROR") and not re.search(r"(?:[=!]=|case)\s*$", file.code[: node.start][-20:]):
            yield node, _Use(obstacle=GARBLED)
        elif use := _use(node, facts):
            yield node, use
    for match in re.finditer(r'"cuda(?::\d+)?"', file.source.text):
        node = file.at(*match.span())
        is_device = node.kind == "string_literal" and _built_type(node, facts) == DEVICE
        if is_device and (use := _use(node, facts)):
            yield node, use


def _methods(file: File, facts: Facts) -> Iterator[tuple[Node, _Use]]:
    for node in file.mentions("cuda") if re.search(r"[.>]\s*cuda\s*\(", file.code) else ():
        call = call_of(node.parent.parent) if node.kind == "field_identifier" else None
        if not call or call.function != node.parent or call.arguments:
            continue
        receiver = facts.types.of(call.receiver)
        name = (receiver.pointee if call.is_arrow else receiver).name
        if name == TENSOR:
            yield node, _Use()
        elif not name and not _has_own_cuda(file, facts):
            yield node, _Use("its receiver is not declared as a tensor")


def _has_own_cuda(file: File, facts: Facts) -> bool:
    declaration = re.compile(r"[\w&*]\s+cuda\s*\(|TORCH_ARG\s*\([^()]*\bcuda\b")
    return any(declaration.search(each.code) for each in facts.project.visible(file))


def _use(value: Node, facts: Facts) -> _Use | None:
    """None where it is compared, listed, or otherwise names the kind of device rather than a place."""
    while value.parent.kind == "parenthesized_expression":
        value = value.parent
    parent = value.parent
    if call := call_around(value):
        return _as_argument(call, value, facts)
    if variable := _initialised(value, facts):
        is_alone = (
            parent.kind not in ARGUMENTS or _built_type(value, facts) == DEVICE or len(parent.children) == 1
        )
        return _as_variable(variable, facts) if is_alone else None
    if parent.kind == "assignment_expression" and parent.field("right") == value:
        variable = facts.types.variable(parent.children[0])
        return _as_variable(variable, facts) if variable else _Use("it is not known what it is assigned to")
    if parent.kind == "return_statement":
        return _Use("the caller may compare it")
    outer = call_around(parent) if parent.kind == "initializer_list" and parent.children[0] == value else None
    if outer and outer.name in ("to", "device"):
        return _Use(obstacle="the type that its braces stand for is not spelled out")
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
    receiver = facts.types.of(call.receiver)
    is_own = isinstance(receiver.name, Node) or isinstance(receiver.pointee.name, Node)
    if is_own or (not call.receiver and not name and facts.names.resolve(call.function)):
        return _Use(f"`{call.name}` may need CUDA, or compare the device")
    return None


def _as_options(call: Call, facts: Facts) -> _Use | None:
    if any(each.name == "from_blob" for each in _enclosing_calls(call.node)):
        return None
    is_known = not call.receiver or facts.types.of(call.receiver).name == OPTIONS
    return _Use(
        None if is_known else "its receiver is not declared as `TensorOptions`", _blob(call.node.file)
    )


def _as_variable(variable: Declared, facts: Facts) -> _Use | None:
    name, owner = facts.types.declared(variable).name, variable.owner
    if name not in (DEVICE, DEVICE_TYPE, OPTIONS):
        return _Use("its constructor may need CUDA") if isinstance(name, Node) else None
    uses = facts.uses(variable)
    if any(_is_chosen(use, facts) for use in uses) or (uses and all(is_guarded(use, facts) for use in uses)):
        return None
    is_constant = name == DEVICE_TYPE and owner.has("const")
    if owner.has("constexpr") or (is_constant and (variable.is_member or any(map(_needs_constant, uses)))):
        return _Use(obstacle=_CONSTANT)
    doubt = None
    if variable.is_parameter:
        doubt = "callers may rely on this device"
    elif any(map(_is_compared, uses)):
        doubt = f"`{variable.name.code}` is also compared, which then has another result"
    elif not variable.is_local and (not variable.is_member or owner.has("static")):
        doubt = "the check would run before `main`, when CUDA may not have been loaded"
    return _Use(doubt, next(filter(None, map(_blob, {use.file for use in uses})), None))


def _is_chosen(use: Node, facts: Facts) -> bool:
    """Whether a condition replaces the variable's value, or picks it among others."""
    if use.parent.kind == "assignment_expression" and use.parent.field("left") == use:
        return any(conditions(use)) or bool(use.inside("catch_clause") or use.file.branches(use.start))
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
    calls = (call_of(each.inside("call_expression")) for each in file.mentions("from_blob"))
    if any(not _DTYPE.fullmatch(each.code) for call in calls if call for each in call.arguments[2:]):
        return "`from_blob` may use it to describe memory that is on the GPU"
    return None


def _initialised(value: Node, facts: Facts) -> Declared | None:
    """The variable that starts with this value, or with these arguments."""
    whole = value.parent if value.parent.kind in ARGUMENTS else value
    if whole.parent.kind == "field_initializer":
        return facts.types.variable(whole.parent.children[0])
    owner = whole.parent.parent if whole.parent.kind == "init_declarator" else whole.parent
    return next((each for each in declared_by(owner) if each.value == whole), None)


def _built_type(argument: Node, facts: Facts) -> str | Node:
    """The type of which this is a constructor's first argument."""
    if argument.parent.kind not in ARGUMENTS or argument.parent.children[0] != argument:
        return ""
    if call := call_around(argument):
        return "" if call.receiver else facts.names.library(call.function)
    variable = _initialised(argument, facts)
    return facts.types.declared(variable).name if variable else ""


def _enclosing_calls(node: Node) -> Iterator[Call]:
    """Those that have it somewhere in their arguments."""
    return filter(None, map(call_around, (node, *node.outward())))


def _is_in_macro(node: Node) -> bool:
    """A macro may test it, print it, or hold a kernel."""
    return any(is_macro(call.name) for call in _enclosing_calls(node))


def _meant_for_gpu(node: Node) -> str | None:
    if not (function := node.function):
        return None
    name = declared_name(function.field("declarator"))
    title = function.code_of("declarator") if name and is_macro(name.code) else name.code if name else ""
    if ABOUT_DEVICES.search(title):
        return "its function seems to be meant for one device"
    if _CUDA_CALL.search(function.code):
        return "its function has other code that is about CUDA"
    is_copied_back = TO_HOST.search(function.code)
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
    if len(siblings) == 2 and (_built_type(node, facts) == DEVICE or _is_device_option(call, node)):
        # The CPU has no index but 0, and cpu:0 does not compare equal to the device of its tensors.
        if call and not call.receiver and call.name == "Device":
            other = f" : {call.function.text}({cpu})"
            is_operand = call.node.parent.kind.endswith("_expression") and not call.node.parent.field("right")
            before, after = (f"({test}", f"{other})") if is_operand else (test, other)
            return *wrap(call.node.start, call.node.end, before, after), *gpu_edit
        device = f"{prefix}Device("
        return *wrap(node.start, siblings[1].end, test + device, f") : {device}{cpu})"), *gpu_edit
    return *wrap(node.start, node.end, test, f" : {cpu}"), *gpu_edit


def _is_device_option(call: Call | None, first: Node) -> bool:
    return call is not None and call.name in ("device", "TensorOptions") and call.arguments[0] == first
