import os
import shutil
import subprocess

import pytest

from torchmod.sources.diffing import diff_base, unified_diff
from torchmod.sources.reading import read_source

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *args, stdin=b""):
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *args], cwd=folder, input=stdin, env=environment, check=True)


def assert_git_applies(path, data, folder):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    source = read_source(path)
    git(folder, "apply", stdin=unified_diff(source, source.text.replace("cuda()", "to(device)"), folder))
    assert path.read_bytes() == data.replace(b"cuda()", b"to(device)")


@pytest.mark.parametrize(
    "data",
    [
        b"a = 1\r\nx.cuda()\r\nb = 2\r\n",
        b"a = 1\nx.cuda()\r\nb = 2\n",
        b"a = 1\rx.cuda()\rb = 2\r",
        b"a = 1\nx.cuda()",
        b"x.cuda()\na = 1",
        b"\xef\xbb\xbfx.cuda()\n",
        b"# coding: latin-1\nx.cuda()  # caf\xe9 \x85\n",
        b"a = 1\n\x0c\nx.cuda() \x0c # \x0b\x1c\n",
        b"s = '''\n-- a/x\n++ b/x\n'''; x.cuda()\n",
        b"x.cuda()\n" + b"\n" * 300 + b"y.cuda()\n",
    ],
)
def test_any_content_applies_byte_for_byte(tmp_path, data):
    assert_git_applies(tmp_path / "a.py", data, tmp_path)


@pytest.mark.parametrize(
    "name", ["my models/a b.py", "modèle.py", 'say "hi".py', "back\\slash.py", "tab\t.py", "new\nline.py"]
)
def test_any_name_applies(tmp_path, name):
    assert_git_applies(tmp_path / name, b"x.cuda()\n", tmp_path)


@pytest.mark.parametrize("folder", [".", "src"])
def test_it_applies_from_anywhere_in_a_repository(tmp_path, folder):
    git(tmp_path, "init", "--quiet")
    assert_git_applies(tmp_path / "src/models/a.py", b"x.cuda()\n", tmp_path / folder)


def test_a_link_is_patched_at_its_target(tmp_path):
    (tmp_path / "link.py").symlink_to("real.py")
    assert_git_applies(tmp_path / "link.py", b"x.cuda()\n", tmp_path)
    assert (tmp_path / "link.py").is_symlink()


def test_the_base_is_here_unless_a_file_lies_outside(tmp_path, monkeypatch):
    here, project = tmp_path / "here", tmp_path / "work/project"
    (project / "src").mkdir(parents=True)
    here.mkdir()
    monkeypatch.chdir(here)
    assert diff_base([here / "src/a.py"], [here / "src"]) == here
    assert diff_base([project / "src/a.py"], [project]) == project
    git(tmp_path / "work", "init", "--quiet")
    assert diff_base([project / "src/a.py"], [project]) == tmp_path / "work"
