import os
from pathlib import Path

import pytest

from torchmod.analysis.program.project import Project
from torchmod.errors import FileError, TorchmodError
from torchmod.sources.discovery import Discovery, discover


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(*names, text=""):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def found(*paths, exclude=()):
    result = discover(paths, exclude)
    assert result.errors == ()
    assert all(file.is_absolute() for file in result.files)
    return [os.path.relpath(file) for file in result.files]


def test_python_files_are_found_sorted_and_once():
    create("b.py", "a/z.py", "a/notes.txt", "a/folder.py/c.py", "._b.py")
    assert found(".", "a", "a/../b.py") == ["a/folder.py/c.py", "a/z.py", "b.py"]


def test_what_is_not_the_users_code_is_skipped():
    create(".tox/a.py", "node_modules/a.py", "__pycache__/a.py", "lib/site-packages/a.py")
    create("py37/pyvenv.cfg", "py37/bin/a.py", "conda/conda-meta/history", "conda/a.py", "env/cartpole.py")
    assert found(".") == ["env/cartpole.py"]


def test_a_path_named_outright_is_never_skipped():
    create("bin/train", ".hidden/a.py", "site-packages/lib/a.py", "generated.py", ".git/HEAD")
    create(".gitignore", text="generated.py\n")
    assert found("bin/train", ".hidden", "site-packages/lib", "generated.py") == [
        ".hidden/a.py",
        "bin/train",
        "generated.py",
        "site-packages/lib/a.py",
    ]


def test_gitignore_files_nest_as_they_do_in_git():
    create("top.py", "src/top.py", "src/a_pb2.py", "src/keep_pb2.py", "src/out/a.py", "src/mine.py")
    create(".gitignore", text="/top.py\n*_pb2.py\nout/\n!\n[z-a]\nbroken\\\n")
    create("src/.gitignore", text="!keep_pb2.py\n")
    create(".git/info/exclude", text="mine.py\n")
    assert found(".") == found("src") == ["src/keep_pb2.py", "src/top.py"]


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        ("*\n!*/\n!*.py\ndata/sub  \n", ["data/a.py", "src/data/a.py"]),
        ("data\n!/*\n", ["data/a.py", "data/sub/a.py"]),
        ("data/**\n!data/a.py\n", ["data/a.py", "src/data/a.py"]),
        ("data/**/\n", ["data/a.py", "src/data/a.py"]),
        ("data/*/\n!/data\n", ["data/a.py", "src/data/a.py"]),
        ("/data\n!data/a.py\n", ["src/data/a.py"]),
    ],
)
def test_a_negation_reaches_as_far_as_in_git(patterns, kept):
    create("data/a.py", "data/sub/a.py", "src/data/a.py")
    create(".gitignore", text=patterns)
    assert found(".") == kept


def test_exclude_covers_a_named_file_in_an_excluded_folder():
    create("old/deep/a.py", "b.py")
    assert found("old/deep/a.py", "old/deep", "b.py", exclude=["old"]) == ["b.py"]


def test_a_gitignore_above_the_repository_does_not_count():
    create("project/.git/HEAD", "project/a.py", "project/b.py")
    create(".gitignore", text="a.py\n")
    assert found("project") == ["project/a.py", "project/b.py"]


@pytest.mark.parametrize("pattern", ["vendor", "vendor/", "vendor/*", "vendor/**", "*"])
def test_naming_an_ignored_folder_searches_it(pattern):
    create(".git/HEAD", "vendor/a.py", "vendor/lib/b.py")
    create(".gitignore", text=pattern)
    assert found("vendor") == ["vendor/a.py", "vendor/lib/b.py"]


def test_a_folder_that_hides_all_of_itself_is_reported(tmp_path):
    create("runs/a.py")
    create("runs/.gitignore", text="*\n")
    result = discover(["runs"])
    assert result.files == ()
    assert [error.path for error in result.errors] == [tmp_path / "runs"]
    assert "such as a.py" in result.errors[0].message


def test_a_folder_without_python_is_no_error():
    create("docs/index.md")
    assert discover(["docs"]) == Discovery((), ())


@pytest.mark.parametrize(
    "pattern", ["old", "old/", "old/*.py", "project/old", "./project/old", "**/old/**", "legacy_*.py"]
)
def test_exclude_counts_from_here_or_from_the_named_folder(pattern):
    create("project/a.py", "project/old/legacy_b.py")
    assert found("project", exclude=[pattern]) == ["project/a.py"]
    assert found("project/a.py", "project/old/legacy_b.py", exclude=["legacy_*"]) == ["project/a.py"]


