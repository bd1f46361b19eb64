"""With no command, the project's scripts are found, made short and run."""

import json
import socket
import sys
from dataclasses import replace

import pytest
from verify.planting import Edit, move, plant, reason, snapshot, verdicts, write

import torchmod
from torchmod.runtime.isolation import kernel
from torchmod.verify import verify_patch
from torchmod.verify.execution.scratch_copy import ScratchCopy, in_tree

pytestmark = pytest.mark.skipif(not kernel.closes_network(), reason="needs the kernel's guard")

MODEL = """
model = nn.Linear(3, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step(batch=4):
    optimizer.zero_grad()
    model(torch.randn(batch, 3).to(device)).sum().backward()
    optimizer.step()
"""
TRAINS = MODEL + "for _ in range(100000):\n    step()\n"
MOVE = move("nn.Linear(3, 1).cuda()")


def find(root, code, *edits, **options):
    write(root, code)
    return verify_patch(plant(root, *(edits or [MOVE])), root, cuda="emulated", **options)


def scripts(result):
    return {fixture.name: fixture.status for fixture in result.fixtures if fixture.kind == "script"}


def test_long_loops_are_cut_and_what_is_done_now_and_then_is_reached(tmp_path):
    code = f"""{MODEL}
count = 0
for epoch in range(1000):
    while True:
        step()
        count += 1
        if count % 5000 == 0:
            torch.save(torch.ones(1).cuda(), "model.pt")
        if count % 90001 == 90000 and epoch > 5000:
            break
    for phase in ["train", "val"]:
        last = phase
assert last == "val"
print(torch.load("model.pt"), torch.ones(2).cuda())
"""
    write(tmp_path, code)
    before = snapshot(tmp_path)
    edits = MOVE, move("torch.ones(1).cuda()"), move("torch.ones(2).cuda()")
    result = find(tmp_path, code, *edits)
    (script,) = result.fixtures
    assert (script.status, script.kind, script.steps, script.cpu_steps) == ("passed", "script", 6, 6)
    assert verdicts(result) == ["verified"] * 3
    assert snapshot(tmp_path) == before
    again = verify_patch(plant(tmp_path, *edits), tmp_path, cuda="emulated", run=result.run)
    assert (result.run, again.fixtures, again.run) == (("short: main.py",), (script,), ())


def test_a_size_is_shrunk_for_what_it_does_and_not_for_its_name(tmp_path):
    code = f"""
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=50000)
parser.add_argument("--k", type=int, default=50000)
options = parser.parse_args()
{MODEL}
for _ in range(100):
    step(options.k)
"""
    (script,) = find(tmp_path, code).fixtures
    assert (script.status, script.stand_ins) == ("passed", ("--k = 4, in place of 50000",))


def test_a_slow_loop_whose_rounds_are_all_needed_is_not_cut(tmp_path):
    slow = "import resource\ndef work():\n    end = used() + 0.1\n    while used() < end: sum(range(9999))\n"
    used = "used = lambda: sum(resource.getrusage(0)[:2])\nparts = []\n"
    loop = "for part in range(17):\n    parts.append(work() if part < 8 else 0)\nassert len(parts) == 17\n"
    assert scripts(find(tmp_path, slow + used + loop + TRAINS)) == {"main.py": "passed"}


def test_a_wrong_rewrite_fails_also_if_it_stops_the_script_before_its_loop(tmp_path):
    wrong = Edit("nn.Linear(3, 1).cuda()", "nn.Linear(3, 1).to(devise)", on_device=True)
    result = find(tmp_path, TRAINS, wrong, steps=None)
    assert (scripts(result), verdicts(result), result.run) == ({"main.py": "failed"}, ["failed"], ())


@pytest.mark.parametrize(
    ("ending", "status", "evidence"),
    [
        ("{}['no such key']", "skipped", "it crashed at main.py:13: KeyError"),
        ("model(torch.ones(3))", "failed", "the emulated GPU run crashed at main.py:13"),
        ("torch.ones(3).cuda()", "failed", "the CPU run crashed at main.py:13"),
    ],
)
def test_it_fails_only_for_a_device_fault(tmp_path, ending, status, evidence):
    result = find(tmp_path, TRAINS + ending)
    assert (scripts(result), verdicts(result), result.run) == ({"main.py": status}, ["verified"], ())
    assert evidence in reason(result)
    assert "--run" not in " ".join(result.notes)


