"""The types of variables and expressions, from declarations alone."""

import re
from dataclasses import dataclass, replace
from functools import cache

from . import libtorch
from .libtorch import DEVICE, DEVICE_TYPE, EXAMPLE, HOLDER, LOADER, OPTIONS, SHARED, TENSOR, UNIQUE, VECTOR
from .names import Meaning, Names, only
from .parsing.declarations import Declared
from .parsing.syntax import ARGUMENTS, Call, Node, bare, call_of

_POINTERS = ("*", HOLDER, SHARED, UNIQUE)
_WRAPPERS = {"pointer_declarator": "*", "array_declarator": VECTOR}
_FUNCTION = re.compile(r"torch::(?:nn::functional::)?(?!make_)[a-z]\w*")


@dataclass(frozen=True)
class Type:
    name: str | Node = ""
    """A name in a library, or a class of the project. It is empty if unknown, and `*` for a pointer."""
    item: "Type | None" = None
    """What it points to, or its first template argument."""
    is_const: bool = False

    @property
    def pointee(self) -> "Type":
        return self.item if self.item and self.name in _POINTERS else UNKNOWN

    @property
    def element(self) -> "Type":
        if self.item and self.name in (VECTOR, "std::array", LOADER):
            return self.item.const_if(self.is_const)
        return UNKNOWN

    @property
    def layer(self) -> str:
        """`Linear` for `torch::nn::LinearImpl`."""
        found = re.fullmatch(r"torch::nn::(\w+)Impl", self.name) if isinstance(self.name, str) else None
        return found[1] if found else ""

    def const_if(self, is_const: bool) -> "Type":
        return replace(self, is_const=self.is_const or is_const)


UNKNOWN = Type()
_MADE: dict[str | Node, Type] = {
    LOADER: Type(UNIQUE, Type(LOADER, Type(EXAMPLE))),
    "torch::jit::load": Type(libtorch.SCRIPT),
    "torch::device": Type(OPTIONS),
    "torch::dtype": Type(OPTIONS),
}
_RESULT = Type(TENSOR, is_const=True)
"""Of what libtorch's functions and a tensor's methods give, only tensors have `to` and `cuda`."""


