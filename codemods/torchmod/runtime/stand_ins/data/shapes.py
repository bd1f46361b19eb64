"""Reads off an error which made-up array has the wrong shape or dtype, and what it should have."""

import ast
import math
import re
from collections.abc import Iterator
from itertools import permutations
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from ...models.shapes import inputs_of
from ...protocol import LIKELY, Retry
from .evidence import Failure, callee

Shape = tuple[int, ...]
Form = tuple[Shape, str]

_NEW_AXES = (8, 2, 3, 7, 11)
"""They differ, so that a number in an error tells which axis is meant."""
_LARGEST, _MOST_SUSPECTS = 1 << 18, 4


class Array(NamedTuple):
    """What was made for one place in a value."""

    shape: Shape
    """Of one sample."""
    sort: str
    """"floats", "labels" or "pixels"."""
    is_item: bool
    firsts: set[float]
    """The first number of each sample, by which it is known after a batch or a transposition."""


def refit(arrays: dict[str, Array], failure: Failure) -> Iterator[Retry]:
    """The array that was seen nearest to the error is changed first, alone or with those like it."""
    if not arrays or not failure.says("^(Runtime|Value|Index|Assertion|Type|Axis|NotImplemented)Error"):
        return
    loss = next((frame.f_locals for frame in failure.frames if _is_loss(frame)), None)
    groups = [[loss["target"]]] if loss else []
    groups += [tree_leaves(line.values()) for line in failure.lines]
    distances = {key: _distance(array, groups) for key, array in arrays.items()}
    keys = sorted(list(arrays)[:: -1 if loss else 1], key=distances.__getitem__)
    for place, key in enumerate(keys[:_MOST_SUSPECTS]):
        array = arrays[key]
        alike = [other for other in arrays if arrays[other][:2] == array[:2]]
        forms = dict.fromkeys(_forms(array, failure, loss))
        fitting = [form for form in forms if form != array[:2] and 0 < math.prod(form[0]) <= _LARGEST]
        for order, (shape, sort) in enumerate(fitting[:4]):
            choice, rank = {"kind": "array", "shape": list(shape), "sort": sort}, LIKELY + order + place / 2
            yield Retry({key: choice}, rank)
            if len(alike) > 1 and not loss and sort == array.sort:
                # Arrays that were once refitted together likely belong together.
                yield Retry(dict.fromkeys(alike, choice), rank + (0.1 if len(array.shape) < 2 else -0.1))


