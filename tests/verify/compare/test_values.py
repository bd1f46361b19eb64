"""Summaries and their comparison: what passes as rounding, and what does not."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from torchmod.runtime.recording.summaries import Summariser
from torchmod.verify.compare.text import same_text, words
from torchmod.verify.compare.values import EMULATED, LOOSE, Allowance, mismatch

LARGE = torch.randn(301, 70, generator=torch.Generator().manual_seed(0))
LAYER = nn.Linear(2, 2)


def differs(expected, actual, tolerance=EMULATED):
    leaves = Summariser(None, lambda _: False).leaves
    return mismatch(leaves(expected), leaves(actual), Allowance(tolerance, at_rewrite=True)) is not None


def with_element(tensor, index, value):
    return tensor.flatten().index_fill(0, torch.tensor(index), value).view_as(tensor)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (LARGE, LARGE.nextafter(LARGE * 2)),
        (LARGE, LARGE.t().contiguous().t()),
        (with_element(LARGE, 3, torch.nan), with_element(LARGE, 3, torch.nan)),
        (torch.tensor(0.1), 0.1),
        ([LAYER], nn.ModuleList([LAYER])),
        ({"a": LAYER}, nn.ModuleDict({"a": LAYER})),
        (nn.LazyLinear(2), nn.LazyLinear(2)),
        (torch.empty(0), torch.empty(0)),
    ],
)
def test_the_same(expected, actual):
    assert not differs(expected, actual)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (LARGE, LARGE.flip(0)),
        (LARGE, LARGE.flip(1)),
        (LARGE, LARGE * 1.0002),
        (LARGE, with_element(LARGE, LARGE.numel() - 1, 0.0)),
        (with_element(LARGE, 3, torch.nan), with_element(LARGE, 3, torch.nan) * 2),
        (with_element(LARGE, 3, torch.inf), with_element(LARGE, 3, -torch.inf)),
        (torch.arange(10_000), with_element(torch.arange(10_000), 5, 6)),
        (torch.tensor([1e4, 1e-3]), torch.tensor([1e4, 2e-3])),
        (torch.tensor([1e-9]), torch.tensor([0.0])),
        (torch.tensor([1.0]), 1.0),
        (torch.tensor(1), 1.0),
        (torch.ones(2), torch.ones(2).numpy()),
        (torch.ones(2), None),
        (torch.eye(2).to_sparse(), torch.ones(2, 2).to_sparse()),
        (torch.tensor([1j]), torch.tensor([-1j])),
        (np.arange(4)[::-1], np.arange(4)),
        (pd.DataFrame({"a": [1.0]}), pd.DataFrame({"a": [2.0]})),
        ([0.0] * 50_000, [0.0] * 49_999 + [1.0]),
        (LAYER, nn.Linear(2, 2)),
    ],
)
def test_not_the_same(expected, actual):
    assert differs(expected, actual)


def test_the_tolerance_for_a_real_gpu_passes_rounding_and_no_more():
    assert not differs(LARGE, LARGE + LARGE.flip(0) * 1e-4, LOOSE)
    assert differs(LARGE, LARGE + LARGE.flip(0) * 1e-2, LOOSE)


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ("tensor([1., 2.], device='cuda:0',\n  grad_fn=<ToCopyBackward0>)", "tensor([1., 2.])", True),
        ("loss tensor(0.1235)", "loss 0.12345678", True),
        ("loss 0.1235", "loss 0.1236", True),
        ("loss 0.1235", "loss 0.1237", False),
        ("accuracy 0.5", "accuracy 0.6", False),
        ("correct 1000000", "correct 1000001", False),
        ("loss -0.25", "loss 0.25", False),
        ("2024-01-02 03:04:05,678 took 3.1s, 2.5 it/s", "2025-02-03 04:05:06,789 took 12.9s, 0.4 it/s", True),
        ("3 samples", "4 samples", False),
    ],
)
def test_text(expected, actual, same):
    assert same_text(words(expected), words(actual), EMULATED) == same
