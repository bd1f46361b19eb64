"""A cut or a stand-in neither hides a fault nor makes one up."""

import pytest
from verify.planting import Edit, reason, verdicts, write
from verify.scripts.test_found_scripts import MODEL, MOVE, TRAINS, find, pytestmark, scripts  # noqa: F401

import torchmod
from torchmod.verify import verify_patch

NOW_AND_THEN = f"""{MODEL}
for count in range(1, 1000):
    step()
    if count % 10 == 0:
        print(torch.ones(3).cuda())
model.eval()
torch.save(model.state_dict(), "model.pt")
print("done")
"""
DATASET = f"""{MODEL}
import numpy
class Data(torch.utils.data.Dataset):
    def __init__(self):
        self.x = numpy.load("data/x.npy")
    def __len__(self):
        return len(self.x)
    def __getitem__(self, index):
        return torch.FloatTensor(self.x[index]), 0
for x, y in torch.utils.data.DataLoader(Data(), batch_size=4):
    model(x.to(device)).sum().backward()
    optimizer.step()
"""


def migrate(root, code, **options):
    write(root, code)
    return verify_patch(torchmod.plan_patch([root], unsafe_fixes=True), root, cuda="emulated", **options)


@pytest.mark.parametrize(
    ("code", "edit"),
    [
        (NOW_AND_THEN, Edit("torch.ones(3).cuda()", "torch.ones(3).to(devise)", on_device=True)),
        (DATASET, Edit("torch.FloatTensor(self.x[index])", "torch.as_tensor(self.x[index]).flaot()")),
    ],
    ids=["branch", "dataset"],
)
def test_a_wrong_rewrite_is_not_left_out(tmp_path, code, edit):
    assert verdicts(find(tmp_path, code, MOVE, edit)) == ["verified", "failed"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            NOW_AND_THEN.replace("torch.ones(3).cuda()", "torch.ones(3).size(1)"),
            "early, stops with IndexError",
        ),
        (DATASET.replace("self.x[index]", "self.y[index]"), "has no attribute 'y'"),
    ],
    ids=["branch", "dataset"],
)
def test_a_script_with_a_fault_of_its_own_does_not_pass(tmp_path, code, said):
    result = find(tmp_path, code)
    assert (scripts(result), result.run) == ({"main.py": "skipped"}, ())
    assert said in reason(result)


def test_the_shape_of_made_up_data_confirms_no_fix(tmp_path):
    code = """
x = torch.tensor([eval(line) for line in open("data/frames.txt")], dtype=torch.float32)
x = x.unsqueeze(1) if x.dim() == 1 else x
pooled = torch.cat([x.mean(1), x.sum(1)], 1)
"""
    result = migrate(tmp_path, code + TRAINS)
    assert "lost-dimension" not in {rewrite.finding.rule for rewrite in result.approved.rewrites}


@pytest.mark.parametrize(
    "code",
    [
        "prior = torch.cuda.FloatTensor(256).fill_(0.9)\nnn.Linear(784, 2)(torch.randn(256, 784))\n",
        "items = [Variable(each) for each in [torch.ones(2), torch.ones(3)]]\n",
    ],
    ids=["a size that a rewrite puts in a tuple", "a comprehension that becomes a list"],
)
def test_a_right_rewrite_does_not_fail(tmp_path, code):
    assert set(verdicts(migrate(tmp_path, code + TRAINS))) == {"verified"}


def test_a_made_up_checkpoint_is_no_device_fault(tmp_path):
    teacher = """
net = nn.Linear(3, 1)
net.load_state_dict(old := torch.load("teacher.pt"))
(net.weight - old["weight"]).sum().backward()
"""
    assert scripts(find(tmp_path, teacher + TRAINS)) == {"main.py": "passed"}
    own = "nn.Linear(3, 1).load_state_dict(torch.load(f'{device.type}.pt', map_location=device))\n"
    assert scripts(find(tmp_path, own + TRAINS)) == {"main.py": "skipped"}


def test_a_rewrite_of_a_package_that_does_nothing_is_not_verified(tmp_path):
    code = f"import no_such_plots\nfigure = no_such_plots.old()\n{TRAINS}"
    result = find(tmp_path, code, Edit("no_such_plots.old()", "no_such_plots.new()"), MOVE)
    assert verdicts(result) == ["not-run", "verified"]


def test_no_script_is_found_while_a_real_folder_is_open(tmp_path):
    (out := tmp_path / "out").mkdir()
    result = find(tmp_path, TRAINS + "torch.save(1, 'out/best.pt')\n", allow_write=[out])
    assert (scripts(result), list(out.iterdir())) == ({}, [])
    assert any("--allow-write" in note for note in result.notes)


def test_the_kept_commands_get_the_same_models(tmp_path):
    layer = "class Shift(nn.Linear):\n    def forward(self, x):\n        return x + torch.zeros(1).cuda()\n"
    write(tmp_path, layer, "layer.py")
    found = migrate(tmp_path, TRAINS)
    assert verdicts(migrate(tmp_path, TRAINS, run=found.run)) == verdicts(found)
    assert "not-run" not in verdicts(found)


