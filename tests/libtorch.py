"""Helpers for tests that migrate a few lines of C++."""

from textwrap import dedent

import torchmod

HEADER = "#include <torch/torch.h>\n"
CHECK = "torch::cuda::is_available()"
CHOICE = f"{CHECK} ? torch::kCUDA : torch::kCPU"


class Sources:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        """Code alone is a main.cpp that includes torch."""
        if isinstance(files, str):
            files = {"main.cpp": HEADER + dedent(files).strip("\n") + "\n"}
        for name, code in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(code if isinstance(code, bytes) else dedent(code).encode())

    def read(self, name="main.cpp"):
        return (self.root / name).read_bytes().decode()

    def found(self, rule, files, path="", **options):
        """The fix of each finding of one rule."""
        self.write(files)
        report = torchmod.check_paths(self.root / path, **options)
        assert report.errors == ()
        return [finding.fix for finding in report.findings if finding.rule == rule]

    def apply(self, files=None, path="", **options):
        """Makes the fixes, and checks that each settles its finding and that a second run changes nothing."""
        self.write(files or {})
        patch = torchmod.plan_patch(self.root / path, **options)
        assert patch.errors == ()
        assert torchmod.write_patch(patch) == ()
        again = torchmod.plan_patch(self.root / path, **options)
        assert again.changed == ()
        assert [finding.rule for finding in again.findings] == [finding.rule for finding in patch.left]

    def changes(self, code, old, new, **options):
        """Asserts that a snippet's migration is this one replacement."""
        code = dedent(code).strip("\n") + "\n"
        assert old in code
        self.apply(code, **options)
        assert self.read() == HEADER + code.replace(old, new)
