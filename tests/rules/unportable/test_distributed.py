import pytest
from migrating import options

CHECK = "torch.cuda.is_available()"
IMPORTS = "import os\nimport torch.distributed as dist\n"
GROUP = IMPORTS + 'dist.init_process_group("gloo")\nrank = dist.get_rank()\n'
WRAP = "nn.parallel.DistributedDataParallel"
CONVERT = "nn.SyncBatchNorm.convert_sync_batchnorm"


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("", '"nccl"', f'"nccl" if {CHECK} else "gloo"'),
        ("", "dist.Backend.NCCL", f'dist.Backend.NCCL if {CHECK} else "gloo"'),
        ("", '"cpu:gloo,cuda:nccl"', f'"cpu:gloo,cuda:nccl" if {CHECK} else "gloo"'),
        (
            "",
            'os.getenv("B", "nccl")',
            '"gloo" if {0} == "nccl" and not {1} else {0}'.format('os.getenv("B", "nccl")', CHECK),
        ),
        ('name = "nccl"\n', "name", f'name if {CHECK} else "gloo"'),
        (
            options('"--way", default="nccl"'),
            "args.way",
            f'"gloo" if args.way == "nccl" and not {CHECK} else args.way',
        ),
        (
            "",
            '"nccl" if dist.is_nccl_available() else "gloo"',
            f'("nccl" if {CHECK} else "gloo") if dist.is_nccl_available() else "gloo"',
        ),
    ],
)
def test_the_backend_follows_the_device(workspace, before, old, new):
    workspace.changes(f"{IMPORTS}{before}dist.init_process_group({old})", f"group({old})", f"group({new})")


@pytest.mark.parametrize("backend", ["config.way", 'config["way"]', 'config.get("way")'])
def test_an_unknown_backend_has_an_unsafe_fix(workspace, backend):
    code = IMPORTS + f"def start(config):\n    dist.init_process_group({backend})"
    assert workspace.findings(code) == [("cuda-only", "unsafe")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            f"{WRAP}(net, [rank], rank)",
            f"{WRAP}(net, [rank] if {CHECK} else None, rank if {CHECK} else None)",
        ),
        (
            f"{WRAP}(net, device_ids=[torch.cuda.current_device()])",
            f"{WRAP}(net, device_ids=[torch.cuda.current_device()] if {CHECK} else None)",
        ),
        (
            f"kept = dict(device_ids=[rank])\nnet = {WRAP}(net, **kept)",
            f"kept = dict(device_ids=[rank] if {CHECK} else None)\nnet = {WRAP}(net, **kept)",
        ),
        ("dist.barrier(device_ids=[rank])", f"dist.barrier(device_ids=[rank] if {CHECK} else None)"),
        (
            'dist.new_group(device_id=torch.device("cuda", rank))',
            f'dist.new_group(device_id=torch.device("cuda", rank) if {CHECK} else None)',
        ),
        (f"net = {CONVERT}(net)", f"net = {CONVERT}(net) if {CHECK} else net"),
        (
            'torch.load(path, map_location={"cuda:0": f"cuda:{rank}"})',
            f'torch.load(path, map_location={{"cuda:0": f"cuda:{{rank}}"}} if {CHECK} else "cpu")',
        ),
    ],
)
def test_what_only_a_gpu_takes_gets_a_check(workspace, old, new):
    workspace.changes(f"{GROUP}net, path = nn.Linear(1, 1), input()\n{old}", old, new)


@pytest.mark.parametrize(
    "code",
    [
        f'on = {CHECK}\nname = "nccl" if on else "gloo"\ndist.new_group(backend=name)',
        "dist.new_group(backend=dist.get_backend())",
        f"ids = [rank] if {CHECK} else None\n{WRAP}(net, device_ids=ids, output_device=None)",
        f"if {CHECK}:\n    net = {CONVERT}(net)",
        "print(isinstance(net, nn.SyncBatchNorm), isinstance(net, (nn.BatchNorm1d, nn.SyncBatchNorm)))",
    ],
)
def test_what_asks_already_or_needs_no_gpu_stays(workspace, code):
    assert workspace.findings(f"{GROUP}net = nn.Linear(1, 1)\n{code}") == []


def test_a_sync_layer_is_reported_only_where_a_group_is_started(workspace):
    assert workspace.findings("nn.SyncBatchNorm(3)") == []
    assert workspace.findings(GROUP + "nn.SyncBatchNorm(3)") == [("cuda-only", None)]


def test_the_check_for_cuda_is_unsafe_in_a_program_for_other_gpus(workspace):
    code = GROUP + f"torch.xpu.set_device(rank)\n{WRAP}(nn.Linear(1, 1), device_ids=[rank])"
    assert workspace.findings(code) == [("cuda-only", "unsafe")]


def test_a_released_ignore_comment_still_silences_the_finding(workspace):
    assert (
        workspace.findings(IMPORTS + 'dist.init_process_group("nccl")  # torchmod: ignore[cuda-only]') == []
    )