class Types:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.variable = cache(self._variable)
        self._known: dict[Declared, Type] = {}

    def is_module(self, type_: Type) -> bool:
        """Whether it is a `torch::nn::Module` itself, as opposed to a holder of one."""
        name = type_.name
        names = self._names.foreign_bases(name) if isinstance(name, Node) else {name}
        return any(name in (libtorch.MODULE, libtorch.CLONEABLE) or Type(name).layer for name in names)

    def is_layer(self, type_: Type) -> bool:
        """A module, or what points to one."""
        return type_.name == HOLDER or self.is_module(type_) or self.is_module(type_.pointee)

    def _variable(self, node: Node) -> Declared | None:
        """The declaration of `x`, `a.x` or `this->x`."""
        node = bare(node)
        if node.kind == "field_expression":
            cls, name = self.receiver(node).name, node.code_of("field")
            found = only(self._names.member(cls, name)) if isinstance(cls, Node) else None
            # A batch may hold any type, but one that can be moved is a tensor or the project's own.
            is_part = cls == EXAMPLE and name in ("data", "target")
            if is_part and not self._names.project.declares("to", node.file):
                batch = self.variable(node.children[0])
                return replace(batch, part=name) if batch and node.code_of("operator") == "." else None
        else:
            found = only(self._names.resolve(node)) if node.kind.endswith("identifier") else None
        return found if found and found.kind == "variable" else None

    def declared(self, declared: Declared) -> Type:
        """For a function, the type of its result."""
        if declared not in self._known:
            self._known[declared] = UNKNOWN  # A name that is defined by itself stays unknown.
            self._known[declared] = self._declared(declared)
        return self._known[declared]

    def of(self, node: Node | None) -> Type:
        if node is None:
            return UNKNOWN
        node = bare(node)
        if call := call_of(node):
            return self._result(call)
        match node.kind:
            case "identifier" | "qualified_identifier" | "field_expression" | "number_literal":
                return self._named_value(node)
            case "this":
                cls = self._names.owner(node.function) if node.function else None
                return Type("*", Type(cls, is_const=_is_in_const_method(node))) if cls else UNKNOWN
            case "pointer_expression" if node.code.startswith("*"):
                return self.of(node.field("argument")).pointee
            case "cast_expression":
                return self.spelled(node.field("type"))
            case "subscript_expression":
                whole = self.of(node.field("argument"))
                return Type(TENSOR) if whole.name == TENSOR else whole.element
            case "conditional_expression":
                first, second = (self.of(node.field(arm)) for arm in ("consequence", "alternative"))
                return first.const_if(second.is_const) if first.name == second.name else UNKNOWN
            case "binary_expression" if node.code_of("operator") in ("+", "-", "*", "/"):
                sides = {self.of(side).name for side in node.children}
                if TENSOR in sides:
                    return Type(TENSOR)
                return Type("number") if sides == {"number"} else UNKNOWN
        return UNKNOWN

    def spelled(self, node: Node | None) -> Type:
        """The type that this node names."""
        if node is None:
            return UNKNOWN
        if node.kind == "type_descriptor":
            named = self.spelled(node.field("type")).const_if(node.has("const"))
            return Type("*", named) if "*" in node.code_of("declarator") else named
        if node.kind in ("primitive_type", "sized_type_specifier"):
            return Type("number")
        last = node
        while last.kind == "qualified_identifier" and (inner := last.field("name")):
            last = inner
        arguments = last.children_of("arguments")
        return self._meant(self._names.resolve(node), self.spelled(arguments[0]) if arguments else None)

    def _meant(self, meaning: Meaning, item: Type | None = None) -> Type:
        if isinstance(meaning, str):
            is_holder = meaning.removeprefix("torch::nn::") in libtorch.LAYERS | libtorch.STATELESS_LAYERS
            return Type(HOLDER, Type(f"{meaning}Impl")) if is_holder else Type(meaning, item)
        declared = only(meaning)
        if not declared or declared.kind not in ("class", "alias", "holder"):
            return UNKNOWN
        found = self.declared(declared)
        return found if found.item or isinstance(found.name, Node) else replace(found, item=item)

    def _declared(self, declared: Declared) -> Type:
        owner, wrappers = declared.owner, declared.wrappers()
        if declared.part:
            return Type(TENSOR, is_const=self.declared(replace(declared, part="")).is_const)
        if declared.kind == "class":
            return Type(owner)
        if declared.kind == "holder":
            suffix = "Impl" if declared.value == declared.name else ""
            impl = (declared.value or declared.name).code + suffix
            return Type(HOLDER, self._meant(self._names.resolve(declared.name, impl)))
        spelled = declared.value if declared.kind == "alias" else owner.field("type")
        if spelled and spelled.kind == "placeholder_type_specifier":
            found = self._deduced(declared)
            found = found if declared.is_reference else replace(found, is_const=False)
            wrappers = []
        else:
            found = self.spelled(spelled)
        if declared.is_parameter and not found.name:
            # The type of a data loader is too long to spell, so it is a parameter of a template.
            given = {self.of(argument) for argument in self._names.arguments(declared)}
            passed = given.pop() if len(given) == 1 else UNKNOWN
            if LOADER in (passed.name, passed.pointee.name):
                found = passed
        found = found.const_if(owner.has("const") or owner.has("constexpr"))
        for wrapper in filter(None, map(_WRAPPERS.get, reversed(wrappers))):
            found = Type(wrapper, found)
        return found

    def _deduced(self, declared: Declared) -> Type:
        if declared.owner.kind == "for_range_loop":
            return self.of(declared.owner.field("right")).element
        value = declared.value
        if declared.is_parameter or not value:
            return UNKNOWN
        return self.of(value.children[0] if value.kind in ARGUMENTS and len(value.children) == 1 else value)

    def _named_value(self, node: Node) -> Type:
        if node.kind != "field_expression":
            if node.code[:1].isdigit() or node.code[:1] in "-.":
                return Type("number")
            if self._names.library(node) in libtorch.DEVICE_CONSTANTS:
                return Type(DEVICE_TYPE, is_const=True)
        if not (variable := self.variable(node)):
            return UNKNOWN
        found = self.declared(variable)
        if not variable.is_member or variable.owner.has("mutable") or variable.owner.has("static"):
            return found
        is_access = node.kind == "field_expression"
        is_const = self.receiver(node).is_const if is_access else _is_in_const_method(node)
        return found.const_if(is_const)

    def receiver(self, access: Node) -> Type:
        """That of `a` in `a.x`, and of `*a` in `a->x`."""
        outer = self.of(access.field("argument"))
        if access.code_of("operator") != "->":
            return outer
        return outer.pointee.const_if(outer.name == HOLDER and outer.is_const)

    def _result(self, call: Call) -> Type:
        if call.receiver:
            return self._method_result(self.receiver(call.function), call.name)
        if self.variable(call.function):
            return self._method_result(self.of(call.function).pointee, "forward")
        meaning = self._names.unaliased(self._names.resolve(call.function))
        if meaning and not isinstance(meaning, str) and meaning[0].kind == "function":
            return self._agreed(meaning)
        named = self.spelled(call.function)
        if call.name == "static_cast":
            return self.spelled(next(call.function.find("type_descriptor"), None))
        if named.name in _MADE:
            return _MADE[named.name]
        if named.name == "std::make_shared":
            return Type(SHARED, named.item)
        if isinstance(named.name, Node) or named.name in (TENSOR, DEVICE, HOLDER, VECTOR):
            return named
        if named.name.startswith("torch::") and named.name.endswith("Options"):
            return named
        return _RESULT if _FUNCTION.fullmatch(named.name) and not named.item else UNKNOWN

    def _method_result(self, receiver: Type, name: str) -> Type:
        if isinstance(receiver.name, Node):
            return self._agreed(self._names.member(receiver.name, name))
        if name in libtorch.NUMBERS:
            return Type("number")
        if receiver.name == TENSOR and name in ("device", "options"):
            return Type(DEVICE if name == "device" else OPTIONS)
        if receiver.name.startswith("torch::") and receiver.name.endswith("Options"):
            return Type(receiver.name)
        is_output = name == "forward" and receiver.layer in libtorch.SIMPLE_LAYERS
        if receiver.name == TENSOR or name == "toTensor" or is_output:
            return _RESULT
        return receiver.element if name in ("at", "front", "back") else UNKNOWN

    def _agreed(self, overloads: tuple[Declared, ...]) -> Type:
        results = {self.declared(found) if found.kind == "function" else UNKNOWN for found in overloads}
        return results.pop() if len(results) == 1 else UNKNOWN


def _is_in_const_method(node: Node) -> bool:
    declarator = node.function.field("declarator") if node.function else None
    return bool(declarator and any(inner.has("const") for inner in declarator.find("function_declarator")))
