"""Names for what a fix adds, and whether another file depends on a name that a fix makes unused."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count

from .definitions import Definition
from .flow.names import is_public
from .flow.world import World
from .scopes import File, Scope
from .torch_api import VARIABLE
from .values import NOTHING


def star_importers(file: File) -> list[File]:
    return _reach(file, lambda each: each.star_importers)


def _reach(file: File, step: Callable[[File], Iterable[File]]) -> list[File]:
    found = [file]
    for each in found:
        found += [other for other in step(each) if other not in found]
    return found[1:]


def _mentions(file: File, name: str) -> bool:
    """Whether the file binds or reads a global of this name."""
    readers = (scope for scope in file.scopes.values() if name in scope.reads)
    return name in file.scope.bindings or any(scope.owner(name) is file.scope for scope in readers)


def is_free(name: str, scope: Scope, users: Iterable[Scope]) -> bool:
    """Whether a new variable in `scope` would be the one that its users see, and hide nothing."""
    file = scope.file
    between = {outer for user in users for outer in user.outward()} - set(scope.outward()) | {scope}
    if any(name in each.bindings or name in each.transient or name in each.declared for each in between):
        return False
    if scope.is_function:
        inside = (each for each in file.scopes.values() if scope in each.outward())
        return not any(name in each.reads and scope not in each.owner(name).outward() for each in inside)
    sources = _reach(file, lambda each: [star for star in each.stars if isinstance(star, File)])
    takers = star_importers(file) if is_public(file, name) else []
    return not any(_mentions(each, name) for each in (file, *takers)) and not any(
        name in each.scope.bindings for each in sources
    )


def name_definitions(users: Mapping[Definition, set[Scope]]) -> dict[Definition, str]:
    """`device` wherever that is free. The program's own switch has the first pick."""
    names: dict[Definition, str] = {}

    def hides(inner: Definition, outer: Definition) -> bool:
        is_inside = outer.scope in inner.scope.outward()
        return is_inside and any(inner.scope in user.outward() for user in users[outer])

    for definition in sorted(
        users, key=lambda each: (each.switch is None, each.index or 0, each.after.lineno if each.after else 0)
    ):
        taken = {
            name for other, name in names.items() if hides(definition, other) or hides(other, definition)
        }
        names[definition] = next(
            name
            for name in _candidates()
            if name not in taken and is_free(name, definition.scope, users[definition])
        )
    return names


def _candidates() -> Iterator[str]:
    return chain(["device", "torch_device"], (f"torch_device_{number}" for number in count(2)))


def is_exported(world: World, file: File, name: str) -> bool:
    """Whether removing a global could break another file."""
    listed = any(node.value == name for node in file.all(ast.Constant))
    return listed or file.path.name == "__init__.py" or (file.scope, name) in world.evidence.exported


def must_stay(world: World, file: File, name: str) -> bool:
    """Whether a name that fixes have made unused is kept.

    A `Variable` that comes from another file of the project is: that file's import would be next.
    """
    aliases = [each for each in file.scope.bindings.get(name, []) if isinstance(each, ast.alias)]
    # Fixes in a file that star-imports this one may spell torch by this name.
    is_lent = bool(file.star_importers) and any(
        world.evidence.values.get(each, NOTHING).is_foreign("torch", "torch.nn") for each in aliases
    )
    return (
        is_lent
        or is_exported(world, file, name)
        or any(_is_handed_on(world, file, alias) for alias in aliases)
    )


def _is_handed_on(world: World, file: File, alias: ast.alias) -> bool:
    statement = file.parents[alias]
    is_own = isinstance(statement, ast.ImportFrom) and world.project.locate(
        file, statement.module or "", statement.level
    )
    return bool(is_own) and world.evidence.values.get(alias, NOTHING).is_foreign(VARIABLE)


def is_dead(world: World, file: File, alias: ast.alias) -> bool:
    """Whether nothing reads an import, nor could through a star import."""
    name = alias.asname or alias.name
    is_read = any(name in scope.reads for scope in file.scopes.values())
    return not (is_read or file.star_importers or must_stay(world, file, name))
