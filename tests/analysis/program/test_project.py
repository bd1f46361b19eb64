"""Facts cross files, and odd programs are survived."""

import pytest

import torchmod


def test_only_the_given_file_is_edited(workspace):
    helper = "import torch\ndef zeros():\n    return torch.zeros(2)\n"
    workspace.write(
        helper=helper, main="import torch\nimport helper\nx = torch.ones(2).cuda() + helper.zeros()\n"
    )
    workspace.apply(workspace.root / "main.py")
    assert workspace.read("helper") == helper
    assert "helper.zeros().to(device)" in workspace.read()


def test_a_base_class_is_followed_through_a_package(workspace):
    workspace.write(
        pkg____init__="from .base import Base\n",
        pkg__base="import torch.nn\nclass Base(torch.nn.Module):\n    pass\n",
        pkg__net="from torch import nn\nfrom . import Base\nclass Net(Base):\n    def grow(self):\n"
        "        self.layers = [nn.Linear(1, 1), nn.ReLU()]\n",
    )
    workspace.apply()
    assert "nn.ModuleList([" in workspace.read("pkg/net")


def test_names_are_resolved_and_not_matched(workspace):
    code = "import torch.nn.functional as nn\nimport other as torch\nx = torch.cuda.FloatTensor(2)\n"
    assert workspace.whole(code) == code


def test_an_import_that_another_file_relies_on_stays(workspace):
    workspace.write(
        common="import torch\nfrom torch.autograd import Variable\nx = Variable(torch.ones(1))\n",
        main="from common import *\ny = Variable(x, volatile=True)\n",
    )
    workspace.apply(workspace.root / "common.py")
    assert (
        workspace.read("common") == "import torch\nfrom torch.autograd import Variable\nx = torch.ones(1)\n"
    )


def test_separate_programs_do_not_affect_each_other(workspace):
    workspace.write(
        other="import torch\ntorch.nn.Linear(1, 1).double()\n",
        main="import numpy, torch\ntorch.nn.Linear(1, 1)(torch.from_numpy(numpy.ones(1)))\n",
    )
    assert [each.finding.rule for each in workspace.apply().rewrites] == ["float64-input"]


@pytest.mark.parametrize(
    "code",
    [
        "import main\nfrom main import *",
        "class A(A):\n    pass\nA().f()",
        "class A(B):\n    def f(self):\n        if super().g(1):\n            return super().g().h()",
        "def f(x):\n    return f((x, x))\nf(1)",
        "a = []\na.append(a)\nfor b in a:\n    b(b)",
        "t = torch.ones(1)\nwhile t:\n    t = t.unsqueeze(0)",
        "m = torch\nwhile m:\n    m = m.parent",
        "s = torch.nn.Sequential()\ns.append(s)\ns(1)",
        "match a:\n    case [b, *c]:\n        pass",
        "async def f():\n    async with a as b:\n        return [c async for c in await b]",
        "".join(f"{' ' * depth}for a{depth} in b:\n" for depth in range(18)) + " " * 18 + "b = [b]",
        "".join(f"def f{n}(x):\n    return f{n + 1}(x)\n" for n in range(400)) + "f0(1)",
    ],
    ids=lambda code: code[:20],
)
def test_the_analysis_ends(workspace, code):
    workspace.write(main=f"import torch\n{code}\ny = z.cuda()\n")
    report = torchmod.check_paths(workspace.root)
    assert report.errors == ()
    assert [each.rule for each in report.findings] == ["cuda-call"]
