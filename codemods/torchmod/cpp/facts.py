"""All that a C++ rule may ask."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from .declarations import Declared
from .expression_types import Types
from .kernels import Kernels
from .names import Names
from .project import Project
from .syntax import Node, last_name, whole_name


class Facts:
    def __init__(self, project: Project, target: Callable[[Path], str]) -> None:
        self.project, self.target = project, target
        self.names = Names(project)
        self.types = Types(self.names)
        self.kernels = Kernels(project)
        self.uses = cache(lambda variable: list(self._uses(variable)))

    def _uses(self, variable: Declared) -> Iterator[Node]:
        """Every place that may name the variable: what cannot be resolved counts too."""
        word, file = last_name(variable.name.code), variable.name.file
        scope = variable.owner.function if variable.is_local else None
        for mention in file.mentions(word, scope) if scope else self.project.mentions(word, file):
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
