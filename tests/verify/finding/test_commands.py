import shlex
import sys
from textwrap import dedent

import pytest

from torchmod.analysis.program.project import Project
from torchmod.sources.discovery import discover
from torchmod.verify.execution.commands import parse_command
from torchmod.verify.finding.commands import Commands, Outcome

TRAIN = "torch.ones(1, requires_grad=True).sum().backward()\n"
WORK = "print(torch.ones(1))  # rewrite\n"


def script(*options, body=TRAIN):
    added = "".join(f"parser.add_argument({option})\n" for option in options)
    start = "import argparse, os, sys, torch\nparser = argparse.ArgumentParser()\n"
    return f"{start}{added}args = parser.parse_args()\n{dedent(body)}"


class Search:
    """A project in which each line that ends in `# rewrite` holds one, and the runs so far."""

    def __init__(self, root, files):
        self.root, self.tried, self.unreached = root, [], []
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text := dedent(text))
            lines = enumerate(text.splitlines(), 1)
            self.unreached += [(root / name, number) for number, line in lines if line.endswith("# rewrite")]
        self.commands = Commands(Project(discover([root]).files), root)

    def next(self):
        self.last = self.commands.next(self.unreached, self.tried)
        if self.last:
            parse_command(self.last.text, self.root, sys.executable)
        return self.last and self.last.text

    def passes(self, reaches=True, **facts):
        reached = self.commands.expected(self.last, self.unreached) if reaches else []
        self.unreached = [line for line in self.unreached if line not in reached]
        self.tried.append(
            Outcome(self.last, True, int(self.last.trains), reached=frozenset(reached), **facts)
        )
        return self.next()

    def fails(self, error, at=None, **facts):
        """Gives the alternatives. `at` is a file and some text of the line."""
        place = None
        if at:
            lines = (self.root / at[0]).read_text().splitlines()
            place = self.root / at[0], next(n for n, line in enumerate(lines, 1) if at[1] in line)
        self.tried.append(Outcome(self.last, False, 0, error, place, **facts))
        return [command.text for command in self.commands.alternatives(self.tried[-1])]


@pytest.fixture
def search(tmp_path):
    def make(files):
        found = Search(tmp_path, files)
        found.first = found.next()
        return found

    return make


@pytest.mark.parametrize(
    ("option", "added"),
    [
        ("'--cuda', action='store_true'", " --cuda"),
        ("'--cuda', action='store_false'", ""),
        ("'--no-cuda', action='store_true'", ""),
        ("'--multi_gpu', action='store_true'", ""),
        ("'--cuda', type=int, default=None", " --cuda 0"),
        ("'--gpu', type=int, default=-1", " --gpu 0"),
        ("'--gpu', type=int, default=0", ""),
        ("'--use-gpu', type=bool, default=False", " --use-gpu True"),
        ("'--cuda', default='no'", " --cuda yes"),
        ("'--device', default='cpu'", " --device cuda"),
    ],
)
def test_the_cuda_switch_is_turned_on(search, option, added):
    assert search({"train.py": script(option)}).first == f"train.py{added}"


def test_a_script_with_no_suffix_gets_its_documented_arguments(search):
    files = {"train": "#!/usr/bin/python3\n" + script("'--size'"), "README.md": "    ./train --size 7\n"}
    assert search(files).first == "python train --size 7"


def test_a_line_with_values_is_preferred_to_one_that_lists_the_options(search):
    readme = "python train.py --a [one] --b [two] --c [three]\n\npython train.py --a 1 --b 2 --c 3 --d 4\n"
    files = {"train.py": script(*(f"'--{name}'" for name in "abcd")), "README.md": readme}
    assert search(files).first == "train.py --a 1 --b 2 --c 3 --d 4"


def test_a_switch_with_no_type_is_turned_off_by_empty_text(search):
    code = script("'--plain', default=True", body=f"{TRAIN}if not args.plain:\n    {WORK}")
    assert search({"train.py": code}).passes() == "train.py --plain ''"


def test_zero_is_off_if_the_code_treats_it_so(search):
    code = script("'--cuda', type=int, default=0", body=f"if args.cuda:\n    torch.ones(1).cuda()\n{TRAIN}")
    assert search({"train.py": code}).first == "train.py --cuda 1"