def test_models_are_built_for_what_is_unreached_or_if_no_script_runs(tmp_path):
    def layer(name, result):
        init = "def __init__(self):\n        super().__init__()\n        self.a = nn.Linear(4, 2)"
        return f"class {name}(nn.Module):\n    {init}\n    def forward(self, x):\n        return {result}\n"

    write(tmp_path, layer("Holds", "self.a(Variable(x))") + layer("Plain", "self.a(x)"), "net.py")
    inner = Edit("Variable(x)", "x", file="net.py")
    result = find(tmp_path, TRAINS, MOVE, inner)
    assert [(f.name, f.kind) for f in result.fixtures] == [("main.py", "script"), ("net.py::Holds", "model")]
    result = find(
        tmp_path,
        "import net\nraise KeyError\n" + TRAINS,
        MOVE,
        replace(inner, old="class Plain", new="class Plain"),
    )
    assert (scripts(result), result.passed) == ({"main.py": "skipped"}, True)


def versions(monkeypatch, file):
    """The times at which runs wrote this file. A replay keeps the time."""
    times, note = set(), ScratchCopy.note_what_was_made

    def after_a_run(copy):
        if (path := in_tree(copy.tree, file)).exists():
            times.add(path.stat().st_mtime_ns)
        note(copy)

    monkeypatch.setattr(ScratchCopy, "note_what_was_made", after_a_run)
    return times


def test_the_script_that_makes_the_data_runs_first_and_only_once(tmp_path, monkeypatch):
    root = tmp_path / "project"
    make = """
import numpy
if __name__ == "__main__":
    numpy.save("points.npy", numpy.ones((5, 3), "float32"))
"""
    write(root, make, "make.py")
    code = "import numpy\nassert numpy.load('points.npy').sum() == 15\n" + TRAINS
    write(root, code)
    patch = torchmod.plan_patch(root, select=["cuda-call"])
    result = verify_patch(patch, root, cuda="emulated")
    assert scripts(result) == {"make.py && main.py": "passed"}, reason(result)
    made = versions(monkeypatch, root / "points.npy")
    assert verify_patch(patch, root, cuda="emulated", run=result.run).passed
    assert len(made) == 1


def test_training_is_not_repeated_for_each_version_of_the_script_that_follows_it(tmp_path, monkeypatch):
    root = tmp_path / "project"
    saved = versions(monkeypatch, root / "model.pt")
    write(root, f"{TRAINS}torch.save(model.state_dict(), 'model.pt')\n")
    write(root, "weight = torch.load('model.pt', 'cpu')['weight']\nprint(weight.cuda() + 1)\n", "check.py")
    edits = MOVE, move("weight.cuda()", file="check.py"), Edit("+ 1", "+ 2", file="check.py")
    patch = plant(root, *edits)
    result = verify_patch(patch, root, cuda="emulated", run=["short: main.py && check.py"])
    assert verdicts(result) == ["verified", "verified", "failed"], reason(result)
    assert 0 < len(saved) <= 7


def test_data_of_a_guessed_dtype_confirms_no_cast(tmp_path):
    code = """
import numpy
model = nn.Linear(3, 1).cuda()
x = torch.from_numpy(numpy.load("x.npy"))
model(x.cuda()).sum().backward()
"""
    cast = Edit('numpy.load("x.npy")', 'numpy.load("x.npy").astype("float32")', unsafe=True)
    cast = replace(cast, may_change=torchmod.fixes.Change.DTYPE)
    result = find(tmp_path, code, MOVE, cast, move("x.cuda()"))
    assert verdicts(result) == ["verified", "not-run", "verified"], reason(result)


def test_a_found_script_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        result = find(tmp_path, f"import socket\nsocket.create_connection({server.getsockname()})\n{TRAINS}")
        assert scripts(result) == {"main.py": "skipped"}
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("answer", [None, False, True])
def test_with_no_guard_a_script_runs_only_if_the_user_agrees(tmp_path, monkeypatch, answer):
    monkeypatch.setattr(kernel, "closes_network", lambda: False)
    asked = []
    confirm = None if answer is None else lambda commands: asked.extend(commands) or answer
    result = find(tmp_path, TRAINS, confirm=confirm)
    assert (scripts(result), asked) == (
        {"main.py": "passed"} if answer else {},
        [] if answer is None else ["main.py"],
    )
    assert ("--run 'short: main.py'" in " ".join(result.notes)) == (not answer)


