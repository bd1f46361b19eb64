"""Help and usage errors in the user's words, where typer's are those of Python and of its validator."""

import re
from typing import Any

import typer
from typer.core import TyperCommand

_HEADINGS = {
    "Which files and rules": "--since --exclude --select --extend-select --ignore --stdin-filename",
    "How your code is run": "--run --cuda --steps --timeout --budget --no-scripts --python --synthetic-data "
    "--allow-write --min-verified --device --keep-going",
}
_HEADING_OF = {flag: heading for heading, flags in _HEADINGS.items() for flag in flags.split()}

_REWORDINGS = {
    r"^Value error, ": "",
    r"^Input should be a valid integer.*": "it must be a whole number.",
    r"^Input should be a valid number.*": "it must be a plain number, with no unit.",
}


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {h: [] for h in ("Arguments", "Options", *_HEADINGS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name, text = record[0], re.sub(r"\s+\[(default|required)", r" [\1", record[1])
                if parameter.param_type_name == "argument":
                    sections["Arguments"].append((parameter.metavar or name, text))
                else:
                    sections[_HEADING_OF.get(parameter.opts[0], "Options")].append((name, text))
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=24)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.BadParameter as error:
            for pattern, words in _REWORDINGS.items():
                error.message = re.sub(pattern, words, error.message)
            raise


def examples(*pairs: tuple[str, str]) -> str:
    """The end of a help text, from what each command line does and its arguments."""
    lines = "\n".join(f"  # {purpose}\n  torchmod {arguments}" for purpose, arguments in pairs)
    return f"\b\nExamples:\n{lines}"
