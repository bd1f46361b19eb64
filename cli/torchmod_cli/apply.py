"""`torchmod apply`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from torchmod import FileError, Patch, TorchmodError, Verification, plan_patch
from torchmod.api import write_what_can_be
from torchmod.sources.diffing import diff_base
from torchmod.sources.discovery import discover

from . import options, verify_options
from .findings_text import print_errors, print_no_files
from .json_output import errors_json, patch_json, print_json, verification_json
from .patch_text import diff_bytes, print_diff
from .running import require_torch, verify_with_progress
from .summary_text import print_summary
from .terminal import say
from .verification_text import print_verification

DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the diff and write nothing.")]
UnsafeFixes = Annotated[
    bool, typer.Option("--unsafe-fixes", help="Also make the fixes that the source does not prove.")
]
Verify = Annotated[
    bool,
    typer.Option(
        "--verify",
        help="Run your code first. Write safe fixes unless they fail, and unsafe ones that a run confirms.",
    ),
]


def apply(
    paths: options.Paths = None,
    dry_run: DryRun = False,
    unsafe_fixes: UnsafeFixes = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: options.OutputFormat = options.Format.text,
    verify: Verify = False,
    run: verify_options.Run = None,
    cuda: verify_options.CudaChoice = None,
    steps: verify_options.Steps = None,
    timeout: verify_options.Timeout = None,
) -> None:
    """Rewrite files in place, or show the diff."""
    if verify:
        require_torch()
    else:
        for flag, value in {"--run": run, "--cuda": cuda, "--steps": steps, "--timeout": timeout}.items():
            if value is not None:
                raise TorchmodError(f"{flag} needs --verify")
    paths = paths or ["."]
    patch = plan_patch(
        paths,
        select=options.selected(select),
        ignore=options.rule_names(ignore),
        exclude=exclude or (),
        target=target.value if target else None,
        unsafe_fixes=unsafe_fixes or verify,
    )
    errors = patch.errors
    verification = None
    if verify:
        verification = verify_with_progress(
            patch, paths, run=run, cuda=cuda, steps=steps, timeout=timeout, unsafe_fixes=unsafe_fixes
        )
        patch = verification.approved
    if not dry_run:
        patch, refused = write_what_can_be(patch)
        errors += refused

    base = diff_base([file.source.path for file in patch.changed], map(Path, paths)) if dry_run else None
    if output is options.Format.json:
        _print_document(patch, verification, errors, base)
    elif verification or patch.findings or errors or discover(paths, exclude or ()).files:
        _print_text(patch, verification, errors, base)
    else:
        print_no_files()
    if base and base != Path.cwd():
        say(sys.stderr)
        say(sys.stderr, f"The diff has files outside the current folder. It applies from {base}", hang=0)
    raise typer.Exit(2 if errors else 1 if verification and not verification.passed else 0)


def _print_text(
    patch: Patch, verification: Verification | None, errors: tuple[FileError, ...], base: Path | None
) -> None:
    """`base` is the folder that a dry run's diff starts from, and None when the patch was written."""
    if base and patch.changed:
        print_diff(patch, base)
        say(sys.stderr)
    if verification:
        # In a dry run stdout holds the patch and nothing else.
        print_verification(sys.stderr if base else sys.stdout, verification)
        say(sys.stderr)
    print_summary(patch, dry_run=base is not None, verification=verification)
    if errors:
        say(sys.stderr)
        print_errors(errors)


def _print_document(
    patch: Patch, verification: Verification | None, errors: tuple[FileError, ...], base: Path | None
) -> None:
    print_json(
        {
            **patch_json(patch),
            **errors_json(errors),
            "diff": diff_bytes(patch, base).decode(errors="surrogateescape") if base else None,
            "verification": verification_json(verification) if verification else None,
        }
    )
    print_errors(errors)
