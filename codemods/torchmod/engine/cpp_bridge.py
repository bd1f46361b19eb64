"""Adds what is found in C++ files to the results for Python. The parser is loaded only if there are any."""

from torchmod.findings import Note, Report
from torchmod.rewrite.patch import Patch
from torchmod.selection import Selection
from torchmod.sources.cpp_files import has_cpp_parser, mentions_torch
from torchmod.sources.diffing import common_folder


def report_with_cpp(report: Report, selection: Selection) -> Report:
    if not selection.cpp_files:
        return report
    cpp = _plan(selection, unsafe_fixes=False)
    return Report(
        tuple(sorted(report.findings + cpp.findings, key=lambda finding: finding.path)),
        report.errors + cpp.errors,
        report.file_count + len(cpp.paths),
        report.notes + cpp.notes,
    )


def patch_with_cpp(patch: Patch, selection: Selection, *, unsafe_fixes: bool) -> Patch:
    return patch.joined(_plan(selection, unsafe_fixes=unsafe_fixes)) if selection.cpp_files else patch


def _plan(selection: Selection, *, unsafe_fixes: bool) -> Patch:
    if has_cpp_parser():
        from torchmod.cpp.planning import plan

        return plan(selection, unsafe_fixes=unsafe_fixes)
    skipped = [path for path in selection.cpp_files if mentions_torch(path, selection.contents)]
    subject = "1 C++ file was" if len(skipped) == 1 else f"{len(skipped)} C++ files were"
    message = f"{subject} skipped; C++ needs torchmod's `cpp` extra: pip install tree-sitter tree-sitter-cpp"
    note = Note(skipped[0] if len(skipped) == 1 else common_folder(skipped), message)
    return Patch((), (), (), (), lambda *_: (), notes=(note,))
