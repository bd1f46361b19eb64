import pytest
from migrating import module

import torchmod

NET = "net = nn.Linear(2, 2).cuda()\n"


@pytest.mark.parametrize(
    ("forward", "after"),
    [
        ("return x + torch.zeros(2)", "x + torch.zeros(2, device=x.device)"),
        ("return x * torch.from_numpy(np.ones(2))", "torch.from_numpy(np.ones(2)).to(x.device)"),
        ("return torch.eye(3)[x.argmax(1).unsqueeze(0)]", "torch.eye(3, device=x.device)["),
        (
            "t = torch.zeros(2, 3)\nreturn t.scatter_(1, x.view(-1, 1).long(), 1)",
            "t = torch.zeros(2, 3, device=x.device)",
        ),
        ("t = torch.ones(2)\nprint(t.numpy())\nreturn x + t", "return x + t.to(x.device)"),
        ("t = torch.ones(2)\nplot(t)\nreturn x + (t - 1)", "return x + (t - 1).to(x.device)"),
        ("t = torch.zeros(2)\nfor _ in range(2):\n    t = t + self.fc(x)", "torch.zeros(2, device="),
        ("a, b = x\nreturn self.fc(a) + torch.ones(2)", "torch.ones(2, device=a.device)"),
        (
            "if x is None:\n    x = torch.ones(2)\nreturn self.fc(x)",
            "torch.ones(2, device=self.fc.weight.device)",
        ),
        ("y = self.fc(x)\nx = x.cpu()\nreturn y + torch.ones(2)", "torch.ones(2, device=y.device)"),
    ],
)
def test_in_a_module(workspace, forward, after):
    assert after in workspace.fix(module("self.fc = nn.Linear(2, 2)", forward))


@pytest.mark.parametrize(
    ("code", "after"),
    [
        ("net(torch.tensor(observe()))", "net(torch.tensor(observe(), device=device))"),
        ("a = np.ones(2, np.float32)\nt = torch.from_numpy(a)\na[0] = 2\nnet(t)", "net(t.to(device))"),
        ("F.mse_loss(nn.DataParallel(net)(a), torch.ones(2))", "torch.ones(2, device=device)"),
        ("torch.distributions.Normal(net(a), torch.ones(2))", "torch.ones(2, device=device)"),
        ("for m in net.modules():\n    m.weight.data = torch.eye(2)", "torch.eye(2, device=device)"),
        (
            "for i in a:\n    h = torch.ones(2) if i else h.data\n    h = net(h)",
            "torch.ones(2, device=device)",
        ),
        (
            "import collections, random\nStep = collections.namedtuple('Step', 's')\n"
            "memory = [Step(torch.ones(1, 2))]\nnet(torch.cat(Step(*zip(*random.sample(memory, 1))).s))",
            "torch.ones(1, 2, device=device)",
        ),
        ("net(torch.ones(2))", "net(torch.ones(2, device=device))"),
        ("for x, _ in DataLoader(data):\n    net(x)", "net(x.to(device))"),
        (
            "def run(m, x):\n    return m(x)\nrun(net, torch.ones(2))",
            "run(net, torch.ones(2, device=device))",
        ),
        (
            "loss = nn.CrossEntropyLoss(weight=torch.ones(2))\nloss(net(a), b)",
            "nn.CrossEntropyLoss(weight=torch.ones(2, device=device))",
        ),
    ],
)
def test_in_a_script(workspace, code, after):
    assert after in workspace.fix(NET + code)


@pytest.mark.parametrize(
    "code",
    [
        module(forward="return x * torch.tensor(2.0)"),
        module(forward="return x.view(-1)[torch.arange(2)]"),
        module(forward="out = torch.zeros(2)\nout[0] = x.sum()\nreturn out"),
        module(forward="return x.view(-1).cpu() + torch.ones(2)"),
        module("self.fc = nn.Linear(2, 2)\nself.fc.weight.data = torch.eye(2)"),
        module("self.register_buffer('t', torch.ones(2))", "return x + self.t"),
        "net = nn.Linear(2, 2)\nnet(torch.ones(2))",
        "class Cutout:\n    def __call__(self, image):\n        return image.t() * torch.ones(2)",
        "def like(x):\n    t = torch.ones(2)\n    if x.is_cuda:\n        t = t.to(d)\n    return t + x\n"
        "like(torch.ones(2))",
        "net = nn.Linear(2, 2)\nnet(torch.ones(2))\nnet.to(d)",
        "net = nn.Linear(2, 2).to(d)\nnet.cpu()\nnet(torch.ones(2))",
        "def back(m):\n    m.cpu()\nnet = nn.Linear(2, 2).to(d)\nback(net)\nnet(torch.ones(2))",
        "net = nn.DataParallel(nn.Linear(2, 2)).to(d)\nnet(torch.ones(2, 2))",
        "net, x = nn.Linear(2, 2), torch.ones(2)\nif on:\n    net.to(d)\n    x = x.to(d)\nnet(x)",
        "net, x = nn.Linear(2, 2), torch.ones(2)\nif on:\n    net.to(d)\n"
        "if on:\n    net(x.to(d))\nelse:\n    net(x)",
        "loss = nn.CrossEntropyLoss(torch.ones(2)).to(d)\nloss(torch.ones(1, 2).to(d), y)",
        "def add(x):\n    return x + torch.ones(2)\nadd(torch.zeros(2))",
    ],
)
def test_host_tensors_that_are_right_stay(workspace, code):
    assert workspace.findings(code) == []


