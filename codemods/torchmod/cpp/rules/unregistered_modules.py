"""A layer that is not passed to `register_module` is not moved, trained or saved with its module."""

import re
from collections.abc import Iterator
from itertools import combinations

from torchmod.cpp.expression_types import Type
from torchmod.cpp.facts import Facts
from torchmod.cpp.faults import GARBLED, Fault, wrap
from torchmod.cpp.libtorch import CONTAINERS, HOLDER, SHARED, VECTOR
from torchmod.cpp.parsing.declarations import Declared, name_of
from torchmod.cpp.parsing.syntax import ARGUMENTS, LOOPS, File, Node, is_macro, whole_name
from torchmod.rewrite.draft import Splice
from ._constructor_edits import first_in
from ._guards import conditions
from ._layer_origins import is_null, may_be_empty, origin_doubt
from ._members import Usage, usage_of
from ._modules import Module, classes_in, has_state

_EMPTY = "it may be null, and `register_module` then throws"
_IN_RESET = "a `Cloneable` has to build and register its layers anew in `reset()`"
_BY_VALUE = "it is stored by value; use a holder such as `torch::nn::Linear`, or a `shared_ptr`"
_NO_CONSTRUCTOR = "the class has no constructor; add one that registers it"
_ONE_BY_ONE = "each layer needs its own `register_module`"
_EFFECT = (
    "Newly registered layers now move, train and are saved with their module; "
    "torch::load refuses an older checkpoint, which lacks them."
)


def unregistered_modules(file: File, facts: Facts) -> Iterator[Fault]:
    for cls in classes_in(file):
        if not facts.types.is_module(Type(cls)):
            continue
        module = Module(cls, facts)
        for member in module.fields:
            found = facts.types.declared(member)
            held = found.element if found.name == VECTOR else found
            is_owned = held.name != "*" and not member.is_reference
            if not (is_owned and facts.types.is_layer(held)):
                continue
            usage = usage_of(member, module, facts)
            if usage.may_be_registered or _is_hidden(module):
                continue
            if has_state(held if facts.types.is_module(held) else held.pointee, facts):
                yield from _Member(member, found, held, usage, module).faults()


def _is_hidden(module: Module) -> bool:
    """Whether code that may register layers is out of sight: in a file that was not found, or in a macro."""
    if any(relative.name in relative.missing for relative in module.family):
        return True
    called = {word for constructor in module.constructors for word in re.findall(r"\w+", constructor.code)}
    words = {(word, part.file) for part in module.parts for word in re.findall(r"\w+", part.code)}
    macros = filter(None, (module.facts.project.macro(*word) for word in words))
    return bool(called & module.missing) or any("register_module" in body for body in macros)


def _hands_over(constructor: Node, facts: Facts) -> bool:
    """Whether it passes `this` on, or uses a macro that is neither libtorch's nor the project's."""
    called = re.findall(r"\b(?!TORCH_|AT_|C10_|assert)(\w+)\s*\(", constructor.code)
    unknown = (facts.project.macro(name, constructor.file) is None for name in called if is_macro(name))
    return any(unknown) or bool(re.search(r"[(,]\s*\*?this\s*[,)]", constructor.code))


