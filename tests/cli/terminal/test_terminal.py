import os
import pty
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

COLOUR = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def on_terminal(spawn):
    def run(*args, **variables):
        screen, terminal = pty.openpty()
        environment = {"TERM": "xterm", "COLUMNS": "60", "PYTHONUTF8": "1", **variables}
        environment |= {name: os.environ.get(name, "") for name in ("PYTHONPATH", "XDG_STATE_HOME")}
        spawn(*args, stdout=terminal, stderr=terminal, env=environment)
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        return shown.decode().replace("\r\n", "\n")

    return run


def test_version(cli):
    outcome = cli("--version")
    assert (outcome.code, outcome.out) == (0, f"torchmod {version('torchmod')}\n")


def test_a_terminal_gets_a_coloured_diff_without_the_files_own_escapes(on_terminal):
    with open("train.py", "a") as file:
        file.write("# \x1b]0;title\x07 [bold]é :smile:\n")
    shown = on_terminal("apply", "--dry-run")
    assert "\x1b[32m+x = batch.to(device)\x1b[0m\n" in shown
    assert " # \\x1b]0;title\\x07 [bold]é :smile:\n" in shown
    assert "\x1b" not in COLOUR.sub("", shown)


def test_a_terminal_wraps_at_words_and_honours_no_color(on_terminal, cli):
    shown = on_terminal("rules", NO_COLOR="1")
    piped = cli("rules")
    assert max(map(len, shown.splitlines())) <= 60
    assert shown.split() == (piped.out + piped.err).split()


def test_piped_lines_stay_whole_and_names_stay_text(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    Path("train.py").rename("[red]" + "long " * 30 + "\x1b[2J\n.py")
    (line,) = cli("check", "--select", "variable", "--format", "concise").out.splitlines()
    assert line.startswith("[red]" + "long " * 30 + "\\x1b[2J\\n.py:5:5: variable: ")


def test_an_ascii_stream_escapes_what_it_cannot_show(spawn):
    Path("train.py").rename("modèle.py")
    process = spawn("check", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    out, err = process.communicate()
    assert process.returncode == 1
    assert out.startswith(b"mod\\xe8le.py:5:")
    assert b"Traceback" not in err


@pytest.mark.parametrize("args", [["check"], ["apply", "--dry-run"]])
def test_a_closed_pipe_ends_quietly(spawn, args):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*args, stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == b""
    assert process.returncode == 141


def test_ctrl_c_ends_quietly(cli, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("torchmod.engine.plan.plan", interrupt)
    outcome = cli("apply")
    assert (outcome.code, outcome.out, outcome.err.strip()) == (130, "", "")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("check", {"libcst", "torch", "rich", "multiprocessing"}),
        ("apply", {"torch"}),
    ],
)
def test_heavy_libraries_stay_unloaded(spawn, command, unwanted):
    _, log = spawn(command, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True).communicate()
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "torchmod.engine.python.run_rules" in loaded
    assert not loaded & unwanted
