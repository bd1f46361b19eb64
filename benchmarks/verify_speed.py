"""Times `torchmod verify` on 20 small models, against a process that imports torch and takes one step.

    python benchmarks/verify_speed.py [--repeats N]

Exits with 1 if it takes more than 4 times as long by the wall clock. On a busy machine, read the CPU time.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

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


def write_models(folder: Path) -> None:
    for index in range(MODELS):
        n, (layers, result) = index + 5, BODIES[index % len(BODIES)]
        code = HEADER + MODEL.format(n=n, layers=layers.format(n=n), result=result)
        (folder / f"model{n}.py").write_text(code)


def timed(*args: str) -> tuple[list[float], str]:
    """The wall time and the CPU time of a process and all that it starts, and its output."""
    before = os.times()
    output = subprocess.run([sys.executable, *args], capture_output=True, text=True, check=True).stdout
    _, _, user, system, wall = (now - then for now, then in zip(os.times(), before, strict=True))
    return [wall, user + system], output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        for _ in range(parser.parse_args().repeats):
            plain = timed("-c", ONE_STEP)[0]
            ours, output = timed(
                "-m", "torchmod_cli", "verify", folder, "--cuda", "emulated", "--format", "json"
            )
            report = json.loads(output)
            assert [fixture["status"] for fixture in report["fixtures"]] == ["passed"] * MODELS
            assert {rewrite["verdict"] for rewrite in report["rewrites"]} == {"verified"}
            ratios.append([a / b for a, b in zip(ours, plain, strict=True)])
            print(
                "one step {:.1f} s ({:.1f} s of CPU), verify {:.1f} s ({:.1f} s)".format(*plain, *ours),
                flush=True,
            )
    wall, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"median: {wall:.2f} times by the wall clock, {cpu:.2f} times in CPU time")
    return wall > 4


if __name__ == "__main__":
    sys.exit(main())