@pytest.mark.parametrize(
    ("option", "use", "given"),
    [
        ("'x'", "os.listdir(args.x)", "data"),
        ("'x'", "def read(path): return open(path)\nread(args.x)", "data.txt"),
        ("'x'", "open(os.path.join(args.x, 'train.txt'))", "data"),
        ("'x'", "import numpy as np\nnp.load(args.x)", "data.npy"),
        ("'--x', required=True", "open(args.x, 'w')", "--x output"),
        ("'--x', required=True, choices=['b', 'a']", "", "--x b"),
        ("'--x', required=True", "if args.x == 'small': pass", "--x small"),
        ("'x', type=int, nargs=2", "", "2 2"),
        ("'--x'", "open(args.x)", "--x data.txt"),
        ("'--x'", "if args.x: open(args.x)", ""),
        ("'--x', default=''", "open(args.x) if args.x else None", ""),
        ("'--x', required=True", "import yaml\nyaml.safe_load(open(args.x))", "--x configs/a.yaml"),
    ],
)
def test_a_value_that_is_demanded_suits_its_use(search, option, use, given):
    files = {"train.py": script(option, body=f"{use}\n{TRAIN}"), "configs/a.yaml": ""}
    assert search(files).first == f"train.py {given}".strip()


def test_other_ways_to_declare_options(search):
    files = {
        "a.py": f"import sys, torch\nopen(sys.argv[1])\nint(sys.argv[2])\n{TRAIN}{WORK * 3}",
        "b.py": f"import torch\nfrom options import Options\nargs = Options().parse()\n{TRAIN}{WORK * 2}",
        "options.py": """
            import argparse
            class Options:
                def parse(self):
                    self.parser = argparse.ArgumentParser()
                    self.parser.add_argument("--cuda", action="store_true")
                    return self.parser.parse_args()
            """,
        "c.py": """
            import click, os, torch
            @click.command()
            @click.argument("where")
            @click.option("--gpu", is_flag=True)
            def main(where, gpu):
                torch.ones(len(os.listdir(where)))  # rewrite
            if __name__ == "__main__":
                main()
            """,
    }
    found = search(files)
    listed = [command.text for command in found.commands.listed(found.unreached)]
    assert sorted(listed) == ["a.py data.txt 2", "b.py --cuda", "c.py data --gpu"]


def test_the_subcommand_that_trains_goes_first(search):
    code = f"""
    import argparse, torch
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command")
    show = commands.add_parser("show")
    show.add_argument("count", type=int)
    fit = commands.add_parser("fit")
    fit.add_argument("--cuda", action="store_true")
    args = parser.parse_args()
    if args.command == "fit":
        {TRAIN}
    else:
        {WORK}
    """
    found = search({"main.py": code})
    assert [found.first, found.passes(), found.passes()] == ["main.py fit --cuda", "main.py show 2", None]


OPTIONS = ("'--lr'", "'--data'", "'--resume'", "'--gpu_ids', default='0'", "'--fast', action='store_true'")
DOCUMENTED = script(
    *OPTIONS, body=f"if args.resume: torch.load(args.resume)\nif args.data: os.listdir(args.data)\n{TRAIN}"
)


@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        ("README.md", "```\n$ python train.py --lr=1 \\\n  --fast  # or --slow\n```", "--lr 1 --fast"),
        ("README.md", "Run `python3 -u train.py --lr 1`, and wait.", "--lr 1"),
        ("README.md", "    python train.py --data <your data> [--fast] [options]", "--data data"),
        ("README.md", "python train.py --data /path/to/set --lr 1", "--data data --lr 1"),
        ("README.md", "python train.py --data (the folder) --lr 1", "--data data --lr 1"),
        ("README.md", "python train.py --data ../elsewhere", "--data data"),
        ("README.md", "python train.py --gone 3 --gpu_ids 0,1 --resume best.pt --lr 1", "--lr 1"),
        ("run.sh", "LR=3\nCUDA_VISIBLE_DEVICES=1 nohup python train.py --lr $LR $@ 2>&1 | tee log", "--lr 3"),
        (
            "run.sh",
            "for r in 4 5; do\n python -m torch.distributed.launch train.py --lr ${r}\ndone",
            "--lr 4",
        ),
        ("run.sh", "# python train.py --lr 1", ""),
    ],
)
def test_arguments_come_from_documents(search, name, text, given):
    assert search({"train.py": DOCUMENTED, name: text}).first == f"train.py {given}".strip()


