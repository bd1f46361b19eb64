"""`torchmod verify` and `run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from torchmod import plan_patch
from torchmod.verify import run_script

from . import options, verify_options
from .findings_text import print_errors
from .json_output import errors_json, print_json, verification_json
from .running import require_torch, verify_with_progress
from .verification_text import print_verification


def verify(
    path: Annotated[str, typer.Argument(metavar="PATH", help="The project's folder, or one file.")] = ".",
    run: verify_options.Run = None,
    cuda: verify_options.CudaChoice = None,
    steps: verify_options.Steps = None,
    timeout: verify_options.Timeout = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetChoice = options.Target.cuda,
    output: options.OutputFormat = options.Format.text,
) -> None:
    """Try the rewrites on CPU and CUDA, without writing them.

    This runs your code in scratch copies of the project, which guards against accidents but is no sandbox.
    With nothing left to rewrite, it checks that the code runs and agrees on both devices.
    """
    require_torch()
    patch = plan_patch(
        path,
        select=options.selected(select),
        ignore=options.rule_names(ignore),
        exclude=exclude or (),
        target=target.value,
        unsafe_fixes=True,
    )
    verification = verify_with_progress(patch, [path], run=run, cuda=cuda, steps=steps, timeout=timeout)
    if output is options.Format.json:
        print_json(verification_json(verification) | errors_json(patch.errors))
    else:
        print_verification(sys.stdout, verification)
    print_errors(patch.errors)
    raise typer.Exit(2 if patch.errors else 0 if verification.passed else 1)


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file.", show_default=False)],
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARG", help="Passed to the script as they are.", show_default=False),
    ] = None,
    device: Annotated[
        verify_options.Device | None,
        typer.Option("--device", help="[default: a real GPU if there is one, else emulated]"),
    ] = None,
) -> None:
    """Run one script on CPU, CUDA or emulated CUDA.

    The script runs in place, as it would with python, and torchmod exits as it does.
    """
    raise typer.Exit(run_script(Path(script), args or [], device.value if device else None))
