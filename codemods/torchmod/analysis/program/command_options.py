"""The parameters that click and typer fill from the command line."""

import ast

from .scopes import Scope, argument, last_name


def option_defaults(function: Scope) -> dict[ast.arg, ast.expr]:
    """Their defaults, where those are not written as Python's own. Both of these give `device` its `"cuda"`:

    @click.option("-d", "--device", default="cuda")
    def train(device): ...

    def train(device: str = typer.Option("cuda")): ...
    """
    if not isinstance(function.node, ast.FunctionDef | ast.AsyncFunctionDef):
        return {}
    found: dict[ast.arg | None, ast.expr | None] = {}
    for call in function.node.decorator_list:
        if isinstance(call, ast.Call) and last_name(call.func) in ("option", "argument"):
            found[function.by_name.get(_parameter_name(call))] = argument(call, None, "default")
    signature = function.node.args
    positional = zip(reversed(function.positional), reversed(signature.defaults), strict=False)
    for parameter, default in (*positional, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)):
        if isinstance(default, ast.Call) and last_name(default.func) in ("Option", "Argument"):
            found[parameter] = argument(default, 0, "default")
    return {parameter: default for parameter, default in found.items() if parameter and default}


def _parameter_name(option: ast.Call) -> str:
    """It is the word that has no dash, or else the first long spelling, or else any."""
    spellings = [
        str(given.value).partition("/")[0] for given in option.args if isinstance(given, ast.Constant)
    ]
    spellings.sort(key=lambda spelling: (spelling.startswith("-"), not spelling.startswith("--")))
    return spellings[0].strip().lstrip("-").replace("-", "_").lower() if spellings else ""
