"""The guesses to try next, likeliest first, when one has failed."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, zip_longest
from types import FunctionType, SimpleNamespace

import torch
from torch import nn

from .attempts import Attempt
from .definitions import SMALL
from .first_guesses import Knowledge
from .shapes import other_tensors
from .suspects import FAR, Suspects
from .terms import NOT_LITERAL, Term, Way, code, several, tensor

_LAYERS = [
    code(f"nn.Linear({SMALL}, {SMALL})"),
    code(f"nn.LSTM({SMALL}, {SMALL}, batch_first=True)"),
    code(f"nn.Embedding({SMALL}, {SMALL})"),
    code(f"nn.Sequential(nn.Conv2d({SMALL}, {SMALL}, 3, padding=1), nn.ReLU())"),
    code("nn.MSELoss()"),
    code("nn.Identity"),
]
_NUMBERS = [code(each) for each in (0.5, 1, True, 2, SMALL, None, 8, 0, 64, "''")]
_LISTS = [code(each) for each in ([SMALL] * SMALL, [SMALL, 8], (3, 32, 32), [1], [], ["weight"])]
_MATRIX = tensor(SMALL, SMALL)
_DEEPEST = 5

Slot = tuple[Way, Term]


def answers(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    """The changes that the error itself asks for, such as the attribute that was missing."""
    yield from _setups(attempt, knowledge)
    for slots in _by_suspicion(attempt, Suspects(attempt.frames))[:-1]:
        yield from _in_turn(attempt, [(way, _asked(way, term, attempt, knowledge)) for way, term in slots])


def alternatives(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    suspects = Suspects(attempt.frames)
    inputs = [
        (way, term) for way, term in attempt.guess.walk() if way[0] != "build" and term.kind == "tensor"
    ]
    if attempt.model is not None and len(inputs) > 1:
        # Inputs tend to have one shape, or at least one size of picture.
        first = inputs[0][1]
        for new in islice(other_tensors(first, attempt, ()), 12):
            guess = attempt.guess
            for way, term in inputs:
                guess = guess.put(way, replace(term, shape=new.shape)) if term.shape == first.shape else guess
            yield guess
    tensors = [term for _, term in inputs]
    for slots in _by_suspicion(attempt, suspects):
        options = [
            (way, chain(map(code, suspects.constants(way)), _others(way, term, attempt, knowledge, tensors)))
            for way, term in slots
        ]
        yield from _in_turn(attempt, options)


def starting_states(model: nn.Module | None) -> Iterator[Term]:
    """Calls such as `model.init_hidden(4)`: the model's own methods that need at most a batch size."""
    for name, method in _own_methods(model):
        parameters = list(inspect.signature(method).parameters.values())[1:]
        if all(parameter.default is not parameter.empty for parameter in parameters[1:]):
            yield code(f"model.{name}({SMALL if parameters else ''})")


def _own_methods(model: nn.Module | None) -> Iterator[tuple[str, FunctionType]]:
    for kind in type(model).__mro__:
        for name, method in vars(kind).items() if not kind.__module__.startswith("torch.") else ():
            if isinstance(method, FunctionType) and not name.startswith("_") and not hasattr(nn.Module, name):
                yield name, method


