"""How torchmod's time grows with its input: made-up projects of one shape each, then ten times as large.

    python benchmarks/scaling.py [SHAPE...]

Times are those of the library's functions, so the start of the process does not flatter the ratios.
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median

from measuring import verdict

from torchmod import check_paths, plan_patch

HEADER = "import torch\nimport torch.nn as nn\nfrom torch.autograd import Variable\n"
MODEL = """
class Net{i}(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(4, 4) for _ in range(2)]

    def forward(self, x):
        x = x + Variable(torch.zeros(x.size(0), 4))
        for layer in self.layers:
            x = layer(x)
        return x


def train{i}(data):
    model = Net{i}().cuda()
    loss = model(Variable(data.cuda())).sum()
    loss.backward()
    return loss.data[0]
"""
Files = dict[str, str]


def repeated(template: str, count: int) -> str:
    return "".join(template.format(i=i, after=i + 1) for i in range(count))


def files(n: int) -> Files:
    return {f"m{i}.py": HEADER + MODEL.format(i=i) for i in range(n)}


def files_with_one_helper(n: int) -> Files:
    user = "from util import put\n\ndef run(x):\n    return put(x) + put(torch.ones(2)) + torch.zeros(2)\n"
    helper = {"util.py": HEADER + "def put(x):\n    return Variable(x).cuda()\n"}
    return helper | {name: text + user for name, text in files(n).items()}


def import_cycle(n: int) -> Files:
    link = "import m{after}\n\ndef run{i}(x):\n    return m{after}.train{after}(x)\n"
    return {f"m{i}.py": HEADER + (MODEL + link).format(i=i, after=(i + 1) % n) for i in range(n)}


def star_import_cycle(n: int) -> Files:
    return {f"m{i}.py": f"from m{(i + 1) % n} import *\n" + HEADER + MODEL.format(i=i) for i in range(n)}


def classes_in_one_file(n: int) -> Files:
    return {"main.py": HEADER + repeated(MODEL, n)}


def findings_in_one_script(n: int) -> Files:
    return {"main.py": HEADER + repeated("x{i} = Variable(torch.zeros(3)).cuda()\n", 5 * n)}


def findings_in_one_function(n: int) -> Files:
    body = repeated("    x = x + Variable(torch.zeros(3))\n    y{i} = torch.cuda.FloatTensor(3)\n", 3 * n)
    return {"main.py": f"{HEADER}def run(x):\n    x = x.cuda()\n{body}    return x\n"}


def branches_in_one_script(n: int) -> Files:
    guarded = repeated("x{i} = torch.zeros(3)\nif cuda:\n    x{i} = x{i}.cuda()\n", 3 * n)
    return {"main.py": f"{HEADER}cuda = torch.cuda.is_available()\n{guarded}"}


def call_chain(n: int) -> Files:
    chain = repeated("def f{i}(x):\n    return f{after}(x + torch.ones(3))\n", 3 * n)
    return {"main.py": f"{HEADER}{chain}def f{3 * n}(x):\n    return x\nf0(torch.zeros(3).cuda())\n"}


def call_chain_that_moves(n: int) -> Files:
    chain = repeated("def f{i}(x):\n    return f{after}(Variable(x).cuda())\n", 3 * n)
    return {"main.py": f"{HEADER}{chain}def f{3 * n}(x):\n    return x\nf0(torch.zeros(3))\n"}


def call_chain_that_forks(n: int) -> Files:
    link = "def f{i}(x):\n    torch.cuda.synchronize()\n    return f{after}(x.to('cuda')) + f{after}(x)\n"
    return {"main.py": f"{HEADER}{repeated(link, 2 * n)}def f{2 * n}(x):\n    return x\nf0(torch.zeros(3))\n"}


SHAPES = [
    *(files, files_with_one_helper, import_cycle, star_import_cycle, classes_in_one_file),
    *(findings_in_one_script, findings_in_one_function, branches_in_one_script),
    *(call_chain, call_chain_that_moves, call_chain_that_forks),
]
SIZE = 50


def seconds(work: Callable, folder: Path) -> float:
    gc.collect()
    started = time.process_time()
    result = work(folder)
    spent = time.process_time() - started
    if result.errors or not result.findings:
        sys.exit(f"nothing was measured: {result.errors[:1]}")
    return spent


def growth(work: Callable, small: Path, large: Path, rounds: int) -> float:
    """Each large run stands between small ones that take as long together, so a slow spell hits both."""
    seconds(work, small)
    ratios = []
    for _ in range(rounds):
        times = [seconds(work, folder) for folder in [small] * 5 + [large] + [small] * 5]
        ratios.append(times.pop(5) / mean(times))
    return median(ratios)


def main() -> None:
    gc.disable()  # As in the command.
    for shape in (shape for shape in SHAPES if shape.__name__ in sys.argv[1:] or not sys.argv[1:]):
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            for folder, size in ((small, SIZE), (large, 10 * SIZE)):
                for name, text in shape(size).items():
                    Path(folder, name).write_text(text)
            for name, work, rounds in (("check", check_paths, 3), ("apply", plan_patch, 1)):
                ratio = growth(work, Path(small), Path(large), rounds)
                verdict(f"{name}, {shape.__name__.replace('_', ' ')}", ratio, most=12)


if __name__ == "__main__":
    main()
