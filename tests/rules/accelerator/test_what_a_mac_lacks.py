"""float64, the services of `torch.cuda`, and options that need CUDA."""

import pytest

CUDA, ANY = "torch.cuda.is_available()", "torch.accelerator.is_available()"
GPU = "torch.accelerator.current_accelerator()"
DEVICE = f'device = torch.device({GPU} if {ANY} else "cpu")\n'
AMP = f'{GPU}.type if {ANY} else "cuda"'
DOUBLE = "torch.from_numpy(np.zeros(3))"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"x = {DOUBLE}.to(device)[0].float()", f"x = {DOUBLE}.float().to(device)[0]"),
        (f"x = {DOUBLE}.to(device).long()", f"x = {DOUBLE}.long().to(device)"),
        (f"x = {DOUBLE}.to(device)\nx = x.float()", f"x = {DOUBLE}.float().to(device)\nx = x.float()"),
        ("x = torch.from_numpy(a).to(device).float()", "x = torch.from_numpy(a).float().to(device)"),
        ("x = torch.arange(3).to(device).float()",) * 2,
        ('x = tokenize(text).to(device)\nmask = x["mask"].float()',) * 2,
        ("x = batch.to(device)[0].float()",) * 2,
        ("x = a.to(device).type(torch.float32)", "x = a.float().to(device).type(torch.float32)"),
        ("x, n = a.to(device), 1\ny = x.float()", "x, n = a.float().to(device), 1\ny = x.float()"),
        (f'net = nn.Linear(1, 1)\nnet.register_buffer("b", {DOUBLE})\nnet.float().to(device)',) * 2,
        ("x = torch.ones(3).to(float)",) * 2,
        (
            "with torch.cuda.device(x.get_device()):\n    pass",
            f"with torch.cuda.device(x.get_device() if {CUDA} else -1):\n    pass",
        ),
        (f"x = {DOUBLE}.to(device, torch.float32)",) * 2,
        ("x = torch.ones(3).to(device).cpu().double()",) * 2,
        ('with torch.autocast("cuda"):\n    pass', f"with torch.autocast({AMP}):\n    pass"),
        ("s = torch.amp.GradScaler()", f"s = torch.amp.GradScaler({AMP})"),
        ("s = torch.cuda.amp.GradScaler()", f"s = torch.amp.GradScaler({AMP})"),
        ("torch.cuda.synchronize(device=0)", f"if {ANY}:\n    torch.accelerator.synchronize(0)"),
        (f"if {CUDA}:\n    torch.cuda.synchronize()", f"if {ANY}:\n    torch.accelerator.synchronize()"),
        (
            f"if {CUDA}:\n    log(torch.cuda.Event(enable_timing=True))",
            f"if {ANY}:\n    log(torch.Event(enable_timing=True))",
        ),
        (
            's = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")',
            's = torch.amp.GradScaler(device.type, enabled=device.type != "cpu")',
        ),
        ("y = torch.ones(1).type(x.type())", "y = torch.ones(1).type_as(x)"),
        ("torch.cuda.manual_seed(1)", f"if {ANY}:\n    torch.get_device_module().manual_seed(1)"),
        ("torch.manual_seed(1)\ntorch.cuda.manual_seed(1)",) * 2,
        ('g = torch.Generator("cuda")', "g = torch.Generator(device)"),
        ("x = torch.ones(1)\nx = x.pin_memory()", f"x = torch.ones(1)\nif {CUDA}:\n    x = x.pin_memory()"),
        ("torch.optim.AdamW(weights, fused=True)",) * 2,
    ],
)
def test_the_form_for_any_gpu(workspace, before, after):
    assert workspace.fix(DEVICE + before, target="accelerator") == DEVICE + after
    assert workspace.findings(DEVICE + after, target="accelerator") == []


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        (f"x = {DOUBLE}.to(device)\nprint(x.float(), x.sum())", "gpu-float64"),
        ("x = torch.tensor(np.zeros(3), device=device)", "gpu-float64"),
        ("x = torch.zeros(3, dtype=torch.double, device=device)", "gpu-float64"),
        ("x = torch.ones(3).to(device).sum(dtype=torch.float64)", "gpu-float64"),
        ("net = nn.Linear(1, 1).double()\nnet.to(device)", "gpu-float64"),
        ("torch.set_default_dtype(torch.float64)\nnet = nn.Linear(1, 1).to(device)", "gpu-float64"),
        ("x = torch.zeros(3, dtype=float, device=device)", "gpu-float64"),
        (f'net = nn.Linear(1, 1)\nnet.register_buffer("b", {DOUBLE})\nnet.to(device)', "gpu-float64"),
        (f"net = nn.Linear(1, 1)\nnet.scale = nn.Parameter({DOUBLE})\nnet.to(device)", "gpu-float64"),
        ("torch.optim.Adagrad(weights, fused=True)", "cuda-only"),
        ('torch.optim.Adam(weights, capturable=device.type != "cpu")', "cuda-only"),
        ("torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION)", "cuda-only"),
        ("torch.backends.cuda.sdp_kernel(enable_math=False)", "cuda-only"),
    ],
)
def test_what_only_a_mac_lacks_is_reported_for_that_target(workspace, code, rule):
    assert workspace.findings(DEVICE + code, target="accelerator") == [(rule, None)]
    assert workspace.findings(DEVICE + code) == []


