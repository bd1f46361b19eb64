"""What the analysis skips or remembers must not change what it finds."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import torchmod
from torchmod.analysis.domain.values import NOTHING
from torchmod.analysis.facts import Facts
from torchmod.analysis.interpreter import statements
from torchmod.analysis.interpreter.history import History
from torchmod.analysis.program.project import Project
from torchmod.rules.dtypes._precision import find_casts

FIXTURES = Path(__file__).parents[3] / "fixtures"

# Each function is run again as its second caller turns up, with some statements unchanged.
RERUN = """\
import torch
class Net(torch.nn.Module):
    def step(self, a, b):
        self.h = a
        self.k = b
        kept = self.h
        self.reset()
        lost = self.k
        try:
            t = a
            t = b
        except ValueError:
            seen = t
        c = (w := a) if b else b
        for _ in range(3):
            a, b, c = b, c, a
        if a is None:
            a = w
        for _ in range(3):
            if b:
                for _ in range(2):
                    self.reset()
            self.h = later = b
        del t
        return kept, lost, seen, [a for a in (a, b)], a
    def reset(self):
        self.h = self.k = 0
class Sub(Net):
    def step(self, a, b):
        return super().step(1, 2)
class Last(Sub):
    def reset(self):
        self.k = 1.5
Net().step(torch.zeros(1), None)
Net().step(torch.zeros(1), "text")
Sub().step(1, 2)
Last().step(1, 2)
for _ in range(3):
    x = None
    for _ in range(2):
        x = 1
"""


def values_with_and_without_skipping(paths, monkeypatch):
    project = Project(paths)
    skipping = [Facts(project, files, "cuda").evidence.values for files in project.programs()]
    with monkeypatch.context() as patch:
        patch.setattr(statements, "step", lambda frame, node, run: run(frame, node))
        return skipping, [Facts(project, files, "cuda").evidence.values for files in project.programs()]


def test_skipped_statements_leave_the_values_that_running_them_would(tmp_path, monkeypatch):
    (tmp_path / "main.py").write_text(RERUN)
    for paths in ([tmp_path / "main.py"], sorted(FIXTURES.rglob("*.py"))):
        skipping, running = values_with_and_without_skipping(paths, monkeypatch)
        assert skipping and skipping == running


def test_a_frame_knows_every_variable_that_a_statement_changed(tmp_path, monkeypatch):
    merge_into, note, asked = statements.merge_into, History.note, Counter()

    def differing(first, second):
        return {name for name in {*first, *second} if first.get(name, NOTHING) != second.get(name, NOTHING)}

    def checked_merge(first, second, missing, names):
        asked["merges"] += 1
        assert differing(first, second) | (first.keys() ^ second.keys()) <= set(names)
        return merge_into(first, second, missing, names)

    def checked_note(history, statement, variables, changed):
        asked["notes"] += 1
        note(history, statement, variables, changed)
        assert not differing(history._last, variables)

    monkeypatch.setattr(statements, "merge_into", checked_merge)
    monkeypatch.setattr(History, "note", checked_note)
    (tmp_path / "main.py").write_text(RERUN)
    project = Project([tmp_path / "main.py", *sorted(FIXTURES.rglob("*.py"))])
    for files in project.programs():
        facts = Facts(project, files, "cuda")
        for scope in (scope for file in files for scope in file.scopes.values()):
            facts._interpreter.history(scope)
    assert min(asked["merges"], asked["notes"]) > 100


def test_a_helper_with_more_callers_than_fit_gives_the_same_in_every_process(tmp_path):
    nets = "".join(
        f"class Net{i}(torch.nn.Module):\n    def forward(self, x):\n        return keep(self) or keep([x])\n"
        for i in range(12)
    )
    listed = ", ".join(f"Net{i}" for i in range(12))
    (tmp_path / "main.py").write_text(
        f"import torch\ndef keep(x):\n    return x\n{nets}"
        f"for cls in [{listed}]:\n    y = cls()(torch.ones(1))\n"
    )
    script = """
