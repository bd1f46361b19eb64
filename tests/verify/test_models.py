"""With no script, the project's own modules are built and run."""

from textwrap import dedent

import pytest
from verify.planting import Edit, move, plant, reason, verdicts, write

import torchmod
from torchmod.errors import TorchmodError
from torchmod.verify import FIXTURES_FILE, verify_patch


def discover(root, *edits, **options):
    return verify_patch(plant(root, *edits), root, cuda="emulated", **options)


def statuses(result):
    return {fixture.name.partition("::")[2]: fixture.status for fixture in result.fixtures}


def module(name, parameters, layers, inputs, result):
    return (
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, {parameters}):\n        super().__init__()\n        {layers}\n"
        f"    def forward(self, {inputs}):\n        {result}\n"
    )


ZOO = {
    "Flattens": (
        "",
        "self.a, self.b = nn.Conv2d(3, 2, 5), nn.Linear(2 * 24 * 24, 5)",
        "x",
        "return self.b(self.a(x).flatten(1))",
    ),
    "Joins": (
        "",
        "self.a, self.b = nn.Embedding(3, 3), nn.Linear(13, 2)",
        "z, labels",
        "return self.b(torch.cat([self.a(labels), z], 1))",
    ),
    "Drops": ("a, b", "self.a = nn.Sequential(nn.Linear(a, a), nn.Dropout(b))", "x", "return self.a(x)"),
    "Chooses": (
        "kind",
        "assert kind == 'gru'; self.a = nn.GRU(3, 5)",
        "x, h",
        "return self.a(x, h)\n    def start(self, n):\n        return self.a.weight_hh_l0.new_zeros(1, n, 5)",
    ),
    "Options": ("o", "self.a = nn.Linear(o.width, o.words.size())", "x", "return self.a(x)"),
    "Keys": ("o", "self.a = nn.Linear(o['width'], 2)", "batch", "return self.a(batch['x'])"),
    "Wraps": ("inner", "self.a = inner", "x", "return self.a(x) * self.a.out_features"),
    "Packs": (
        "",
        "self.a = nn.LSTM(6, 2)",
        "x, lengths",
        "return self.a(nn.utils.rnn.pack_padded_sequence(x, lengths))[1]",
    ),
    "Walks": (
        "",
        "self.a = nn.Embedding(5, 2)",
        "tree",
        "if not tree.children:\n            return self.a.weight[tree.word]\n"
        "        return self(tree.children[0]) + self(tree.children[1])",
    ),
    "Waits": ("", "pass", "x", "return x * self.k\n    def ready(self, k):\n        self.k = k"),
    "Switched": (
        "cuda=False",
        "self.on = cuda",
        "x",
        "return x + (torch.ones(1).cuda() if self.on else torch.ones(1))",
    ),
}


def test_arguments_and_inputs_are_found(tmp_path):
    write(tmp_path, "".join(module(name, *parts) for name, parts in ZOO.items()), "parts/zoo.py")
    result = discover(tmp_path)
    assert statuses(result) == dict.fromkeys(ZOO, "passed"), reason(result)
    assert result.fixtures[0].name == "parts/zoo.py::Flattens"


def test_call_sites_and_options_give_what_cannot_be_guessed(tmp_path):
    check = "assert hash((a, tuple(b))) == hash((970, (7, 9)))"
    write(tmp_path, module("Net", "a, b", check, "x", "return x"), "package/net.py")
    (tmp_path / "package/__init__.py").write_text("from .net import *\n")
    code = """
    import argparse, package
    parser = argparse.ArgumentParser()
    parser.add_argument("--first-size", type=int, default=970)
    sizes = [7, 9]
    package.Net(parser.parse_args().first_size, b=sizes)
    """
    write(tmp_path, code)
    assert statuses(discover(tmp_path)) == {"Net": "passed"}


