"""What the planner does alike for Python and C++."""

import pytest

import torchmod
from torchmod.cpp import rules
from torchmod.cpp.faults import Fault
from torchmod.rewrite.draft import Splice

PYTHON = "import torch\n\nx = torch.ones(2)\nx = x.cuda()\n"
CPP = "#include <torch/torch.h>\n\nauto run(torch::Tensor x) { return x.to(torch::kCUDA); }\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "main.py").write_text(PYTHON)
    (tmp_path / "main.cpp").write_text(CPP)
    return tmp_path


def test_the_languages_share_no_group_even_when_python_is_planned_again(project):
    python, cpp = torchmod.plan_patch(project).halves
    assert [rewrite.group for rewrite in cpp.rewrites] == [0]
    assert [rewrite.group for rewrite in python.rewrites] == [1]
    assert [rewrite.group for rewrite in python.replan({}).rewrites] == [1]


def test_a_note_shows_the_comment_of_its_own_language(project):
    (project / "main.py").write_text(PYTHON + "# torchmod: ignroe\n")
    (project / "main.cpp").write_text(CPP + "// torchmod: ignroe\n")
    python, cpp = torchmod.check_paths(project).notes
    assert "`# torchmod: ignore[rule]`" in python.message
    assert "`// torchmod: ignore[rule]`" in cpp.message


def test_a_cpp_file_whose_fixes_cannot_be_written_is_left_and_the_rest_is_planned(project, monkeypatch):
    def overlapping(file, facts):
        yield Fault(file.root, "wrong", (Splice(0, 5, "a"), Splice(2, 7, "b")))

    monkeypatch.setitem(rules.RULES, "cuda-literal", overlapping)
    patch = torchmod.plan_patch(project)
    assert [error.message for error in patch.errors] == ["left unchanged, because two fixes overlap"]
    assert [finding.message for finding in patch.left] == ["wrong; not fixed, because two fixes overlap"]
    assert [file.source.path.name for file in patch.changed] == ["main.py"]
