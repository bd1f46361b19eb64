"""A class that derives from `torch::nn::Module`, with its methods from whichever files define them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchmod.cpp.expression_types import Type
from torchmod.cpp.facts import Facts
from torchmod.cpp.libtorch import CLONEABLE, LAYERS, MODULE
from torchmod.cpp.parsing.declarations import Declared, name_of
from torchmod.cpp.parsing.syntax import CLASSES, LOOPS, File, Node, last_name

REGISTRATION = re.compile(r"\b(?:register_(?:module|parameter|buffer)|replace_module)\b")


def classes_in(file: File) -> Iterator[Node]:
    """Those that have a base class."""
    for match in re.finditer(r"\b(class|struct)\b[^;{}]*:", file.code):
        node = file.at(*match.span(1))
        if node.kind in CLASSES and node.field("body") and node.field("name"):
            yield node


@dataclass(frozen=True)
class Module:
    node: Node
    facts: Facts

    @property
    def name(self) -> str:
        return last_name(self.node.code_of("name"))

    @cached_property
    def declared(self) -> list[Declared]:
        return [member for overloads in self.facts.names.members(self.node).values() for member in overloads]

    @property
    def fields(self) -> list[Declared]:
        variables = (member for member in self.declared if member.kind == "variable")
        return [variable for variable in variables if not variable.owner.has("static")]

    @cached_property
    def methods(self) -> list[Node]:
        """The definitions that were found."""
        found = [member.owner for member in self.declared if member.owner.kind == "function_definition"]
        for mention in self.facts.project.mentions(self.name, self.node.file):
            function = mention.function
            if function and function not in found and self.facts.names.owner(function) == self.node:
                found.append(function)
        return found

    @cached_property
    def constructors(self) -> list[Node]:
        """Without a copy or a move that is left to the compiler: it takes the registrations along."""
        copy = rf"\b{self.name}\s*&[^()]*\)[^=]*=\s*default"
        named = (method for method in self.methods if name_of(method) == self.name)
        return [method for method in named if not re.search(rf"=\s*delete\s*;$|{copy}\s*;$", method.code)]

    @cached_property
    def missing(self) -> set[str]:
        """The methods that are declared, and of which no definition was found."""
        functions = (member for member in self.declared if member.kind == "function")
        names = Counter(member.name.code for member in functions if not member.owner.field("default_value"))
        undefined = names - Counter(map(name_of, self.methods))
        return {name for name in undefined if re.fullmatch(r"\w*[a-z]\w*|" + self.name, name)}

    @cached_property
    def family(self) -> list["Module"]:
        """It, its bases and what derives from it: all of them fill one table of submodules."""
        names = self.facts.names
        others = (cls for file in self.facts.project.users(self.node.file) for cls in classes_in(file))
        derived = [cls for cls in others if self.node in names.lineage(cls)[1:]]
        return [self, *(Module(cls, self.facts) for cls in names.lineage(self.node)[1:] + derived)]

    @cached_property
    def parts(self) -> list[Node]:
        """The classes of its family, and their methods that are defined outside them."""
        parts = [relative.node for relative in self.family]
        for relative in self.family:
            parts += [method for method in relative.methods if not relative.node.holds(method)]
        return parts

    @property
    def is_cloneable(self) -> bool:
        bases = {base for relative in self.family for base in self.facts.names.foreign_bases(relative.node)}
        return any(base == CLONEABLE or Type(base).layer for base in bases)

    @property
    def has_unknown_base(self) -> bool:
        return "" in self.facts.names.foreign_bases(self.node)

    @property
    def bases_are_public(self) -> bool:
        """Otherwise other classes cannot treat it as a module."""
        for cls in self.facts.names.lineage(self.node):
            clause = bases.code if (bases := cls.child("base_class_clause")) else "public"
            is_implied = cls.kind == "struct_specifier" or "public" in clause
            if not is_implied or re.search(r"\b(?:private|protected)\b", clause):
                return False
        return True

    def are_exclusive(self, first: Node, second: Node) -> bool:
        """Whether no object runs both pieces of code."""
        if first.function != second.function:
            return self._start_objects(first.function, second.function)
        common = next(outer for outer in first.outward() if outer.holds(second))
        return common.kind == "if_statement"

    def runs_once(self, method: Node) -> bool:
        """Whether only constructors call it, each of them once."""
        classes = {"", *(relative.node for relative in self.family)}
        calls = []
        for call in self.facts.names.calls(method):
            is_on_own = call.receiver and self.facts.types.receiver(call.function).name in classes
            if is_on_own or (not call.receiver and any(part.holds(call.node) for part in self.parts)):
                calls.append(call.node)
        callers = {call.function for call in calls}
        is_repeated = any(call.inside(*LOOPS, "lambda_expression") for call in calls)
        return 0 < len(callers) == len(calls) and self._start_objects(*callers) and not is_repeated

    def _start_objects(self, *functions: Node | None) -> bool:
        return all(function in self.constructors and not self.delegates(function) for function in functions)

    def delegates(self, constructor: Node | None) -> bool:
        entries = constructor.child("field_initializer_list") if constructor else None
        return bool(entries and re.match(rf":\s*{self.name}\b", entries.code))

    def has(self, pattern: str | re.Pattern[str]) -> bool:
        return any(re.search(pattern, part.code) for part in self.parts)

    def registers_name(self, name: str) -> bool:
        """Whether a string is, or starts, this name. It may be that of another submodule."""
        strings = (string for part in self.parts for string in re.findall(r'"(\w+)"\s*(\+?)', part.text))
        return any(name == text or (more and f"{name}_".startswith(text)) for text, more in strings)


def has_state(type_: Type, facts: Facts, seen: tuple[Node, ...] = ()) -> bool:
    """Whether it matters that a module of this type is moved, trained, saved and put in `eval()` mode."""
    if not isinstance(type_.name, Node):
        return type_.layer in LAYERS or type_.name in (MODULE, "")
    if type_.name in seen:
        return False
    module, inner = Module(type_.name, facts), (*seen, type_.name)
    if module.has(rf"{REGISTRATION.pattern}|\bis_training\b") or module.missing or module.has_unknown_base:
        return True
    held = [facts.types.declared(field) for relative in module.family for field in relative.fields]
    bases = [Type(base) for base in facts.names.foreign_bases(type_.name) if base != MODULE]
    layers = (member.pointee for member in held if facts.types.is_layer(member))
    return any(has_state(part, facts, inner) for part in (*bases, *layers))
