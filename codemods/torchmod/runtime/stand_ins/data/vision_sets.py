"""Fills those of torchvision's data sets whose files are missing."""

import contextlib
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...determinism.synthetic import FILLS, constructor
from ...protocol import LIKELY, UNLIKELY, Retry, StandIn
from ..imports import after_import
from .absences import Absences
from .evidence import Failure

_FULL, _LISTED = "torchvision: true lengths", "torchvision: listed pictures"
_LENGTHS = {"MNIST": (60_000, 10_000), "CIFAR10": (50_000, 10_000), "SVHN": (73_257, 26_032)}
_OTHERS = "LSUN LSUNClass CelebA Omniglot Caltech101 Caltech256 Places365 VOCSegmentation Cityscapes"
_PER_CLASS = 24


class VisionSets:
    def __init__(self, absences: Absences) -> None:
        self._absences, self._choices = absences, absences.choices
        self._has_short_ones = self._has_folders = False
        after_import("torchvision.datasets", self._replace)
        absences.advise(self._advice)

    def _replace(self, datasets: Any) -> None:
        fills: dict[str, Callable[[Any], None]] = {
            name: functools.partial(self._arrays, name) for name in FILLS
        }
        fills |= dict.fromkeys(("ImageFolder", "ImageNet", *_OTHERS.split()), self._folder)
        for name, fill in fills.items():
            if kind := vars(datasets).get(name):
                kind.__init__ = self._if_missing(kind.__init__, fill)
                if name in _OTHERS.split():
                    self._replace_items(kind)

    def _if_missing(self, real: Any, fill: Callable[[Any], None]) -> Any:
        made = constructor(
            real, fill, lambda name: self._choices.announce(StandIn(f"{name}: made-up pictures"))
        )

        @functools.wraps(real)
        def construct(dataset: Any, /, *args: Any, **kwargs: Any) -> None:
            given = inspect.signature(real).bind(dataset, *args, **kwargs)
            given.arguments.pop("download", None)
            given.arguments.get("kwargs", {}).pop("download", None)
            root, before = given.arguments.get("root"), dict(vars(dataset))
            if root is not None and os.path.isdir(os.path.expanduser(root)):
                with contextlib.suppress(Exception):
                    return real(*given.args, **given.kwargs)  # type: ignore[no-any-return]
            dataset.__dict__ = before
            self._absences.used = True
            return made(dataset, *args, **kwargs)  # type: ignore[no-any-return]

        return construct

    def _arrays(self, name: str, dataset: Any) -> None:
        import numpy

        FILLS[name](dataset)
        state = vars(dataset)
        self._has_short_ones |= name in _LENGTHS
        if name in _LENGTHS and self._choices.get(_FULL):
            length = _LENGTHS[name][not state.get("train", state.get("split") == "train")]
            rows = numpy.arange(length) % len(dataset.data)
            for field in state.keys() & {"data", "targets", "labels"}:
                old = state[field]
                state[field] = numpy.array(old)[rows].tolist() if isinstance(old, list) else old[rows]

    def _folder(self, dataset: Any) -> None:
        """Its loader opens these paths, and so gets made-up pictures."""
        absences, root = self._absences, os.path.expanduser(dataset.root)
        names = sorted(each.name for each in os.scandir(root) if each.is_dir()) if os.path.isdir(root) else []
        listed, self._has_folders = self._choices.get(_LISTED, {}), True
        words = map(absences.word, range(absences.classes(10)))
        names = names or sorted(set(listed.values()) - {""})
        dataset.classes = names or [word.zfill(4) if word.isdigit() else word for word in words]
        dataset.class_to_idx = {name: label for label, name in enumerate(dataset.classes)}
        each = max(
            absences.length() // len(dataset.classes), absences.length(_PER_CLASS) // (8 if names else 1)
        )
        dataset.samples = dataset.imgs = [
            (os.path.join(root, name, f"{number:04}.png"), label)
            for name, label in dataset.class_to_idx.items()
            for number in range(each)
        ]
        for file, name in listed.items():
            label = dataset.class_to_idx.get(name, 0)
            dataset.samples.append((os.path.join(root, dataset.classes[label], file), label))
        dataset.targets = [label for _, label in dataset.samples]
        if getattr(vars(dataset).get("loader"), "__module__", "torchvision").startswith("torchvision"):
            dataset.loader = _open_picture
        dataset.is_made_up = True

    def _replace_items(self, kind: Any) -> None:
        getitem, length = kind.__getitem__, kind.__len__

        def item(dataset: Any, index: int) -> Any:
            if "is_made_up" not in vars(dataset):
                return getitem(dataset, index)
            path, target = dataset.samples[index]
            picture = dataset.loader(path).convert("L" if kind.__name__ == "Omniglot" else "RGB")
            if kind.__name__ in ("VOCSegmentation", "Cityscapes"):
                target = picture.convert("L").point(lambda grey: grey // 128)
            elif kind.__name__ == "CelebA" and dataset.target_type == "attr":
                target = (torch.arange(40) + index) % 2
            if dataset.transforms:
                return dataset.transforms(picture, target)
            transforms = (dataset.transform, dataset.target_transform)
            return tuple(
                change(part) if change else part
                for change, part in zip(transforms, (picture, target), strict=True)
            )

        kind.__getitem__ = item
        kind.__len__ = lambda dataset: (
            len(dataset.samples) if "is_made_up" in vars(dataset) else length(dataset)
        )

    def _advice(self, failure: Failure) -> Iterator[Retry]:
        """As for `random_split(digits, [55000, 5000])`, or for a file that names the labelled pictures."""
        counts_on_length = failure.says(
            r"Sum of input lengths|\b[1-9]\d*000\b|out of bounds .* size [24]00\b"
        )
        if self._has_short_ones and (counts_on_length or failure.lacks_items or failure.says("^Assert")):
            yield Retry({_FULL: True}, LIKELY + 2)
        elif self._has_short_ones and failure.says("shape|size"):  # The full set's last batch may never come.
            yield Retry({_FULL: True}, UNLIKELY)
        if self._has_folders and (listed := failure.listed_pictures()):
            yield Retry({_LISTED: listed}, LIKELY)


def _open_picture(path: str) -> Any:
    return importlib.import_module("PIL.Image").open(path).convert("RGB")
