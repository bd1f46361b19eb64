"""The guesses to try next, likeliest first, when one has failed."""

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
from .terms import NOT_LITERAL, KeyPath, Term, code, several, tensor

_LAYERS = [
    code(f"nn.Linear({SMALL}, {SMALL})"),
    code(f"nn.LSTM({SMALL}, {SMALL}, batch_first=True)"),
    code(f"nn.Embedding({SMALL}, {SMALL})"),
    code(f"nn.Sequential(nn.Conv2d({SMALL}, {SMALL}, 3, padding=1), nn.ReLU())"),
    code("nn.MSELoss()"),
    code("nn.Identity"),
]
_NUMBERS = [code(value) for value in (0.5, 1, True, 2, SMALL, None, 8, 0, 64, "''")]
_LISTS = [code(value) for value in ([SMALL] * SMALL, [SMALL, 8], (3, 32, 32), [1], [], ["weight"])]
_MATRIX = tensor(SMALL, SMALL)
_INPUTS = [_LISTS[0], code(None), code(1), code(False), _MATRIX, several(_MATRIX, _MATRIX), Term("dict")]
_WORDS_AND_LENGTHS = several(tensor(SMALL, SMALL, sort="indices"), _LISTS[0])
_DEEPEST = 5

Slot = tuple[KeyPath, Term]


