import subprocess
import sys

import pytest

import torchmod
from torchmod import Finding, Patch, Rewrite, TorchmodError
from torchmod.rewrite.patch import FilePatch
from torchmod.sources.reading import read_source
from torchmod.sources.source import Span

LEGACY = "import torch\nx = torch.ones(2).cuda()\nprint(x.sum().item())\n"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(LEGACY)
    return tmp_path / "train.py"


def test_the_public_names():
    """These are kept for good: add one only on purpose."""
    assert {name: callable(getattr(torchmod, name)) for name in torchmod.__all__} == dict.fromkeys(
        [
            *("check_paths", "plan_patch", "verify_patch", "write_patch", "TorchmodError"),
            *("FileError", "Finding", "Fixture", "Note", "Patch", "Report", "Rewrite", "Verification"),
        ],
        True,
    )


def test_checking_loads_no_heavy_library(script):
    code = f"import sys, torchmod; assert torchmod.check_paths({str(script)!r}).findings; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"libcst", "torch", "typer", "rich"} & set(loaded.split())


def test_a_lone_path_or_name_counts_as_one(script):
    report = torchmod.check_paths([script], select=["cuda-call"])
    assert [(finding.rule, finding.path) for finding in report.findings] == [("cuda-call", script)]
    for paths in (script, str(script), script.parent, iter([script])):
        assert torchmod.check_paths(paths, select="cuda-call") == report
    assert torchmod.check_paths(script, ignore="cuda-call").findings == ()
    assert torchmod.check_paths(script.parent, exclude="train.py").file_count == 0


@pytest.mark.parametrize("function", [torchmod.check_paths, torchmod.plan_patch])
def test_what_discovery_could_not_reach_is_an_error(function, script):
    (script.parent / ".gitignore").write_text("*\n")
    assert [error.path for error in function(script.parent).errors] == [script.parent]


def test_plan_verify_write(script):
    patch = torchmod.plan_patch(script)
    verification = torchmod.verify_patch(patch, str(script.parent), run="train.py", cuda="emulated")
    assert verification.passed
    assert script.read_text() == LEGACY
    assert torchmod.write_patch(verification.approved) == ()
    assert ".cuda()" not in script.read_text()
    assert torchmod.plan_patch(script).rewrites == ()


@pytest.mark.parametrize("options", [{"cuda": "gpu"}, {"steps": 0}, {"timeout": 0}, {"root": "nowhere"}])
def test_verification_refuses_bad_arguments(script, options):
    with pytest.raises(TorchmodError):
        torchmod.verify_patch(torchmod.plan_patch(script), **{"root": script.parent} | options)


def marking_patch(folder, groups_by_file):
    """A patch in which each rewrite appends the number of its group to its file."""
    sources, rewrites = [], []
    for name, groups in groups_by_file.items():
        (folder / name).write_text("#")
        sources.append(read_source(folder / name))
        rewrites += [
            Rewrite(Finding("", folder / name, 1, 1, "", "safe"), g, Span(1, 0, 1, 0)) for g in groups
        ]

    def render(chosen):
        def marks(source):
            return "".join(str(r.group) for r in rewrites if r in chosen and r.finding.path == source.path)

        return tuple(FilePatch(source, source.text + marks(source), {}) for source in sources)

    return Patch(tuple(rewrites), render(rewrites), tuple(r.finding for r in rewrites), (), render)


def test_a_refused_file_withholds_its_groups_everywhere_and_nothing_else(tmp_path):
    patch = marking_patch(tmp_path, {"a.py": [1, 2], "b.py": [2, 3], "c.py": [3], "d.py": [4]})
    (tmp_path / "b.py").write_text("# edited meanwhile")
    assert [error.path.name for error in torchmod.write_patch(patch)] == ["b.py"]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.py": "#1",
        "b.py": "# edited meanwhile",
        "c.py": "#",
        "d.py": "#4",
    }


def test_a_patch_cannot_be_written_twice(tmp_path):
    patch = marking_patch(tmp_path, {"a.py": [1]})
    assert torchmod.write_patch(patch) == ()
    assert "changed after" in torchmod.write_patch(patch)[0].message
    assert (tmp_path / "a.py").read_text() == "#1"
