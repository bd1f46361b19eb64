import json
import os
import shutil
from pathlib import Path

import pytest

CODE = "import torch\n\ndef f(x):\n    return torch.ones(2, device='cpu').cuda()\n"
NEW = "\ndef e(x):\n    return torch.ones(2, device='cpu').cuda()\n"


@pytest.fixture
def gate(cli):
    """Records a baseline, and gives the lines of the findings that fail it."""
    Path("a.py").write_text(CODE)
    assert cli("check", "--write-baseline", "known.json").code == 0

    def gate(*args):
        outcome = cli("check", *args, "--baseline", "known.json", "--format", "json")
        lines = [finding["line"] for finding in json.loads(outcome.out)["findings"]]
        assert outcome.code == bool(lines)
        return lines

    return gate


def recorded():
    return [
        (entry["path"], entry["rule"]) for entry in json.loads(Path("known.json").read_text())["findings"]
    ]


@pytest.mark.parametrize(
    "code",
    [
        "\n\n" + CODE,
        CODE.replace("\n", "\r\n"),
        CODE.replace("def f", "def renamed"),
        CODE.replace("(2, device='cpu')", '(\n        2,  # size\n        device="cpu",\n    )'),
    ],
)
def test_a_known_finding_passes_when_it_moves_or_is_reformatted(gate, code):
    Path("a.py").write_bytes(code.encode())
    assert gate() == []


def test_a_copy_of_a_known_line_is_new_and_is_the_one_reported(gate):
    Path("a.py").write_text(CODE.replace("\n", "\n" + NEW, 1))
    assert gate() == [4]


def test_a_fixed_finding_does_not_excuse_another(gate, cli):
    Path("a.py").write_text(CODE.replace("ones", "zeros"))
    assert gate() == [4]
    assert "1 finding of the baseline is gone" in cli("check", "--baseline", "known.json").err
    assert "gone" not in cli("check", "train.py", "--baseline", "known.json").err


def test_it_holds_in_a_clone_and_from_any_folder(gate, cli, project, tmp_path_factory, monkeypatch):
    clone = shutil.copytree(project, tmp_path_factory.mktemp("else") / "clone")
    monkeypatch.chdir(clone.parent)
    outcome = cli("check", "clone", "--baseline", "clone/known.json")
    assert (outcome.code, outcome.err) == (0, "No new findings in 2 files, besides 3 in the baseline.\n")


def test_the_file_is_versioned_and_sorted_with_a_line_for_each_finding(gate):
    first, *entries, _ = Path("known.json").read_text().splitlines()
    assert '"version": 1' in first
    assert len(entries) == 3
    assert recorded() == [("a.py", "cuda-call"), ("train.py", "cuda-call"), ("train.py", "variable")]


def test_writing_for_a_part_keeps_the_rest_but_not_deleted_files(gate, cli):
    Path("a.py").rename("b.py")
    cli("check", "b.py", "--write-baseline", "known.json")
    cli("check", "--select", "variable", "--write-baseline", "known.json")
    assert recorded() == [("b.py", "cuda-call"), ("train.py", "cuda-call"), ("train.py", "variable")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "--write-baseline"),
        ("[1]", "not a baseline"),
        ('{"version": 1, "findings": []}', "not a baseline"),
        ('{"tool": "torchmod", "version": 2}', "upgrade torchmod"),
    ],
)
def test_a_bad_baseline_is_an_error(cli, text, said):
    if text:
        Path("known.json").write_text(text)
    outcome = cli("check", "--baseline", "known.json")
    assert outcome.code == 2
    assert said in outcome.err


def test_a_conflicted_baseline_can_be_written_anew_but_no_other_file(gate, cli):
    Path("known.json").write_text(Path("known.json").read_text().replace("\n", "\n<<<<<<< ours\n", 1))
    assert "merge conflict" in cli("check", "--baseline", "known.json").err
    assert cli("check", "--write-baseline", "known.json").code == 0
    assert gate() == []
    assert cli("check", "--write-baseline", "a.py").code == 2
    assert Path("a.py").read_text() == CODE


@pytest.mark.parametrize("text", ['# Notes\n{"tool": "torchmod", "version": 1\n', "<<<<<<< ours\nnotes\n"])
def test_a_file_that_only_resembles_a_baseline_is_not_replaced(cli, text):
    Path("notes.md").write_text(text)
    assert cli("check", "--write-baseline", "notes.md").code == 2
    assert Path("notes.md").read_text() == text


def test_a_conflict_on_the_first_line_is_written_anew(gate, cli):
    Path("known.json").write_text("<<<<<<< ours\n" + Path("known.json").read_text())
    assert cli("check", "--write-baseline", "known.json").code == 0
    assert gate() == []


def test_a_read_only_baseline_and_a_pipe_are_not_replaced(gate, cli):
    Path("known.json").chmod(0o444)
    os.mkfifo("pipe")
    for name, said in [("known.json", "read-only"), ("pipe", "not a regular file")]:
        outcome = cli("check", "--write-baseline", name)
        assert outcome.code == 2
        assert said in outcome.err


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("y = x.cuda()", "y = (\n    x.cuda()\n)", []),
        ("for (a, b) in (x.cuda()):\n    pass", "for a, b in x.cuda():\n    pass", []),
        ("if a: pass\nelif x.cuda(): pass", "if a: pass\nelif (x.cuda()): pass", []),
        ("y = (a + x.cuda()) * 2", "y = a + x.cuda() * 2", [3]),
    ],
)
def test_only_brackets_that_matter_make_a_finding_new(gate, cli, old, new, lines):
    start = "import torch\nx = torch.ones(2)\n"
    Path("a.py").write_text(start + old)
    cli("check", "--write-baseline", "known.json")
    assert ("a.py", "cuda-call") in recorded()
    Path("a.py").write_text(start + new)
    assert gate() == lines