def answers(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    """The changes that the error itself asks for, such as the attribute that was missing."""
    yield from _setups(attempt, knowledge)
    for slots in _by_suspicion(attempt, Suspects(attempt.frames))[:-1]:
        yield from _in_turn(attempt, [(keys, _asked(keys, term, attempt, knowledge)) for keys, term in slots])


def alternatives(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    suspects = Suspects(attempt.frames)
    inputs = [(at, term) for at, term in attempt.guess.walk() if at[0] != "build" and term.kind == "tensor"]
    if attempt.model is not None and len(inputs) > 1:
        # Inputs tend to have one shape, or at least one size of picture.
        first = inputs[0][1]
        for new in islice(other_tensors(first, attempt, ()), 12):
            guess = attempt.guess
            for keys, term in inputs:
                if term.shape == first.shape:
                    guess = guess.put(keys, replace(term, shape=new.shape))
            yield guess
    tensors = [term for _, term in inputs]
    for slots in _by_suspicion(attempt, suspects):
        options = []
        for keys, term in slots:
            constants = map(code, suspects.constants(keys))
            options.append((keys, chain(constants, _others(keys, term, attempt, knowledge, tensors))))
        yield from _in_turn(attempt, options)


def starting_states(model: nn.Module | None) -> Iterator[Term]:
    """Calls such as `model.init_hidden(4)`: the model's own methods that need at most a batch size."""
    for name, method in _own_methods(model):
        parameters = list(inspect.signature(method).parameters.values())[1:]
        if all(parameter.default is not parameter.empty for parameter in parameters[1:]):
            yield code(f"model.{name}({SMALL if parameters else ''})")


def _own_methods(model: nn.Module | None) -> Iterator[tuple[str, FunctionType]]:
    own_classes = [kind for kind in type(model).__mro__ if not kind.__module__.startswith("torch.")]
    for kind in own_classes:
        for name, method in vars(kind).items():
            if isinstance(method, FunctionType) and not name.startswith("_") and not hasattr(nn.Module, name):
                yield name, method


def _setups(attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    """For an attribute that the model lacks until one of its methods, or its caller, has set it."""
    pattern = rf"'{type(attempt.model).__name__}' object has no attribute '(\w+)'"
    lacking = re.match(pattern, str(attempt.error))
    if lacking and attempt.model is not None and "setup" not in dict(attempt.guess.parts):
        for name, method in _own_methods(attempt.model):
            if lacking[1] in method.__code__.co_names:
                yield attempt.guess.put(("setup",), knowledge.call(name, method))
        for state in starting_states(attempt.model):
            yield attempt.guess.put(("setup",), code(f"model.{lacking[1]} = {state}"))


def _by_suspicion(attempt: Attempt, suspects: Suspects) -> list[list[Slot]]:
    """The values in ranks. The last, which may be empty, has those that seem to play no part."""

    def rank(slot: Slot) -> int:
        keys, term = slot
        distance = suspects.distance(keys) if attempt.frames else 0
        if distance == FAR:
            return FAR
        # Once the model is built, its inputs are the likelier to be wrong. A default rarely is.
        penalty = 2 if term.kind == "default" else 0
        if attempt.model is not None:
            return penalty + (1 if keys[0] == "build" else 0)
        return penalty + min(distance, 2)

    slots = [
        (keys, term)
        for keys, term in attempt.guess.walk()
        if 1 < len(keys) <= _DEEPEST and (keys[0] == "build" or attempt.model is not None)
    ]
    slots.sort(key=lambda slot: (rank(slot), suspects.distance(slot[0]), slot[0][0] == "build"))
    ranks = {key: list(group) for key, group in groupby(slots, rank)}
    return list((ranks | {FAR: ranks.get(FAR, [])}).values())


def _in_turn(attempt: Attempt, options: Sequence[tuple[KeyPath, Iterable[Term]]]) -> Iterator[Term]:
    for row in zip_longest(*(terms for _, terms in options)):
        for (keys, _), term in zip(options, row, strict=True):
            if term is None:
                continue
            guess = attempt.guess.put(keys, replace(term, on_cpu=True) if keys[0] == "build" else term)
            yield guess
            if term.kind == "tensor" and len(keys) > 2:  # The parts of a state are alike.
                for other, part in attempt.guess.walk():
                    if other[:-1] == keys[:-1] and part.shape:
                        guess = guess.put(other, term)
                yield guess


def _asked(keys: KeyPath, term: Term, attempt: Attempt, knowledge: Knowledge) -> Iterator[Term]:
    """What to put in place of `term`, going by the words of Python's or torch's error."""
    error, message = attempt.error, str(attempt.error)
    wrong_type = re.search(r"'(\w+)' object is not (\w+)|of type '(\w+)'", message)
    if isinstance(error, AttributeError) and error.name and _may_be(term, type(error.obj).__name__):
        name = error.name
        if term.kind == "object":
            if name not in dict(term.parts):
                yield term.put((name,), knowledge.option(name))
            return
        layers = []
        if keys[0] == "build":
            layers = [layer for layer in _LAYERS if hasattr(eval(layer.text, {"nn": nn}), name)]
        elif hasattr(torch.Tensor, name):
            yield _MATRIX
        yield from layers
        if hasattr(dict, name):
            yield Term("dict")
        elif not (layers or hasattr(str, name)):
            yield Term("object", parts=((name, knowledge.option(name)),))
    elif isinstance(error, KeyError) and term.kind == "dict" and error.args:
        key = error.args[0]
        if isinstance(key, str) and key not in dict(term.parts):
            yield term.put((key,), knowledge.option(key) if keys[0] == "build" else _MATRIX)
    elif term.kind == "tensor" and re.search("'indices'|as indices|int64 for index|expected.*Long", message):
        yield replace(term, text="indices")
    elif "probability" in message and type(term.literal) is int and term.kind == "code":
        yield code(0.5)
    elif "index out of range" in message and term.literal == SMALL and len(keys) > 2:
        yield code(1)
    elif counts := re.search(r"to unpack \(expected (\d)", message):
        count = int(counts[1])
        if keys[0] != "build" and term.kind == "tensor":
            yield tensor(*[SMALL] * count, sort=term.text)
            yield from (several(*[item] * count) for item in (term, tensor(SMALL, SMALL, SMALL)))
    elif wrong_type and _may_be(term, wrong_type[1] or wrong_type[3]):
        if wrong_type[2] == "callable":
            method = Term("function", parts=(("*0", code(SMALL)),))
            yield from (method, _LAYERS[0]) if len(keys) > 2 else _LAYERS[:2]
        else:
            yield from (_LISTS[0], Term("dict"))
            if len(keys) > 2:
                yield code(None)  # An empty field, as of a tree's leaf.
    is_input = keys[0] == "inputs" and len(keys) == 2 and term.kind == "tensor"
    if is_input and keys[1] != dict(attempt.guess.parts)["inputs"].parts[0][0]:
        yield from starting_states(attempt.model)  # An input after the first may be a hidden state.


def _may_be(term: Term, type_name: str) -> bool:
    if term.literal is not NOT_LITERAL:
        return type(term.literal).__name__ == type_name
    kinds = {"tensor": "Tensor", "object": SimpleNamespace.__name__, "dict": "dict", "tuple": "tuple"}
    builds = term.text.partition("(")[0].rpartition(".")[2]
    return kinds.get(term.kind, builds) == type_name


def _others(
    keys: KeyPath, term: Term, attempt: Attempt, knowledge: Knowledge, tensors: list[Term]
) -> Iterator[Term]:
    if term.kind == "tensor":
        yield from other_tensors(term, attempt, tensors)
    if term.parts:
        return
    if keys[0] != "build":
        yield from (*_INPUTS, _WORDS_AND_LENGTHS, tensor(SMALL, SMALL, SMALL, sort="packed"))
        return
    is_layer = term.text.startswith("nn.")
    yield from chain(_LAYERS if is_layer else (), _NUMBERS, _LISTS, _LAYERS, [_MATRIX, code("device")])
    if is_layer or isinstance(attempt.error, AttributeError):
        yield from islice(knowledge.neighbours(), 8)
