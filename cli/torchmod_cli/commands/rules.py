"""`torchmod rules`."""

from typing import Annotated

import typer

from torchmod_cli.rule_pages import print_rule, print_rule_list
from .options import complete_rule


def rules(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME", help="The rule to explain.", show_default=False, autocompletion=complete_rule
        ),
    ] = None,
) -> None:
    """List the rules, or explain one."""
    if name is None:
        print_rule_list()
    else:
        print_rule(name)