@pytest.mark.parametrize(
    "rank",
    [
        options('"--local-rank", type=int, default=-1') + "rank = args.local_rank",
        'rank = int(os.getenv("LOCAL_RANK", -1))',
    ],
)
def test_code_that_only_a_launcher_turns_on_runs_without_a_gpu(workspace, rank):
    code = f"""{IMPORTS}{rank}
if rank != -1:
    assert torch.cuda.device_count() > rank
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")"""
    assert workspace.findings(code) == [
        ("cuda-only", "unsafe"),
        ("cuda-runtime", "safe"),
        ("cuda-only", "safe"),
    ]


def test_a_refusal_to_run_without_a_launcher_or_a_gpu_has_a_fix(workspace):
    code = f"""{GROUP}if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
    size = 2
elif {CHECK}:
    size = 1
else:
    raise SystemExit("no GPU")"""
    assert workspace.findings(code) == [("cuda-flag", "unsafe")]


def test_a_rank_modulo_the_count_becomes_the_cpu_for_all_its_users(workspace):
    code = f"""{GROUP}import library
gpu = rank % torch.cuda.device_count()
net, other = nn.Linear(1, 1).to(gpu), library.load().to(gpu)
{WRAP}(net, device_ids=[gpu])"""
    assert workspace.fix(code).splitlines()[-3:] == [
        f'gpu = rank % torch.cuda.device_count() if {CHECK} else "cpu"',
        "net, other = nn.Linear(1, 1).to(gpu), library.load().to(gpu)",
        f"{WRAP}(net, device_ids=[gpu] if {CHECK} else None)",
    ]


@pytest.mark.parametrize(
    "start",
    [
        "mp.spawn(work, args=(size,), nprocs=size)",
        "[mp.Process(target=work, args=(n, size)) for n in range(size)]",
    ],
)
def test_workers_are_told_that_there_is_one_and_do_not_take_their_rank_for_a_gpu(workspace, start):
    code = f"""{IMPORTS}import torch.multiprocessing as mp
def work(rank, size):
    dist.init_process_group("gloo", rank=rank, world_size=size)
    nn.Linear(1, 1).to(rank)
size = torch.cuda.device_count()
{start}"""
    fixed = workspace.fix(code)
    assert fixed.endswith(f"size = max(1, torch.cuda.device_count())\n{start}")
    assert ".to(rank)" not in fixed


def test_a_count_that_also_says_whether_there_is_a_gpu_keeps_its_value(workspace):
    code = (
        "size = torch.cuda.device_count()\nprint(size > 0)\ntorch.multiprocessing.spawn(print, nprocs=size)"
    )
    workspace.changes(code, "nprocs=size", "nprocs=max(1, size)", unsafe_fixes=True)


def test_the_launchers_option_gets_its_new_spelling(workspace):
    parser = options('"--local_rank", type=int')
    workspace.changes(GROUP + parser, '"--local_rank"', '"--local-rank", "--local_rank"')
    assert workspace.findings(parser) == []


def test_a_migrated_script_trains_on_both_devices(workspace, run_main):
    code = f"""{IMPORTS}os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
gpu = dist.get_rank() % torch.cuda.device_count()
torch.cuda.set_device(gpu)
net = {WRAP}({CONVERT}(nn.BatchNorm1d(1)).to(gpu), device_ids=[gpu], output_device=gpu)
net(torch.tensor([[1.0], [3.0]]).to(gpu)).sum().backward()
print(net.module.bias.grad.item())"""
    assert workspace.prints(run_main, code).splitlines()[-1] == "2.0"


@pytest.mark.parametrize(
    ("test", "widened"), [("not dist.is_initialized()", False), ('"RANK" in os.environ', True)]
)
def test_only_a_script_that_can_do_without_a_group_goes_to_a_macs_gpu(workspace, test, widened):
    code = f'{IMPORTS}if {test}:\n    dist.init_process_group("nccl")\nnn.Linear(1, 1).cuda()'
    assert ("torch.accelerator" in workspace.fix(code, target="accelerator")) is widened
    assert f'"nccl" if {CHECK} else "gloo"' in workspace.read()
    assert workspace.found("mps-distributed", code, target="accelerator") == [None]
    assert workspace.found("mps-distributed", code) == []


@pytest.mark.parametrize(("shared", "widened"), [("x.to(y.device)", True), ("torch.ones(1).cuda()", False)])
def test_another_script_goes_there_unless_a_shared_file_chooses_the_device(workspace, shared, widened):
    start = f'import torch, model\ndevice = "cuda" if {CHECK} else "cpu"\nx = torch.ones(1).to(device)\n'
    train = start + 'torch.distributed.init_process_group("gloo")  # torchmod: ignore[mps-distributed]\n'
    workspace.write(train=train, sample=start, model=f"import torch\ndef move(x, y):\n    return {shared}\n")
    workspace.apply(target="accelerator", unsafe_fixes=True)
    assert workspace.read("train") == train
    assert "accelerator" not in workspace.read("model")
    assert ("accelerator" in workspace.read("sample")) is widened
