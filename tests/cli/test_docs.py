import re
from pathlib import Path

from typer.main import get_command

import torchmod
from torchmod.rules.registry import all_rules
from torchmod_cli.app import app
from torchmod_cli.rule_pages import reference

DOCS = Path(__file__).parents[2] / "docs"


def test_the_list_has_a_line_for_each_rule(cli):
    lines = cli("rules").out.splitlines()
    assert [line.split(maxsplit=1) for line in lines] == [[rule.name, rule.summary] for rule in all_rules()]


def test_a_piped_page_is_the_rules_markdown(cli):
    for rule in all_rules():
        page = cli("rules", rule.name).out
        assert page.startswith(f"# {rule.name}\n")
        assert rule.doc.strip() in page


def test_the_rules_page_is_current():
    assert (DOCS / "rules.md").read_text(encoding="utf-8") == reference(), "run `make docs`"


def test_the_cli_page_names_every_option_and_public_name():
    named = set(re.findall(r"[\w-]+", (DOCS / "cli.md").read_text(encoding="utf-8")))
    parameters = [parameter for command in get_command(app).commands.values() for parameter in command.params]
    options = {flag for parameter in parameters for flag in parameter.opts if flag.startswith("--")}
    assert "--dry-run" in options
    assert options | set(torchmod.__all__) <= named
