"""The modes that make runs comparable."""

import pytest
import torch

from torchmod.runtime.determinism.conditions import CpuDraws, ZeroedMemory


def draws(device):
    """The calls as CUDA's kernels receive them: there, dropout is one fused operator."""
    torch.manual_seed(0)
    ones = torch.ones(5, 7, device=device)
    dropped = torch.native_dropout(ones, 0.25, True)[0]
    filled = torch.empty(3, device=device)
    assert filled.uniform_() is filled
    return [dropped, filled, torch.randn(20, device=device), torch.rand_like(ones), ones.multinomial(2)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_draws_for_a_device_follow_the_hosts_stream(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    torch.manual_seed(0)
    ones = torch.ones(5, 7)
    expected = [torch.dropout(ones, 0.25, True), torch.empty(3).uniform_(), torch.randn(20), torch.rand(5, 7)]
    expected.append(ones.multinomial(2))
    with CpuDraws(device):
        drawn = draws(device)
    assert {tensor.device.type for tensor in drawn} == {device}
    torch.testing.assert_close([tensor.cpu() for tensor in drawn], expected)


def test_growing_a_tensor_keeps_what_it_held():
    with ZeroedMemory():
        assert torch.ones(2).resize_(4).tolist() == [1, 1, 0, 0]
        assert torch.ones(4).resize_(2).resize_(3).tolist() == [1, 1, 1]


def test_memory_is_blank_until_it_is_written():
    with ZeroedMemory() as memory:
        tensor = torch.empty(4).view(2, 2).double()
        assert memory.is_blank(tensor)
        assert not memory.is_blank(tensor.zero_())
