"""What a name refers to, by the rules of C++ as far as the visible files allow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from .libtorch import KNOWN, ROOTS, SYNONYMS
from .parsing.declarations import Declared, declared_in, declared_name, key_of, name_of
from .parsing.project import Project
from .parsing.syntax import CLASSES, Call, File, Node, breadth_first, name_parts

Meaning = str | tuple[Declared, ...]
"""The full name of a namespace or of something in a library, or declarations. None of them is unknown."""


class Names:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.scope, self._namespaces = cache(_scope), cache(_namespaces)
        self.owner, self.bases, self.calls = cache(self._owner), cache(self._bases), cache(self._calls)
        self._in_namespace = cache(self._namespace_member)
        self._meanings: dict[tuple[Node, str], Meaning] = {}

    def resolve(self, at: Node, code: str | None = None) -> Meaning:
        """The name that this node spells, or else `code` as if it stood there."""
        key = at, code or at.code
        if key not in self._meanings:
            self._meanings[key] = ()  # A name that is defined by itself stays unknown.
            first, *rest = name_parts(key[1])
            meaning = self._unqualified(first, at) if first else ""
            for part in rest:
                meaning = self._qualified(self.unaliased(meaning), part, at.file)
            self._meanings[key] = meaning
        return self._meanings[key]

    def unaliased(self, meaning: Meaning) -> Meaning:
        """Follows aliases, and loses what they add, such as `const` or template arguments."""
        seen = []
        while (alias := only(meaning)) and alias.kind == "alias" and alias.value and alias not in seen:
            seen.append(alias)
            meaning = self.resolve(alias.value)
        return meaning

    def library(self, at: Node, code: str | None = None) -> str:
        """The full name in libtorch or the standard library, or an empty string."""
        meaning = self.unaliased(self.resolve(at, code))
        return meaning if isinstance(meaning, str) else ""

    def member(self, cls: Node, name: str) -> tuple[Declared, ...]:
        for base in self.lineage(cls):
            if found := self.members(base).get(name):
                return found
        return ()

    def members(self, cls: Node) -> Mapping[str, tuple[Declared, ...]]:
        return self.scope(cls.children[-1] if (body := cls.field("body")) is None else body)

    def lineage(self, cls: Node) -> list[Node]:
        """The class, and the classes of the project that it derives from."""
        return breadth_first(cls, lambda own: [base for base in self.bases(own) if isinstance(base, Node)])

    def foreign_bases(self, cls: Node) -> set[str]:
        """The other classes that it derives from. An empty string is one that is not known."""
        return {base for own in self.lineage(cls) for base in self.bases(own) if isinstance(base, str)}

    def arguments(self, parameter: Declared) -> list[Node]:
        """What the calls that were found pass for it."""
        function, index = parameter.owner.function, parameter.owner.parent.children.index(parameter.owner)
        calls = self.calls(function) if function and not parameter.owner.inside("compound_statement") else []
        return [call.arguments[index] for call in calls if index < len(call.arguments)]

    def _calls(self, function: Node) -> list[Call]:
        """By name: any class may be the receiver of a method."""
        word, is_method = name_of(function), bool(self.owner(function))
        homes = [header for header in self.project.visible(function.file) if word and word in header.code]
        files = dict.fromkeys(user for home in homes for user in self.project.users(home))
        found = (call for file in files for call in file.calls(word))
        return [call for call in found if (is_method if call.receiver else not self.library(call.function))]

    def _bases(self, cls: Node) -> list[Node | str]:
        clause = cls.child("base_class_clause")
        named = [base for base in clause.children if base.kind != "access_specifier"] if clause else []
        return [self._class(base) or self.library(base) for base in named]

    def _owner(self, function: Node) -> Node | None:
        """The class of a method, wherever it is defined."""
        name = declared_name(function.field("declarator"))
        if name and (scope := "::".join(name_parts(name.code)[:-1])):
            return self._class(function, scope)
        outer = function.parent.parent if function.parent.kind == "template_declaration" else function.parent
        return outer.parent if outer.kind == "field_declaration_list" else None

    def _class(self, at: Node, code: str | None = None) -> Node | None:
        found = only(self.unaliased(self.resolve(at, code)))
        return found.owner if found and found.kind == "class" else None

    def _unqualified(self, name: str, at: Node) -> Meaning:
        directives: list[Declared] = []
        home = at
        for scope in at.outward():
            if scope.kind in ("declaration_list", "translation_unit"):
                break
            if scope.kind == "field_declaration_list":
                if scope.parent.kind in CLASSES and (found := self._in_class(scope.parent, name)):
                    return found
                continue
            declared = self.scope(scope)
            if found := tuple(local for local in declared.get(name, ()) if local.name.start <= at.start):
                return found
            directives += [directive for directive in declared.get("", ()) if directive.owner.end <= at.start]
            if scope.kind == "function_definition" and (cls := self.owner(scope)):
                home = cls
                if found := self._in_class(cls, name):
                    return found
        path = _namespace_of(home)
        for depth in range(len(path), -1, -1):
            namespace = "::".join(path[:depth])
            for directive in self._declared(namespace, "", at.file):
                if directive.owner.file is not at.file or directive.owner.end <= at.start:
                    directives.append(directive)
            if meaning := self._in_namespace(namespace, name, at.file):
                return meaning
        used = filter(None, (self.library(directive.name) for directive in directives))
        return next(filter(None, (self._in_namespace(namespace, name, at.file) for namespace in used)), ())

    def _in_class(self, cls: Node, name: str) -> tuple[Declared, ...]:
        """In a class its own name is the class, and not a constructor."""
        for base in self.lineage(cls):
            if (own := base.field("name")) and own.code == name:
                return (Declared("class", own, base),)
        return self.member(cls, name)

    def _qualified(self, outer: Meaning, name: str, file: File) -> Meaning:
        if not isinstance(outer, str):
            cls = only(outer)
            return self.member(cls.owner, name) if cls and cls.kind == "class" else ()
        is_library = outer.partition("::")[0] in ROOTS
        return self._in_namespace(outer, name, file) or (f"{outer}::{name}" if is_library else ())

    def _namespace_member(self, namespace: str, name: str, file: File) -> Meaning:
        if not namespace and name in ROOTS:
            return ROOTS[name]
        full = f"{namespace}::{name}" if namespace else name
        if full in KNOWN:
            return SYNONYMS.get(full, full)
        if any(full in self._namespaces(header) for header in self._having(name, file)):
            return full
        return self._declared(namespace, name, file)

    def _declared(self, namespace: str, name: str, file: File) -> tuple[Declared, ...]:
        files = self._having(name or "using", file)
        bodies = [body for header in files for body in self._namespaces(header).get(namespace, ())]
        return tuple(declared for body in bodies for declared in self.scope(body).get(name, ()))

    def _having(self, word: str, file: File) -> Iterator[File]:
        """The others need not be parsed."""
        return (header for header in self.project.visible(file) if word in header.code)


def only(meaning: Meaning) -> Declared | None:
    """The declaration, unless `#if`s or overloads give several. An alias may be repeated."""
    if isinstance(meaning, str) or not meaning:
        return None
    first = meaning[0]
    is_repeated = first.kind == "alias" and all(other.owner.code == first.owner.code for other in meaning)
    return first if len(meaning) == 1 or is_repeated else None


def _scope(node: Node) -> Mapping[str, tuple[Declared, ...]]:
    found: defaultdict[str, tuple[Declared, ...]] = defaultdict(tuple)
    for declared in declared_in(node):
        found[key_of(declared)] += (declared,)
    return dict(found)


def _namespaces(file: File) -> Mapping[str, list[Node]]:
    """The bodies of each namespace. Those without a name count as the one around them."""
    found: defaultdict[str, list[Node]] = defaultdict(list, {"": [file.root]})
    for mention in file.mentions("namespace"):
        if mention.kind == "namespace_definition" and (body := mention.field("body")):
            path = _namespace_of(body)
            found["::".join(path)].append(body)
            for depth in range(len(path)):
                found.setdefault("::".join(path[:depth]), [])
    return dict(found)


def _namespace_of(node: Node) -> list[str]:
    names = [outer.code_of("name") for outer in node.outward() if outer.kind == "namespace_definition"]
    path = [part for name in reversed(names) if name for part in name_parts(name)]
    return [ROOTS.get(part, part) for part in path[:1]] + path[1:]
