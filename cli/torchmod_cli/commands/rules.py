"""`torchmod rules`."""

from typing import Annotated

import typer

from torchmod_cli.rule_pages import print_rule, print_rule_list
from .options import complete_rule

RuleName = Annotated[
    str | None,
    typer.Argument(
        metavar="NAME", help="The rule to explain, as a finding names it.", autocompletion=complete_rule
    ),
]


def rules(name: RuleName = None) -> None:
    """List the rules, or explain one."""
    if name is None:
        print_rule_list()
    else:
        print_rule(name)