def test_the_budget_ends_a_script_that_cannot_be_cut(tmp_path):
    result = find(tmp_path, "import select\nselect.select([], [], [], 500)\n" + TRAINS, budget=2)
    assert (scripts(result), verdicts(result)) == ({"main.py": "skipped"}, ["not-run"])
    assert "--budget" in reason(result)


def test_the_setting_that_is_printed_runs_the_same_way(tmp_path, monkeypatch):
    from typer.testing import CliRunner

    from torchmod_cli.app import app

    write(tmp_path, TRAINS, "sub dir/träin.py")
    monkeypatch.chdir(tmp_path)
    out = CliRunner().invoke(app, ["verify", "--cuda", "emulated"]).stdout
    assert "It trains: 3 steps on the CPU and on the GPU." in out
    (setting,) = [line.strip() for line in out.splitlines() if line.strip().startswith("run = [")]
    (tmp_path / "torchmod.toml").write_text(setting, encoding="utf-8")
    document = json.loads(
        CliRunner().invoke(app, ["verify", "--cuda", "emulated", "--format", "json"]).stdout
    )
    assert [(f["status"], f["steps"]) for f in document["fixtures"]] == [("passed", 3)]


def test_a_follow_up_that_changes_the_order_of_batches_does_not_fail(tmp_path):
    """The loader gets its generator only once `args.cuda` has been tied to the machine."""
    code = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--cuda", default=True, type=bool)
args = parser.parse_args()
if torch.cuda.is_available():
    if args.cuda:
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
net = nn.Linear(3, 1)
if args.cuda:
    net = nn.DataParallel(net).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
for x in torch.utils.data.DataLoader(torch.rand(40, 3), 2, shuffle=True):
    net(x).sum().backward()
    optimizer.step()
"""
    write(tmp_path, code)
    result = verify_patch(torchmod.plan_patch([tmp_path], unsafe_fixes=True), tmp_path, cuda="emulated")
    assert scripts(result) == {"main.py": "passed"}
    (loader,) = (rewrite for rewrite in result.verdicts if rewrite.effect)
    assert "once the other fixes are made" in loader.finding.message
    assert result.verdicts[loader] == "repaired"


def test_a_crash_in_a_loaders_worker_is_told_at_its_own_line(tmp_path):
    code = f"""{TRAINS}
class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, index):
        return open(0.5)
next(iter(torch.utils.data.DataLoader(Data(), num_workers=1)))
"""
    result = find(tmp_path, code)
    line = (tmp_path / "main.py").read_text().splitlines().index("        return open(0.5)") + 1
    assert f"crashed at main.py:{line}: TypeError" in reason(result)


def test_a_removed_name_that_is_imported_and_never_called_is_replaced(tmp_path):
    write(tmp_path, f"from scipy.misc import imsave\ndef save(x):\n    imsave('a.png', x)\n{TRAINS}")
    result = verify_patch(torchmod.plan_patch([tmp_path], unsafe_fixes=True), tmp_path, cuda="emulated")
    assert scripts(result) == {"main.py": "passed"}
    replaced = [rewrite for rewrite in result.verdicts if rewrite.finding.rule == "removed-api"]
    assert [result.verdicts[rewrite] for rewrite in replaced] == ["not-run"] * 2
    assert set(replaced) <= set(result.approved.rewrites)
    assert any("no run called their new code" in note for note in result.notes)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its processes")
def test_a_script_that_fills_the_memory_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("torchmod.verify.execution.runs.short_run_memory", lambda: 2**30)
    result = find(tmp_path, "import select\nheld = b'x' * 2**30\nselect.select([], [], [], 60)\n" + TRAINS)
    assert (scripts(result), verdicts(result)) == ({"main.py": "skipped"}, ["not-run"])
    assert "it was stopped at 1.0 GB" in reason(result)
