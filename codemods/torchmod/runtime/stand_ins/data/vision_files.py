"""The files of MNIST and CIFAR, for a project's own copy of the code that reads them."""

import os
import re
import struct
from typing import Any

import torch

from .absences import Absences, generator

_DISTINCT, _SPLIT = 200, 1000


def known_file(name: str, absences: Absences, *, as_bytes: bool = False) -> Any:
    """Its bytes, or what its pickle holds; None for other files. Most readers count on the true length."""
    file = os.path.basename(name)
    length = 10_000 if re.search("t10k|test|batch", file) else 50_000 if "cifar" in name else 60_000
    content: Any = None
    if idx := re.search(r"(images|labels)[-.]idx\d-ubyte", file):
        array = samples(name, length, (28, 28), 256) if idx[1] == "images" else samples(name, length, (), 10)
        content = struct.pack(f">{array.ndim + 1}i", 0x800 + array.ndim, *array.shape) + array.tobytes()
    elif re.search(r"processed/(training|test)\.pt$", name):
        length = absences.length()
        pictures, labels = samples(name, length, (28, 28), 256), samples(name, length, (), 10)
        content = torch.from_numpy(pictures), torch.from_numpy(labels).long()
    elif file == "mnist.pkl.gz":  # Of Theano's tutorial: three splits, each of flat pictures and labels.
        rows = samples(name, _SPLIT, (784,), 256).astype("float32") / 256
        content = tuple((rows.copy(), samples(name, _SPLIT, (), 10).astype("int64")) for _ in range(3))
    elif re.search(r"(data_batch_\d|test_batch|cifar-100-python/(train|test))$", name):
        classes = {"labels": 10} if "batch" in file else {"fine_labels": 100, "coarse_labels": 20}
        content = {key: samples(name, length, (), count).tolist() for key, count in classes.items()}
        content["data"] = samples(name, length, (3 * 32 * 32,), 256)
        content = {key.encode() if as_bytes else key: value for key, value in content.items()}
    if content is not None:
        absences.announce(name, "pictures")
    return content


def samples(name: str, length: int, shape: tuple[int, ...], values: int) -> Any:
    import numpy

    random = generator(name)
    distinct = (
        random.randint(0, values, (_DISTINCT, *shape)) if shape else random.permutation(_DISTINCT) % values
    )
    return distinct.astype("uint8")[numpy.arange(length) % _DISTINCT]
