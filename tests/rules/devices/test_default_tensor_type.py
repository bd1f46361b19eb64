import pytest

SET = "torch.set_default_tensor_type"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{SET}(torch.cuda.FloatTensor)", "torch.set_default_device(device)"),
        (f"{SET}(torch.DoubleTensor)", "torch.set_default_dtype(torch.float64)"),
        (
            f'{SET}("torch.cuda.DoubleTensor")',
            "torch.set_default_device(device)\ntorch.set_default_dtype(torch.float64)",
        ),
        (
            (
                f"if torch.cuda.is_available():\n    {SET}(torch.cuda.FloatTensor)\nelse:\n"
                f"    {SET}(torch.FloatTensor)"
            ),
            "if torch.cuda.is_available():\n    torch.set_default_device(device)\n"
            'else:\n    torch.set_default_device("cpu")',
        ),
        (
            f"T = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor\n{SET}(T)",
            "torch.set_default_device(device)",
        ),
    ],
)
def test_the_new_setters(workspace, before, after):
    assert workspace.fix(before) == after


def test_legacy_constructors_and_shuffling_loaders_still_run(workspace, run_main):
    workspace.write(
        helper="import torch\ndef bias(n):\n    return torch.Tensor(n).fill_(1) + torch.Tensor([2])\n"
    )
    code = f"""
        from helper import bias
        {SET}("torch.cuda.FloatTensor")
        loader = DataLoader(TensorDataset(torch.arange(4.0)), batch_size=2, shuffle=True)
        print(sum((x + bias(2)).sum().item() for (x,) in loader))
        print(bias(2).is_cuda == torch.cuda.is_available())
    """
    assert workspace.prints(run_main, code) == "18.0\nTrue\n"


@pytest.mark.parametrize(
    "code",
    [
        "torch.set_default_dtype(torch.float64)",
        'torch.set_default_device("cpu")',
        "loader = DataLoader([1], shuffle=True)",
        "x = torch.Tensor(3)",
        "import mylib\nmylib.set_default_tensor_type('torch.cuda.FloatTensor')",
    ],
)
def test_other_programs_stay(workspace, code):
    assert workspace.findings(code) == []


def test_a_type_that_is_not_known_has_no_fix(workspace):
    assert workspace.findings(f"def f(kind):\n    {SET}(kind)") == [("default-tensor-type", None)]


@pytest.mark.parametrize("use", ["rows = map(torch.Tensor, [[1]])", "import threading\nthreading.Thread()"])
def test_what_a_default_device_does_not_reach_makes_the_fix_unsafe(workspace, use):
    assert workspace.findings(f"{SET}(torch.cuda.FloatTensor)\n{use}") == [("default-tensor-type", "unsafe")]
