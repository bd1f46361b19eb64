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
        return [each for overloads in self.facts.names.members(self.node).values() for each in overloads]

    @property
    def fields(self) -> list[Declared]:
        return [each for each in self.declared if each.kind == "variable" and not each.owner.has("static")]

    @cached_property
    def methods(self) -> list[Node]:
        """The definitions that were found."""
        found = [each.owner for each in self.declared if each.owner.kind == "function_definition"]
        for mention in self.facts.project.mentions(self.name, self.node.file):
            function = mention.function
            if function and function not in found and self.facts.names.owner(function) == self.node:
                found.append(function)
        return found

    @cached_property
    def constructors(self) -> list[Node]:
        """Without a copy or a move that is left to the compiler: it takes the registrations along."""
        copy = rf"\b{self.name}\s*&[^()]*\)[^=]*=\s*default"
        made = (each for each in self.methods if not re.search(rf"=\s*delete\s*;$|{copy}\s*;$", each.code))
        return [each for each in made if name_of(each) == self.name]

    @cached_property
    def missing(self) -> set[str]:
        """The methods that are declared, and of which no definition was found."""
        functions = (each for each in self.declared if each.kind == "function")
        names = Counter(each.name.code for each in functions if not each.owner.field("default_value"))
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
        outside = (method for each in self.family for method in each.methods if not each.node.holds(method))
        return [*(each.node for each in self.family), *outside]

    @property
    def is_cloneable(self) -> bool:
        bases = {base for each in self.family for base in self.facts.names.foreign_bases(each.node)}
        return any(base == CLONEABLE or Type(base).layer for base in bases)

    @property
    def has_unknown_base(self) -> bool:
        return "" in self.facts.names.foreign_bases(self.node)

    @property
    def bases_are_public(self) -> bool:
        """Otherwise other classes cannot treat it as a module."""
        for cls in self.facts.names.lineage(self.node):
            clause = each.code if (each := cls.child("base_class_clause")) else "public"
            is_implied = cls.kind == "struct_specifier" or "public" in clause
            if not is_implied or re.search(r"\b(?:private|protected)\b", clause):
                return False
        return True

    def are_exclusive(self, first: Node, second: Node) -> bool:
        """Whether no object runs both pieces of code."""
        if first.function != second.function:
            return self._start_objects(first.function, second.function)
        common = next(each for each in first.outward() if each.holds(second))
        return common.kind == "if_statement"

    def runs_once(self, method: Node) -> bool:
        """Whether only constructors call it, each of them once."""
        classes = {"", *(each.node for each in self.family)}
        calls = [
            each.node
            for each in self.facts.names.calls(method)
            if (
                self.facts.types.receiver(each.function).name in classes
                if each.receiver
                else any(part.holds(each.node) for part in self.parts)
            )
        ]
        callers = {each.function for each in calls}
        is_repeated = any(each.inside(*LOOPS, "lambda_expression") for each in calls)
        return 0 < len(callers) == len(calls) and self._start_objects(*callers) and not is_repeated

    def _start_objects(self, *functions: Node | None) -> bool:
        return all(each in self.constructors and not self.delegates(each) for each in functions)

    def delegates(self, constructor: Node | None) -> bool:
        entries = constructor.child("field_initializer_list") if constructor else None
        return bool(entries and re.match(rf":\s*{self.name}\b", entries.code))

    def has(self, pattern: str | re.Pattern[str]) -> bool:
        return any(re.search(pattern, part.code) for part in self.parts)

    def registers_name(self, name: str) -> bool:
        """Whether a string is, or starts, this name. It may be that of another submodule."""
        strings = (each for part in self.parts for each in re.findall(r'"(\w+)"\s*(\+?)', part.text))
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
    held = [facts.types.declared(field) for each in module.family for field in each.fields]
    bases = [Type(base) for base in facts.names.foreign_bases(type_.name) if base != MODULE]
    layers = (each.pointee for each in held if facts.types.is_layer(each))
    return any(has_state(each, facts, inner) for each in (*bases, *layers))
