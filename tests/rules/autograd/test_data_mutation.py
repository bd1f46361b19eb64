import pytest

NET = "net = nn.Linear(2, 2)\n"
X = "x = torch.ones(2)\n"
OUT = NET + "x = net(torch.ones(2)).tanh()\n"


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        (X + "x.data.resize_(3, 2).fill_(1)", "x.data", "x"),
        (X + "x.data.resize_as_(torch.ones(4)).copy_(torch.ones(4))", "x.data", "x"),
        (X + "def f(t):\n    t.data.unsqueeze_(dim=0)\nf(x)", "t.data", "t.data = t.data"),
        (OUT + "x.data.unsqueeze_(0)", "x.data.unsqueeze_", "x = x.unsqueeze"),
        (NET + "w = nn.Parameter(torch.ones(2))\nw.data.resize_(3)", "w.data.", "w.data = w.data."),
        (NET + "net.weight.data.t_()", "net.weight.data.", "net.weight.data = net.weight.data."),
    ],
)
def test_the_change_takes_effect(workspace, code, old, new):
    workspace.changes(code, old, new)


def test_gradients_pass_through_reshaped_results(workspace, run_main):
    code = OUT + (
        "state = (x * 2, x.tanh())\nstate[1].data.unsqueeze_(1)\n"
        "x.data = torch.cat([x.data, torch.zeros(3)])\n"
        "(x.sum() + state[1].sum()).backward()\nprint(*x.shape, *state[1].shape, *net.bias.grad.shape)"
    )
    assert workspace.found("data-mutation", code) == ["unsafe", "unsafe"]
    assert workspace.prints(run_main, code, unsafe_fixes=True) == "5 2 1 2\n"


@pytest.mark.parametrize(
    "code",
    [
        X + "x.data.fill_(1)",
        NET + "net.weight.data.normal_().mul_(2)",
        X + "x.data.copy_(torch.ones(2))",
        X + "y = x.data.unsqueeze_(0)",
        X + "x.unsqueeze_(0)",
        NET + "w = nn.Parameter(torch.ones(2))\nw.data = torch.cat([w.data, torch.ones(1)])",
        "class Box:\n    data = torch.ones(2)\nBox().data.resize_(3)",
    ],
)
def test_what_still_works_stays(workspace, code):
    assert workspace.findings(code) == []


def test_a_tensor_that_a_graph_holds_is_changed_behind_its_back_as_before(workspace, run_main):
    code = NET + X + "a = net(x).sum()\nx.data.resize_(2).fill_(3)\na.backward()\nprint(x.tolist())"
    assert workspace.prints(run_main, code) == "[3.0, 3.0]\n"