def test_a_document_s_text_never_becomes_shell_syntax(search):
    readme = "python other.py\npython train.py --lr '1; touch x' && touch y"
    words = shlex.split(search({"train.py": DOCUMENTED, "README.md": readme}).first)
    assert words == ["train.py", "--lr", "1; touch x"]


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"sub/train.py": script()}, "cd sub && train.py"),
        ({"sub/train.py": script(body=f"open('sets/a.txt')\n{TRAIN}"), "sets/a.txt": ""}, "sub/train.py"),
        ({"sub/train.py": script(), "README.md": "python sub/train.py"}, "sub/train.py"),
        (
            {"p/train.py": f"from . import a\n{script()}", "p/a.py": "", "p/__init__.py": ""},
            "python -m p.train",
        ),
        ({"tools/train.py": f"import lib\n{script()}", "lib.py": ""}, "python -m tools.train"),
        (
            {"my-tools/train.py": f"import lib\n{script()}", "lib.py": ""},
            "cd my-tools && PYTHONPATH=.. train.py",
        ),
        ({"-a b/train.py": script()}, "cd './-a b' && train.py"),
    ],
)
def test_a_script_starts_where_and_how_it_needs(search, files, text):
    assert search(files).first == text


def test_what_is_never_run(search):
    files = {
        "setup.py": script(body=WORK),
        "serve.py": f"import flask\n{script(body=WORK)}",
        "fetch.py": script(body=f"import urllib.request\nurllib.request.urlretrieve('x')\n{WORK}"),
        "plain.py": "print(1)  # rewrite",
        "library.py": f"import torch\ndef f():\n    {WORK}",
    }
    assert search(files).first is None


def test_training_goes_first_and_tests_last(search):
    files = {
        "demo.py": script(body=WORK * 2),
        "test_all.py": f"import torch\ndef test_it():\n    {WORK}    {WORK}    {WORK}",
        "train.py": script(),
        "train_more.py": script(),
    }
    found = search(files)
    order = [found.first, found.passes(), found.passes(), found.passes()]
    assert order == ["train.py", "demo.py", "python -m pytest test_all.py", None]


MODELS = f"""
import torch
class Conv(torch.nn.Module):
    def forward(self, x):
        {WORK}
    def unused(self):
        {WORK}
def build(kind):
    if kind == "conv":
        return Conv()
    return torch.nn.Linear(1, 1)
"""


def test_another_value_of_an_option_that_guards_a_rewrite(search):
    body = f"from models import build\nbuild(args.model)\nif args.check:\n    {WORK}    sys.exit()\n{TRAIN}"
    options = "'--model', default='mlp'", "'--check', action='store_true'", "'--verbose', action='store_true'"
    found = search({"train.py": script(*options, body=body), "models.py": MODELS})
    order = [found.first, found.passes(), found.passes(), found.passes()]
    assert order == ["train.py", "train.py --model conv", "train.py --check", None]


def test_a_flag_is_not_taken_for_the_method_of_its_name(search):
    body = f"class Tuner:\n    def train(self):\n        {TRAIN}if args.train:\n    Tuner().train()\nTuner()"
    readme = "python main.py\npython main.py --train"
    files = {"main.py": script("'--train', action='store_true'", body=body), "README.md": readme}
    assert search(files).first == "main.py --train"


def test_what_was_expected_and_not_reached_is_not_tried_again(search):
    code = script(
        "'--fast', action='store_true'", body=f"if args.fast: pass\nif os.getpid() < 0:\n    {WORK}{TRAIN}"
    )
    assert search({"train.py": code}).passes(reaches=False) is None


