import pytest

WITH = "on = True\nwith {}:\n    pass"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (WITH.format("torch.cuda.amp.autocast()"), WITH.format('torch.amp.autocast("cuda")')),
        (
            WITH.format("torch.cuda.amp.autocast(on, torch.bfloat16)"),
            WITH.format('torch.amp.autocast("cuda", enabled=on, dtype=torch.bfloat16)'),
        ),
        (
            "from torch.cuda.amp import autocast as cast\n" + WITH.format("cast(enabled=on)"),
            WITH.format('torch.amp.autocast("cuda", enabled=on)'),
        ),
        ("isinstance(1, torch.cuda.amp.GradScaler)", "isinstance(1, torch.amp.GradScaler)"),
        ("from torch.cuda import amp\ns = amp.GradScaler(2.0)", 's = torch.amp.GradScaler("cuda", 2.0)'),
        (
            "@torch.cuda.amp.custom_bwd\ndef f(): ...",
            '@torch.amp.custom_bwd(device_type="cuda")\ndef f(): ...',
        ),
        (
            "@torch.cuda.amp.custom_fwd(cast_inputs=torch.half)\ndef f(): ...",
            '@torch.amp.custom_fwd(cast_inputs=torch.half, device_type="cuda")\ndef f(): ...',
        ),
    ],
)
def test_the_new_spelling(workspace, before, after):
    assert workspace.fix(before) == after


@pytest.mark.parametrize(
    "code",
    [
        WITH.format('torch.amp.autocast("cuda")'),
        WITH.format('torch.autocast("cpu")'),
        "from mylib import autocast\nautocast()",
        "class Mine(torch.cuda.amp.GradScaler): ...",
        "s = torch.amp.GradScaler('cuda')",
        "try:\n    s = torch.amp.GradScaler()\nexcept AttributeError:\n    s = torch.cuda.amp.GradScaler()",
        "s = torch.amp.GradScaler() if hasattr(torch.amp, 'GradScaler') else torch.cuda.amp.GradScaler()",
    ],
)
def test_other_spellings_stay(workspace, code):
    assert workspace.findings(code) == []


def test_the_cpu_keeps_float32(workspace, run_main):
    workspace.fix("with torch.cuda.amp.autocast(True):\n    print(nn.Linear(1, 1)(torch.ones(1)).dtype)")
    assert run_main(workspace.root, "cpu") == "torch.float32\n"
