import pytest
from migrating import options


@pytest.mark.parametrize(
    "code",
    [
        "import cupy as cp",
        "from apex import amp",
        "from pynvrtc.compiler import Program",
        "from nvidia import dali",
        "from torch.utils.cpp_extension import CUDAExtension as E\nE('a', [])",
        "from torch.utils.cpp_extension import load\nload('a', ['a.cpp', 'kernel.cu'])",
        "def f():\n    return torch.cuda.Event(enable_timing=True)",
        "stream = torch.cuda.Stream()",
        "x = torch.cuda.sparse.FloatTensor(2, 2)",
        "import flash_attn",
        "import xformers.ops as xops",
        "from triton import language",
        "import bitsandbytes as bnb",
        "try:\n    import apex\nexcept ImportError:\n    raise ImportError('install apex')",
        "import sys\ntry:\n    import apex\nexcept ImportError:\n    sys.exit('install apex')",
        "try:\n    import apex\nexcept KeyError:\n    pass",
        "import importlib\nimportlib.import_module('cupy')",
        "import faiss\nfaiss.StandardGpuResources()",
        "import subprocess\nsubprocess.check_output(['nvidia-smi', '-q'])",
        "print(torch.cuda.utilization())",
        "torch.cuda.comm.broadcast(torch.ones(1), [0, 1])",
        "nn.parallel.replicate(nn.Linear(1, 1), [0, 1])",
        "major = int(torch.version.cuda.split('.')[0])",
        "is_new = torch.backends.cudnn.version() > 7000",
        "def f(x, stream):\n    x.record_stream(stream)",
        "def f(x):\n    return x.pin_memory()",
        "def f(x):\n    return x.to(0)",
        "def f(x):\n    return getattr(x, 'cuda')()",
        "def f(name):\n    return getattr(torch.cuda, name)(3)",
        "def f(x, name):\n    return x.type('torch.cuda.' + name)",
        "def f(batch):\n    return list(map(torch.Tensor.cuda, batch))",
        "import operator\nmove = operator.methodcaller('cuda')",
        "move = nn.Linear(1, 1).cuda",
        "make = eval('torch.cuda.FloatTensor')",
        "import lib\nlib.load('a', device_map='cuda:0')",
        "import lib\nlib.load('a', device_map={'': 0})",
        "import lib\nlib.load('a', load_in_8bit=True)",
        "import lib\nlib.load('a', attn_implementation='flash_attention_2')",
        "import lib\nwhere = 'cuda'\nlib.load('a', where)",
        "import lib\nsettings = dict(device='cuda')\nlib.run(**settings)",
        "import lib\nlib.run(torch.cuda.FloatTensor)",
        "from transformers import pipeline\npipeline('ner', device=0)",
        "from functools import partial\nzeros = partial(torch.zeros, device='cuda')",
        "def f(settings):\n    settings.device = 'cuda'",
        "def f(settings):\n    settings['device'] = 'cuda'",
        "torch.load('a', map_location={'cuda:1': 'cuda:0'})",
        "import lib\n" + options("'--on', default='cuda'") + "lib.run(args)",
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
        "import contextlib\nwith contextlib.suppress(ImportError):\n    import apex",
        "try:\n    try:\n        import apex\n    finally:\n        pass\nexcept Exception:\n    pass",
        "if torch.cuda.is_available():\n    import cupy",
        "torch.distributed.init_process_group('gloo')",
        "torch.distributed.init_process_group('nccl' if torch.cuda.is_available() else 'gloo')",
        "from torch.utils.cpp_extension import load\nload('a', ['a.cpp'])",
        "stream = torch.cuda.Stream() if torch.cuda.is_available() else None",
        "from threading import Event\nEvent()",
        "print('nccl')",
        options("'--half', action='store_true'") + "if args.half:\n    import apex",
        "import lib\ndef f(name):\n    return lib.load(torch.device(name))",
        "import faiss\nif hasattr(faiss, 'StandardGpuResources'):\n    faiss.StandardGpuResources()",
        "print('cuda', torch.version.cuda, torch.backends.cudnn.version())",
        "import os\nhome = os.path.join('/usr/local', 'cuda')",
        "import subprocess\ntry:\n    subprocess.run('nvidia-smi')\nexcept OSError:\n    pass",
        "def f(settings):\n    return settings.get('cuda'), settings.cuda, getattr(settings, 'cuda')",
        "def f(x):\n    return x.device.type == 'cuda', isinstance(x, torch.cuda.FloatTensor)",
        "with torch.autocast('cuda'):\n    torch.cuda.manual_seed(torch.cuda.device_count())",
        "import lib\nlib.load('a', device_map='auto', load_in_8bit=False)",
        "import lib\nlib.load('a', device='cuda' if torch.cuda.is_available() else 'cpu')",
        "import lib\nif torch.cuda.is_available():\n    lib.load('a', device='cuda')",
        "import lib\nlib.Choice(['cpu', 'cuda'])",
        "from transformers import pipeline\npipeline('ner', device=-1)",
        "import sounddevice\nsounddevice.play([], device=0)",
    ],
)
def test_what_has_another_way_stays(workspace, code):
    assert workspace.findings(code) == []


def test_the_projects_own_module_is_not_the_package(workspace):
    workspace.write(apex="top = 1\n")
    assert workspace.findings("import apex") == []


@pytest.mark.parametrize(
    ("test", "fixes"),
    [
        ("find_spec('triton')", []),
        ("find_spec('triton') is not None", []),
        ("is_triton_available()", []),
        ("find_spec('triton') is None", [None]),
        ("find_spec('scipy')", [None]),
        ("not is_triton_available()", [None]),
        ("is_scipy_available()", [None]),
    ],
)
def test_a_package_may_be_looked_for_first(workspace, test, fixes):
    imports = "from importlib.util import find_spec\n"
    imports += "from transformers.utils import is_scipy_available, is_triton_available\n"
    assert workspace.found("cuda-only", f"{imports}if {test}:\n    import triton") == fixes


def test_a_name_is_not_lost_among_many_callers(workspace):
    code = "def make(where):\n    return torch.ones(1).to(where)\n" + "make('cpu')\n" * 20
    assert workspace.findings(code) == []
    assert workspace.findings(code + "make('cuda')") == [("cuda-only", None)]
