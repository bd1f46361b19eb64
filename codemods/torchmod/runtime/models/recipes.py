"""Imports one class, searches for a way to build and call it, and sums up the result as a `Recipe`."""

import importlib
import inspect
import os
import sys
from typing import Any

import torch
from torch import nn

from ..protocol import Crash, Job, Recipe
from ..recording.user_frames import Places
from .attempts import Bench
from .definitions import Loader
from .effects import Refused
from .first_guesses import Knowledge
from .search import SECONDS, Search
from .stand_ins import Missing
from .terms import Term, Writer, code, guess_of


class RecipeFinder:
    def __init__(self, job: Job, places: Places, loader: Loader, bench: Bench) -> None:
        self._places, self._loader, self._bench = places, loader, bench
        self._called: set[type] = set()
        self._rewritten = {
            (file, line)
            for file, probes in job.probes.items()
            for _, at in probes
            for line in range(at[0], at[2] + 1)
        }

    def recipe(self, request: dict[str, Any]) -> Recipe:
        number, name = request["number"], request["name"]
        writer = Writer(name, request["module"], request["folders"], {})
        blank = writer.source(guess_of(code(f"{name}(...)"), Term("call", parts=(("*0", code("...")),))))
        folders = map(os.path.abspath, request["folders"])
        sys.path[:0] = [folder for folder in folders if folder not in sys.path]
        try:
            module = importlib.import_module(request["module"])
            if not os.path.samefile(module.__file__ or os.curdir, request["file"]):
                raise ImportError(f"another module is called {request['module']} too")
        except (Exception, Refused) as error:
            crash = self._crash(error)
            return Recipe(number, "stuck", crash=crash if crash.place else crash._replace(not_loaded=True))
        if name not in vars(module):
            why = self._loader.unset.get(name) or "an import does not define it"
            return Recipe(number, "stuck", crash=Crash(why, not_loaded=True))
        kind = vars(module)[name]
        if isinstance(kind, type) and (absent := getattr(kind, "_absent", None)):
            return Recipe(number, "stuck", crash=Crash(absent, not_loaded=True))
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            return Recipe(number, "no model")
        if kind.forward is nn.Module.forward and kind.__call__ is nn.Module.__call__:
            return Recipe(number, "stuck", crash=Crash("it has no forward"))
        writer = Writer(name, writer.module, writer.folders, vars(module), _moves_itself(kind))
        knowledge = Knowledge(kind, vars(module), request["sites"], request["options"])
        # A class that has already run as part of another is not worth much time.
        seconds = SECONDS / 8 if kind in self._called else SECONDS
        dtype = torch.get_default_dtype()
        try:
            search = Search(self._bench, writer, knowledge, self._rewritten, seconds)
            return self._search(number, writer, search)
        except (Exception, Missing) as error:  # Its signature or its errors are not what they usually are.
            return Recipe(number, "stuck", blank, crash=self._crash(error))
        finally:
            torch.set_default_dtype(dtype)

    def _search(self, number: int, writer: Writer, search: Search) -> Recipe:
        furthest = search.furthest()
        crash = self._crash(furthest.error) if furthest.error else None
        attempt, stages = search.workable_stages(furthest)
        if attempt.error:
            # No fixture makes up for a missing package.
            source = "" if isinstance(furthest.error, Missing) else writer.source(furthest.guess)
            return Recipe(number, "stuck", source, crash=crash)
        attempt = search.widest(attempt, stages)
        called = {base for kind in attempt.classes for base in kind.__mro__}
        self._called |= called
        source = writer.source(attempt.guess)
        cpu_source = writer.source(search.without_cuda(attempt, stages).guess)
        return Recipe(number, "found", source, cpu_source, stages, crash, self._users_classes(called))

    def _crash(self, error: BaseException) -> Crash:
        crash = self._places.crash(error)
        if isinstance(error, Refused | Missing):
            return crash._replace(error=str(error), not_loaded=isinstance(error, Missing))
        if isinstance(error, NameError) and (why := self._loader.unset.get(error.name or "")):
            message = f"{error.name} is set by code that was not run ({why})"
            return crash._replace(error=message, not_loaded=True)
        return crash

    def _users_classes(self, bases: set[type]) -> tuple[tuple[str, str], ...]:
        files = {base: getattr(sys.modules.get(base.__module__), "__file__", None) for base in bases}
        found = ((self._places.original(file), base.__name__) for base, file in files.items() if file)
        return tuple(sorted((file, name) for file, name in found if file))


def _moves_itself(kind: type[nn.Module]) -> bool:
    """It has a `cuda()` of its own, which `.to` would pass by."""
    parameters = list(inspect.signature(kind.cuda).parameters.values())[1:]
    required = [p for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
    return kind.cuda is not nn.Module.cuda and not required
