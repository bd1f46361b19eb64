import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from torchmod.settings import settings_for
from torchmod_cli.app import app

COMMANDS = get_command(app).commands


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_has_no_python_types_and_two_examples_that_parse(cli, command):
    text = cli(*command, "--help").out
    assert not re.search(r"<(list|str|int|float|path)|[{}]|x>=|\w\.\.\.$", text, re.MULTILINE)
    examples = re.findall(r"^ +torchmod (.*)", text.partition("Examples:")[2], re.MULTILINE)
    assert len(examples) == 2
    for name, *args in map(shlex.split, examples):
        assert command in ([], [name])
        COMMANDS[name].make_context(name, args)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_every_option(cli, name):
    listed = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", cli(name, "--help").out, re.MULTILINE))
    assert listed == {"--help", *(flag for p in COMMANDS[name].params for flag in p.opts if flag[:2] == "--")}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("check --format xml", "'--format': 'xml' is not one of 'text', "),
        ("verify --steps 1.5", "'--steps': it must be a whole number."),
        ("verify --timeout 5m", "'--timeout': it must be a plain number, with no unit."),
        ("apply -j 2 --verify", "--jobs cannot be used with --verify or --interactive"),
        ("check -j 0", "--jobs must be at least 1, not 0"),
        ("apply --steps 3", "--steps needs --verify, without which apply runs no code"),
    ],
)
def test_a_wrong_value_is_explained_in_plain_words(cli, line, said):
    outcome = cli(*line.split())
    assert (outcome.code, said in outcome.err) == (2, True)


def test_a_setting_without_its_quotes_gets_a_hint(cli, project):
    (project / "torchmod.toml").write_text("target = cuda")
    assert "text needs quotes" in cli("check").err


def test_the_walk_to_a_pull_request_uses_real_options_and_settings(tmp_path):
    text = (Path(__file__).parents[2] / "docs/pull-request.md").read_text()
    commands = re.findall(r"^\$ torchmod (.*)", text, re.MULTILINE)
    assert len(commands) > 5
    for name, *args in map(shlex.split, commands):
        COMMANDS[name].make_context(name, args)
    (tmp_path / "torchmod.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", text)[1])
    assert settings_for(tmp_path).baseline == tmp_path / "torchmod-baseline.json"
