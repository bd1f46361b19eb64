"""The code that fixes write for `--target accelerator`."""

import pytest

ANY = "torch.accelerator.is_available()"
CURRENT = "torch.accelerator.current_accelerator()"
DEVICE = f'device = torch.device({CURRENT} if {ANY} else "cpu")\n\n'
CUDA = "torch.cuda.is_available()"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = torch.ones(1).cuda()", DEVICE + "x = torch.ones(1).to(device)"),
        ('d = torch.device("cuda")', f'd = torch.device({CURRENT} if {ANY} else "cpu")'),
        (
            f'd = torch.device("cuda" if {CUDA} else "cpu")',
            f'd = torch.device({CURRENT} if {ANY} else "cpu")',
        ),
        (
            f"on = {CUDA}\nx = torch.ones(1)\nif on:\n    torch.cuda.set_device(0)\n    x = x.cuda()",
            f'on = {ANY}\ndevice = torch.device({CURRENT} if on else "cpu")\nx = torch.ones(1)\n'
            f"if on:\n    if {CUDA}:\n        torch.cuda.set_device(0)\n    x = x.to(device)",
        ),
        (f"if {CUDA}:\n    torch.cuda.set_device(0)",) * 2,
        (f"print({CUDA})",) * 2,
        (
            f'd = "cuda" if {CUDA} else "cpu"\nx = torch.ones(1).to(d)',
            f'd = {CURRENT}.type if {ANY} else "cpu"\nx = torch.ones(1).to(d)',
        ),
        (
            'd = torch.device("cuda", 0)',
            f'd = torch.device({CURRENT}.type, 0) if {ANY} else torch.device("cpu")',
        ),
        (
            's = torch.load("f")',
            f's = torch.load("f", map_location={{"cuda:0": {CURRENT}.type + ":0"}} if {ANY} else "cpu")',
        ),
    ],
)
def test_new_code_asks_for_any_accelerator(workspace, before, after):
    assert workspace.fix(before, target="accelerator") == after


def test_it_runs_on_both_devices(workspace, run_main):
    code = "x = torch.ones(2).cuda()\nprint(x.sum().item(), x.is_cuda == torch.cuda.is_available())"
    assert workspace.prints(run_main, code, target="accelerator") == "2.0 True\n"


def test_several_gpus_are_those_of_the_accelerator(workspace, run_main):
    code = "print(torch.ones(1).cuda(int('0')).is_cuda, torch.ones(1).cuda().is_cuda)"
    assert "torch.accelerator.current_accelerator() if gpu is None" in workspace.fix(
        code, target="accelerator"
    )
    assert run_main(workspace.root, "cpu") == "False False\n"
    assert run_main(workspace.root, "emulated") == "True True\n"
