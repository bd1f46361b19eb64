"""The way into C++. It loads the parser only when it is called, and does without it if it is missing."""

from torchmod.findings import Note, Report
from torchmod.rewrite.patch import Patch
from torchmod.selection import Selection
from torchmod.sources.cpp_files import has_cpp_parser, mentions_torch
from torchmod.sources.diffing import common_folder
from .planner import make_patch


def check_cpp(selection: Selection) -> Report:
    if not has_cpp_parser():
        return Report((), (), 0, (_skipped(selection),))
    from .cpp import run_rules

    return run_rules(selection).report()


def plan_cpp(selection: Selection, *, unsafe_fixes: bool) -> Patch:
    if not has_cpp_parser():
        return Patch((), (), (), (), lambda *_: (), notes=(_skipped(selection),))
    from .cpp import run_rules, write_file

    return make_patch(run_rules(selection), write_file, unsafe_fixes=unsafe_fixes)


def _skipped(selection: Selection) -> Note:
    skipped = [path for path in selection.cpp_files if mentions_torch(path, selection.contents)]
    subject = "1 C++ file was" if len(skipped) == 1 else f"{len(skipped)} C++ files were"
    message = f"{subject} skipped; C++ needs torchmod's `cpp` extra: pip install tree-sitter tree-sitter-cpp"
    return Note(skipped[0] if len(skipped) == 1 else common_folder(skipped), message)