def test_a_helper_serves_host_and_device_callers(workspace, run_main):
    code = """
        def shift(x):
            return x + torch.ones(2)
        print(shift(torch.ones(2).cuda()).is_cuda == torch.cuda.is_available())
        print((shift(torch.ones(2)) * torch.ones(2)).numpy())
    """
    assert "x + torch.ones(2, device=x.device)" in workspace.fix(code)
    assert run_main(workspace.root, "emulated") == "True\n[2. 2.]\n"


def test_lengths_that_the_callee_needs_on_the_host_are_moved_inside_it(workspace, run_main):
    forward = "nn.utils.rnn.pack_padded_sequence(x, n)\nreturn x.sum(0).sum(1) / n"
    code = (
        module(forward=forward, parameters="x, n")
        + "print(Net()(torch.ones(2, 2, 1).cuda(), torch.tensor([2, 1])).tolist())"
    )
    assert "/ n.to(x.device)" in workspace.fix(code)
    assert run_main(workspace.root, "emulated") == "[1.0, 2.0]\n"


def test_neighbours_move_as_one_group(workspace):
    workspace.write(
        main="import torch\ndef f(x):\n    a, b = torch.ones(2), torch.FloatTensor([1, 2])\n"
        "    return (a + b) * x.view(-1).t()\n"
    )
    patch = workspace.apply()
    assert [each.finding.rule for each in patch.rewrites] == ["stray-tensor", "typed-constructor"]
    assert len({each.group for each in patch.rewrites}) == 1


def test_a_tensor_that_cannot_be_moved_is_reported(workspace):
    code = "total = torch.zeros(2)\ntotal += torch.ones(2).to(d)\ntotal.numpy()"
    assert workspace.findings(code) == [("stray-tensor", None)]


def test_a_draw_from_plain_numbers_is_on_the_host(workspace):
    helper = "def cut(share):\n    return torch.randint(0, 9, (1,)) - torch.sqrt(share)\n"
    code = helper + module(forward="return x * cut(torch.distributions.Beta(1.0, 1.0).sample()).item()")
    assert workspace.findings(code) == []


def test_a_host_scalar_is_no_guide_to_the_device(workspace, run_main):
    code = """
        def clip(box, width):
            return torch.cat((box + torch.ones(1), width.unsqueeze(0)))
        print(clip(torch.ones(1).cuda(), torch.scalar_tensor(3)).tolist())
    """
    assert workspace.prints(run_main, code) == "[2.0, 3.0]\n"


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        ("h0 = torch.ones(3)\nreturn x + h0", "`h0` is on the CPU, but `x` (line 9) may be on the GPU"),
        (
            "return self.fc(torch.ones(3))",
            "this tensor is on the CPU, but `self.fc` (line 8) may be on the GPU",
        ),
        (
            "return x.relu() + torch.ones(3)",
            "this tensor is on the CPU, but what it is used with (line 8) may be on the GPU",
        ),
    ],
)
def test_the_message_names_both_tensors(workspace, forward, message):
    workspace.write(
        main="import torch\nimport torch.nn as nn\n" + module("self.fc = nn.Linear(3, 3)", forward)
    )
    assert [finding.message for finding in torchmod.check_paths(workspace.root).findings] == [message]


def optional(signature, test, call):
    return (
        f"def f(x, {signature}):\n    if {test}:\n        x = x.to(d)\n    return x + torch.ones(2)\n{call}"
    )


@pytest.mark.parametrize(
    ("signature", "test", "passed"),
    [
        ("gpu=False", "gpu", ""),
        ("gpu=True", "gpu and torch.cuda.is_available()", ", False"),
        ("gpu=-1", "gpu >= 0", ""),
        ("gpu=None", "gpu is not None", ""),
    ],
)
def test_a_move_that_no_caller_asks_for_puts_nothing_on_the_gpu(workspace, signature, test, passed):
    assert workspace.findings(optional(signature, test, f"f(torch.ones(2){passed}).numpy()")) == []


