"""Helpers for tests that migrate a few lines of code."""

from collections import Counter
from textwrap import dedent

from pyflakes import checker, messages

import torchmod
from torchmod.rewrite.tokens import comments
from torchmod.sources.reading import parse

HEADER = """\
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.autograd import Variable
from torch.utils.data import DataLoader, Dataset, TensorDataset
"""
DEVICE = 'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")'


def undefined(text):
    found = checker.Checker(parse(text)).messages
    return {
        each.message_args
        for each in found
        if isinstance(each, messages.UndefinedName | messages.UndefinedLocal)
    }


def _tight(code):
    return [line for line in code.splitlines() if line]


class Workspace:
    def __init__(self, root):
        self.root = root

    def write(self, **files):
        """A name stands for a module; `__` in it separates folders."""
        for name, code in files.items():
            path = (
                self.root / f"{name.replace('__init__', '*').replace('__', '/').replace('*', '__init__')}.py"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(dedent(code).lstrip("\n").encode())

    def read(self, name="main"):
        return (self.root / f"{name}.py").read_bytes().decode()

    def apply(self, path=None, **options):
        """Applies the fixes, and checks what must hold of any migration."""
        patch = torchmod.plan_patch(path or self.root, **options)
        assert patch.errors == ()
        assert torchmod.write_patch(patch) == ()
        for file in patch.changed:
            assert undefined(file.text) <= undefined(file.source.text)
            assert Counter(comments(file.text)) == Counter(comments(file.source.text))
        assert torchmod.plan_patch(path or self.root, **options).changed == ()
        return patch

    def whole(self, code, **options):
        """The text of a file after its migration."""
        self.write(main=code)
        self.apply(**options)
        return self.read()

    def fix(self, code, **options):
        """The same for a snippet: the usual imports are added, and left out of the result."""
        text = self.whole(self._with_header(code), **options)
        return "\n".join(
            line for line in text.splitlines() if line not in (*HEADER.splitlines(), DEVICE)
        ).strip("\n")

    def findings(self, code, **options):
        """Each finding of a snippet as `(rule, fix)`."""
        self.write(main=self._with_header(code))
        report = torchmod.check_paths(self.root, **options)
        assert report.errors == ()
        return [(each.rule, each.fix) for each in report.findings]

    def changes(self, code, old, new, **options):
        """Asserts that a snippet's migration is this one replacement."""
        code = dedent(code).strip("\n")
        assert old in code
        assert _tight(self.fix(code, **options)) == _tight(code.replace(old, new))

    def found(self, rule, code, **options):
        """The fix of each finding of one rule in a snippet."""
        return [fix for name, fix in self.findings(code, **options) if name == rule]

    def prints(self, run_main, code, **options):
        """What a snippet prints once migrated, which must be the same on both devices."""
        self.fix(code, **options)
        output = run_main(self.root, "cpu")
        assert run_main(self.root, "emulated") == output
        return output

    @staticmethod
    def _with_header(code):
        code = dedent(code).lstrip("\n")
        return (
            (HEADER if "Variable" in code else HEADER.replace("from torch.autograd import Variable\n", ""))
            + code
            + "\n"
        )


def module(init="", forward="return x", parameters="x", extra=""):
    """The source of an `nn.Module` with these method bodies."""

    def indented(code, depth):
        return "\n".join(" " * depth + line for line in dedent(code).strip("\n").splitlines())

    return (
        f"class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n{indented(init, 8)}\n"
        f"    def forward(self, {parameters}):\n{indented(forward, 8)}\n{indented(extra, 4)}\n"
    )


def options(*arguments):
    """The source that parses these options, each given as the arguments of `add_argument`."""
    added = "".join(f"parser.add_argument({each})\n" for each in arguments)
    return f"import argparse\nparser = argparse.ArgumentParser()\n{added}args = parser.parse_args()\n"