def test_exclude_takes_a_path_outside_the_current_folder(tmp_path, monkeypatch):
    create("project/a.py", "project/old/b.py", "elsewhere/c.py")
    monkeypatch.chdir("elsewhere")
    for pattern in ["../project/old", str(tmp_path / "project/old"), "old"]:
        assert found("../project", exclude=[pattern]) == ["../project/a.py"]


def test_links_neither_loop_nor_repeat_a_file():
    create("project/z.py", "outside/b.py", "outside/c.py")
    os.symlink(".", "project/loop")
    os.symlink("z.py", "project/alias.py")
    os.symlink("../outside", "project/data")
    os.symlink("../outside/b.py", "project/b.py")
    assert found("project", "project/loop/loop") == ["project/b.py", "project/z.py"]
    assert found("project/data") == ["outside/b.py", "outside/c.py"]


def test_a_broken_link_is_passed_on_for_reading_to_report():
    os.symlink("self.py", "self.py")
    os.symlink("gone", "dangling.py")
    assert found(".") == ["dangling.py", "self.py"]


@pytest.mark.parametrize("path", ["nowhere", "", "a.py/below"])
def test_a_path_that_does_not_exist_is_refused(path):
    create("a.py")
    with pytest.raises(TorchmodError, match=path or "''"):
        discover([path])


def test_a_malformed_exclude_is_refused():
    with pytest.raises(TorchmodError, match="not a valid pattern"):
        discover(["."], ["broken\\"])


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    create("a.py", "private/b.py")
    scandir = os.scandir

    # Modes do not stop root, who runs the tests in most containers.
    def guarded(folder):
        if Path(folder).name == "private":
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", guarded)
    assert discover(["."]) == Discovery(
        (tmp_path / "a.py",), (FileError(tmp_path / "private", "cannot be listed: Permission denied"),)
    )


def test_an_installed_package_is_read_without_its_neighbours(tmp_path):
    site = tmp_path / "site-packages"
    files = {"ours/a.py": "import other, ours.b", "ours/b.py": "", "other.py": "import ours.a"}
    for name, code in {**files, "ours/__init__.py": ""}.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(code)
    assert {path.name for path in Project([site / "ours/a.py"]).files} == {"a.py", "b.py", "__init__.py"}


def test_python_is_known_by_a_suffix_in_any_case_or_by_its_first_line():
    create("A.PY", "b.pyw", "C.IPYNB", "LICENSE")
    for name, line in {
        "env": "/usr/bin/env python",
        "v3": " /opt/bin/python3.6 -u\r",
        "sh": "/bin/sh",
    }.items():
        create(f"bin/{name}", text=f"#!{line}\npython train.py\n")
    create("bin/other", text="#!/opt/python/bin/bash\n")
    os.mkfifo("bin/pipe")
    assert found(".") == ["A.PY", "C.IPYNB", "b.pyw", "bin/env", "bin/v3"]


def test_in_a_repository_git_says_what_is_ignored(git):
    create("data/tracked.py", "data/new.py", "mine.py", "new/a.py", "new/mine.py", "new/deep/data/b.py")
    create(".gitignore", text="data/\n")
    create("personal", text="mine.py\n")
    git("config", "--global", "core.excludesFile", Path("personal").absolute())
    git("add", "--force", "data/tracked.py")
    assert found(".") == ["data/tracked.py", "new/a.py"]
    assert found("data") == ["data/tracked.py"]
    assert found("new/deep/data") == ["new/deep/data/b.py"]


def test_a_repository_inside_another_answers_for_itself(git, monkeypatch):
    create("lib/a.py", "lib/tracked.py", "lib/new.py")
    create(".gitignore", text="a.py\n")
    create("lib/.gitignore", text="tracked.py\nnew.py\n")
    git("-C", "lib", "init")
    git("-C", "lib", "add", "--force", "tracked.py")
    monkeypatch.setenv("GIT_INDEX_FILE", str(Path(".git/index").absolute()))  # As in a commit hook.
    assert found(".") == ["lib/a.py", "lib/tracked.py"]


def test_git_runs_no_program_that_the_repository_names(git):
    create("a.py")
    git("add", ".")
    git("config", "core.fsmonitor", "touch ran; false")
    assert (found("."), Path("ran").exists()) == (["a.py"], False)


def test_without_git_a_note_says_that_tracked_files_may_be_missed(git, monkeypatch):
    create("a.py", "b.py")
    git("add", ".")
    create(".gitignore", text="a.py\n")
    monkeypatch.setenv("PATH", "")
    assert found(".") == ["b.py"]
    (note,) = discover(["."]).notes
    assert note.message.startswith("git cannot be started")