def test_what_a_file_does_on_import_is_not_done(tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()
    code = f"""
    import argparse, os, subprocess, sys
    import not_installed
    from not_installed.either import decorate
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", required=True)
    parser.add_argument("--width", type=int, default=7)
    parser.add_argument("--cuda", action="store_true")
    args = parser.parse_args()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(args.width, 1)

        @decorate
        def forward(self, x):
            bias = torch.ones(1)
            if args.cuda:
                bias = bias.cuda()
            return self.layer(x) + bias

    def fetch():
        try:
            open("{marks}/opened", "w")
        except:
            subprocess.run(["touch", "{marks}/started"])

    def train():
        while True:
            nn.Linear(1, 1)(torch.ones(1)).backward()

    data = fetch()
    os.makedirs("{marks}/made")
    score = train()
    train()
    for _ in iter(int, 1):
        pass
    sys.exit(1)
    """
    write(tmp_path / "project", code)
    result = discover(tmp_path / "project", move("bias.cuda()"))
    assert (statuses(result), verdicts(result)) == ({"Net": "passed"}, ["verified"]), reason(result)
    assert not list(marks.iterdir())


def test_each_skip_says_why_and_costs_only_its_own_model(tmp_path):
    code = "import not_installed, os, subprocess\ntable = torch.load('table.pt')\n"
    code += module("Uses", "", "pass", "x", "try: return not_installed.f(x)\n        except: return x")
    code += module("Needs", "", "self.table = table", "x", "return x")
    code += module("Fetches", "", "subprocess.run(['true'])", "x", "return x")
    code += module("Fine", "", "self.part = Part(lambda x: x * x)", "x", "return self.part(x)")
    code += module("Part", "f", "self.f = f; assert f.__name__ and f(3) > f(2)", "x", "return self.f(x)")
    code += module("Dies", "", "os.abort()", "x", "return x")
    code += "class Square(torch.autograd.Function):\n    def forward(ctx, x): return x * x\n"
    write(tmp_path, code)
    result = discover(tmp_path)
    reasons = {fixture.name.partition("::")[2]: fixture.reason for fixture in result.fixtures}
    assert result.passed
    assert reasons.pop("Fine") is None
    assert "No module named 'not_installed'" in reasons.pop("Uses")
    assert "main.py:17: table is set by code that was not run (it calls load)" in reasons.pop("Needs")
    assert "it uses the network or another program" in reasons.pop("Fetches")
    assert "the process was killed" in reasons.pop("Dies")
    assert reasons == {"Part": "it runs only as part of main.py::Fine"}


def test_the_printed_fixture_works_once_it_is_filled_in(tmp_path):
    code = module("Net", "", "pass", "x", "assert hash(x.shape) == hash((11, 13))\n        return x.cuda()")
    write(tmp_path, code + "raise SystemExit\n", "my-models/net.py")
    edit = move("x.cuda()", file="my-models/net.py")
    (skipped,) = discover(tmp_path, edit).fixtures
    assert skipped.status == "skipped"
    assert "my-models/net.py:10: AssertionError" in skipped.reason
    (tmp_path / FIXTURES_FILE).write_text(skipped.template.replace("(4, 4)", "(11, 13)"))
    result = discover(tmp_path, edit)
    assert (statuses(result), verdicts(result)) == ({"build_net": "passed"}, ["verified"])


def test_a_fixture_with_no_parameter_is_placed_for_the_user(tmp_path):
    write(tmp_path, module("Net", "", "self.a = nn.Linear(2, 2)", "x, y", "return self.a(x) + y.cuda()"))
    code = """
    import torch
    from main import Net
    def _rows(): return torch.ones(3, 2)
    def by_position(): return Net(), (_rows(), _rows())
    def by_keyword(): return Net(), {"y": _rows(), "x": _rows()}
    def forgetful(): return Net()
    """
    (tmp_path / FIXTURES_FILE).write_text(dedent(code))
    result = discover(tmp_path, move("y.cuda()"))
    assert statuses(result) == {"by_position": "passed", "by_keyword": "passed", "forgetful": "failed"}
    assert "the fixture forgetful must return a module and its inputs" in reason(result)


@pytest.mark.parametrize(
    ("code", "message"),
    [("def f(size): ...", ":1: a fixture takes `device` or nothing"), ("\ndef f(:", ":2: syntax error")],
)
def test_a_bad_fixtures_file(tmp_path, code, message):
    (tmp_path / FIXTURES_FILE).write_text(code)
    with pytest.raises(TorchmodError, match=FIXTURES_FILE + message):
        discover(tmp_path)


def test_a_wrong_rewrite_is_caught_in_evaluation_and_in_the_second_step(tmp_path):
    body = (
        "self.calls += 1\n"
        "        x = self.a(x) * torch.ones(1).cuda()\n"
        "        if not self.training: x = x + torch.ones(4).cuda()\n"
        "        return x * torch.full((1,), self.calls).cuda()"
    )
    write(tmp_path, module("Net", "", "self.a, self.calls = nn.Linear(3, 4), 0", "x", body))
    late = "torch.full((1,), min(self.calls, 2)).to(device)"
    result = discover(
        tmp_path,
        move("torch.ones(1).cuda()"),
        Edit("torch.ones(4).cuda()", "torch.zeros(4).to(device)", on_device=True),
        Edit("torch.full((1,), self.calls).cuda()", late, on_device=True),
    )
    assert verdicts(result) == ["verified", "failed", "failed"]


def test_a_rewrite_whose_crash_on_import_was_swallowed_is_not_verified(tmp_path):
    write(tmp_path, "unused = torch.ones(1).cuda()\n" + module("Net", "", "pass", "x", "return x"))
    result = discover(tmp_path, Edit("torch.ones(1).cuda()", "torch.ones(1).to('cuda')", on_device=True))
    assert (statuses(result), verdicts(result)) == ({"Net": "passed"}, ["not-run"])


def test_a_stage_that_the_original_fails_is_left_out_with_a_note(tmp_path):
    body = "if self.training: self.h = self.a(x + self.h).tanh()\n        return self.h"
    write(tmp_path, module("Net", "", "self.a, self.h = nn.Linear(4, 4), 0", "x", body))
    result = discover(tmp_path)
    assert result.passed
    assert "main.py::Net was not put through every stage" in result.notes[0]


def test_only_the_named_files_are_searched_and_the_rest_gets_a_command(tmp_path):
    write(tmp_path, module("Other", "", "pass", "x", "return x"), "other.py")
    code = """
    import argparse
    from torchvision import datasets
    def main():
        parser = argparse.ArgumentParser()
        parser.add_argument("folder")
        parser.add_argument("--cuda", action="store_true")
        print(Variable(torch.ones(1)))
    def unused():
        return Variable(torch.ones(2))
    if __name__ == "__main__":
        main()
    """
    path = write(tmp_path, code)
    result = torchmod.verify_patch(torchmod.plan_patch(path), tmp_path, cuda="emulated")
    assert result.fixtures == ()
    assert result.notes[-1].endswith(
        "To reach 1 of the 2 rewrites that were not run, the best try is to add:\n"
        "--run 'main.py FOLDER --cuda' --synthetic-data"
    )


def test_a_model_that_runs_only_once_repaired_and_is_deeply_nested(tmp_path):
    body = "return self.a(torch.from_numpy(numpy.ones(2)).to(x.device))" + ".abs()" * 180
    code = "import numpy\n" + module("Net", "n", "self.a = nn.Linear(2, 2)", "x", body)
    write(tmp_path, code + f"Net({'1 + ' * 400}1)")
    cast = Edit("torch.from_numpy(numpy.ones(2))", "torch.from_numpy(numpy.ones(2)).float()", repairs=True)
    assert verdicts(discover(tmp_path, cast)) == ["repaired"]
