"""Ignore comments and settings."""

import pytest
from notebooks import notebook

import torchmod
from torchmod import TorchmodError

START = "import torch\nfrom torch.autograd import Variable\nx = torch.ones(2)\n"
LEGACY = START + "y = Variable(x.cuda())\n"
BOTH = {"variable", "cuda-call"}


def found(path, **options):
    report = torchmod.check_paths(path, **options)
    assert report.errors == ()
    return {finding.rule for finding in report.findings}


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("y = Variable(x.cuda())  # torchmod: ignore[variable]", {"cuda-call"}),
        ("y = Variable(x.cuda())  # noqa  #torchmod:ignore[variable, cuda-call] on purpose", set()),
        ("y = Variable(x.cuda())  # torchmod: ignore", set()),
        ("y = Variable(\n    x.cuda()\n)  # torchmod: ignore[cuda-call]", {"variable"}),
        ("y = Variable(  # torchmod: ignore[cuda-call]\n    x.cuda())", {"variable"}),
        ("# torchmod: ignore[variable]\n# because\ny = Variable(x.cuda())", {"cuda-call"}),
        ("# torchmod: ignore\n\ny = Variable(x.cuda())", BOTH),
        ("y = Variable(x.cuda()), ''# torchmod: ignore", set()),
        ("a = 1  # torchmod: ignore\ny = Variable(x.cuda())", BOTH),
        ("if x:  # torchmod: ignore\n    y = Variable(x.cuda())", BOTH),
        ("y = Variable(x.cuda()), '# torchmod: ignore'", BOTH),
        ("def f():\n    pass\n    # torchmod: ignore\ny = Variable(x.cuda())", BOTH),
        ("z = 1\n# y = x.cuda()  # torchmod: ignore[cuda-call]\ny = Variable(x.cuda())", BOTH),
        ("y = Variable(\n    # x.cuda(1)  # torchmod: ignore\n    x.cuda())", BOTH),
        ("y = Variable(x.cuda())\n# Write # torchmod: ignore-file[variable] to opt out", BOTH),
        ("y = Variable(x.cuda())  # not `# torchmod: ignore[variable]`", BOTH),
        ("y = Variable(x.cuda())  # see # torchmod: ignore-file[variable]", BOTH),
        ("y = Variable(x.cuda())\n# torchmod: ignore-file", set()),
        ("y = Variable(x.cuda())\n# torchmod: ignore-file[variable]\n", {"cuda-call"}),
    ],
)
def test_what_a_comment_covers(tmp_path, code, left):
    (tmp_path / "a.py").write_text(START + code)
    (tmp_path / "b.ipynb").write_text(notebook(START + "!echo \"(it's", "\n" + code))
    assert found(tmp_path / "a.py") == found(tmp_path / "b.ipynb") == left


@pytest.mark.parametrize(
    ("comment", "note"),
    [
        ("ignore[varaible]", "did you mean variable?"),
        ("ignore variable", "silences nothing"),
        ("ignore[]", "silences nothing"),
    ],
)
def test_a_mistyped_comment_silences_nothing_and_is_noted(tmp_path, comment, note):
    (tmp_path / "a.py").write_text(f"{LEGACY.rstrip()}  # torchmod: {comment}\n")
    (only,) = torchmod.check_paths(tmp_path).notes
    assert (found(tmp_path), only.line) == (BOTH, 4)
    assert note in only.message


def test_an_ignored_statement_is_not_rewritten_and_keeps_its_import(workspace):
    kept = "y = Variable(x)  # torchmod: ignore\n"
    assert workspace.whole(f"{START}{kept}z = Variable(x)\n").startswith(START + kept + "z = x")


@pytest.mark.parametrize(("header", "move"), [("  # torchmod: ignore", ""), ("", "  # torchmod: ignore")])
def test_the_guard_of_an_ignored_move_stays(workspace, header, move):
    code = (
        "import torch\nx = torch.ones(2)\ny = torch.ones(2)\n"
        f"if torch.cuda.is_available():{header}\n    x = x.cuda()\n    y = y.cuda(){move}\n"
    )
    assert workspace.whole(code, unsafe_fixes=True) == code
    assert found(workspace.root) == {"cuda-call"}


def test_a_comment_is_not_left_behind_to_silence_the_next_statement(workspace):
    alias = "T = torch.cuda.FloatTensor  # torchmod: ignore\n"
    fixed = workspace.whole(f"import torch\n{alias}x = T([1.0])\n")
    assert alias in fixed
    assert "T(" not in fixed


