"""All that a C++ rule may ask."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from .expression_types import Types
from .kernels import kernel_doubt, tests_for_cuda
from .names import Names
from .parsing.declarations import Declared, declared_by, name_of
from .parsing.project import Project
from .parsing.syntax import Call, Node, is_macro, last_name, method_on, whole_name


class Facts:
    def __init__(self, project: Project, target: Callable[[Path], str]) -> None:
        self.project, self.target = project, target
        self.names = Names(project)
        self.types = Types(self.names)
        self.kernel_doubt = cache(lambda: kernel_doubt(project))
        self.tests_for_cuda = cache(lambda: tests_for_cuda(project))
        self.definitions = cache(self._definitions)
        self.uses = cache(lambda variable: list(self._uses(variable)))

    def is_in_macro(self, node: Node) -> bool:
        """A macro may test it, print it, expect it to throw, or hold a kernel."""
        names = (call.name for call in node.enclosing_calls() if not call.receiver)
        return any(is_macro(name) or self.project.macro(name, node.file) is not None for name in names)

    def places(self, variable: Declared) -> list[Node]:
        """Where it gets its first value, and the statements that use it."""
        return [*filter(None, [variable.source]), *(use.statement for use in self.uses(variable))]

    def parameters(self, call: Call, argument: Node) -> list[Declared]:
        """What the argument is called in each function that the call may reach."""
        index = call.arguments.index(argument)
        lists = [next(function.find("parameter_list")).children for function in self.definitions(call)]
        at_index = (listed[index] for listed in lists if index < len(listed))
        return [declared for parameter in at_index for declared in declared_by(parameter)]

    def _definitions(self, call: Call) -> list[Node]:
        """The functions of the project that a call may reach. There are none if one of them is not found."""
        cls, name = self.types.receiver(call.function).name, call.name
        if self.types.variable(call.function):
            cls, name = self.types.of(call.function).pointee.name, "forward"
        members = self.names.member(cls, name) if isinstance(cls, Node) else ()
        meaning = members if cls or call.receiver else self.names.unaliased(self.names.resolve(call.function))
        if isinstance(meaning, str):
            return []
        declared = [found for found in meaning if found.kind == "function"]
        homes = dict.fromkeys(function.name.file for function in declared)
        functions = (mention.function for home in homes for mention in self.project.mentions(name, home))
        classes = self.names.lineage(cls) if isinstance(cls, Node) else []
        named = (function for function in dict.fromkeys(functions) if function and name_of(function) == name)
        found = [function for function in named if not classes or self.names.owner(function) in classes]
        prototypes = [function for function in declared if function.owner.kind != "function_definition"]
        return found if len(found) >= len(prototypes) else []

    def _uses(self, variable: Declared) -> Iterator[Node]:
        """Every place that may name the variable: what cannot be resolved counts too."""
        if variable.part:
            uses = self.uses(replace(variable, part=""))
            yield from (use for use in uses if not method_on(use))
            yield from (use.parent for use in uses if method_on(use) == variable.part)
            return
        word, file = last_name(variable.name.code), variable.name.file
        scope = variable.owner.function if variable.is_local else None
        # A template in a header that it includes may name a member too.
        files = [file] if scope else dict.fromkeys([*self.project.users(file), *self.project.visible(file)])
        for mention in (mention for other in files for mention in other.mentions(word, scope)):
            use = whole_name(mention)
            if mention == variable.name or (variable.is_local and use != mention):
                continue
            if mention.kind == "field_identifier" and use == mention:
                function = mention.function
                cls = self.names.owner(function) if function else None
                if cls and variable in self.names.member(cls, word):
                    yield use
            elif self.types.variable(use) in (variable, None):
                yield use
