import pytest
from migrating import module

FC = "self.fc = nn.Linear(2, 2)\n"
RUN = "net = Net().cuda()\nprint(net(torch.ones(2, 2).cuda()).shape, list(net.state_dict()))"


@pytest.mark.parametrize(
    ("made", "forward"),
    [
        ("torch.eye(2)", "return self.fc(x) @ self.t"),
        ("torch.FloatTensor([1, 2]).view(1, 2)", "return x - self.t"),
        ("torch.from_numpy(np.ones(2)).float()", "return self.fc(x * self.t)"),
        ("Variable(torch.ones(2))", "return self.fc(self.t) + x"),
        ("(torch.ones(2) > 0)", "return x.masked_fill(self.t, 0)"),
    ],
)
def test_an_attribute_becomes_a_buffer(workspace, run_main, made, forward):
    output = workspace.prints(run_main, module(f"{FC}self.t = {made}", forward) + RUN)
    assert output == "torch.Size([2, 2]) ['fc.weight', 'fc.bias']\n"
    assert 'self.register_buffer("t", ' in workspace.read()


def test_a_base_class_in_another_file(workspace, run_main):
    workspace.write(base="import torch\nfrom torch import nn\n" + module(f"{FC}self.t = torch.ones(2)"))
    code = "import base\nclass Net(base.Net):\n    def forward(self, x):\n        return x + self.t\n"
    assert workspace.prints(run_main, code + RUN).startswith("torch.Size([2, 2])")
    assert "persistent=False" in workspace.read("base")


@pytest.mark.parametrize(
    "code",
    [
        module(f"{FC}self.t = torch.ones(2)", "return self.fc(x), self.t.numpy()") + RUN,
        module(f"{FC}self.t = torch.ones(2)", "return self.fc(x) + self.t, self.t.numpy()") + RUN,
        module(f"{FC}self.t = torch.ones(2, requires_grad=True)", "return self.fc(x) + self.t") + RUN,
        module(f"{FC}self.t = torch.ones(2)", "self.t = self.t + x\nreturn self.t") + RUN,
        module(f"{FC}self.t = torch.tensor(2.0)", "return x * self.t") + RUN,
        module(f"{FC}self.t = torch.ones(2)", "return x * self.t") + "def anneal(m):\n    m.t = 0.5\n" + RUN,
        module(f"{FC}self.t = torch.ones(2)", "return x + self.t.to(x.device)") + RUN,
        module(f"{FC}self.t = torch.ones(2)", "return x + self.t") + RUN.replace("Net()", "Net().half()"),
        module("self.t = torch.ones(2)", "return x + self.t") + "Net()(torch.ones(2).cuda())",
    ],
)
def test_other_attributes_are_not_registered(workspace, code):
    assert workspace.found("unregistered-tensor", code) == []
