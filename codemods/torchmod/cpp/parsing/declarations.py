"""The names that one scope declares."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from .syntax import CLASSES, Node, call_of, last_name

Kind = Literal["variable", "function", "class", "alias", "holder", "directive", "opaque"]

_NAMES = ("identifier", "field_identifier", "type_identifier", "qualified_identifier", "destructor_name")
_DECLARATIONS = (
    "declaration",
    "field_declaration",
    "function_definition",
    "type_definition",
    "parameter_declaration",
    "optional_parameter_declaration",
)
_TRANSPARENT = (
    "template_declaration",
    "linkage_specification",
    "declaration_list",
    "case_statement",
    "labeled_statement",
    "init_statement",
    "condition_clause",
    "parameter_list",
    "ERROR",
)


@dataclass(frozen=True)
class Declared:
    kind: Kind
    name: Node
    owner: Node
    """The declaration, which has the type."""
    declarator: Node | None = None
    value: Node | None = None
    """What a variable starts as, or what an alias or a holder stands for."""
    part: str = ""
    """`data` or `target`, where it stands for that part of a batch."""

    def wrappers(self) -> list[str]:
        """The kinds of declarator around the name, such as `reference_declarator`."""
        outer = self.declarator
        return [node.kind for node in self.name.outward() if outer and outer.holds(node)]

    @property
    def source(self) -> Node | None:
        """Its first value, or what a loop takes it from."""
        return self.value or self.owner.field("right")

    @property
    def is_reference(self) -> bool:
        return "reference_declarator" in self.wrappers()

    @property
    def is_member(self) -> bool:
        return self.owner.kind == "field_declaration"

    @property
    def is_local(self) -> bool:
        """Parameters are local too."""
        return not self.is_member and bool(self.owner.inside("function_definition", "lambda_expression"))

    @property
    def is_parameter(self) -> bool:
        return self.owner.kind.endswith("parameter_declaration")


def declared_name(declarator: Node | None) -> Node | None:
    while declarator and declarator.kind not in _NAMES:
        is_wrapper = declarator.kind in ("reference_declarator", "parenthesized_declarator")
        declarator = declarator.children[-1] if is_wrapper else declarator.field("declarator")
    return declarator


def name_of(function: Node) -> str:
    """Without its class."""
    name = declared_name(function.field("declarator"))
    return last_name(name.code) if name else ""


def scope_name(node: Node) -> str:
    """The classes and functions that it is in, as in `Net::forward`."""
    scopes = [outer for outer in node.outward() if outer.kind in (*CLASSES, "function_definition")]
    names = [scope.field("name") or declared_name(scope.field("declarator")) for scope in reversed(scopes)]
    return "::".join(name.code for name in names if name)


def declared_in(scope: Node) -> Iterator[Declared]:
    match scope.kind:
        case "function_definition" | "lambda_expression":
            declarator = scope.field("declarator")
            if parameters := declarator and next(declarator.find("parameter_list"), None):
                yield from _among(parameters)
            for capture in scope.children_of("captures"):
                if name := capture.field("left"):
                    yield Declared("opaque", name, capture)
        case "template_declaration":
            for parameter in scope.children[0].children:
                if name := declared_name(parameter.field("declarator")) or parameter.child("type_identifier"):
                    yield Declared("opaque", name, parameter)
        case "for_range_loop":
            yield from _among(scope)
            yield from declared_by(scope)
        case _ if scope.kind.endswith(("_statement", "declaration_list", "_unit", "catch_clause")):
            yield from _among(scope)


def declared_by(node: Node) -> Iterator[Declared]:
    """The variables, functions or types of a declaration."""
    declarators = node.fields("declarator")
    values = node.fields("default_value") + node.fields("value")
    for index, declarator in enumerate(declarators):
        if not (name := declared_name(declarator)):
            names = next(declarator.find("structured_binding_declarator"), None)
            yield from (Declared("opaque", bound, node) for bound in (names.children if names else ()))
            continue
        end = declarators[index + 1].start if index + 1 < len(declarators) else node.end
        value = declarator.field("value") or next((v for v in values if name.end <= v.start < end), None)
        if node.kind == "type_definition":
            yield Declared("alias", name, node, declarator, node.field("type"))
        elif name.parent.kind != "function_declarator":
            yield Declared("variable", name, node, declarator, value)
        elif node.kind == "declaration" and node.parent.kind in ("compound_statement", "case_statement"):
            # The parser takes `Net net(size);` for a function, which nobody declares in a block.
            yield Declared("variable", name, node, declarator, name.parent.field("parameters"))
        else:
            yield Declared("function", name, node, declarator)


def _among(parent: Node) -> Iterator[Declared]:
    for node in parent.children:
        cls = node if node.kind in CLASSES else node.field("type")
        if cls and cls.kind in CLASSES and cls.field("body") and (name := cls.field("name")):
            yield Declared("class", name, cls)
        if node.kind in _TRANSPARENT:
            yield from _among(node)
        elif node.kind in _DECLARATIONS:
            yield from declared_by(node)
        elif node.kind in ("alias_declaration", "namespace_alias_definition"):
            yield Declared("alias", node.children[0], node, None, node.children[-1])
        elif node.kind == "using_declaration" and node.children:
            kind: Kind = "directive" if node.code.split()[1:2] == ["namespace"] else "alias"
            yield Declared(kind, node.children[0], node, None, node.children[0])
        elif node.kind == "expression_statement" and node.code.startswith("TORCH_MODULE"):
            call = call_of(node.children[0])
            if call and call.arguments and call.name in ("TORCH_MODULE", "TORCH_MODULE_IMPL"):
                yield Declared("holder", call.arguments[0], node, None, call.arguments[-1])


def key_of(declared: Declared) -> str:
    """The name under which it is found in its scope. `Net::forward` is found in its class, not here."""
    if declared.kind == "directive":
        return ""
    return last_name(declared.name.code) if declared.kind == "alias" else declared.name.code
