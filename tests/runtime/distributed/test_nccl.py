"""NCCL on the emulated GPU, in two processes."""

import ast

import pytest

PROGRAM = """
import os
import torch
import torch.distributed as dist
from torch import nn

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
rank = int(os.fork() == 0)
dist.init_process_group("nccl", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
torch.cuda.set_device(rank)
seen = {"backend": dist.get_backend(), "subgroup": dist.get_backend(dist.new_group([0, 1]))}


def outcome(work):
    try:
        work()
    except RuntimeError as error:
        return str(error).partition(" (")[0]
    return "ok"


total = torch.tensor([rank + 1.0], device="cuda")
dist.all_reduce(total)
seen["total"] = total.item(), str(total.device)
seen["cpu tensor"] = outcome(lambda: dist.all_reduce(torch.ones(1)))
seen["cpu output"] = outcome(lambda: dist.all_gather([torch.ones(1), torch.ones(1)], total))
seen["cpu module"] = outcome(lambda: nn.parallel.DistributedDataParallel(nn.Linear(1, 1)))
for backend in ("gloo", "cpu:gloo,cuda:nccl"):
    seen[backend] = outcome(lambda: dist.all_reduce(torch.ones(1), group=dist.new_group(backend=backend)))
seen["objects"] = [None, None]
dist.all_gather_object(seen["objects"], f"rank {rank}")

torch.manual_seed(0)
batch, whole = torch.randn(5, 3, 2), nn.BatchNorm1d(3)
shared = nn.parallel.DistributedDataParallel(nn.SyncBatchNorm(3).cuda(), device_ids=[rank])
own = slice(2, 5) if rank else slice(0, 2)
part = batch[own].cuda().requires_grad_()
for _ in range(2):
    output, expected = shared(part), whole(batch.requires_grad_())
    output.pow(3).sum().backward()
    expected.pow(3).sum().backward()
pairs = [
    (output, expected[own]),
    (part.grad, batch.grad[own]),
    (shared.module.weight.grad * 2, whole.weight.grad),
    (shared.module.running_var, whole.running_var),
]
seen["batch norm"] = [ours.is_cuda and torch.allclose(ours.cpu(), right, atol=1e-4) for ours, right in pairs]
dist.barrier(device_ids=[rank])
if not rank:
    print(seen)
    os.wait()
"""
REFUSED = "No backend type associated with device type cpu"


@pytest.fixture(scope="module")
def seen(run_main, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nccl")
    (folder / "main.py").write_text(PROGRAM)
    return ast.literal_eval(run_main(folder, "emulated").splitlines()[-1])


def test_a_group_says_that_it_is_nccl(seen):
    assert seen["backend"] == seen["subgroup"] == "nccl"


def test_gpu_tensors_and_objects_get_across(seen):
    assert seen["total"] == (3.0, "cuda:0")
    assert seen["objects"] == ["rank 0", "rank 1"]


def test_what_is_on_the_cpu_needs_a_group_with_gloo(seen):
    assert seen["cpu tensor"] == seen["cpu output"] == seen["cpu module"] == REFUSED
    assert seen["gloo"] == seen["cpu:gloo,cuda:nccl"] == "ok"


def test_sync_batch_norm_is_batch_norm_of_the_whole_batch(seen):
    assert seen["batch norm"] == [True] * 4
