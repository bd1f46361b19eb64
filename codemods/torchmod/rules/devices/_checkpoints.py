"""What a `torch.load` reads, as far as its uses and the program's own `torch.save` calls tell."""

import ast
from dataclasses import dataclass

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Container, Object, Tuple
from torchmod.analysis.domain.values import Value
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, argument, method_call

_MODULE_METHODS = torch_api.words("eval train parameters named_parameters state_dict zero_grad")


@dataclass(frozen=True)
class Loaded:
    only_state: bool
    """It only goes into `load_state_dict`, which copies it to wherever the weights are."""
    has_state: bool
    has_objects: bool
    """It holds instances of classes, which `torch.load` refuses by default."""
    is_cpu_data: bool


def describe(facts: Facts, load: ast.Call) -> Loaded:
    uses = _uses(facts, load, set())
    states = [use for use in uses if _is_state(facts, use)]
    is_module = any(_is_run(facts, use) for use in uses)
    saved = [instance for held in _saved(facts, load) for instance in _objects(facts, held, set())]
    own = [
        instance.cls
        for instance in saved
        if isinstance(instance.cls, Scope) and not facts.classes.layer(instance.cls)
    ]
    is_plain = (
        bool(own) and len(own) == len(saved) and all(".cuda" not in cls.file.source.text for cls in own)
    )
    in_dataset = any(
        outer.cls and facts.classes.is_dataset(outer.cls) for outer in facts.scope(load).outward()
    )
    return Loaded(
        bool(uses) and len(states) == len(uses) and all(_is_copied(facts, node) for node in states),
        bool(states) or is_module,
        is_module or bool(saved),
        not states and not is_module and (is_plain or in_dataset),
    )


def _uses(facts: Facts, node: ast.expr, seen: set[ast.AST]) -> list[ast.expr]:
    """The expressions for the loaded value or its items, where they are not just assigned or indexed."""
    scope = facts.scope(node)
    parent = scope.file.parents[node]
    if isinstance(parent, ast.Subscript) and parent.value is node:
        return _uses(facts, parent, seen)
    if not isinstance(parent, ast.Assign) or parent in seen:
        return [node]
    seen.add(parent)
    targets = [part for target in parent.targets for part in getattr(target, "elts", [target])]
    names = [target for target in targets if isinstance(target, ast.Name)]
    later = [use for name in names for read in facts.readers(name) for use in _uses(facts, read, seen)]
    return later if len(names) == len(targets) else [*later, node]


def _is_run(facts: Facts, use: ast.expr) -> bool:
    """Whether it is called, or one of a module's methods is."""
    parents = facts.file(use).parents
    is_called = getattr(parents[use], "func", None) is use
    return is_called or method_call(parents.get(parents[use]), *_MODULE_METHODS) is use


def _is_state(facts: Facts, use: ast.expr) -> bool:
    call = facts.parent(use)
    return method_call(call, "load_state_dict") is not None and use in getattr(call, "args", ())


def _is_copied(facts: Facts, state: ast.expr) -> bool:
    """With `assign=`, or in the project's own `load_state_dict`, the very tensors may be kept."""
    call = facts.parent(state)
    assert isinstance(call, ast.Call)
    return "load_state_dict" not in facts.index.methods and not argument(call, 2, "assign")


def _saved(facts: Facts, load: ast.Call) -> list[Value]:
    """What the program saves under the very expression that this call loads from."""
    source = argument(load, 0, "f")
    return [
        facts.value(argument(save, 0, "obj"))
        for save in facts.calls_into("torch.save")
        if source and (target := argument(save, 1, "f")) and ast.dump(target) == ast.dump(source)
    ]


def _objects(facts: Facts, held: Value, seen: set[Container]) -> list[Object]:
    found = held.each(Object)
    for atom in held.atoms - seen:
        if isinstance(atom, Container):
            seen.add(atom)
            found += _objects(facts, facts.items(atom), seen)
        elif isinstance(atom, Tuple):
            found += [instance for item in atom.items for instance in _objects(facts, item, seen)]
    return found
