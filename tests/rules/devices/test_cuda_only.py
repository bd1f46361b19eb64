import pytest
from migrating import options


@pytest.mark.parametrize(
    "code",
    [
        "import cupy as cp",
        "nn.parallel.DistributedDataParallel(nn.Linear(1, 1), device_ids=[0])",
        options("'--backend', default='nccl'") + "torch.distributed.init_process_group(args.backend)",
        "from apex import amp",
        "from pynvrtc.compiler import Program",
        "from nvidia import dali",
        "import torch.distributed as dist\ndist.init_process_group(backend='nccl')",
        "from torch.utils.cpp_extension import CUDAExtension as E\nE('a', [])",
        "from torch.utils.cpp_extension import load\nload('a', ['a.cpp', 'kernel.cu'])",
        "def f():\n    return torch.cuda.Event(enable_timing=True)",
        "stream = torch.cuda.Stream()",
        "x = torch.cuda.sparse.FloatTensor(2, 2)",
    ],
)
def test_what_pins_a_program_to_cuda_is_reported(workspace, code):
    assert workspace.findings(code) == [("cuda-only", None)]


@pytest.mark.parametrize(
    "code",
    [
        "import cupyx_like",
        "nn.parallel.DistributedDataParallel(nn.Linear(1, 1))",
        options("'--backend', default='gloo'") + "torch.distributed.init_process_group(args.backend)",
        "try:\n    import apex\nexcept ImportError:\n    apex = None",
        "if torch.cuda.is_available():\n    import cupy",
        "torch.distributed.init_process_group('gloo')",
        "torch.distributed.init_process_group('nccl' if torch.cuda.is_available() else 'gloo')",
        "from torch.utils.cpp_extension import load\nload('a', ['a.cpp'])",
        "stream = torch.cuda.Stream() if torch.cuda.is_available() else None",
        "from threading import Event\nEvent()",
        "print('nccl')",
    ],
)
def test_what_has_another_way_stays(workspace, code):
    assert workspace.findings(code) == []


def test_the_projects_own_module_is_not_the_package(workspace):
    workspace.write(apex="top = 1\n")
    assert workspace.findings("import apex") == []
