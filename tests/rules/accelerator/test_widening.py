"""With `--target accelerator`, a test for CUDA changes together with all that it decides."""

import shutil
from pathlib import Path

import pytest
from migrating import options

import torchmod

CUDA, ANY = "torch.cuda.is_available()", "torch.accelerator.is_available()"
GPU = "torch.accelerator.current_accelerator()"
NAME = f'device = "cuda" if {CUDA} else "cpu"\n'
CASES = Path(__file__).parents[3] / "fixtures" / "cases"


def fix(workspace, code, **options):
    return workspace.fix(code, target="accelerator", **options)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (NAME + "lib.load(device)", f'device = {GPU}.type if {ANY} else "cpu"\nlib.load(device)'),
        (
            f'if {CUDA}:\n    name = "cuda"\nelse:\n    name = "cpu"',
            f'if {ANY}:\n    name = {GPU}.type\nelse:\n    name = "cpu"',
        ),
        (
            f'd = torch.device("cuda:0" if {CUDA} else "cpu")',
            f'd = torch.device(f"{{{GPU}.type}}:0" if {ANY} else "cpu")',
        ),
        (
            f'd = torch.device("cuda:1" if {CUDA} else "cpu")',
            f'd = torch.device(("cuda:1" if {CUDA} else {GPU}) if {ANY} else "cpu")',
        ),
        (
            'n = torch.cuda.device_count()\nd = torch.device("cuda" if n > 0 else "cpu")',
            f'n = torch.accelerator.device_count()\nd = torch.device({GPU} if n > 0 else "cpu")',
        ),
        (f'kernel = "cuda" if {CUDA} else "plain"',) * 2,
        (f'd = torch.device("cuda" if {CUDA} else "mps" if torch.backends.mps.is_available() else "cpu")',)
        * 2,
        ("if torch.cuda.device_count() > 1:\n    net = nn.DataParallel(net)",) * 2,
        ("import ext\ndef f(x):\n    if x.is_cuda:\n        return ext.f(torch.ones(1, device=x.device))",)
        * 2,
    ],
)
def test_a_name_changes_with_its_test(workspace, before, after):
    assert fix(workspace, before) == after


@pytest.mark.parametrize(
    ("test", "widened"),
    [
        ('device == "cuda"', 'device != "cpu"'),
        ('"cuda" in device', '"cpu" not in device'),
        ('device.startswith("cuda")', 'device.startswith(("cuda", "mps", "xpu"))'),
        ('device in ["cuda", "gpu"]', 'device in ["cuda", "gpu", "mps", "xpu"]'),
        ('x.device.type == "cuda"', 'x.device.type != "cpu"'),
        ('x.device == torch.device("cuda:0")', 'str(x.device) in ("cuda:0", "mps:0", "xpu:0")'),
        ("x.is_cuda", 'x.device.type != "cpu"'),
        ('"cuda" in x.type()', 'x.device.type != "cpu"'),
    ],
)
def test_a_comparison_changes_if_it_decides_where_tensors_go(workspace, test, widened):
    code = f"x = torch.ones(1).to(device)\nif {{}}:\n    b = b.to(device)\nif {test}:\n    x.pin = True"
    assert fix(workspace, NAME + code.format(test)).partition("\n")[2] == code.format(widened)


def test_an_option_may_have_an_index(workspace):
    code = options('"--device", default="cuda", choices=["cpu", "cuda"]')
    fixed = fix(workspace, code + 'if args.device == "cuda":\n    x = x.to(args.device)')
    assert 'choices=["cpu", "cuda", "mps", "xpu"]' in fixed
    assert 'if args.device in ("cuda", "mps", "xpu"):' in fixed


@pytest.mark.parametrize(
    ("obstacle", "rule"),
    [
        ("y = torch.ones(1, dtype=torch.float64).to(device)", "gpu-float64"),
        ('if device != "cpu":\n    stream = torch.cuda.Stream()', "cuda-only"),
        ('workers = {"cuda": 4, "cpu": 0}[device]', "cuda-comparison"),
        ('match device:\n    case "cuda":\n        x = x.to(device)', "cuda-comparison"),
        ("import xgboost\nxgboost.XGBClassifier(device=device)", "cuda-literal"),
        (f"import lib\nlib.f(torch.cuda.FloatTensor if {CUDA} else torch.FloatTensor)", "cuda-only"),
        (f"import lib\non = {CUDA}\nlib.f(on)\nif on:\n    x = x.to(device)", "cuda-flag"),
    ],
)
def test_what_ran_on_a_macs_cpu_stays_there_if_one_part_cannot_change(workspace, obstacle, rule):
    fixed = fix(workspace, f"{NAME}x = torch.ones(1).to(device)\nz = torch.ones(1).cuda()\n{obstacle}")
    assert "accelerator" not in fixed
    assert ".cuda()" not in fixed
    check = torchmod.check_paths(workspace.root, target="accelerator").findings[1]
    assert (check.rule, check.fix) == ("cuda-flag", "unsafe")
    assert check.message.endswith(f"({rule})")


def test_a_variable_that_only_cuda_sets_holds_the_program_back(workspace):
    code = f"if {CUDA}:\n    name = torch.cuda.get_device_name()\nif {CUDA}:\n    print(name, x.cuda())"
    assert fix(workspace, code) == code
    assert workspace.found("assumed-gpu", code, target="accelerator") == [None]


