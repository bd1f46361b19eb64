import random

import pytest

from torchmod_cli.app import app
from torchmod_cli.commands import check as command
from torchmod_cli.commands.checking import run_check
from torchmod_cli.shortcut import check_arguments

WORDS = [
    *(["train.py"], ["a b"], ["-"], [""], ["--"], ["-h"], ["--select"], ["--format", "yaml"], ["--select="]),
    *(["--select", "variable"], ["--select=a,b"], ["--ignore", "--target"], ["--exclude=x=y"]),
    *(["--format", "json"], ["--format=sarif"], ["--target", "accelerator"], ["--form", "json"]),
    *(["--baseline", "known.json"], ["--stdin-filename=x.py"], ["--jobs", "1"]),
]


def test_what_the_shortcut_reads_typer_reads_the_same(project, monkeypatch):
    names, given = run_check.__code__.co_varnames, []
    monkeypatch.setattr(
        command, "run_check", lambda *args: given.append(dict(zip(names, args, strict=False)))
    )
    defaults = dict(zip(names, run_check.__defaults__, strict=False))
    chance, compared = random.Random(0), 0
    for _ in range(120):
        argv = ["check", *(word for words in chance.choices(WORDS, k=chance.randint(0, 4)) for word in words)]
        if (quick := check_arguments(argv)) is not None:
            app(argv, standalone_mode=False)
            assert {name: value or None for name, value in given.pop().items()} == defaults | quick, argv
            compared += 1
    assert compared > 40


@pytest.mark.parametrize("argv", [[], ["apply"], ["--version"], ["check", "-h"], ["check", "--format", "x"]])
def test_the_rest_is_left_to_typer(argv):
    assert check_arguments(argv) is None
