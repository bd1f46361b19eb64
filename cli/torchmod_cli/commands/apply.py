"""`torchmod apply`."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from torchmod import FileError, Patch, TorchmodError, Verification
from torchmod.api import write_what_can_be
from torchmod.engine import plan
from torchmod.sources.diffing import diff_base
from torchmod.sources.undo import Undo
from torchmod_cli.output.findings_text import print_errors, print_no_files, print_notes
from torchmod_cli.output.json_output import errors_json, notes_json, patch_json, print_json
from torchmod_cli.output.patch_text import diff_bytes, print_diff
from torchmod_cli.output.report.content import Content
from torchmod_cli.output.summary_text import print_summary
from torchmod_cli.output.verification_json import verification_json
from torchmod_cli.output.verification_text import print_verification
from torchmod_cli.terminal.console import say, write
from torchmod_cli.terminal.progress_bar import progress_bar
from torchmod_cli.terminal.signals import unwinding_on_signals
from . import options, verify_options
from .reporting import Reports, check_reports, print_reports, write_reports
from .reviewing import print_outcome, review_patch
from .running import require_torch, verify_with_progress
from .writing import accounting_for_files, print_undo

_NOT_WITH_STDIN = "cannot be used with -, which reads code from stdin and prints it"

DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the diff and write nothing.")]
Interactive = Annotated[
    bool, typer.Option("--interactive", "-i", help="Show each fix, and ask whether to make it.")
]
UnsafeFixes = Annotated[
    bool, typer.Option("--unsafe-fixes", help="Also make the fixes that are likely right, but not proved.")
]
Verify = Annotated[
    bool,
    typer.Option(
        "--verify",
        help="First run your code with and without the fixes, as `torchmod verify` does. Then make the safe "
        "fixes unless they failed, and the unsafe ones that a run confirmed.",
    ),
]


def apply(
    paths: options.Paths = None,
    dry_run: DryRun = False,
    interactive: Interactive = False,
    unsafe_fixes: UnsafeFixes = False,
    verify: Verify = False,
    reports: Reports = None,
    since: options.Since = None,
    select: options.Select = None,
    extend_select: options.ExtendSelect = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    target: options.TargetOption = None,
    output: options.OutputFormat = options.Format.text,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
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
) -> None:
    """Rewrite files in place to run on any device.

    It makes the safe fixes, those that follow from the source, and lists what is left.
    If git could not bring a file back, it saves a patch that does.
    """
    paths, is_json = paths or ["."], output is options.Format.json
    if not verify:
        flags = {"--run": run, "--cuda": cuda, "--steps": steps, "--timeout": timeout, "--python": python}
        more = {"--synthetic-data": synthetic_data or None, "--allow-write": allow_write}
        limits = {"--budget": budget, "--no-scripts": no_scripts or None, "--min-verified": min_verified}
        _refuse({**flags, **more, **limits}, "needs --verify, without which apply runs no code")
    if "-" in paths:
        modes = {"--interactive": interactive, "--verify": verify, "--format json": is_json and not dry_run}
        _refuse({flag: True for flag in modes if modes[flag]}, _NOT_WITH_STDIN)
    if verify or interactive:
        _refuse(
            {"--jobs": jobs}, "cannot be used with --verify or --interactive, which analyse in one process"
        )
    else:
        jobs = options.processes(jobs)
    check_reports(reports or ())
    selection = options.selection_of(
        paths, select, extend_select, ignore, exclude, target, stdin_filename, since
    )
    if since and not (selection.files or selection.cpp_files):
        verify = False
    if verify:
        require_torch(python, paths)
    with progress_bar("analysing") as progress:
        patch = plan.plan(selection, unsafe_fixes=unsafe_fixes or verify, jobs=jobs, progress=progress)
    errors = patch.errors
    # When stdout holds a patch or a document, it holds nothing else.
    screen = sys.stderr if dry_run or is_json else sys.stdout
    verification = review = None
    undo = Undo()
    if verify:
        verification = verify_with_progress(
            patch,
            paths,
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
            unsafe_fixes=unsafe_fixes,
        )
        patch = verification.approved
        if not is_json:
            print_verification(screen, verification)
            say(sys.stderr)
    with unwinding_on_signals():
        if interactive:
            review = review_patch(screen, patch, verification)
            patch = review.patch
        if selection.contents and not dry_run:
            _print_code(patch, *selection.contents.values())
        with accounting_for_files(undo):
            if not selection.contents and not dry_run:
                patch, refused = write_what_can_be(patch, undo.save)
                errors += refused
            edited = review.edited.intersection(patch.rewrites) if review else ()
            content = Content(patch, verification, not dry_run, errors, edited, selection.limits)
            errors += write_reports(reports or (), content)

    given = selection.contents or map(Path, paths)
    base = diff_base([file.source.path for file in patch.changed], given) if dry_run else None
    if is_json:
        _print_document(patch, verification, errors, base)
    elif verification or errors or selection.files or patch.paths:
        if base and patch.changed:
            print_diff(patch, base)
            say(sys.stderr)
        declined = review.declined if review else ()
        if patch.changed or not undo.rewritten():  # Else a rollback failed, and the errors say so.
            print_summary(patch, dry_run=dry_run, verification=verification, declined=declined)
        if review:
            print_outcome(review, patch, dry_run=dry_run, verified=verify)
        if errors or patch.notes:
            say(sys.stderr)
    else:
        print_no_files(since)
    print_notes(patch.notes)
    print_errors(errors)
    print_reports(reports or (), errors)
    print_undo(undo)
    if base and base != Path.cwd():
        say(sys.stderr)
        say(sys.stderr, f"The diff has files outside the current folder. It applies from {base}", hang=0)
    if errors or (verification and not verification.passed):
        raise typer.Exit(2 if errors else 1)


def _refuse(flags: Mapping[str, object], why: str) -> None:
    """A flag whose value is None was not given."""
    for flag, value in flags.items():
        if value is not None:
            raise TorchmodError(f"{flag} {why}")


def _print_code(patch: Patch, original: bytes) -> None:
    """Input that was refused comes out as it went in, since an editor puts the output in its place."""
    write(sys.stdout, next((file.source.encode(file.text) for file in patch.changed), original))
    shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)


def _print_document(
    patch: Patch, verification: Verification | None, errors: tuple[FileError, ...], base: Path | None
) -> None:
    document = patch_json(patch) | errors_json(errors) | notes_json(patch.notes)
    document["diff"] = diff_bytes(patch, base).decode(errors="surrogateescape") if base else None
    document["verification"] = verification_json(verification) if verification else None
    print_json(document)
