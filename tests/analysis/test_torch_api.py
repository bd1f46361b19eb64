"""The table of what torch does agrees with the installed torch."""

import contextlib

import numpy
import pytest
import torch

from torchmod.analysis import torch_api

OWNERS = (torch.Tensor, torch, torch.nn.functional)


def test_every_listed_name_exists():
    operations = {*torch_api.OPS, *torch_api.LOSSES.values(), *torch_api.ONLY_TENSORS, *torch_api.FACTORIES}
    assert {
        op for op in operations if not any(hasattr(o, op) or hasattr(o, f"{op}_") for o in OWNERS)
    } == set()
    assert {layer for layer in torch_api.LAYERS if not hasattr(torch.nn, layer)} == {
        "DistributedDataParallel"
    }


@pytest.mark.parametrize(("name", "dtype"), torch_api.TENSOR_TYPES.items())
def test_tensor_types_have_their_dtypes(name, dtype):
    assert getattr(torch, name).dtype is getattr(torch, dtype)


def test_methods_that_prove_a_tensor_belong_to_nothing_else():
    others = (torch.nn.Module, numpy.ndarray, list, dict, str, set)
    assert {name for name in torch_api.ONLY_TENSORS if any(hasattr(each, name) for each in others)} == set()


@pytest.mark.filterwarnings("ignore:non-inplace resize")
def test_methods_without_arguments_give_the_listed_rank_dtype_and_memory():
    source, checked = torch.rand(2, 2) + torch.eye(2), 0
    for name, op in torch_api.OPS.items():
        result = None
        with contextlib.suppress(AttributeError, TypeError, RuntimeError):
            result = getattr(source / 2, name)() if name == "bernoulli" else getattr(source, name)()
        if isinstance(result, torch.Tensor):
            checked += 1
            assert result.dim() == {"same": 2, "reduce": 0, "scalar": 0}.get(op.rank, result.dim()), name
            assert result.dtype is getattr(torch, op.dtype or "float32"), name
            assert op.view or result.data_ptr() != source.data_ptr(), name
    assert checked > 50


@pytest.mark.filterwarnings("ignore")
def test_functions_of_two_tensors_give_the_listed_rank_and_dtype():
    first, second, checked = torch.rand(2, 2), torch.rand(2, 2), 0
    for name, op in torch_api.OPS.items():
        result = None
        with contextlib.suppress(AttributeError, TypeError, RuntimeError, IndexError):
            result = getattr(first, name)(second)
        if isinstance(result, torch.Tensor) and op.rank != "reduce":
            checked += 1
            listed = {"same": 2, "broadcast": 2, "like": 2, "more": 3, "scalar": 0}
            assert result.dim() == listed.get(op.rank, result.dim()), name
            assert op.dtype == "unknown" or result.dtype is getattr(torch, op.dtype or "float32"), name
    assert checked > 25