@pytest.mark.parametrize("test", ["gpu", "settings.gpu"])
def test_the_neighbour_of_an_optional_move_follows_the_tensor(workspace, test):
    code = "d = torch.device(name)\n" + optional("gpu", test, "f(torch.zeros(2), True)")
    workspace.changes(code, "ones(2)", "ones(2, device=x.device)")


def test_an_optional_argument_may_still_be_left_out(workspace):
    forward = "w = weights()\nplot(w)\nreturn F.nll_loss(x, x.argmax(1), weight=w)"
    code = "def weights():\n    return torch.ones(2) if skewed else None\n" + module(forward=forward)
    workspace.changes(code, "weight=w", "weight=w.to(x.device) if w is not None else None")


def test_a_default_that_is_a_number_gets_no_to(workspace):
    forward = "plot(scale)\nreturn x * scale"
    code = module(forward=forward, parameters="x, scale=1.0") + "Net()(torch.ones(2).to(d), torch.ones(2))"
    assert "scale.to(" not in workspace.fix(code)


@pytest.mark.parametrize(
    "code",
    [
        "x = torch.ones(2).to(d)\nfor _, y in DataLoader(data):\n    print(1 if x[0] == y[0] else 0)",
        "def flip(x):\n    return x.index_select(0, torch.arange(2))\nx = load()\nx = flip(x)\nx = x.to(d)",
        "x = torch.ones(2).to(d)\n_, y = [[torch.ones(2)], x]\ntorch.cat((x, y))",
        "x, n = torch.ones(2, 1, 2).to(d), torch.tensor([2])\nF.ctc_loss(x, torch.ones(1, 1), n, n)",
        "scores, n = torch.ones(2, 1, 2).to(d), torch.tensor([2])\n"
        "nn.CTCLoss().to(d)(scores, torch.ones(1, 1), n, n)",
    ],
)
def test_what_may_be_on_the_cpu_beside_the_gpu_stays(workspace, code):
    assert workspace.findings(code) == []


@pytest.mark.parametrize(("otherwise", "fix"), [("x", "unsafe"), ("padded(x)", "safe")])
def test_code_for_export_only_is_not_changed_unasked(workspace, otherwise, fix):
    code = (
        "@torch.jit.script_if_tracing\ndef padded(x):\n    return torch.cat([x, torch.zeros(1)])\n"
        "class Net(nn.Module):\n    def forward(self, x):\n"
        f"        return padded(x) if torch.jit.is_tracing() else {otherwise}"
    )
    assert workspace.found("stray-tensor", code) == [fix]


def test_unrelated_callers_of_one_helper_do_not_meet(workspace):
    code = """
        def grid(*axes):
            return torch.meshgrid(*axes)
        def look_up(knots, queries):
            return [torch.bucketize(query, knot) for knot, query in zip(knots, queries)]
        class Table:
            def __init__(self, knots):
                self.knots = knots
            def __call__(self, queries):
                return look_up(self.knots, queries)
        def resize():
            return Table([torch.ones(2)])(grid(torch.ones(2), torch.ones(2)))
        def positions(device):
            return grid([torch.arange(2, device=device)])
    """
    assert workspace.findings(code) == []


@pytest.mark.parametrize("function", ["pow", "mul", "remainder", "special.xlogy"])
def test_a_first_operand_that_may_be_a_number_has_no_device(workspace, function):
    assert workspace.findings(f"def grow(rate):\n    return torch.{function}(rate, torch.ones(3))") == []


def test_a_first_operand_beside_a_number_is_a_tensor(workspace):
    code = "def grow(x):\n    return torch.pow(x, 2) + torch.ones(3)"
    workspace.changes(code, "ones(3)", "ones(3, device=x.device)")


def test_tensors_in_more_lists_than_a_cell_holds_are_analysed(workspace):
    assert workspace.findings("kept = []\n" + "kept.append([torch.ones(1)])\n" * 20) == []


def test_a_move_further_down_a_loop_does_not_count_for_its_first_round(workspace):
    code = """
        def train(mode):
            for x in torch.ones(4, 2):
                if mode == "noisy":
                    noise = torch.randn(2)
                if mode == "clean":
                    noise = torch.zeros(2)
                y = x + noise
                noise = noise.cuda()
    """
    assert "stray-tensor" not in str(workspace.findings(code))
    code = "h = torch.zeros(2)\nfor x in torch.ones(4, 2).cuda():\n    print(x + h)\n    h = h.cuda()\n"
    assert "stray-tensor" in str(workspace.findings(code))
