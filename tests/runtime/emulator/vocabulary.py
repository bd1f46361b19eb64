"""The names that snippets use.

`c` makes ones on the CPU, `g` on CUDA, `m` on MPS, `h` half ones on CUDA, and `i` CPU indices.
"""
# ruff: noqa: F401  (the snippets use these imports)

import copy
import io
import os
import pickle
import threading
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader


def c(*shape):
    return torch.ones(shape)


def g(*shape):
    return torch.ones(shape, device="cuda")


def m(*shape):
    return torch.ones(shape, device="mps")


def h(*shape):
    return g(*shape).half()


def cast(function, *args):
    with torch.autocast(torch.accelerator.current_accelerator().type):
        return function(*args).dtype


def i(*values):
    return torch.tensor(values)


def leaf(t):
    return t.requires_grad_()


def packed():
    return rnn.pack_padded_sequence(leaf(g(3, 2, 2)), [2, 3], enforce_sorted=False)


def cuda_default():
    torch.set_default_tensor_type("torch.cuda.FloatTensor")


def reload(value, map_location=None, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return torch.load(file, map_location, weights_only=not options)


def same(make_model, make_data, optimizer, options):
    results = []
    for device in ("cpu", torch.accelerator.current_accelerator()):
        torch.manual_seed(0)
        model, x = make_model().to(device), make_data().to(device)
        step = getattr(torch.optim, optimizer)(model.parameters(), lr=0.1, **options)
        for _ in range(3):
            step.zero_grad()
            model(x)[0].pow(2).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            step.step()
        results.append(nn.utils.parameters_to_vector(model.parameters()).cpu())
    return torch.equal(*results)


class Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, backward):
        ctx.rule = backward
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ctx.rule(grad), None


class Zeroing(TorchDispatchMode):
    """Another tool's mode, which calls torch from inside an operator."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return result.zero_() if "empty" in func.__name__ else result