def _setups(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    """For an attribute that the model lacks until one of its methods, or its caller, has set it."""
    lacking = re.match(
        rf"'{type(attempt.model).__name__}' object has no attribute '(\w+)'", str(attempt.error)
    )
    if lacking and attempt.model is not None and "setup" not in dict(attempt.guess.parts):
        for name, method in _own_methods(attempt.model):
            if lacking[1] in method.__code__.co_names:
                yield attempt.guess.put(("setup",), knowledge.call(name, method))
        for state in starting_states(attempt.model):
            yield attempt.guess.put(("setup",), code(f"model.{lacking[1]} = {state}"))


def _by_suspicion(attempt: Attempt, suspects: Suspects) -> list[list[Slot]]:
    """The values in ranks. The last, which may be empty, has those that seem to play no part."""

    def rank(slot: Slot) -> int:
        way, term = slot
        distance = suspects.distance(way) if attempt.frames else 0
        if distance == FAR:
            return FAR
        # Once the model is built, its inputs are the likelier to be wrong. A default rarely is.
        if attempt.model is not None:
            return (way[0] == "build") + 2 * (term.kind == "default")
        return min(distance, 2) + 2 * (term.kind == "default")

    slots = [
        (way, term)
        for way, term in attempt.guess.walk()
        if 1 < len(way) <= _DEEPEST and (way[0] == "build" or attempt.model is not None)
    ]
    slots.sort(key=lambda slot: (rank(slot), suspects.distance(slot[0]), slot[0][0] == "build"))
    ranks = {key: list(group) for key, group in groupby(slots, rank)}
    return list((ranks | {FAR: ranks.get(FAR, [])}).values())


def _in_turn(attempt: Attempt, options: Sequence[tuple[Way, Iterable[Term]]]) -> Iterator[Term]:
    for row in zip_longest(*(terms for _, terms in options)):
        for (way, _), term in zip(options, row, strict=True):
            if term is None:
                continue
            guess = attempt.guess.put(way, replace(term, on_host=True) if way[0] == "build" else term)
            yield guess
            if term.kind == "tensor" and len(way) > 2:  # The parts of a state are alike.
                for other, part in attempt.guess.walk():
                    guess = guess.put(other, term) if other[:-1] == way[:-1] and part.shape else guess
                yield guess


def _asked(way: Way, term: Term, attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    error, message = attempt.error, str(attempt.error)
    if isinstance(error, AttributeError) and error.name and _may_be(term, type(error.obj).__name__):
        name = error.name
        if term.kind == "object":
            yield from [] if name in dict(term.parts) else [term.put((name,), knowledge.option(name))]
            return
        layers = [
            layer for layer in _LAYERS if way[0] == "build" and hasattr(eval(layer.text, {"nn": nn}), name)
        ]
        if way[0] != "build" and hasattr(torch.Tensor, name):
            yield _MATRIX
        yield from layers
        yield from [Term("dict")] if hasattr(dict, name) else []
        if not (layers or hasattr(dict, name) or hasattr(str, name)):
            yield Term("object", parts=((name, knowledge.option(name)),))
    elif (
        isinstance(error, KeyError) and term.kind == "dict" and error.args and isinstance(error.args[0], str)
    ):
        key = error.args[0]
        if key not in dict(term.parts):
            yield term.put((key,), knowledge.option(key) if way[0] == "build" else _MATRIX)
    elif term.kind == "tensor" and re.search("'indices'|as indices|int64 for index|expected.*Long", message):
        yield replace(term, text="indices")
    elif "probability" in message and type(term.literal) is int and term.kind == "code":
        yield code(0.5)
    elif "index out of range" in message and term.literal == SMALL and len(way) > 2:
        yield code(1)
    elif counts := re.search(r"to unpack \(expected (\d)", message):
        count = int(counts[1])
        if way[0] != "build" and term.kind == "tensor":
            yield tensor(*[SMALL] * count, sort=term.text)
            yield from (several(*[item] * count) for item in (term, tensor(SMALL, SMALL, SMALL)))
    elif (found := re.search(r"'(\w+)' object is not (\w+)|of type '(\w+)'", message)) and _may_be(
        term, found[1] or found[3]
    ):
        if found[2] == "callable":
            method = Term("function", parts=(("*0", code(SMALL)),))
            yield from (method, _LAYERS[0]) if len(way) > 2 else _LAYERS[:2]
        else:
            yield from (_LISTS[0], Term("dict"))
            yield from [code(None)] if len(way) > 2 else []  # An empty field, as of a tree's leaf.
    if way[0] == "inputs" and len(way) == 2 and way[1] != _first_input(attempt) and term.kind == "tensor":
        yield from starting_states(attempt.model)


def _first_input(attempt: Attempt) -> str:
    return dict(attempt.guess.parts)["inputs"].parts[0][0]


def _may_be(term: Term, type_name: str) -> bool:
    if term.literal is not NOT_LITERAL:
        return type(term.literal).__name__ == type_name
    kinds = {"tensor": "Tensor", "object": SimpleNamespace.__name__, "dict": "dict", "tuple": "tuple"}
    builds = term.text.partition("(")[0].rpartition(".")[2]
    return kinds.get(term.kind, builds) == type_name


def _others(
    way: Way, term: Term, attempt: Attempt, knowledge: Knowledge, tensors: list[Term]
) -> Iterator[Term]:
    if term.kind == "tensor":
        yield from other_tensors(term, attempt, tensors)
    if term.parts:
        return
    if way[0] != "build":
        yield from (
            _LISTS[0],
            code(None),
            code(1),
            code(False),
            _MATRIX,
            several(_MATRIX, _MATRIX),
            Term("dict"),
        )
        yield from (
            several(tensor(SMALL, SMALL, sort="indices"), _LISTS[0]),
            tensor(SMALL, SMALL, SMALL, sort="packed"),
        )
        return
    is_layer = term.text.startswith("nn.")
    yield from chain(_LAYERS if is_layer else (), _NUMBERS, _LISTS, _LAYERS, [_MATRIX, code("device")])
    if is_layer or isinstance(attempt.error, AttributeError):
        yield from islice(knowledge.neighbours(), 8)
