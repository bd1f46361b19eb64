"""Finds the places that use an old form, and the row for each."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.imported_names import prefixes
from torchmod.analysis.program.scopes import File, method_call
from torchmod.analysis.torch_api import canonical
from torchmod.rules.removed.tables.rows import Entry, Row, by_name
from ._arguments import Arguments, bind, holds, signature
from ._names import bindings, by_last_word, kinds, spelled, star_modules


@dataclass(frozen=True)
class Use:
    """In `x = torch.gesv(b, a)[0]`, `old` is `torch.gesv`, and `node` the whole right-hand side."""

    node: ast.expr
    old: ast.expr
    entry: Entry
    arguments: Arguments = field(default_factory=Arguments)
    unpacked: tuple[ast.Assign, ast.expr] | None = None
    """For `x, _ = torch.gesv(b, a)`: the statement, and the only target that is read."""
    is_sure: bool = True
    """False if the receiver may be of another kind."""


def whole_name_row(name: str) -> Entry | None:
    """The row that says that a name is old however it is used: its own, or that of a module above it."""
    entries = (entry for prefix in prefixes(name) for entry in by_name().get(prefix, ()))
    return next((entry for entry in entries if entry.row.old == entry.row.name), None)


def candidates(facts: Facts, file: File) -> Iterator[ast.Name | ast.Attribute]:
    """The attributes, called names and star-imported names that end as some row does."""
    words = _words(_wants_deprecated(facts, file))
    yield from (node for node in file.all(ast.Attribute) if node.attr in words)
    has_stars = bool(star_modules(file))
    for scope in file.scopes.values():
        for word in words & scope.reads.keys():
            for node in scope.reads[word]:
                if call_of(facts, node) or (has_stars and not bindings(facts, node)):
                    yield node


def _wants_deprecated(facts: Facts, file: File) -> bool:
    return facts.is_selected("deprecated-api", file)


@cache
def _words(with_deprecated: bool) -> set[str]:
    names = (name for name, entries in by_name().items() if with_deprecated or entries[0].is_removed)
    return {name.rpartition(".")[2] for name in names}


def use_at(facts: Facts, node: ast.expr) -> Use | None:
    """The use in the chain of attributes around a node. The longest name that has a row decides."""
    if isinstance(node, ast.Attribute) and is_store(node):
        return _of_store(facts, node)
    chain = [node]
    while isinstance(parent := facts.parent(chain[-1]), ast.Attribute) and type(parent.ctx) is ast.Load:
        chain.append(parent)
    if not (name := spelled(facts, node)):
        return _of_member(facts, node) if isinstance(node, ast.Attribute) else None
    names = [name]
    for link in chain[1:]:
        names.append(f"{names[-1]}.{getattr(link, 'attr', '')}")
    for link, name in reversed(list(zip(chain, names, strict=True))):
        entries = by_name().get(name) or by_name().get(canonical(name))
        if entries and not _is_restored(facts, name) and (use := _first_fit(facts, link, entries, None)):
            return use
    return None


def indirect_uses(facts: Facts) -> Iterator[Use]:
    """Old arguments in calls that do not name what they call: `super().__init__(...)`, or `make(...)`."""
    foreign = facts.evidence.foreign_calls
    named = (
        call for name in foreign if name in by_name() and not whole_name_row(name) for call in foreign[name]
    )
    called = {call: facts.callee(call) for call in named if isinstance(call, ast.Call)}
    for call in facts.index.calls_named("__init__"):
        if (receiver := method_call(call, "__init__")) and isinstance(receiver, ast.Call):
            called[call] = next((bases[0] for bases in kinds(facts, receiver, "__init__") if bases), "")
    for call, name in sorted(called.items(), key=lambda item: facts.position(item[0])):
        entries = by_name().get(name, []) if facts.file(call) in facts.editable else []
        use = None if _is_restored(facts, name) else _first_fit(facts, call.func, entries, None)
        if use and use.node is call and use.entry.row.new.startswith(f"{name}("):
            row = replace(use.entry.row, new="callee" + use.entry.row.new.removeprefix(name))
            use.arguments.given["callee"] = call.func
            yield replace(use, entry=replace(use.entry, row=row))


@memo
def _is_restored(facts: Facts, name: str) -> bool:
    """Whether the program puts the name back, as with `np.float = float`."""
    return any(spelled(facts, store.target) == name for store in facts.stores_of(name.rpartition(".")[2]))


def is_store(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and type(node.ctx) is not ast.Load


def is_renamed_member(row: Row) -> bool:
    return bool(re.fullmatch(r"self\.\w+", row.new))


def _of_store(facts: Facts, node: ast.Attribute) -> Use | None:
    """A renamed member is assigned under its new name too. A deprecated alias can only be read."""
    use = _of_member(facts, node)
    if not use or not is_renamed_member(use.entry.row):
        return None
    return replace(use, entry=replace(use.entry, is_removed=True))


def _of_member(facts: Facts, node: ast.Attribute) -> Use | None:
    names = [name for name in by_last_word().get(node.attr, ()) if "()." in name]
    if not names:
        return None
    possible = kinds(facts, node.value, node.attr)
    is_own = _may_be_own(facts, node)
    for name in names:
        kind, entries = name.partition("().")[0], by_name()[name]
        fits = [kind in classes for classes in possible if classes is not None]
        if not any(fits):
            may_fit = None in possible and not is_own
            entries = [entry for entry in entries if may_fit and entry.row.distinctive and _uses(facts, kind)]
        if _is_restored(facts, f"{kind}.{node.attr}"):
            continue
        if use := _first_fit(facts, node, entries, node.value):
            # What is assigned to an unknown receiver keeps the old name, and may be meant for this one.
            for store in facts.stores_of(node.attr) if is_renamed_member(use.entry.row) else ():
                possible += kinds(facts, store.target.value, node.attr)
            return replace(use, is_sure=all(fits) and None not in possible)
    return None


def _uses(facts: Facts, kind: str) -> bool:
    """Whether the program may meet such an object. Arrays and tensors come without an import."""
    package = kind.partition(".")[0]
    if package == "Iterator":  # Elsewhere `.next()` is likely a parser's or a stream's own method.
        return bool(facts.references_to("torch")) or any(file.source.is_python2 for file in facts.files)
    return package in ("numpy", "torch") or bool(facts.references_to(package))


def _may_be_own(facts: Facts, node: ast.Attribute) -> bool:
    """Whether the project has such a member too, which takes the keywords that are passed here."""
    call, methods = call_of(facts, node), facts.index.methods.get(node.attr)
    if call and methods:
        passed = {keyword.arg for keyword in call.keywords if keyword.arg}
        return any(passed <= method.by_name.keys() for method in methods)
    return bool(facts.index.classes_with(node.attr)) or node.attr in facts.index.assigned_attributes


def _first_fit(facts: Facts, old: ast.expr, entries: list[Entry], receiver: ast.expr | None) -> Use | None:
    call = call_of(facts, old)
    for entry in entries:
        if not (entry.is_removed or is_store(old) or _wants_deprecated(facts, facts.file(old))):
            continue
        row, (parameters, index) = entry.row, signature(entry.row)
        own = {"self": receiver} if receiver and not row.method else {}
        if key := re.fullmatch(r"\[(\w+)\]", row.old.removeprefix(row.name)):
            match parent := facts.parent(old):
                case ast.Subscript(table, chosen, ast.Load()) if table is old:
                    return Use(parent, old, entry, Arguments({key[1]: chosen}))
            continue
        if parameters is None:
            return Use(old, old, entry, Arguments(own))
        written = [*([receiver] if receiver and row.method else []), *(call.args if call else [])]
        arguments = call and bind(parameters, written, call)
        if not call or not arguments:
            continue
        arguments.given |= own
        if row.when and not holds(row.when, arguments, facts):
            continue
        use = Use(call, old, entry, arguments)
        if found := use if index is None else _selecting(facts, use, index):
            return found
    return None


def call_of(facts: Facts, node: ast.expr) -> ast.Call | None:
    parent = facts.parent(node)
    return parent if isinstance(parent, ast.Call) and parent.func is node else None


def _selecting(facts: Facts, use: Use, index: int) -> Use | None:
    """The use, if the code needs only one item of the call's result."""
    match parent := facts.parent(use.node):
        case ast.Subscript(slice=ast.Constant(chosen), ctx=ast.Load()) if chosen == index:
            return replace(use, node=parent)
        case ast.Attribute(attr=chosen, ctx=ast.Load()) if chosen == use.entry.row.field:
            return replace(use, node=parent)
        case ast.Assign(targets=[ast.Tuple(items) | ast.List(items)]) if index < len(items):
            others = [item for item in items if item is not items[index]]
            if not isinstance(items[index], ast.Starred) and all(_is_unread(facts, item) for item in others):
                return replace(use, unpacked=(parent, items[index]))
    return None


def _is_unread(facts: Facts, target: ast.expr) -> bool:
    return isinstance(target, ast.Name) and not facts.readers(target)
