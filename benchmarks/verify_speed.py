"""Times verification, as ratios.

    python benchmarks/verify_speed.py [--repeats N] [--only script|models|probes]

script  `torchmod verify --run` of a small CNN script, against one plain run of it. It may take 3 times as
        long by the wall clock. `--steps` lets every run reach the script's end. A very short variant, and
        one with ten times the training, are reported too.
models  `torchmod verify` on 20 small models, against a process that imports torch and takes one step. It may
        take 4 times as long by the wall clock. On a busy machine, read the CPU time.
probes  Lines that run many times, with a probe against without one, on each device. They may take 5 times
        as long, in CPU time.

Exits with 1 if one takes longer.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torchmod
from torchmod.verify.execution.commands import parse_command
from torchmod.verify.execution.lanes import Lane, Lanes
from torchmod.verify.execution.runs import Progress, Runner
from torchmod.verify.execution.scratch_copy import scratch_copy
from torchmod.verify.execution.server_client import borrowed_server

SCRIPT = """
import argparse

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.autograd import Variable
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--batches", type=int, default=25)
parser.add_argument("--epochs", type=int, default=2)
args = parser.parse_args()
use_cuda = torch.cuda.is_available()
torch.manual_seed(1)


def loader(batches):
    pictures, labels = torch.randn(64 * batches, 1, 28, 28), torch.LongTensor(64 * batches).random_(10)
    return DataLoader(TensorDataset(pictures, labels), batch_size=64, shuffle=True)


class Net(nn.Module):
    def __init__(self):
        super(Net, self).__init__()
        self.conv1 = nn.Conv2d(1, 32, 5)
        self.conv2 = nn.Conv2d(32, 64, 5)
        self.fc1 = nn.Linear(1024, 128)
        self.fc2 = nn.Linear(128, 10)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv1(x), 2))
        x = F.relu(F.max_pool2d(self.conv2(x), 2))
        x = F.dropout(F.relu(self.fc1(x.view(-1, 1024))), training=self.training)
        return F.log_softmax(self.fc2(x), dim=1)


train_loader, test_loader = loader(args.batches), loader(max(args.batches // 5, 1))
model = Net()
if use_cuda:
    model.cuda()
optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.5)

for epoch in range(args.epochs):
    model.train()
    for index, (data, target) in enumerate(train_loader):
        if use_cuda:
            data, target = data.cuda(), target.cuda()
        data, target = Variable(data), Variable(target)
        optimizer.zero_grad()
        loss = F.nll_loss(model(data), target)
        loss.backward()
        optimizer.step()
        if index % 10 == 0:
            print("epoch {} batch {} loss {:.4f}".format(epoch, index, loss.item()))
    model.eval()
    correct = 0
    for data, target in test_loader:
        if use_cuda:
            data, target = data.cuda(), target.cuda()
        data, target = Variable(data, volatile=True), Variable(target)
        correct += model(data).data.max(1)[1].eq(target.data).cpu().sum().item()
    print("accuracy {}/{}".format(correct, len(test_loader.dataset)))
torch.save(model.state_dict(), "model.pt")
"""
LENGTHS = {"very short": (2, 1), "small": (25, 2), "ten times longer": (25, 20)}
"""The batches and epochs of the script."""
MODELS = 20
ONE_STEP = """
import torch
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.rand(4, 4)).sum().backward()
optimizer.step()
"""
HEADER = "import torch\nfrom torch import nn\nfrom torch.autograd import Variable\n"
BODIES = (
    (
        "nn.Sequential(nn.Linear({n}, 16), nn.ReLU(), nn.Linear(16, classes))",
        "self.net(x + Variable(torch.randn(x.size()).cuda()))",
    ),
    (
        "nn.Sequential(nn.Conv2d(3, {n}, 3), nn.BatchNorm2d({n}), nn.ReLU(), nn.Conv2d({n}, classes, 3))",
        "self.net(x.cuda()).mean((2, 3))",
    ),
    (
        "nn.GRU({n}, classes, batch_first=True)",
        "self.net(x, Variable(torch.zeros(1, x.size(0), self.net.hidden_size)).cuda())[0]",
    ),
    (
        "nn.Sequential(nn.Embedding(50, {n}), nn.Dropout(0.1), nn.Linear({n}, classes))",
        "self.net(x) * torch.cuda.FloatTensor([0.5])",
    ),
)
MODEL = """