class _Member:
    def __init__(self, member: Declared, declared: Type, held: Type, usage: Usage, module: Module) -> None:
        self._member, self._type, self._usage, self._module = member, held, usage, module
        self._facts, self._name, self._is_list = module.facts, member.name.code, declared.name == VECTOR
        # In a template the base class may depend on a parameter, and its names then need `this->`.
        is_template = module.node.inside("template_declaration")
        self._register = "this->register_module" if is_template else "register_module"

    def faults(self) -> Iterator[Fault]:
        stored = [value for value in self._usage.stored if not is_null(value)]
        if self._type.name not in (HOLDER, SHARED):
            yield self._fault(self._member.name).unfixed_if(_BY_VALUE)
            return
        if self._is_list and not stored:
            if self._usage.entries or self._member.value:
                yield self._fault(self._member.name).unfixed_if(_ONE_BY_ONE)
            return
        faults = list(map(self._where_stored, stored) if stored else self._where_initialised())
        obstacle = self._obstacle()
        doubt = next(iter(self._usage.doubts), None) or (self._doubt() if faults else None)
        for fault in faults:
            yield fault.unfixed_if(obstacle).unsafe_if(doubt) if fault.edits else fault

    def _fault(self, node: Node, *edits: Splice) -> Fault:
        missed = "`to(device)` and `parameters()` skip it"
        if "Dropout" in self._type.pointee.layer:
            missed = "`eval()` does not switch it off"
        message = f"`{self._name}` is not registered, so {missed}"
        return Fault(node, message, edits, group=self._member, effect=_EFFECT, declaration=self._member.name)

    def _where_stored(self, value: Node) -> Fault:
        """`fc = Linear(2, 3)` becomes `fc = register_module("fc", Linear(2, 3))`, on just that path."""
        name, store = f'"{self._name}"', value.statement
        if self._is_list:
            name = f'"{self._name}_" + std::to_string({self._target(value)}.size())'
        fault = self._fault(store, *wrap(value.start, value.end, f"{self._register}({name}, ", ")"))
        if not self._facts.types.is_layer(self._facts.types.of(value)):
            return fault.unfixed_if("the type of the value stored in it is not known")
        if may_be_empty(value, self._type, self._facts):
            return fault.unfixed_if(_EMPTY)
        doubt = origin_doubt(value, self._type, self._facts)
        return fault.unfixed_if(self._store_obstacle(value)).unsafe_if(doubt)

    def _target(self, value: Node) -> str:
        """`layers` or `this->layers`, as it is spelled where the value is stored."""
        return whole_name(next(value.file.mentions(self._name, value.statement))).text

    def _store_obstacle(self, value: Node) -> str | None:
        function, module, stored = value.function, self._module, self._usage.stored
        is_appended = value.parent.kind in ARGUMENTS
        if value.is_garbled:
            return GARBLED
        is_own = re.fullmatch(r"(this\s*->\s*)?\w+", self._target(value))
        if not (function and function in module.methods and is_own):
            return "it is built outside its module; build it in the constructor"
        if self._is_list != is_appended or (self._is_list and self._usage.entries):
            return _ONE_BY_ONE
        if value.inside("lambda_expression") or (value.inside(*LOOPS) and not self._is_list):
            return "it may be built more than once"
        if not self._is_list and not all(module.are_exclusive(*pair) for pair in combinations(stored, 2)):
            return "it is assigned more than once, and a registration keeps the first value"
        if module.is_cloneable and (name_of(function) != "reset" or self._is_list):
            return _IN_RESET
        if function not in module.constructors and not self._module.runs_once(function):
            return f"`{name_of(function)}` may run twice, and a second registration throws"
        starts = [self._start(constructor) for constructor in module.constructors] or [self._start(None)]
        is_certain = module.constructors == [function] and not any(conditions(value))
        has_value = any(start and re.search(r"\w", start.code) and not is_null(start) for start in starts)
        if has_value and not is_certain:
            return "some paths keep the value that it starts with"
        return None

    def _where_initialised(self) -> Iterator[Fault]:
        """A layer that is built before the body of a constructor is registered in that body."""
        module = self._module
        if not module.constructors and self._is_built(self._start(None)):
            yield self._fault(self._member.name).unfixed_if(_NO_CONSTRUCTOR)
        for constructor in module.constructors:
            start = self._start(constructor)
            if module.delegates(constructor) or not self._is_built(start) or self._stays_empty(constructor):
                continue
            entry, body = self._entry(constructor), constructor.field("body")
            is_near = module.node.holds(constructor) and len(module.constructors) == 1
            node = entry or (self._member.name if is_near else constructor.field("declarator") or constructor)
            if not body or body.kind != "compound_statement":
                yield self._fault(node).unfixed_if("a constructor has no plain body to register it in")
                continue
            is_shadowed = any(self._name in self._facts.names.scope(scope) for scope in (constructor, body))
            layer = f"this->{self._name}" if is_shadowed else self._name
            edit = first_in(body, f'{self._register}("{self._name}", {layer});')
            fault = self._fault(node, edit).unfixed_if(self._start_obstacle(constructor, node, start, edit))
            yield fault.unsafe_if(origin_doubt(start, self._type, self._facts) if start else None)

    def _stays_empty(self, constructor: Node) -> bool:
        """A container that nothing fills, or that only other constructors do."""
        start, others = self._start(constructor), self._module.constructors
        if self._type.pointee.layer not in CONTAINERS or (start and re.search(r"\w", start.code)):
            return False
        users = {use.function for use in self._facts.uses(self._member)}
        return not users or (constructor not in users and not users.isdisjoint(others))

    def _start_obstacle(self, constructor: Node, node: Node, start: Node | None, edit: Splice) -> str | None:
        if constructor.is_garbled:
            return GARBLED
        if self._module.is_cloneable:
            return _IN_RESET
        if self._usage.stored or (start and may_be_empty(start, self._type, self._facts)):
            return _EMPTY
        here, declared = constructor.file.branches(edit.start), self._member.name.branches
        if node.branches != here or declared - self._module.node.branches - here:
            return "an `#if` decides whether it exists"
        return None

    def _entry(self, constructor: Node | None) -> Node | None:
        return next(filter(constructor.holds, self._usage.entries), None) if constructor else None

    def _start(self, constructor: Node | None) -> Node | None:
        """What it is initialised with. None stands for its default constructor."""
        entry = self._entry(constructor)
        return entry.children[-1] if entry else self._member.value

    def _is_built(self, start: Node | None) -> bool:
        if self._is_list or is_null(start):
            return False
        # A holder makes a module where a pointer stays empty.
        return self._type.name == HOLDER or bool(start and (start.children or start.kind not in ARGUMENTS))

    def _obstacle(self) -> str | None:
        module = self._module
        if module.node.inside("ERROR"):
            return GARBLED
        layer = self._type.pointee.name
        classes = [*self._facts.names.lineage(module.node)[1:], *([layer] if isinstance(layer, Node) else [])]
        if not all(Module(cls, self._facts).bases_are_public for cls in classes):
            return "a class that it needs does not derive publicly from `torch::nn::Module`"
        signatures = " ".join(constructor.code_of("declarator") for constructor in module.constructors)
        if re.search(rf"\b{module.name}\b[\w\s]*&", signatures):
            return "a copy of the module takes its registrations along, and a second one throws"
        others = [field for relative in module.family for field in relative.fields if field != self._member]
        if module.registers_name(self._name) or any(other.name.code == self._name for other in others):
            return "its name may be taken by another submodule"
        return None

    def _doubt(self) -> str | None:
        module = self._module
        if module.has_unknown_base or module.missing - {"forward"}:
            return "part of its class is defined in a file that was not found"
        if any(_hands_over(constructor, self._facts) for constructor in module.constructors):
            return "a constructor uses a macro or a function that may register it"
        layer = self._type.pointee.name
        if module.is_cloneable and isinstance(layer, Node) and not Module(layer, self._facts).is_cloneable:
            return "it is not `Cloneable`, so `clone()` would then throw"
        if module.has(r"\b(?:named_)?(?:children|modules)\s*\(|(?<![\w.>:])apply\s*\("):
            return "the class loops over its submodules, which would then include this one"
        if self._passes_module("load") and not self._passes_module("save"):
            return "the program loads a checkpoint that it does not write, and which lacks this layer"
        return None

    def _passes_module(self, name: str) -> bool:
        facts = self._facts
        calls = (call for file in facts.project.users(self._module.node.file) for call in file.calls(name))
        own = (call for call in calls if facts.names.library(call.function) == f"torch::{name}")
        given = (facts.types.of(argument) for call in own for argument in call.arguments[:1])
        return any(not passed.name or facts.types.is_layer(passed) for passed in given)