import pathlib, random, sys
clutter = [object() for _ in range(random.Random(sys.argv[1]).randrange(9999))][::2]
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.project import Project
project = Project([pathlib.Path("main.py").resolve()])
values = Facts(project, project.given, "cuda").evidence.values
print(sorted((node.lineno, node.col_offset, len(each.atoms)) for node, each in values.items()))
"""
    printed = {subprocess.check_output([sys.executable, "-c", script, seed], cwd=tmp_path) for seed in "abcd"}
    assert len(printed) == 1


def test_a_lazy_package_loads_only_the_modules_whose_names_are_asked_for(workspace):
    workspace.write(
        lazy____init__="""
            from typing import TYPE_CHECKING
            if TYPE_CHECKING:
                from .first import Net as Renamed
                from .inner import make, unused
                from .other import Other
            """,
        lazy__inner="import typing\nif typing.TYPE_CHECKING:\n"
        "    from .second import make\n    from .third import unused",
        **{f"lazy__{name}": "" for name in ("first", "second", "third", "other")},
        main="import lazy\nfrom lazy import Renamed\nlazy.make()",
    )
    loaded = {path.stem for path in Project([workspace.root / "main.py"]).files}
    assert loaded == {"main", "__init__", "first", "inner", "second"}
    workspace.write(
        main="if TYPE_CHECKING:\n    from lazy.first import A\n    from lazy.other import B\nx: A"
    )
    assert {path.stem for path in Project([workspace.root / "main.py"]).files} == {"main", "first"}


def test_a_base_class_with_very_many_subclasses_is_still_checked(workspace):
    base = "class Base(nn.Module):\n    def run(self, x):\n        return x.cuda() + torch.ones(2)\n"
    models = "".join(f"class Net{i}(Base):\n    pass\nNet{i}()\n" for i in range(40))
    assert workspace.findings(base + models) == workspace.findings(base) != []


@pytest.mark.parametrize(("start", "rules"), [("", ["cuda-runtime"]), ("if torch.cuda.is_available(): ", [])])
def test_calls_that_fork_at_every_level_are_not_followed_path_by_path(tmp_path, start, rules):
    chain = "".join(f"def f{i}():\n    f{i + 1}()\n    f{i + 1}()\n" for i in range(60))
    (tmp_path / "main.py").write_text(
        f"import torch\n{chain}def f60():\n    torch.cuda.synchronize()\n{start}f0()\nprint()\n"
    )
    report = torchmod.check_paths(tmp_path)
    assert ([each.rule for each in report.findings], report.errors) == (rules, ())


def test_a_loop_starts_afresh_when_its_scope_is_run_again(workspace):
    code = """
        batches = []
        a = torch.ones(3).cuda()
        for y in batches:
            for i in range(3):
                y = a + y
                a = torch.zeros(3)
        """
    assert workspace.findings(code) == [("cuda-call", "safe"), ("stray-tensor", "safe")]


@pytest.mark.parametrize("between", ["pass", "if input(): continue"])
def test_what_follows_a_loop_whose_else_leaves_does_not_reach_its_start(workspace, between):
    code = f"""
        for batch in input():
            x = torch.ones(3)
            for attempt in range(3):
                print(x.numpy())
                if input():
                    break
            else:
                continue
            {between}
            x = x.cuda()
        """
    assert workspace.findings(code) == [("cuda-call", "safe")]


def test_an_attribute_that_got_no_value_is_unknown_however_late_it_is_read(workspace):
    code = """
        class Net(nn.Module):
            def __init__(self, options=None):
                super().__init__()
                self.start = options.start
        def pick():
            raise NotImplementedError
        net = Net().to(pick())
        x = net.start if input() else torch.zeros(3).sum()
        print(x.data[0])
        """
    assert workspace.findings(code) == [("scalar-index", "unsafe")]


def test_the_first_expression_stands_for_a_group_of_fixes(tmp_path):
    """Fixes of different rules share a group where the same expression stands for both."""
    made = "".join(f"if input():\n    x = torch.from_numpy(numpy.ones({i}))\n" for i in range(12))
    (tmp_path / "main.py").write_text(f"import numpy, torch\n{made}torch.nn.Linear(3, 3).cuda()(x)\n")
    project = Project([tmp_path / "main.py"])
    facts = Facts(project, project.given, "cuda")
    assert len(find_casts(facts).nodes) == 12
    for groups in (find_casts(facts).groups, facts.mismatches.groups):
        assert {groups.find(node).lineno for node in find_casts(facts).nodes} == {3}
