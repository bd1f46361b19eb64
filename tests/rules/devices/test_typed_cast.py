import pytest
from migrating import module


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = x.type(torch.cuda.FloatTensor)", "y = x.to(device, torch.float32)"),
        ('y = x.type("torch.cuda.LongTensor")', "y = x.to(device, torch.long)"),
        (
            "y = x.type(torch.cuda.HalfTensor, async=True)",
            "y = x.to(device, torch.float16, non_blocking=True)",
        ),
        ("kind = torch.cuda.DoubleTensor\ny = x.type(kind)", "y = x.to(device, torch.float64)"),
    ],
)
def test_cuda_types(workspace, before, after):
    assert workspace.fix(before) == after


def test_a_host_cast_that_meets_its_own_source_only_casts(workspace):
    code = module(forward="return x.abs() * (x.sum(1) > 0).type(torch.FloatTensor).mm(x.t())")
    assert "(x.sum(1) > 0).float().mm(x.t())" in workspace.fix(code)


def test_a_host_cast_of_a_host_tensor_moves_it(workspace):
    code = module(forward="return x + torch.arange(3).type(torch.FloatTensor)")
    assert "torch.arange(3).to(x.device, torch.float32)" in workspace.fix(code)


@pytest.mark.parametrize(
    "code",
    [
        module(forward="return x.type(torch.FloatTensor).numpy()"),
        "y = x.type(torch.FloatTensor)",
        "y = x.type(torch.float32)",
        "name = x.type()",
        "y = x.type(z.type())",
    ],
)
def test_other_casts_stay(workspace, code):
    assert workspace.findings(code) == []


def test_an_alias_of_two_dtypes_is_reported(workspace):
    code = "kind = torch.cuda.HalfTensor if small else torch.cuda.FloatTensor\ny = x.type(kind)"
    assert workspace.findings(code) == [("typed-cast", None)]


def test_a_cast_inside_an_autograd_function(workspace):
    code = """
class Sign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, w):
        return (w > 0).type(torch.Tensor)
"""
    code += module("self.w = nn.Parameter(torch.ones(2, 2))", "return F.linear(x, Sign.apply(self.w))")
    assert "return (w > 0).float()" in workspace.fix(code)
