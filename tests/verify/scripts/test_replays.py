"""A script that is replayed, and not run again, leaves just what it would have left."""

import pytest
from verify.planting import Edit, plant, reason, verdicts, write
from verify.scripts.test_found_scripts import pytestmark  # noqa: F401

from torchmod.verify import verify_patch

SAME = Edit("torch.ones(1)", "torch.ones((1,))")


def chains(root, make, check, *commands, **options):
    write(root, f"import os, sys, tempfile\n{make}\n", "make.py")
    write(root, f"import os, sys, tempfile\n{check}\nprint(torch.ones(1))\n")
    run = [f"short: {command}" for command in commands]
    result = verify_patch(plant(root, SAME), root, cuda="emulated", run=run, **options)
    assert [fixture.status for fixture in result.fixtures] == ["passed"] * len(run), reason(result)
    assert verdicts(result) == ["verified"]


def test_temporary_and_cached_files_are_not_lost(tmp_path, monkeypatch):
    (tmp_path / "home/.cache").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    places = "[tempfile.gettempdir(), '.cache', os.path.expanduser('~/.cache')][int(sys.argv[1])]"
    make = f"os.makedirs(at := {places}, exist_ok=True)\nopen(at + '/made', 'w').close()"
    check = f"os.remove({places} + '/made')"
    chains(tmp_path / "project", make, check, *(f"make.py {n} && main.py {n}" for n in range(3)))


def test_an_open_folder_is_written_in_every_run(tmp_path):
    (out := tmp_path / "out").mkdir()
    make, check = "open('out/made', 'w').close()", "os.remove('out/made')"
    chains(tmp_path, make, check, "make.py && main.py", allow_write=[out])


@pytest.mark.parametrize("start", ["WORD={} make.py", "echo {} > word && make.py", "echo {} | make.py"])
def test_what_the_shell_gives_a_script_counts(tmp_path, start):
    (tmp_path / "word").touch()
    word = "os.getenv('WORD') or open('word').read() or input()"
    make = f"with open('made', 'w') as file:\n    file.write({word})"
    check = "assert open('made').read().strip() == sys.argv[1]"
    chains(tmp_path, make, check, *(f"{start.format(word)} && main.py {word}" for word in "ab"))
