"""What the program's own `torch.save` calls put in the file that a `torch.load` reads."""

import ast
import re
from typing import NamedTuple

from torchmod.analysis.domain.atoms import Array, Class, Container, Function, Object, Plain, Tuple, Unknown
from torchmod.analysis.domain.values import Value
from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.reachability import Reachable
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.program.scopes import argument, method_call, walk

Refused = Object | Array | Function | Class | ast.Call
"""Something that `weights_only=True` does not load, or the library call that made it."""
_MAKERS = re.compile(
    r"numpy\.(?!random\.(?!get_state))|sklearn\.|pathlib\.|datetime\.|torch\.optim\.|torchvision\.models\."
    r"|collections\.(defaultdict|deque)|builtins\.range"
)
_FILE_NAME = re.compile(r"[\w.-]*\w\.[a-z]\w*$")


class Saved(NamedTuple):
    refused: list[Refused]
    is_sure: bool
    """The file was matched by its path or its keys, and not only because every save is alike."""


def saved_for(facts: Facts, load: ast.Call, keys: set[object]) -> Saved:
    """That of the saves to the same file, else of every dict with the keys that are read, else of all."""
    source, calls = argument(load, 0, "f"), facts.calls_into("torch.save")
    saves = {obj: argument(save, 1, "f") for save in calls if (obj := argument(save, 0, "obj"))}
    names = _file_names(facts, source)
    same = [obj for obj, path in saves.items() if same_code(path, source) or names & _file_names(facts, path)]
    if same:
        return Saved([found for obj in same for found in _refused(facts, obj)], True)
    if keys:
        dicts = (saved for obj in saves for saved in facts.value(obj).each(Container))
        held = [_in_dict(facts, saved) for saved in dicts if keys <= _keys_of(facts, saved)]
    else:
        others = (obj for obj, path in saves.items() if not (names and _file_names(facts, path)))
        held = [[] if _is_dict(facts, obj) else _refused(facts, obj) for obj in others]
    return Saved([found for each in held for found in each] if all(held) else [], bool(keys))


def same_code(first: ast.expr | None, second: ast.expr | None) -> bool:
    return first is not None and second is not None and ast.dump(first) == ast.dump(second)


def _file_names(facts: Facts, path: ast.expr | None) -> frozenset[str]:
    """`best.pth` for `os.path.join(folder, "best.pth")`, and for a variable that holds that."""
    return facts.derived(_names_behind)(path) if path else frozenset()


def _names_behind(facts: Facts) -> Reachable[ast.expr, str]:
    def expand(node: ast.expr) -> tuple[list[str], list[ast.expr]]:
        text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
        name = _FILE_NAME.match(text.rpartition("/")[2])
        return [name[0]] if name else [], [*_parts(node), *facts.assigned(node)]

    return Reachable(expand)


def _parts(node: ast.expr) -> list[ast.expr]:
    return [part for part in walk(node) if isinstance(part, ast.Name | ast.Constant)]


def _keys_of(facts: Facts, saved: Container) -> set[object]:
    written = saved.site.keys if isinstance(saved.site, ast.Dict) else []
    return {*facts.keys(saved).literals, *(key.value for key in written if isinstance(key, ast.Constant))}


def _is_dict(facts: Facts, saved: ast.expr) -> bool:
    """Whoever loads a dict reads a key, so a load that reads none is of another file."""
    return any(container.kind == "dict" for container in facts.value(saved).each(Container))


def _in_dict(facts: Facts, saved: Container) -> list[Refused]:
    return [*_objects(facts, facts.items(saved), set()), *_refused(facts, saved.site)]


def _refused(facts: Facts, saved: ast.AST) -> list[Refused]:
    """Values tell of objects and arrays. A numpy scalar or an optimizer is traced to its call."""
    traced = reached_from([saved], lambda node: _sources(facts, node))
    calls = [node for node in traced if isinstance(node, ast.Call) and _is_refused(facts, node)]
    return [*_objects(facts, facts.value(saved), set()), *calls]


def _sources(facts: Facts, node: ast.AST) -> list[ast.AST]:
    held = facts.value(node)
    if held.tensor or not (held.each(Unknown) or held.sequences or facts.callee(node)):
        return []
    match node:
        case ast.Dict(values=items) | ast.List(items) | ast.Tuple(items):
            return [*items]
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.Name() | ast.Attribute():
            return [*facts.assigned(node)]
        case ast.Call() if facts.callee(node) in ("builtins.max", "builtins.min", "builtins.dict"):
            return [*node.args, *(keyword.value for keyword in node.keywords)]
    returns = (each for callee in facts.callees(node) for each in callee.file.own(ast.Return, callee))
    return [each.value for each in returns if each.value]


def _is_refused(facts: Facts, call: ast.Call) -> bool:
    if facts.value(method_call(call, "mean", "sum", "max", "min", "std")).only(Array):
        return True
    held = facts.value(call)
    is_told = held.is_tensor or held.is_a(Plain.INT, Plain.FLOAT) or held.each(Object)
    return not is_told and bool(_MAKERS.match(facts.callee(call)))


def _objects(facts: Facts, held: Value, seen: set[Container]) -> list[Refused]:
    found: list[Refused] = [*held.each(Object), *held.each(Array), *held.each(Function), *held.each(Class)]
    for atom in held.atoms - seen:
        if isinstance(atom, Container):
            seen.add(atom)
            found += _objects(facts, facts.items(atom), seen)
        elif isinstance(atom, Tuple):
            found += [instance for item in atom.items for instance in _objects(facts, item, seen)]
    return found
