"""`torchmod check` and `rules`."""

from typing import Annotated

import typer

from torchmod import check_paths

from . import options
from .findings_text import print_errors, print_report
from .json_output import print_json, report_json
from .rule_pages import print_rule, print_rule_list


def check(
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: options.OutputFormat = options.Format.text,
) -> None:
    """List what is wrong, without changing or running anything."""
    report = check_paths(
        paths or ["."],
        select=options.selected(select),
        ignore=options.rule_names(ignore),
        exclude=exclude or (),
        target=target.value if target else None,
    )
    if output is options.Format.json:
        print_json(report_json(report))
        print_errors(report.errors)
    else:
        print_report(report)
    raise typer.Exit(2 if report.errors else 1 if report.findings else 0)


def rules(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The rule to explain.", show_default=False)
    ] = None,
) -> None:
    """List the rules, or explain one."""
    if name is None:
        print_rule_list()
    else:
        print_rule(name)
