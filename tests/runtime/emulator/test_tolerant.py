"""A tolerant run computes what a CPU run would, and says what CUDA would have refused."""

import pytest


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = g(2) * 3 + c(2); y, y.tolist()", ("cuda:0", [4, 4])),
        ("y = c(2, 2) @ g(2); y, y.tolist()", ("cuda:0", [2, 2])),
        ("y = c(2); y += g(2); y, y.tolist()", ("cuda:0", [2, 2])),
        ("y = i(5, 6)[i(1).cuda()]; y, y.tolist()", ("cuda:0", [6])),
        ("y = torch.FloatTensor([1, 2], device='cuda'); y, y.tolist()", ("cuda:0", [1, 2])),
        ("y = torch.LongTensor(i(3).cuda()); y, y.tolist()", ("cuda:0", [3])),
        ("y = torch.cuda.LongTensor(i(3)); y, y.tolist()", ("cuda:0", [3])),
        ("c(2).cuda(5)", "cuda:0"),
        ("x = g(2); x.numpy()[0] = 5; x.tolist()", [5, 1]),
        ("x = leaf(g(2)); (x * 2).backward(c(2) * 3); x.grad, x.grad.tolist()", ("cuda:0", [6, 6])),
        ("w = leaf(c(2)); (w * 3 * g(2)).sum().backward(); w.grad, w.grad.tolist()", ("cpu", [3, 3])),
        (
            "x = leaf(g(2)); Backward.apply(x, lambda d: c(2) * 7).sum().backward(); x.grad, x.grad.tolist()",
            ("cuda:0", [7, 7]),
        ),
        ("rnn.pack_padded_sequence(g(3, 2, 2), i(3, 2).cuda()).batch_sizes.tolist()", [2, 2, 1]),
        (
            "seeded = lambda: torch.Generator().manual_seed(1)\n"
            "y = torch.rand(2, device='cuda', generator=seeded())\n"
            "y, y.tolist() == torch.rand(2, generator=seeded()).tolist()",
            ("cuda:0", True),
        ),
    ],
)
def test_goes_on_with_the_values_of_a_cpu_run(tolerant, code, expected):
    outcome = tolerant(code)
    assert outcome.result == expected
    assert len(outcome.mismatches) == 1


def test_a_mismatch_names_the_failing_line_and_the_origin(tolerant):
    outcome = tolerant("""
        x = torch.ones(2, device='cuda')
        stray = torch.zeros(2)
        x + stray
    """)
    (mismatch,) = outcome.mismatches
    assert mismatch.pop("message").startswith("Expected all tensors to be on the same device")
    assert mismatch == {"file": outcome.file, "line": 3, "origin_file": outcome.file, "origin_line": 2}


def test_a_loop_and_its_backward_record_a_mismatch_once(tolerant):
    outcome = tolerant("""
        x = leaf(g(2))
        for step in range(3):
            loss = (x * torch.ones(2)).sum()
            loss.backward()
    """)
    assert [mismatch["line"] for mismatch in outcome.mismatches] == [3]


def test_a_half_moved_model_trains_as_on_the_cpu(tolerant):
    outcome = tolerant("""
        def train(device):
            torch.manual_seed(0)
            moved, forgotten = nn.Linear(3, 3).to(device), nn.GRU(3, 2)
            parameters = [*moved.parameters(), *forgotten.parameters()]
            optimizer = torch.optim.Adam(parameters)
            for step in range(3):
                optimizer.zero_grad()
                forgotten(moved(torch.randn(4, 1, 3).to(device)))[0].pow(2).sum().backward()
                optimizer.step()
            return [parameter.tolist() for parameter in parameters], forgotten.weight_ih_l0.is_cuda
        train('cuda') == train('cpu')
    """)
    assert outcome.result is True
    assert {mismatch["line"] for mismatch in outcome.mismatches} == {8}


def test_errors_that_are_not_about_placement_are_raised(tolerant):
    assert "must match the size" in tolerant("g(2) + c(3)").message
