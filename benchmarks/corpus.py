"""Applies torchmod to a scratch copy of real code, and checks what it wrote.

    python benchmarks/corpus.py WHEEL_OR_FOLDER... [--unsafe-fixes] [--diff FILE]

Exits with 1 if a file stops parsing, loses a comment, gains an undefined name or an unused import,
or changes on a second run.
"""

import argparse
import difflib
import shutil
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pyflakes import checker, messages

import torchmod
from torchmod.rewrite.patch import FilePatch
from torchmod.rewrite.tokens import comments
from torchmod.sources.reading import parse

_NAME_FAULTS = (messages.UndefinedName, messages.UndefinedLocal, messages.UnusedImport)


def name_faults(text: str) -> Counter[str]:
    found = checker.Checker(parse(text)).messages
    return Counter(each.message % each.message_args for each in found if isinstance(each, _NAME_FAULTS))


def problems(file: FilePatch) -> Iterator[str]:
    try:
        yield from name_faults(file.text) - name_faults(file.source.text)
    except SyntaxError as error:
        yield f"does not parse: {error}"
    for comment in Counter(comments(file.source.text)) - Counter(comments(file.text)):
        yield f"lost the comment {comment!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--unsafe-fixes", action="store_true")
    parser.add_argument("--diff", type=Path, help="write every change to this file")
    options = parser.parse_args()
    found: Counter[str] = Counter()
    fixed: Counter[str] = Counter()
    failures: list[str] = []
    diff: list[str] = []
    for given in options.inputs:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, given.stem).resolve()
            if given.is_dir():
                shutil.copytree(given, root)
            else:
                with zipfile.ZipFile(given) as wheel:
                    wheel.extractall(root)
            patch = torchmod.plan_patch(root, unsafe_fixes=options.unsafe_fixes)
            found.update(finding.rule for finding in patch.findings)
            fixed.update(rewrite.finding.rule for rewrite in patch.rewrites)
            errors = [*patch.errors, *torchmod.write_patch(patch)]
            failures += [f"{error.path.relative_to(root.parent)}: {error.message}" for error in errors]
            for file in patch.changed:
                name = str(file.source.path.relative_to(root.parent))
                failures += [f"{name}: {problem}" for problem in problems(file)]
                diff += difflib.unified_diff(
                    file.source.text.splitlines(), file.text.splitlines(), name, name, n=1, lineterm=""
                )
            for again in torchmod.plan_patch(root, unsafe_fixes=options.unsafe_fixes).rewrites:
                place = f"{again.finding.path.relative_to(root.parent)}:{again.finding.line}"
                failures.append(f"{place}: {again.finding.rule} changes it on a second run")
    if options.diff:
        options.diff.write_text("\n".join(diff) + "\n")
    print(f"{'rule':<22}{'found':>7}{'fixed':>7}{'left':>7}")
    for rule, count in sorted(found.items()):
        print(f"{rule:<22}{count:>7}{fixed[rule]:>7}{count - fixed[rule]:>7}")
    print(*failures, f"{len(failures)} problems", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