def picture_sides(side: int, failure: Failure) -> list[int]:
    """The sides with which a picture's flattened features would have the width that the error names.

    Padding and pooling bend that ratio, so the sides of the best-known data sets follow.
    """
    if not failure.says("mat1|invalid for input"):
        return []
    pairs = permutations(failure.numbers[:5], 2)
    sides = [
        round(side * math.sqrt(wanted / was))
        for was, wanted in pairs
        if math.isqrt(was * wanted) ** 2 == was * wanted
    ]
    if failure.says("invalid for input"):  # The number of elements includes the batch.
        sides += [
            math.isqrt(n // c) for n in failure.numbers for c in (1, 3) if math.isqrt(n // c) ** 2 * c == n
        ]
    sides = [each for each in sides if 16 <= each <= 1024][:2]
    return [each for each in dict.fromkeys([*sides, 32, 28, 224]) if each != side]


def _is_loss(frame: Any) -> bool:
    is_torch = frame.f_globals.get("__name__") == "torch.nn.functional"
    return is_torch and all(
        isinstance(frame.f_locals.get(name), torch.Tensor) for name in ("input", "target")
    )


def _distance(array: Array, groups: list[list[Any]]) -> tuple[int, int]:
    """How far from the error it was seen: by its numbers, or failing that by its shape."""
    by_shape = len(groups)
    for distance, values in enumerate(groups):
        for value in values:
            if isinstance(value, torch.Tensor) or type(value).__name__ == "ndarray":
                shape = tuple(value.shape)
                if (
                    math.prod(shape)
                    and float(value.reshape(-1)[0]) in array.firsts
                    and array.sort == "floats"
                ):
                    return min(distance, by_shape), 0
                if array.shape in (shape, shape[1:]):
                    by_shape = min(by_shape, distance)
    return by_shape, 1


def _forms(array: Array, failure: Failure, loss: dict[str, Any] | None) -> Iterator[Form]:
    shape, sort = array[:2]
    if loss:
        output = tuple(loss["input"].shape)
        is_classes = any(
            re.search("nll|^cross_entropy|margin", frame.f_code.co_name) for frame in failure.frames
        )
        yield (output[2:], "labels") if is_classes else (output[1:], "floats")
        yield from (((), "labels"), ((1,), "labels"), (shape, "labels"))
    if failure.says("Cannot handle this data type|uint8|Too many dimensions"):
        yield from ((shape, "pixels"), ((32, 32, 3), "pixels"), ((28, 28), "pixels"))
    if failure.says("scalar|ambiguous|unhashable|one element"):
        yield (), "labels"
    if failure.says("as indices|'indices'|Long|integer|int64|of ints"):
        yield from ((shape[:1], "labels"), (shape, "labels"), ((), "labels"))
    if len(sides := [size for size in shape if size > 3]) == 2 and sides[0] == sides[1]:
        for side in picture_sides(sides[0], failure):
            yield tuple(side if size > 3 else size for size in shape), sort
    if viewed := failure.says(r"(?:into shape|shape ')\s*[(\[](.*?)[)\]]"):
        sizes = [int(size) for size in re.findall(r"-?\d+", viewed[1].replace("newaxis", "-1"))]
        known = tuple(size for size in sizes[0 if array.is_item and -1 not in sizes else 1 :] if size > 0)
        yield from (
            (known, sort),
            ((math.prod(known),), sort),
            (tuple(size for size in sizes if size > 0), sort),
        )
    yield from _for_layer(array, failure)
    if (rank := _rank(failure)) is not None:
        ranks = (rank, rank - 1) if array.is_item else (rank - 1, rank)
        yield from (((*shape, *_NEW_AXES[len(shape) :])[:each], sort) for each in ranks if each >= 0)
    elif failure.says(r"[Dd]imension out|axis \d is out|\dD|not iterable|0-d|tuple index"):
        yield from (((*shape, *_NEW_AXES[len(shape) :][:1]), sort), (shape[:-1], sort))
    if widths := failure.says(r"\(\d+x(\d+) and (\d+)x"):  # A layer gets the product of some axes.
        was, wanted = int(widths[1]), int(widths[2])
        for axis, size in enumerate(shape):
            if size * wanted % was == 0:
                yield (*shape[:axis], size * wanted // was, *shape[axis + 1 :]), sort
        yield from (((*shape[:-1], size + wanted - was), sort) for size in shape[-1:])
    elif failure.says("shape|[Ss]ize|channels|dimension") or failure.demands_equality:
        for was, wanted in permutations(failure.sizes[:4] or failure.numbers[:4], 2):
            if was in shape:
                axis = len(shape) - 1 - shape[::-1].index(was)
                yield tuple(wanted if size == was else size for size in shape), sort
                yield (*shape[:axis], wanted, *shape[axis + 1 :]), sort
        if failure.says("must match|broadcast"):
            yield from (((), sort), ((1,), sort))
    if failure.says("too small|[Kk]ernel size|more than 1 (value|spatial)") and shape:
        yield (shape[0], *(size * 4 for size in shape[1:])) if len(shape) > 1 else (shape[0] * 4,), sort
        if len(shape) == 2:  # A grey picture.
            yield (shape[0] * 4, shape[1] * 4), sort


def _for_layer(array: Array, failure: Failure) -> Iterator[Form]:
    """What the layer of torch's that raised the error takes, if that is its own shape or dtype."""
    owners = (frame.f_locals.get("self") for frame in failure.frames)
    layer = next((each for each in owners if isinstance(each, nn.Module)), None)
    if isinstance(layer, nn.Linear) or failure.says("too small|[Kk]ernel size"):
        return
    for guess in inputs_of(layer):
        sort = "floats" if guess.text == "floats" else "labels"
        yield (array.shape if sort == "labels" else guess.shape[1:]), sort
        if array.sort == "floats" and len(guess.shape) == 4:  # The code may move the channels, or add them.
            yield from (((16, 16, guess.shape[1]), sort), ((16, 16), sort))


def _rank(failure: Failure) -> int | None:
    """How many axes the failing line takes an array to have."""
    if said := failure.says(r"but (\d) were indexed|to unpack \(expected (\d)|len\(dims\) = (\d)"):
        return int(said[said.lastindex or 0])
    nodes = failure.cause.statement if failure.cause else []
    if failure.says("tuple index out of|[Dd]imension out of range|too many indices"):
        text = " ".join(ast.unparse(node) for node in nodes if isinstance(node, ast.expr))
        axes = [int(axis) + 1 for axis in re.findall(r"(?:shape\[|size\(\)\[|size\()(\d)", text)]
        indices = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
        return max(axes + [len(each.elts) for each in indices if isinstance(each, ast.Tuple)], default=None)
    for node in nodes if failure.says("axes don't match") else ():
        if callee(node) == "transpose":
            return len(getattr(vars(node)["args"][-1], "elts", vars(node)["args"]))
    return None