class Model{n}(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.net = {layers}

    def forward(self, x):
        return {result}
"""
HOT_LINES = {
    "a small tensor": "torch.LongTensor([i % 7, 1, 2])",
    "tensors of many shapes": "torch.ones(i % 100 + 1)",
    "a picture": "torch.full((3, 32, 32), i / 2)",
}
# A run gives `time` a fixed tick, but leaves `resource` alone. `Variable` is rewritten, so it gets a probe.
HOT_LOOPS = """
Variable({line})  # The first call of each operator takes longer.
start = getrusage(RUSAGE_SELF)
for i in range(5000):
    x = {line}
middle = getrusage(RUSAGE_SELF)
for i in range(5000):
    x = Variable({line})
print(sum(middle[:2]) - sum(start[:2]), sum(getrusage(RUSAGE_SELF)[:2]) - sum(middle[:2]))
"""


def write_models(folder: Path) -> None:
    for index in range(MODELS):
        n, (layers, result) = index + 5, BODIES[index % len(BODIES)]
        code = HEADER + MODEL.format(n=n, layers=layers.format(n=n), result=result)
        (folder / f"model{n}.py").write_text(code)


def timed(*args: str, cwd: str | None = None) -> tuple[list[float], str]:
    """The wall time and the CPU time of a process and all that it starts, and its output."""
    before = os.times()
    output = subprocess.run(
        [sys.executable, *args], capture_output=True, text=True, check=True, cwd=cwd
    ).stdout
    _, _, user, system, wall = (now - then for now, then in zip(os.times(), before, strict=True))
    return [wall, user + system], output


def probes_are_fast(repeats: int) -> bool:
    loops = "".join(HOT_LOOPS.format(line=line) for line in HOT_LINES.values())
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "hot.py").write_text(f"from resource import RUSAGE_SELF, getrusage\n{HEADER}{loops}")
        patch, fixture = torchmod.plan_patch([root]), parse_command("hot.py", root, sys.executable)
        plain = [float(line.split()[0]) for line in timed(str(root / "hot.py"))[1].splitlines()]
        with borrowed_server() as server, scratch_copy(root) as copy:
            runner = Runner(Lanes(Lane(server, copy)), patch.rewrites, None, 600, Progress())
            for device in ("cpu", "emulated"):
                runs = [runner.run(fixture, patch, device, patch, attempt=n + 1) for n in range(repeats)]
                assert all(run.reached == set(patch.rewrites) for run in runs)
                for index, name in enumerate(HOT_LINES):
                    texts = [run.trace.channels["main", "printed"][index][1].leaves[0].text for run in runs]
                    bare, probed = (min(float(text.split()[side]) for text in texts) for side in (0, 1))
                    worst = max(worst, probed / bare)
                    print(
                        f"{name}, {device}: {probed / bare:.1f} times as long with a probe; "
                        f"{probed / plain[index]:.0f} times as long as in plain Python"
                    )
    return worst <= 5


def times_as_long(folder: str, plain: list[str], options: list[str], fixtures: int, repeats: int) -> float:
    """The median wall time of `verify` over that of the plain command. The two take turns."""
    verify = ["-m", "torchmod_cli", "verify", folder, *options, "--cuda=emulated", "--format=json"]
    ratios = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as elsewhere:  # What it saves stays out of the project.
            theirs = timed(*plain, cwd=elsewhere)[0]
        ours, output = timed(*verify)
        report = json.loads(output)
        assert [fixture["status"] for fixture in report["fixtures"]] == ["passed"] * fixtures
        assert {rewrite["verdict"] for rewrite in report["rewrites"]} == {"verified"}
        ratios.append([a / b for a, b in zip(ours, theirs, strict=True)])
        print(
            "  plain {:.1f} s ({:.1f} s of CPU), verify {:.1f} s ({:.1f} s)".format(*theirs, *ours),
            flush=True,
        )
    wall, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"  median: {wall:.2f} times by the wall clock, {cpu:.2f} times in CPU time")
    return float(wall)


def script_is_fast(repeats: int) -> bool:
    ratios = {}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(SCRIPT)
        for name, (batches, epochs) in LENGTHS.items():
            arguments, steps = [f"--batches={batches}", f"--epochs={epochs}"], batches * epochs
            print(f"{name} script, {steps} steps:")
            options = [f"--run=train.py {' '.join(arguments)}", f"--steps={steps}"]
            turns = 1 if name == "ten times longer" else repeats
            ratios[name] = times_as_long(folder, [str(script), *arguments], options, 1, turns)
    return ratios["small"] <= 3


def models_are_fast(repeats: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        print(f"{MODELS} models:")
        return times_as_long(folder, ["-c", ONE_STEP], ["--no-scripts"], MODELS, repeats) <= 4


def main() -> int:
    parts = {"script": script_is_fast, "models": models_are_fast, "probes": probes_are_fast}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    results = [part(options.repeats) for name, part in parts.items() if options.only in (None, name)]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