def test_a_wrapper_and_draws_that_only_a_gpu_gets_are_not_taken_for_chance(tmp_path):
    code = """
net = nn.Linear(3, 1).cuda()
if torch.cuda.is_available():
    net = nn.DataParallel(net)
net(torch.ones(8 if torch.cuda.is_available() else 2, 3).to(device)).sum().backward()
"""
    result = find(tmp_path, code)
    assert (scripts(result), verdicts(result)) == ({"main.py": "passed"}, ["verified"]), reason(result)


def test_a_crash_that_no_option_avoids_is_not_met_again_and_again(tmp_path):
    options = "".join(f"parser.add_argument('--use{n}', action='store_true')\n" for n in range(6))
    uses = "".join(f"if args.use{n}:\n    torch.ones({n}).cuda()\n" for n in range(6))
    code = f"""
import argparse
parser = argparse.ArgumentParser()
{options}args = parser.parse_args()
def broken():
    return {{}}[0]
globals()["broken"]()
{uses}{TRAINS}"""
    assert 1 <= len(scripts(migrate(tmp_path, code))) <= 2


def test_an_unsafe_item_is_confirmed_though_a_file_is_absent(tmp_path):
    code = f"import os\nos.path.exists('logs')\n{TRAINS}print(model.bias.sum().data[0], model.bias.max())\n"
    item = Edit("model.bias.sum().data[0]", "model.bias.sum().item()", repairs=True, unsafe=True)
    beside = Edit("model.bias.max()", "model.bias.min()", repairs=True, unsafe=True)
    result = find(tmp_path, code, MOVE, item, beside)
    assert (scripts(result), verdicts(result)) == ({"main.py": "passed"}, ["verified", "verified", "not-run"])


def test_old_code_whose_error_is_caught_blames_no_rewrite(tmp_path):
    code = f"{TRAINS}total = 0\ntry:\n    total += model.bias.sum().data[0]\nexcept:\n    pass\n"
    code += "torch.save(torch.tensor(total), 'total.pt')\nprint(model.weight.mean())\n"
    result = find(tmp_path, code)
    assert (scripts(result), verdicts(result)) == ({"main.py": "skipped"}, ["verified"])
    assert "at main.py:15, and the script caught it" in reason(result)
    wrong = Edit("model.weight.mean()", "model.weight.maen()")
    assert verdicts(find(tmp_path, code, MOVE, wrong)) == ["verified", "failed"]


def test_a_factor_of_the_widths_is_made_smaller(tmp_path):
    code = f"""
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--k", type=int, default=10)
class Wide(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.layer = nn.Linear(500 * factor, 500 * factor, device="meta")
Wide(parser.parse_args().k)
{TRAINS}"""
    assert find(tmp_path, code).fixtures[0].stand_ins == ("--k = 1, in place of 10",)


def test_a_division_that_python_2_rounded_down_is_repaired(tmp_path):
    code = f"def count(depth):\n    n = (depth - 4) / 6\n    return range(n)\ncount(29)\n{TRAINS}"
    assert set(verdicts(migrate(tmp_path, code))) == {"repaired", "verified"}


def test_a_repair_that_crashes_on_guessed_data_has_not_failed(tmp_path):
    code = f"import numpy\nx = numpy.load('x.npy')\nprint(numpy.gone(x))\n{TRAINS}"
    repair = Edit("numpy.gone(x)", "numpy.linalg.inv(x, 1)", repairs=True)
    assert "failed" not in verdicts(find(tmp_path, "torch.ones(1).sum()\n" + code, MOVE, repair))


def test_a_width_is_not_taken_for_the_side_of_a_picture(tmp_path):
    code = """
def pictures():
    return torch.ones(1, 3, 256, 256)
net = nn.Sequential(nn.Conv2d(3, 256, 1, 64), nn.Linear(3, 1).cuda())
net[0](pictures()).sum().backward()
"""
    assert find(tmp_path, code).fixtures[0].stand_ins == ("a size in pictures = 64, in place of 256",)


def test_a_guessed_model_does_not_fail_for_a_tensor_that_the_program_moves(tmp_path):
    code = """
class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Linear(4, 2)
    def forward(self, x):
        h = torch.zeros(2)
        if use_cuda:
            h = h.cuda()
        return self.a(Variable(x)) + h
use_cuda = False
"""
    (model,) = find(tmp_path, code, Edit("Variable(x)", "x"), scripts=False).fixtures
    assert (model.status, "the program moves that tensor" in model.reason) == ("skipped", True)


def test_a_crash_in_a_branch_that_is_run_early_is_repaired(tmp_path):
    loop = "for count in range(1000):\n    step()\n    if count % 100 == 99:\n"
    result = migrate(tmp_path, f"import numpy\n{MODEL}{loop}        numpy.zeros(numpy.ceil(1.5))\n")
    assert (scripts(result), "repaired" in verdicts(result)) == ({"main.py": "passed"}, True)