def test_attention_that_the_cpu_lacks_is_reported_for_any_target(workspace):
    code = (
        "from torch.nn.attention import SDPBackend as B, sdpa_kernel\nsdpa_kernel([B.EFFICIENT_ATTENTION{}])"
    )
    assert workspace.findings(code.format("")) == [("cuda-only", None)]
    assert workspace.findings(code.format(", B.MATH"), target="accelerator") == []


def test_autocast_stays_with_a_scaler_that_cannot_change(workspace):
    code = """
        try:
            from torch.cuda.amp import GradScaler
        except ImportError:
            class GradScaler: ...
        scaler = GradScaler()
        with torch.autocast("cuda"):
            pass
        """
    assert "accelerator" not in workspace.fix(code, target="accelerator")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("n = torch.cuda.memory_allocated()", f"n = torch.accelerator.memory_allocated() if {ANY} else 0"),
        (
            f"if {CUDA}:\n    n = torch.cuda.max_memory_allocated()",
            f"if {ANY}:\n    n = torch.accelerator.max_memory_allocated()",
        ),
    ],
)
def test_a_memory_query_needs_a_newer_torch(workspace, before, after):
    assert workspace.findings(before, target="accelerator") == [("accelerator-api", "unsafe")]
    assert workspace.fix(before, target="accelerator", unsafe_fixes=True) == after


def test_an_event_that_does_more_than_time_is_reported(workspace):
    code = "a = torch.cuda.Event()\nb = torch.cuda.Event()\na.record()\nb.wait()\nprint(a.elapsed_time(b))"
    assert workspace.findings(code, target="accelerator") == [("cuda-only", None)] * 2


@pytest.mark.parametrize("target", ["cuda", "accelerator"])
def test_a_call_has_the_same_rule_for_every_target(workspace, target):
    code = "a = torch.cuda.Event()\ntorch.cuda.synchronize()\na.record()\nprint(a.elapsed_time(a))"
    assert [rule for rule, _ in workspace.findings(code, target=target)] == ["cuda-only", "cuda-runtime"]


def test_data_parallel_moves_nothing_on_a_mac(workspace):
    code = "net = nn.DataParallel(nn.Linear(1, 1)){}\nnet(torch.ones(1).to(device))"
    assert workspace.fix(DEVICE + code.format(""), target="accelerator") == DEVICE + code.format(
        ".to(device)"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('accelerator="gpu", strategy="ddp"', 'accelerator="auto", strategy={}"ddp"'),
        ('strategy="ddp_spawn", gpus=1', 'strategy={}"ddp_spawn", accelerator="auto", devices=1'),
        ('accelerator="cpu", strategy="ddp"',) * 2,
    ],
)
def test_lightning_has_no_ddp_on_a_macs_gpu(workspace, before, after):
    code = "import lightning\nlightning.Trainer({})"
    after = after.format('"auto" if torch.backends.mps.is_available() else ')
    assert workspace.fix(code.format(before), target="accelerator") == code.format(after)