def test_a_running_command_is_counted_on(search):
    shared = script(body=f"import models\nmodels.build('conv')\n{TRAIN}")
    found = search({"a.py": shared, "b.py": shared, "models.py": MODELS})
    assert found.commands.next(found.unreached, [], [found.last]) is None


def test_scripts_get_the_checkpoint_that_training_saved(search, tmp_path):
    size = "'--size', default=1"
    resume = f"if args.resume:\n    torch.load(os.path.join('out', args.resume))  # rewrite\n{TRAIN}"
    files = {
        "train.py": script(size, "'--resume'", body=resume),
        "test.py": script(
            size, "'--weights', default='best.pt'", body=f"torch.load(args.weights)\n{WORK * 2}"
        ),
        "README.md": "python train.py --size 3\npython test.py --size 9",
    }
    found = search(files)
    assert (
        found.passes(saved=(tmp_path / "out/1.pt",))
        == "train.py --size 3 && test.py --size 3 --weights out/1.pt"
    )
    assert found.passes() == "train.py --size 3 && train.py --size 3 --resume 1.pt"


@pytest.mark.parametrize(
    ("error", "at", "following"),
    [
        ("ModuleNotFoundError: No module named 'gym'", ("a.py", "import gym"), "c.py"),
        ("ModuleNotFoundError: No module named 'torch.legacy'", ("a.py", "import gym"), "b.py"),
        ("KeyError: 'x'", ("shared.py", "{}"), "c.py"),
        ("KeyError: 'x'", ("a.py", "backward"), "b.py"),
    ],
)
def test_a_sibling_that_must_fail_alike_is_passed_over(search, error, at, following):
    sibling = script(body=f"import gym, shared\nshared.f()\n{TRAIN}{WORK}")
    found = search({"a.py": sibling, "b.py": sibling, "c.py": script(), "shared.py": "def f():\n    {}['x']"})
    assert found.fails(error, at) == []
    assert found.next() == following


def test_the_script_that_writes_a_missing_file_goes_before(search, tmp_path):
    files = {
        "train.py": script(body=f"import numpy\nnumpy.load('data/points_a.npy')\n{TRAIN}"),
        "data/generate.py": "import numpy, os\nnumpy.save('points_' + os.getlogin() + '.npy', [1])",
        "data/other.py": "import numpy, os\nnumpy.save(os.getlogin() + '.npy', [1])",
    }
    found = search(files)
    through = Outcome(found.last, True, 1, missing=(tmp_path / "data/points_a.npy",))
    assert [c.text for c in found.commands.alternatives(through)] == [
        "cd data && generate.py && cd .. && train.py"
    ]


def test_another_folder_has_the_missing_file(search, tmp_path):
    found = search({"sub/train.py": script(), "words": ""})
    assert found.fails("FileNotFoundError: words", missing=(tmp_path / "sub/words",)) == ["sub/train.py"]


def test_a_module_of_the_project_that_was_not_found(search):
    found = search({"train.py": f"import nets\n{script()}", "src/nets.py": ""})
    error = "ModuleNotFoundError: No module named 'nets'"
    assert found.fails(error, ("train.py", "nets")) == ["PYTHONPATH=src train.py"]


def test_an_option_that_was_none_gets_a_value(search):
    found = search(
        {"train.py": script("'--count', type=int", "'--other'", body=f"range(args.count)\n{TRAIN}")}
    )
    error = "TypeError: 'NoneType' object cannot be interpreted as an integer"
    assert found.fails(error, ("train.py", "range")) == ["train.py --count 2"]


def test_a_value_that_avoids_the_line_that_failed(search):
    body = f"if args.set == 'big':\n    import lmdb\nelif args.set == 'small':\n    pass\n{TRAIN}"
    found = search({"train.py": script("'--set', default='big'", body=body)})
    error = "ModuleNotFoundError: No module named 'lmdb'"
    assert found.fails(error, ("train.py", "lmdb")) == ["train.py --set small"]


def test_a_module_s_mode_is_not_taken_for_a_training_loop(search):
    body = f"class Tuner:\n    def train(self):\n        {TRAIN}Tuner()\nnet.train()\nnet.eval()\n{WORK}"
    assert not search({"main.py": script(body=body)}).last.trains
