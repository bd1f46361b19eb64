"""One C++ file and the nodes of its tree."""

import ast
import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar

import tree_sitter
import tree_sitter_cpp

from torchmod.sources.source import Source, Span
from .masking import Branch, mask

T = TypeVar("T")
_LANGUAGE = tree_sitter.Language(tree_sitter_cpp.language())
CLASSES = ("class_specifier", "struct_specifier")
LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
ARGUMENTS = ("argument_list", "initializer_list")
_BLOCKS = ("compound_statement", "field_declaration_list", "declaration_list", "translation_unit")
_OWNERS = (*_BLOCKS, *LOOPS, "if_statement", "switch_statement", "case_statement", "function_definition")


class File:
    """What is not UTF-8 is read as Latin-1, which gives every byte back as it was."""

    def __init__(self, path: Path, data: bytes) -> None:
        encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            encoding, text = "latin-1", data.decode("latin-1")
        self.path = path
        self.source = Source(path, data, encoding, text, ast.Module([], []))
        is_utf8 = encoding != "latin-1"
        self.masked = mask(text if is_utf8 else re.sub("^\xef\xbb\xbf", "   ", text), is_utf8=is_utf8)
        self.code = self.masked.code

    @cached_property
    def root(self) -> "Node":
        return Node(self, tree_sitter.Parser(_LANGUAGE).parse(self.masked.parsable()).root_node)

    def at(self, start: int, end: int) -> "Node":
        """The smallest node that holds this range. For text that was masked, that is a larger one."""
        return Node(self, self.root.raw.named_descendant_for_byte_range(start, end) or self.root.raw)

    def mentions(self, word: str, within: "Node | None" = None) -> Iterator["Node"]:
        """The node at each place where the code has this word."""
        start, end = (within.start, within.end) if within else (0, len(self.code))
        if word in self.code:
            for match in re.compile(rf"\b{re.escape(word)}\b").finditer(self.code, start, end):
                yield self.at(*match.span())

    def calls(self, *names: str) -> Iterator["Call"]:
        """Of functions and methods with these names."""
        for node in (whole_name(mention) for name in names for mention in self.mentions(name)):
            if node.parent.field("function") == node and (call := call_of(node.parent)):
                yield call

    def branches(self, offset: int) -> set[Branch]:
        """The branches of `#if`s that hold this place."""
        return {branch for branch in self.masked.branches if branch.start <= offset < branch.end}


@dataclass(frozen=True)
class Node:
    file: File
    raw: tree_sitter.Node

    @property
    def kind(self) -> str:
        return self.raw.type

    @property
    def start(self) -> int:
        return self.raw.start_byte

    @property
    def end(self) -> int:
        return self.raw.end_byte

    @property
    def span(self) -> Span:
        return self.file.source.lines.span(self.start, self.end)

    @property
    def code(self) -> str:
        """Without comments and the contents of strings."""
        return self.file.code[self.start : self.end]

    @property
    def text(self) -> str:
        return self.file.source.text[self.start : self.end]

    @property
    def shown(self) -> str:
        text = " ".join(self.text.split())
        return text if len(text) <= 40 else f"{text[:37]}..."

    @cached_property
    def parent(self) -> "Node":
        """The root is its own parent."""
        return Node(self.file, self.raw.parent or self.raw)

    @property
    def children(self) -> list["Node"]:
        return [Node(self.file, raw) for raw in self.raw.named_children]

    def field(self, name: str) -> "Node | None":
        found = self.raw.child_by_field_name(name)
        return Node(self.file, found) if found else None

    def fields(self, name: str) -> list["Node"]:
        return [Node(self.file, raw) for raw in self.raw.children_by_field_name(name)]

    def code_of(self, name: str) -> str:
        found = self.field(name)
        return found.code if found else ""

    def children_of(self, name: str) -> list["Node"]:
        found = self.field(name)
        return found.children if found else []

    def child(self, *kinds: str) -> "Node | None":
        return next((child for child in self.children if child.kind in kinds), None)

    def has(self, keyword: str) -> bool:
        """Whether it has this specifier or qualifier, such as `static` or `const`."""
        kinds = ("type_qualifier", "storage_class_specifier")
        return any(child.kind in kinds and child.code == keyword for child in self.children)

    @property
    def branches(self) -> set[Branch]:
        return self.file.branches(self.start)

    def holds(self, other: "Node") -> bool:
        return other.file is self.file and self.start <= other.start and other.end <= self.end

    def outward(self) -> Iterator["Node"]:
        """Its ancestors."""
        node = self
        while node.parent != node:
            yield (node := node.parent)

    def inside(self, *kinds: str) -> "Node | None":
        return next((outer for outer in self.outward() if outer.kind in kinds), None)

    def enclosing_calls(self) -> Iterator["Call"]:
        """Those that have it somewhere in their arguments."""
        return filter(None, map(call_around, (self, *self.outward())))

    def find(self, *kinds: str) -> Iterator["Node"]:
        """Itself and its descendants of these kinds, in the order of the text."""
        pending = [self.raw]
        while pending:
            raw = pending.pop()
            if raw.type in kinds:
                yield Node(self.file, raw)
            pending += reversed(raw.named_children)

    @cached_property
    def function(self) -> "Node | None":
        return self.inside("function_definition")

    @cached_property
    def statement(self) -> "Node":
        """The simple statement or declaration that it is part of, or that part of a larger one's header."""
        for node in chain([self], self.outward()):
            if node.kind.endswith("_statement") or node.parent.kind in _OWNERS:
                return node
        return self

    @property
    def is_garbled(self) -> bool:
        """Whether the parser lost its way in or around its statement."""
        return self.statement.raw.has_error or self.inside("ERROR") is not None


