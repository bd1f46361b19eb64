import pytest
from migrating import module

IF_AVAILABLE = 'if torch.cuda.is_available() else "cpu"'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = load().cuda()", "x = load().to(device)"),
        ("x = y.cuda(async=True)", "x = y.to(device, non_blocking=True)"),
        ("x = y.cuda(non_blocking=fast)", "x = y.to(device, non_blocking=fast)"),
        ("x = y.cuda(None, True)", "x = y.to(device, non_blocking=True)"),
        ("x.copy_(y, async=True)", "x.copy_(y, non_blocking=True)"),
        ("x = y.cuda(0)", "x = y.to(device)"),
        ("x = y.cuda(z.get_device())", "x = y.to(z.device)"),
        ("x = y.cuda(int(text))", f"x = y.to(int(text) {IF_AVAILABLE})"),
        (
            "def f(x, i):\n    if i >= 0:\n        return x.cuda(i)",
            f"def f(x, i):\n    if i >= 0:\n        return x.to(i {IF_AVAILABLE})",
        ),
        ("x = y.cuda() if torch.cuda.is_available() else y", "x = y.to(device)"),
        ("if torch.cuda.is_available():\n    x = y.cuda()\nelse:\n    x = y", "x = y.to(device)"),
        ("if torch.cuda.is_available(): net.cuda()", "net.to(device)"),
        (
            "if torch.cuda.is_available():\n    net.cuda()\n    print(1)",
            "if torch.cuda.is_available():\n    net.to(device)\n    print(1)",
        ),
        (
            "if a:\n    pass\nelif torch.cuda.is_available():\n    net.cuda()",
            "if a:\n    pass\nelif torch.cuda.is_available():\n    net.to(device)",
        ),
        (
            "def f(x, on):\n    if on:\n        x = x.cuda()\nf(y, True)",
            "def f(x, on):\n    if on:\n        x = x.to(device)\nf(y, True)",
        ),
        ("print(f'{y.cuda()}')", "print(f'{y.to(device)}')"),
    ],
)
def test_rewrites(workspace, before, after):
    assert workspace.fix(before + '\n"", ""').removesuffix('\n"", ""') == after


def test_a_gpu_index_is_kept(workspace):
    assert workspace.fix(
        "x = y.cuda(1)"
    ) == f'device = torch.device("cuda:1" {IF_AVAILABLE})\nx = y.to(device)'.replace("\n", "\n\n")


def test_an_index_that_may_be_none_goes_through_torch_device(workspace):
    code = "def f(x, i):\n    return x.cuda(i)"
    assert workspace.findings(code) == [("cuda-call", "unsafe")]
    assert f'x.to(torch.device("cuda", i) {IF_AVAILABLE})' in workspace.fix(code, unsafe_fixes=True)


def test_a_value_goes_to_the_input_that_it_meets(workspace):
    code = module(forward="return x + torch.randn(x.size(0)).cuda()")
    assert "return x + torch.randn(x.size(0)).to(x.device)" in workspace.fix(code)


def test_the_input_goes_to_the_layer_that_it_meets(workspace):
    code = module("self.fc = nn.Linear(2, 2)", "return self.fc(torch.ones(2).cuda())")
    assert "torch.ones(2).to(self.fc.weight.device)" in workspace.fix(code)


def test_layers_say_nothing_before_the_module_is_moved(workspace):
    code = module(
        "self.fc = nn.Linear(2, 2)\nself.h = self.fresh()",
        extra="def fresh(self):\n    return torch.ones(2).cuda() + self.fc.bias",
    )
    assert "torch.ones(2).to(device)" in workspace.fix(code)


@pytest.mark.parametrize(
    ("rest", "copies"),
    [
        ("y.mul_(2)\nprint(x)", True),
        ("y[0] = 2\nprint(x)", True),
        ("y += 1\nprint(x)", True),
        ("x.zero_()\nprint(y)", True),
        ("y.requires_grad_()\nprint(x)", True),
        ("F.relu(y, inplace=True)\nprint(x)", True),
        ("nn.ReLU(True)(y)\nprint(x)", True),
        ("nn.Linear(2, 2).bias.data = y\nprint(x)", True),
        ("y.mul_(2)", False),
        ("print(x, y * 2)", False),
    ],
)
def test_a_copy_is_kept_where_it_matters(workspace, rest, copies):
    assert ("copy=True" in workspace.fix(f"x = torch.ones(2)\ny = x.cuda()\n{rest}")) == copies


def test_a_tensor_that_may_be_on_the_gpu_already_is_not_copied(workspace):
    assert "copy" not in workspace.fix("def f(x):\n    y = x.cuda()\n    y.mul_(2)\n    return x")


OWN = "class Batch:\n    def cuda(self):\n        return self\n"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (OWN + "Batch().cuda()", []),
        (OWN + "Batch()\nload().cuda()", [("cuda-call", "safe")]),
        (OWN + "keep(Batch())\nload().cuda()", [("cuda-call", "unsafe")]),
        (OWN + "Batch()\ndef move(thing):\n    thing.cuda()", [("cuda-call", "unsafe")]),
        (module(extra="def cuda(self):\n    return self") + "Net().cuda()", [("cuda-call", None)]),
        ("torch.load(path, map_location=lambda storage, _: storage.cuda(0))", [("cuda-call", None)]),
        ("def f(x, *a):\n    return x.cuda(*a)", [("cuda-call", None)]),
        (module("w = nn.Parameter(torch.ones(1))\nself.w = w.cuda()"), [("cuda-call", "unsafe")]),
        ("try:\n    net.cuda()\nexcept Exception:\n    gpu = False", [("cuda-call", None)]),
        ("try:\n    net.cuda()\nexcept KeyboardInterrupt:\n    pass", [("cuda-call", "safe")]),
        ("from zoo import pretrained\npretrained.cuda()", [("cuda-call", "safe")]),
        ("torch.Tensor.cuda(x)", [("cuda-call", None)]),
        ("send(x, async=True)", [("cuda-call", None)]),
        ("import numba\nnumba.cuda()", []),
    ],
)
def test_receivers_that_may_have_no_to(workspace, code, found):
    assert workspace.findings(code) == found


@pytest.mark.parametrize(
    "code",
    [
        "def put(t):\n    return t.cuda()\nx = torch.ones(2)\nfor i in a:\n    x[i] = 0\n    keep(put(x))",
        "data = load()\ny = data[:2].cuda()\ny.div_(2)",
        "a = np.ones(2)\ny = torch.from_numpy(a).cuda()\na[0] = 7",
    ],
)
def test_a_copy_is_kept_across_helpers_and_arrays(workspace, code):
    assert ".to(device, copy=True)" in workspace.fix(code)


def test_a_move_under_is_cuda_follows_that_tensor(workspace):
    code = module(forward="h = torch.zeros(2)\nif x.is_cuda:\n    h = h.cuda()\nreturn x + h")
    assert "h = torch.zeros(2)\n        if x.is_cuda:\n            h = h.to(x.device)" in workspace.fix(code)
