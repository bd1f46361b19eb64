"""Programs put together from legacy idioms: the migration parses, is stable, and computes the same values.

Each idiom comes with what it meant, written for today's CPU. The values of that program are the reference.
"""

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from migrating import Workspace

IDIOMS = [
    ("h = Variable(h)", "h = h.detach()"),
    ("h = h + Variable(h.data)", "h = h + h.detach()"),
    ("h = h * Variable(torch.randn(2, 3).cuda())", "h = h * torch.randn(2, 3)"),
    ("h = h + torch.zeros(2, 3)", "h = h"),
    ("h = h + torch.FloatTensor(2, 3).fill_(2)", "h = h + 2"),
    ("h = h + torch.cuda.FloatTensor([1, 2, 3])", "h = h + torch.tensor([1.0, 2, 3])"),
    ("h = h - Tensor(h.size()).fill_(1)", "h = h - 1"),
    ("h = h + torch.ones(3, device='cuda:0')", "h = h + 1"),
    ("h = h * (h > 0).type(torch.FloatTensor)", "h = h * (h > 0)"),
    ("h = h * torch.arange(3).type(torch.cuda.FloatTensor)", "h = h * torch.arange(3)"),
    ("h = h * (1 - (h > 0)).float()", "h = h * (h <= 0)"),
    ("h = h.masked_fill(torch.ByteTensor([1, 0, 0]), 1)", "h = h.masked_fill(torch.arange(3) == 0, 1)"),
    ("h = h + h.sum().data[0]", "h = h + h.sum().item()"),
    ("h = h + float(h.data.numpy().max())", "h = h + h.max().item()"),
    ("h = h + torch.from_numpy(np.ones(3)).float()", "h = h + 1"),
    ("t = torch.ones(3)\nt.cuda()\nh = h * t", "h = h"),
    ("t = torch.ones(3)\nif use_cuda:\n    t = t.cuda(async=True)\nh = h + t", "h = h + 1"),
    ("t = torch.ones(3)\nu = t.cuda()\nu.add_(1)\nh = h * u + t.sum()", "h = h * 2 + 3"),
    ("t = Variable(torch.ones(1).cuda())\nt.data.resize_(3).fill_(2)\nh = h + t", "h = h + 2"),
    ("t = net(Variable(h.data, volatile=True))\nh = h + Variable(t.data)", "h = h + net(h).detach()"),
    ("torch.cuda.synchronize()", "pass"),
    ("h = net(h).tanh()", "h = net(h).tanh()"),
]
SETTINGS = [
    "{body}",
    "for _ in range(2):\n{indented}",
    "if h.size(0) > 1:\n{indented}",
    "def step{n}(h):\n{indented}\n    return h\nh = step{n}(h)",
    "class Step{n}(nn.Module):\n    def forward(self, h):\n{twice}\n        return h\nh = Step{n}()(h)",
]
SWITCHES = ["use_cuda = True", "use_cuda = torch.cuda.is_available()"]
LEGACY_START = """\
Tensor = torch.cuda.FloatTensor if use_cuda else torch.FloatTensor
torch.manual_seed(0)
net = nn.Linear(3, 3).cuda()
first = h = net(Variable(torch.ones(2, 3)).cuda())
"""
PLAIN_START = "torch.manual_seed(0)\nnet = nn.Linear(3, 3)\nfirst = h = net(torch.ones(2, 3))\n"
END = (
    "\n(h + first).sum().backward()\n"
    "print(['%.3f' % (v + 0.0) for v in h.sum(0).tolist() + net.bias.grad.tolist()])"
)

steps = st.lists(
    st.tuples(st.sampled_from(SETTINGS), st.lists(st.sampled_from(IDIOMS), min_size=1, max_size=3)),
    min_size=1,
    max_size=4,
)


def program(steps, side):
    parts = []
    for n, (setting, idioms) in enumerate(steps):
        lines = [line for idiom in idioms for line in idiom[side].splitlines()]
        body, indented, twice = ("\n".join(" " * depth + line for line in lines) for depth in (0, 4, 8))
        parts.append(setting.format(n=n, body=body, indented=indented, twice=twice))
    return "\n".join(parts) + END


@settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(steps=steps, switch=st.sampled_from(SWITCHES))
def test_a_migration_computes_what_the_idioms_meant(tmp_path_factory, run_main, steps, switch):
    meant, migrated = (Workspace(tmp_path_factory.mktemp("program")) for _ in range(2))
    meant.write(main=meant._with_header(PLAIN_START + program(steps, 1)))
    legacy = f"{switch}\n{LEGACY_START}{program(steps, 0)}"
    assert migrated.prints(run_main, legacy) == run_main(meant.root, "cpu")