@dataclass(frozen=True)
class Call:
    """`name(arguments)`, `receiver.name(arguments)` or `receiver->name(arguments)`; also with braces."""

    node: Node
    function: Node
    name: str
    """Without its namespace and its template arguments."""
    receiver: Node | None
    is_arrow: bool
    arguments: tuple[Node, ...]


def call_of(node: Node | None) -> Call | None:
    if node is None or node.kind not in ("call_expression", "compound_literal_expression"):
        return None
    function, arguments = node.children[0], tuple(node.children[-1].children)
    if function.kind != "field_expression":
        return Call(node, function, last_name(function.code), None, False, arguments)
    is_arrow = function.code_of("operator") == "->"
    name = last_name(function.code_of("field"))
    return Call(node, function, name, function.field("argument"), is_arrow, arguments)


def call_around(node: Node) -> Call | None:
    """The call that has this node as an argument."""
    return call_of(node.parent.parent) if node.parent.kind in ARGUMENTS else None


def method_on(node: Node) -> str:
    """The name after `node.` or `node->`, if there is one."""
    return last_name(node.parent.code_of("field")) if node.parent.field("argument") == node else ""


def is_assigned(node: Node) -> bool:
    """As `x` in `x = y`."""
    return node.parent.field("left") == node and node.parent.code_of("operator") == "="


def whole_name(node: Node) -> Node:
    """`this->x`, `a.x` or `ns::x` for its `x`."""
    kinds = ("field_expression", "qualified_identifier")
    while node.parent.kind in kinds and node in (node.parent.field("field"), node.parent.field("name")):
        node = node.parent
    return node


def bare(node: Node) -> Node:
    """Without parentheses."""
    while node.kind == "parenthesized_expression" and node.children:
        node = node.children[0]
    return node


def name_parts(code: str) -> list[str]:
    """`a::B<int>::c` gives a, B and c. A leading `::` gives an empty first part."""
    while (shorter := re.sub(r"<[^<>]*>", "", code)) != code:
        code = shorter
    return re.sub(r"\b(?:typename|template|struct|class)\b|\s", "", code).split("::")


def last_name(code: str) -> str:
    return name_parts(code)[-1]


def is_macro(name: str) -> bool:
    """By its spelling. Layers such as `LSTM` are spelled alike, but have no underscore."""
    return re.fullmatch(r"assert|CHECK|REQUIRE|ASSERT|[A-Z0-9]+_[A-Z0-9_]*", name) is not None


def breadth_first(start: T, neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """All that can be reached from `start`, nearest first."""
    found = [start]
    for item in found:
        found += [neighbour for neighbour in neighbours(item) if neighbour not in found]
    return found
