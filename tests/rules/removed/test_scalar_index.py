import pytest


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("n = F.mse_loss(a, b).data[0]", "n = F.mse_loss(a, b).item()"),
        (
            "n = nn.NLLLoss(size_average=False)(a, b).data.cpu().numpy()[0]",
            "n = nn.NLLLoss(size_average=False)(a, b).item()",
        ),
        ("n = (torch.ones(2).sum() / 2).data[0]", "n = (torch.ones(2).sum() / 2).item()"),
        (
            "s = 0\nfor _ in a:\n    s += F.mse_loss(a, b)\nn = s.data[0]",
            "s = 0\nfor _ in a:\n    s += F.mse_loss(a, b)\nn = s.item()",
        ),
        ("n = torch.ones(2).mean()[0]", "n = torch.ones(2).mean().item()"),
        ("n = f'{torch.ones(2).max().data[0]:.2f}'", "n = f'{torch.ones(2).max().item():.2f}'"),
        ("loss = f()\nn = loss.data[0]\nloss.backward()", "loss = f()\nn = loss.item()\nloss.backward()"),
    ],
)
def test_proved_scalars(workspace, before, after):
    assert workspace.fix(before) == after


@pytest.mark.parametrize(
    "code",
    [
        "n = torch.ones(2).data[0]",
        "n = torch.ones(2, 2).sum(1).data[0]",
        "n = torch.ones(2).sum(0, keepdim=True).data[0]",
        "n = torch.ones(2, 2).max(1)[0]",
        "n = F.mse_loss(a, b, reduction='none').data[0]",
        "n = nn.MSELoss(reduce=False)(a, b).data[0]",
        "n = nn.Linear(2, 2)(x).max(1)[1].data[0]",
        "x.data[0] = 1",
        "x.data[0] += 1",
        "n = x.data[0][1]",
        "n = x.data[1]",
        "class A:\n    def __init__(self):\n        self.data = [1]\nn = A().data[0]",
    ],
)
def test_real_indexing_stays(workspace, code):
    assert workspace.findings(code) == []


@pytest.mark.parametrize(
    "code",
    [
        "def f(loss):\n    return loss.data[0] + 1",
        "loss = f()\nloss.backward()\nloss = g()\nn = loss.data[0]",
    ],
)
def test_an_unknown_shape_is_unsafe(workspace, code):
    assert workspace.findings(code) == [("scalar-index", "unsafe")]
