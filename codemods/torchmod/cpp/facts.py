"""All that a C++ rule may ask."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from .declarations import Declared, name_of
from .expression_types import Types
from .kernels import Kernels
from .names import Names
from .project import Project
from .syntax import Call, Node, last_name, whole_name


class Facts:
    def __init__(self, project: Project, target: Callable[[Path], str]) -> None:
        self.project, self.target = project, target
        self.names = Names(project)
        self.types = Types(self.names)
        self.kernels = Kernels(project)
        self.uses = cache(lambda variable: list(self._uses(variable)))

    def definitions(self, call: Call) -> list[Node]:
        """The functions of the project that a call may reach. There are none if one of them is not found."""
        receiver = call.receiver
        meaning = (
            ()
            if receiver and receiver.kind != "this"
            else self.names.resolve(call.node, call.name if receiver else call.function.code)
        )
        declared = [] if isinstance(meaning, str) else [each for each in meaning if each.kind == "function"]
        homes = dict.fromkeys(each.name.file for each in declared)
        functions = (each.function for home in homes for each in self.project.mentions(call.name, home))
        found = [each for each in dict.fromkeys(functions) if each and name_of(each) == call.name]
        prototypes = [each for each in declared if each.owner.kind != "function_definition"]
        return found if len(found) >= len(prototypes) else []

    def _uses(self, variable: Declared) -> Iterator[Node]:
        """Every place that may name the variable: what cannot be resolved counts too."""
        word, file = last_name(variable.name.code), variable.name.file
        scope = variable.owner.function if variable.is_local else None
        # A template in a header that it includes may name a member too.
        files = [file] if scope else dict.fromkeys([*self.project.users(file), *self.project.visible(file)])
        for mention in (each for other in files for each in other.mentions(word, scope)):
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
