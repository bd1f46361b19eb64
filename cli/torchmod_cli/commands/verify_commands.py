"""`torchmod verify` and `run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from torchmod import TorchmodError
from torchmod.engine import plan
from torchmod.settings import settings_for
from torchmod.verify import list_mismatches, run_script
from torchmod_cli.output.findings_text import print_errors, print_notes
from torchmod_cli.output.json_output import errors_json, print_json
from torchmod_cli.output.mismatch_text import print_mismatches
from torchmod_cli.output.report.content import Content
from torchmod_cli.output.verification_json import verification_json
from torchmod_cli.output.verification_text import print_verification
from torchmod_cli.terminal.progress_bar import progress_bar
from . import options, verify_options
from .reporting import Reports, check_reports, print_reports, write_reports
from .running import require_torch, verify_with_progress


def verify(
    path: Annotated[str, typer.Argument(metavar="PATH", help="The project's folder, or one file.")] = ".",
    reports: Reports = None,
    run: verify_options.Run = None,
    cuda: verify_options.CudaChoice = None,
    steps: verify_options.Steps = None,
    timeout: verify_options.Timeout = None,
    budget: verify_options.Budget = None,
    no_scripts: verify_options.NoScripts = False,
    python: verify_options.Python = None,
    synthetic_data: verify_options.SyntheticData = False,
    allow_write: verify_options.AllowWrite = None,
    min_verified: verify_options.MinVerified = None,
    select: options.Select = None,
    extend_select: options.ExtendSelect = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: options.OutputFormat = options.Format.text,
) -> None:
    """Try the rewrites on the CPU and the GPU, without writing them.

    This runs your code in scratch copies of the project, and keeps it from writing anywhere else.
    Without --run, it finds the training scripts, cuts them short, and makes up the data that they lack.
    With nothing left to rewrite, it checks that the code runs on both, with the same results.
    It exits with 1 if a run fails, or if nothing could be run.
    """
    check_reports(reports or ())
    require_torch(python, [path])
    selection = options.selection_of(
        ["./-" if path == "-" else path], select, extend_select, ignore, exclude, target, None
    )
    with progress_bar("analysing") as progress:
        patch = plan.plan(selection, unsafe_fixes=True, progress=progress)
    verification = verify_with_progress(
        patch,
        [path],
        run=run,
        cuda=cuda,
        steps=steps,
        timeout=timeout,
        budget=budget,
        no_scripts=no_scripts,
        python=python,
        synthetic_data=synthetic_data,
        allow_write=allow_write,
        min_verified=min_verified,
    )
    content = Content(verification.approved, verification, False, patch.errors, limits=selection.limits)
    errors = patch.errors + write_reports(reports or (), content)
    if output is options.Format.json:
        print_json(verification_json(verification) | errors_json(errors))
    else:
        print_verification(sys.stdout, verification)
    print_notes(patch.notes)
    print_errors(errors)
    print_reports(reports or (), errors)
    code = 0 if verification.passed else 1
    raise typer.Exit(2 if errors else code)


def run(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file.", show_default=False)],
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARG", help="Passed to the script as they are.", show_default=False),
    ] = None,
    device: Annotated[
        verify_options.Device | None,
        typer.Option(
            "--device",
            help="emulated is a CUDA GPU, and emulated-mps a Mac's (no Mac has run its rules). "
            "[default: a real CUDA GPU if there is one, else emulated]",
        ),
    ] = None,
    keep_going: Annotated[
        bool,
        typer.Option("--keep-going", help="On the emulated GPU, list every CPU/GPU mix-up, not just one."),
    ] = False,
    python: verify_options.Python = None,
) -> None:
    """Run one script on the CPU, a real GPU or an emulated one.

    The script runs in place, as it would with python, and torchmod exits as it does.
    """
    python = python or settings_for(Path(script).resolve().parent).python
    if not keep_going:
        raise typer.Exit(run_script(Path(script), args or [], device.value if device else None, python))
    emulated = (device or verify_options.Device.emulated).value
    if not emulated.startswith("emulated"):
        raise TorchmodError("--keep-going needs --device emulated: only the emulator can go past an error")
    code, mismatches = list_mismatches(Path(script), args or [], python, emulated)
    print_mismatches(sys.stderr, mismatches, mac=device is verify_options.Device.emulated_mps)
    raise typer.Exit(code)