@pytest.mark.parametrize(
    "code",
    [
        "y = x.cuda(); torch.cuda.synchronize()  # torchmod: ignore[cuda-call]\n",
        "# torchmod: ignore[cuda-call]\ntorch.cuda.synchronize(); y = x.cuda()\n",
        "for y in x.cuda(): torch.cuda.synchronize()  # torchmod: ignore[cuda-call]\n",
    ],
)
def test_a_block_does_not_split_a_line_with_a_comment(workspace, code):
    code = f"import torch\nx = torch.ones(2)\n{code}"
    assert workspace.whole(code, unsafe_fixes=True) == code
    assert found(workspace.root) == {"cuda-runtime"}


def test_the_comments_above_a_statement_go_into_its_block(workspace):
    code = "m = torch.nn.Linear(2, 2)\nv = Variable(x, volatile=True)\n# torchmod: ignore[cuda-call]\n# why\n"
    fixed = workspace.whole(f"{START}{code}y = m(v).cuda()\n")
    assert fixed.endswith("no_grad():\n    # torchmod: ignore[cuda-call]\n    # why\n    y = m(v).cuda()\n")


@pytest.mark.parametrize(
    "kept",
    [
        "# torchmod: ignore[variable]\nfrom torch.autograd import Variable\n",
        "# torchmod: ignore[cuda-call]\nx = load().cuda()\n",
    ],
)
def test_a_new_import_goes_above_a_comment(workspace, kept):
    fixed = workspace.whole(f"{kept}y = load().cuda()\n")
    assert kept in fixed
    assert fixed.endswith("y = load().to(device)\n")


def test_a_comment_for_another_rule_keeps_its_statement(workspace):
    fixed = workspace.whole(f"{START}x = Variable(x)  # torchmod: ignore[cuda-call]\ny = x.cuda()\n")
    assert fixed.endswith("x = x  # torchmod: ignore[cuda-call]\ny = x.to(device)\n")


@pytest.fixture
def project(tmp_path):
    for name in ("a.py", "tests/b.py", "old/deep/c.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(LEGACY)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "prefix"), [("pyproject.toml", "[tool.torchmod]\n"), ("torchmod.toml", "\ufeff")]
)
def test_settings_hold_for_a_folder_and_for_a_named_file(project, name, prefix):
    (project / name).write_text(
        prefix + 'exclude = ["/old"]\nper-file-ignores = {"tests/" = ["cuda-call"]}\n'
    )
    assert found(project / "a.py") == BOTH
    assert found(project / "tests/b.py") == {"variable"}
    assert torchmod.check_paths(project / "old/deep/c.py").file_count == 0
    assert len(torchmod.plan_patch(project).rewrites) == 3


def test_the_nearest_settings_win_and_arguments_go_on_top(project):
    (project / "torchmod.toml").write_text('ignore = ["variable"]\n')
    (project / "tests/pyproject.toml").write_text("[tool.other]\n{{ a template }}\n")
    (project / "old/torchmod.toml").write_text('select = ["variable"]\n')
    assert (found(project / "tests"), found(project / "old")) == ({"cuda-call"}, {"variable"})
    assert found(project / "a.py", select="variable") == {"variable"}
    assert found(project / "a.py", ignore="cuda-call") == set()


def test_settings_do_not_reach_into_another_repository(project):
    (project / "torchmod.toml").write_text('ignore = ["variable"]\n')
    (project / "old/.git").mkdir()
    assert found(project / "old") == BOTH


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("per_file_ignores = {}", "unknown setting 'per_file_ignores'; did you mean per-file-ignores?"),
        ('ignore = ["cuda_call"]', "ignore: unknown rule 'cuda_call'; did you mean cuda-call?"),
        ('[per-file-ignores]\n"a.py" = ["varible"]', "did you mean variable?"),
        ('target = "accelarator"', "did you mean accelerator?"),
        ("select = []", "at least one rule"),
        ("exclude = 3", "a list of strings"),
        ("steps = true", "a whole number"),
        ("[torchmod]", "[tool.torchmod]"),
        ("select = [", "not valid TOML"),
    ],
)
def test_bad_settings_are_refused_with_their_file(project, text, said):
    (project / "torchmod.toml").write_text(text)
    with pytest.raises(TorchmodError, match=r"torchmod\.toml: ") as error:
        torchmod.check_paths(project)
    assert said in str(error.value)


def test_verification_takes_its_options_from_the_settings(project, monkeypatch):
    monkeypatch.setattr(torchmod.verify, "verify_patch", lambda patch, root, **options: (root, options))
    (project / "torchmod.toml").write_text(
        'run = ["a.py"]\nsteps = 3\ntimeout = 9\npython = "env/bin/python"\n'
    )
    stored = {"timeout": 9, "python": str(project / "env/bin/python")}
    assert torchmod.verify_patch(None, project / "tests") == (
        project,
        stored | {"run": ("a.py",), "steps": 3},
    )
    given = {"run": ["b.py"], "steps": None}
    assert torchmod.verify_patch(None, project / "tests", **given) == (project / "tests", stored | given)
