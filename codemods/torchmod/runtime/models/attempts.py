"""Tries one guess, and measures how far it got."""

import ast
import builtins
import contextlib
import linecache
import signal
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

from ..emulator import Emulator
from ..recording.user_frames import Places
from ..script import entries
from .definitions import Loader
from .effects import Refused
from .exercise import STAGES, Exercise, current_device
from .stand_ins import Missing
from .terms import Term, Writer

PATIENCE = 20.0
"""The seconds of CPU time after which one attempt is taken for an endless loop."""

_MARK = "__torchmod_line__"

Line = tuple[str, int]


def mark_lines(tree: ast.Module) -> ast.Module:
    """Has each statement of a function say that it was reached. Tracing would slow torch down too."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in {node for function in functions for node in ast.walk(function)}:
        for name in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, name, None), list) and not isinstance(node, ast.ClassDef):
                block[:] = [new for statement in block for new in _marked(statement)]
    return ast.fix_missing_locations(tree)


def _marked(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return [statement]  # A docstring stays first.
    mark = ast.Expr(ast.Call(ast.Name(_MARK, ast.Load()), [ast.Constant(statement.lineno)], []))
    return [ast.copy_location(mark, statement), statement]


class TooHeavy(Exception):
    pass


@dataclass
class Attempt:
    """How far one guess got."""

    guess: Term
    model: nn.Module | None = None
    begun: bool = False
    """Its constructor was reached."""
    called: bool = False
    """The first call returned numbers."""
    stages_done: int = 0
    error: BaseException | None = None
    frames: list[Line] = field(default_factory=list)
    """The user's lines that the error passed through, innermost first."""
    layer: nn.Module | None = None
    """The layer of torch's own that raised it."""
    offset: int = 0
    """How far into its function the innermost of those lines had got."""
    lines: set[Line] = field(default_factory=set)
    layers_done: set[int] = field(default_factory=set)
    classes: set[type] = field(default_factory=set)
    mismatches: set[object] = field(default_factory=set)

    @property
    def progress(self) -> tuple[int, ...]:
        """Larger is further: milestones passed, then lines and layers run, then the place in a function."""
        milestones = sum((self.model is not None, self.called, self.stages_done))
        return milestones, len(self.lines) + len(self.layers_done), self.offset

    @property
    def cuda_lines(self) -> int:
        return sum("cuda" in linecache.getline(*line).partition("#")[0] for line in self.lines)


class Bench:
    """Runs guesses, and watches which of the user's lines and layers each one reaches."""

    def __init__(self, places: Places, loader: Loader, emulator: Emulator) -> None:
        self._places, self._loader = places, loader
        self._attempt = Attempt(Term("code"))
        self._kind: object = None
        emulator.listen(lambda mismatch, _: self._attempt.mismatches.add((mismatch.file, mismatch.line)))
        setattr(builtins, _MARK, self._reached)
        register_module_forward_hook(self._layer_done)
        signal.signal(signal.SIGVTALRM, _give_up)

    def attempt(
        self, writer: Writer, guess: Term, stages: Sequence[str] = STAGES, *, if_light: bool = False
    ) -> Attempt:
        attempt = self._attempt = Attempt(guess)
        self._kind = writer.names[writer.name]
        imports, building, preparing = writer.steps(guess)
        scope: dict[str, Any] = {"device": current_device()}
        exercise = None
        self._loader.uses.clear()
        try:
            with self._watching():
                exec("\n".join([*imports, *building]), scope)
                attempt.model = scope["model"]
                if if_light and _is_heavy(scope["model"]):
                    raise TooHeavy
                # A method that gives the first hidden state may be tried, but not one that trains or saves.
                calls_model = any("model." in line for line in preparing)
                with self._loader.restraint.checking_calls("values" if calls_model else "anything"):
                    exec("\n".join(preparing), scope)
                exercise = Exercise(scope["model"], scope["inputs"])
                exercise.run(stages)
        except BaseException as error:
            self._explain(attempt, error)
        if exercise and exercise.outputs is not None:
            attempt.called, attempt.stages_done = True, exercise.stages_done
            if _has_nan(exercise.outputs):
                attempt.called, attempt.stages_done, attempt.error = False, 0, ValueError("its output is NaN")
        if self._loader.uses and not isinstance(attempt.error, Missing):
            attempt.called, attempt.stages_done, attempt.error = False, 0, Missing(self._loader.uses[0])
        return attempt

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        path, gradients = list(sys.path), torch.is_grad_enabled()
        torch.manual_seed(0)
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE, 1.0)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            sys.path[:] = path
            torch.set_grad_enabled(gradients)

    def _reached(self, line: int) -> None:
        frame, attempt = sys._getframe(1), self._attempt
        code = frame.f_code
        if self._loader.restraint.loading or (code.co_filename, line) in attempt.lines:
            return
        if code.co_name in ("forward", "__init__") and code.co_argcount:
            kind = type(frame.f_locals.get(code.co_varnames[0]))
            attempt.begun |= kind is self._kind
            if code.co_name == "forward":
                attempt.classes.add(kind)
        if attempt.begun or attempt.model is not None:  # Building an argument is no progress.
            attempt.lines.add((code.co_filename, line))

    def _layer_done(self, layer: nn.Module, inputs: object, output: object) -> None:
        self._attempt.layers_done.add(id(layer))
        self._attempt.classes.add(type(layer))

    def _explain(self, attempt: Attempt, error: BaseException) -> None:
        attempt.error = error
        for entry in entries(error.__traceback__):
            frame = entry.tb_frame
            if self._places.owns(frame):
                attempt.frames.insert(0, (frame.f_code.co_filename, entry.tb_lineno))
                attempt.offset, attempt.layer = entry.tb_lasti, None
            elif frame.f_code.co_name == "forward" and isinstance(frame.f_locals.get("self"), nn.Module):
                attempt.layer = frame.f_locals["self"]


def _has_nan(outputs: list[torch.Tensor]) -> bool:
    return any(output.layout == torch.strided and bool(output.isnan().any()) for output in outputs)


def _give_up(number: int, frame: FrameType | None) -> None:
    raise Refused(f"it did not finish within {PATIENCE:g} s")


def _is_heavy(model: nn.Module) -> bool:
    size = sum(weight.numel() for weight in model.parameters() if not nn.parameter.is_lazy(weight))
    return len(list(model.modules())) > 500 or size > 5_000_000