def test_a_guard_whose_removal_binds_a_name_still_goes(workspace):
    code = f"x = torch.ones(1)\nif {CUDA}:\n    y = x.cuda()\nprint(y)"
    assert fix(workspace, code).endswith("y = x.to(device)\nprint(y)")


def test_the_tests_that_choose_half_precision_change_together(workspace):
    model = f"if {CUDA}:\n    net = net.half()\n"
    assert fix(workspace, NAME + model).endswith(model.strip())
    assert CUDA not in fix(workspace, NAME + model + 'if device == "cuda":\n    x = x.to(device).half()')


def test_an_index_is_for_cuda(workspace):
    code = "device = rank % torch.cuda.device_count(){}\nx = torch.ones(1).to(device)"
    assert fix(workspace, code.format("")) == code.format(f' if {CUDA} else {GPU} if {ANY} else "cpu"')


def test_an_ignore_comment_lifts_an_obstacle(workspace):
    assert ANY in fix(workspace, NAME + "x = torch.ones(1).double().to(device).double()  # torchmod: ignore")


def test_a_test_is_not_widened_without_its_name(workspace):
    code = NAME + "x = torch.ones(1).to(device)"
    assert workspace.findings(code, target="accelerator", select="cuda-flag") == [("cuda-flag", "unsafe")]


def test_one_scripts_obstacle_does_not_hold_back_another(workspace):
    script = f"import torch, shared\n{NAME}x = torch.ones(1).to(device)"
    workspace.write(shared="", single=script, double=script + ".double()")
    workspace.apply(target="accelerator")
    assert (ANY in workspace.read("single"), ANY in workspace.read("double")) == (True, False)


@pytest.mark.parametrize("spelling", ["mps", "xpu"])
def test_other_spellings_of_the_target(workspace, spelling):
    assert GPU in workspace.fix(NAME, target=spelling)


EVERYTHING = f"""
import io
{NAME}on = {CUDA}
Tensor = torch.cuda.FloatTensor if on else torch.FloatTensor
net = nn.DataParallel(nn.Linear(2, 2)).cuda()
bias = torch.ones(2, pin_memory=on)
if device == "cuda":
    bias = bias.to(device)
table = torch.from_numpy(np.ones((3, 2))).to(device)[0].float()
saved = io.BytesIO()
torch.save([bias, torch.get_rng_state()], saved)
saved.seek(0)
loaded, state = torch.load(saved)
torch.set_rng_state(state)
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
with torch.cuda.amp.autocast():
    y = net(torch.ones(1, 2))
end.record()
torch.cuda.synchronize()
total = Tensor([1, 2]) + table + loaded + torch.ones(2).cuda(int("0"))
print(total.device.type, y.dtype)
if total.is_cuda:
    total = total.cpu()
print(total.numpy(), start.elapsed_time(end) >= 0)
"""


def test_a_whole_program_uses_each_gpu(workspace, run_main):
    fix(workspace, EVERYTHING)
    assert torchmod.check_paths(workspace.root, target="accelerator").findings == ()
    firsts = {
        "cpu": "cpu torch.float32",
        "emulated": "cuda torch.float16",
        "emulated-mps": "mps torch.float16",
    }
    for device, first in firsts.items():
        assert run_main(workspace.root, device) == f"{first}\n[4. 5.] True\n"


@pytest.mark.parametrize("name", ["tensor-alias-gan", "load-gpu-checkpoint", "deliberate-float64-model"])
def test_a_case_runs_on_a_mac(name, workspace, run_main):
    """benchmarks/accelerator.py runs them all, on all three devices."""
    shutil.copytree(CASES / name / "before", workspace.root, dirs_exist_ok=True)
    workspace.apply(target="accelerator")
    assert run_main(workspace.root, "emulated-mps") == (CASES / name / "expected.txt").read_text()


def test_a_name_that_the_cpu_gets_to_asks_for_no_accelerator_there(workspace):
    code = 'NAME = {}\ndevice = torch.device(NAME if {} else "cpu")'
    assert fix(workspace, code.format('"cuda"', CUDA)) == code.format(f'{GPU}.type if {ANY} else "cpu"', ANY)


@pytest.mark.parametrize(
    "choice",
    [
        f'device = torch.device(config.device if {CUDA} else "cpu")',
        f'device = config["device"]\nif not {CUDA}:\n    device = "cpu"',
        f'if {CUDA}:\n    device = torch.device(config["on"])\nelse:\n    device = torch.device("cpu")',
        f'if not {CUDA}:\n    config["on"] = "cpu"\ndevice = torch.device(config["on"])',
        f'device = ["cpu", "cuda"][{CUDA}]',
        f'device = {CUDA} and "cuda" or "cpu"',
        NAME + 'if device[:4] == "cuda":\n    w = w.to(device)',
        NAME + 'if w.type() == "torch.cuda.FloatTensor":\n    v = v.to(device)',
    ],
)
def test_a_choice_that_cannot_follow_keeps_the_rest_from_other_gpus(workspace, choice):
    code = f"import lib\nconfig = lib.load()\n{choice}\nx = torch.ones(1)\nif {CUDA}:\n    x = x.cuda()\n"
    assert "accelerator" not in fix(workspace, code + "y = torch.ones(1).to(device)")


def test_a_device_from_outside_holds_back_no_choice_but_its_own(workspace):
    rest = "def move(x, on=None):\n    return x.to(on or device)"
    assert fix(workspace, NAME + rest) == f'device = {GPU}.type if {ANY} else "cpu"\n{rest}'
