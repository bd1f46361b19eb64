import fcntl
import json
import os
import pty
import re
import select
import shlex
import signal
import struct
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest
from migrating import DEVICE
from notebooks import cells_of, notebook

PROMPT = "[y,n,e,p,a,f,d,s,u,q,?]? "


def review(cli, keys, *args):
    return cli("apply", "-i", *args, stdin="".join(f"{key}\n" for key in keys).encode())


def line_of(name="train.py"):
    return next(line for line in Path(name).read_text().splitlines() if line.startswith("x = "))


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ("yy", "x = batch.to(device)"),
        ("yn", "x = batch.cuda()"),
        ("ny", "x = Variable(batch.to(device))"),
        ("nn", "x = Variable(batch.cuda())"),
        ("yqy", "x = batch.cuda()"),
        ("y", "x = batch.cuda()"),
        ("", "x = Variable(batch.cuda())"),
        ("uyuny", "x = Variable(batch.to(device))"),
        (["?", "", "maybe", "No\r", " YES"], "x = Variable(batch.to(device))"),
        ("sy", "x = Variable(batch.to(device))  # torchmod: ignore[variable]"),
        ("ss", "x = Variable(batch.cuda())  # torchmod: ignore[cuda-call, variable]"),
    ],
)
def test_answers_reach_the_disk_with_just_the_imports_and_device_they_need(cli, keys, line):
    outcome = review(cli, keys, "--format", "json")
    text = Path("train.py").read_text()
    assert (outcome.code, line_of()) == (0, line)
    assert ("import Variable" in text) == ("Variable(" in line)
    assert ("device = " in text) == ("device" in line)
    reported = {rewrite["rule"] for rewrite in json.loads(outcome.out)["rewrites"]}
    assert reported == {
        rule for rule, old in [("variable", "Variable("), ("cuda-call", ".cuda(")] if old not in line
    }


def test_a_takes_a_rule_and_d_drops_a_file_and_u_takes_either_back(cli):
    for name in ("a.py", "b.py"):
        Path(name).write_text(Path("train.py").read_text())
    outcome = review(cli, "daunay")
    assert re.findall(r"-- (\d) of 6", outcome.out) == ["1", "3", "4", "3", "4", "5"]
    assert [line_of(name) for name in ("a.py", "b.py", "train.py")] == [
        "x = Variable(batch.cuda())",
        "x = Variable(batch.to(device))",
        "x = batch.to(device)",
    ]
    assert "Made 3 rewrites in 2 files" in outcome.err
    assert outcome.err.count("[skipped]") == 3


def test_a_silenced_finding_is_not_reported_again(cli):
    review(cli, "sq")
    assert "Silenced 1 finding" in review(cli, "s").err
    assert line_of().endswith("  # torchmod: ignore[cuda-call, variable]")
    assert cli("check").code == 0


@pytest.mark.parametrize(("keys", "silenced"), [("sn", 2), ("ns", 2), ("sq", 2), ("sy", 1)])
def test_the_summary_counts_all_that_a_comment_silences(cli, keys, silenced):
    Path("train.py").write_text("import torch\na = b = torch.ones(2)\nc = a.cuda(); d = b.cuda()\n")
    said = review(cli, keys).err
    assert f"Silenced {silenced} finding" in said
    assert "[skipped]" not in said
    assert cli("check").code == 0


def test_a_group_is_one_question(cli):
    Path("train.py").write_text(
        "import torch\na = torch.ones(2)\nb = torch.ones(2)\nc = torch.ones(2).cuda()\n"
        "print(a + b + c, a * c, b * c)\n"
    )
    outcome = review(cli, "y", "--select", "stray-tensor")
    assert "1 of 1 -- 2 fixes that only work together" in outcome.out
    assert "Made 2 rewrites" in outcome.err


def test_an_offer_has_the_reason_the_effect_and_the_verdict(cli):
    Path("train.py").write_text(
        "import torch\nfrom torch import nn\nclass Net(nn.Module):\n    def __init__(self):\n"
        "        super().__init__()\n        self.layers = [nn.Linear(2, 2)]\n"
        "    def forward(self, x):\n        return self.layers[0](x)\n"
        "print(Net().cuda()(torch.ones(2).cuda()).sum().item())\n"
    )
    offer = review(cli, "q", "--verify", "--run", "train.py", "--cuda", "emulated").out.partition("-- 1 of")[
        2
    ]
    assert "unregistered-modules at train.py:6" in offer
    assert re.search(r"Effect: .*state_dict", offer)
    assert re.search(r"Verdict: (verified|repaired)", offer)


def test_a_dry_run_prints_only_the_accepted_patch(cli):
    outcome = review(cli, "yn", "--dry-run")
    assert outcome.out == cli("apply", "--dry-run", "--select", "variable").out
    assert line_of() == "x = Variable(batch.cuda())"


def test_a_notebook_is_shown_and_changed_by_cell(cli):
    Path("a.ipynb").write_text(
        notebook("import torch", "# Text", "%%time\n!echo it's\nx = torch.ones(2).cuda()")
    )
    assert "@@ cell 3\n" in cli("apply", "a.ipynb", "--dry-run").out
    shown = review(cli, "s", "a.ipynb").out
    assert "cuda-call at a.ipynb:cell 3:3" in shown
    assert "a.ipynb, cell 3\n  1   %%time\n  2   !echo it's\n  3 - x = torch.ones(2).cuda()\n" in shown
    assert cells_of(Path("a.ipynb"))[2].endswith(".cuda()  # torchmod: ignore[cuda-call]")


def test_an_offer_names_its_function_and_what_a_and_f_would_take(cli):
    Path("a.py").write_text(
        "import torch\nclass Net:\n    def run(self, x, y):\n        x = x.cuda()\n        y = y.cuda()\n"
    )
    outcome = review(cli, "aq")
    assert "cuda-call at a.py:4, in Net.run\n" in outcome.out
    assert "a takes 3 fixes of cuda-call; f takes 2 fixes in a.py.\n" in outcome.out
    assert "Accepted 3 fixes." in outcome.out


def test_f_takes_the_rest_of_a_file_and_p_asks_again_at_the_end(cli):
    Path("a.py").write_text(Path("train.py").read_text())
    outcome = review(cli, "pupnfpy")
    assert re.findall(r"-- (\d) of 4", outcome.out) == ["1", "2", "1", "2", "3", "1"]
    assert "This is the last question." in outcome.out
    assert [line_of("a.py"), line_of()] == ["x = batch.cuda()", "x = batch.to(device)"]


def test_fixes_that_are_alike_in_one_statement_are_one_question(cli):
    Path("train.py").write_text(
        "import torch\na = b = torch.ones(2)\nx = (a.cuda(), b.cuda(),\n     a.cuda())\nprint(a.cuda())\n"
    )
    outcome = review(cli, "yn")
    assert "1 of 2 -- 3 fixes alike in one statement" in outcome.out
    assert outcome.out.count("cuda-call at train.py:3") == 1
    assert Path("train.py").read_text().count(".cuda()") == 1


def test_a_detach_or_a_copy_is_explained_where_a_fix_adds_it(cli):
    Path("train.py").write_text(
        "import torch\nfrom torch.autograd import Variable\ndef f(h):\n    return Variable(h)\n"
        "a = torch.ones(2)\nb = a.cuda()\nb.add_(1)\nprint(a, b)\nprint(torch.ones(2).cuda())\n"
    )
    _, *offers = re.split(r"-- \d of 3", review(cli, "yyy").out)
    explained = [("`.detach()` gives" in offer, "`copy=True` makes" in offer) for offer in offers]
    assert explained == [(True, False), (False, True), (False, False)]


@pytest.fixture
def editor(monkeypatch, tmp_path_factory):
    """Sets $EDITOR to one that makes the next of these replacements each time."""

    def set_up(*replacements):
        folder = tmp_path_factory.mktemp("editor")
        for number, replacement in enumerate(replacements):
            (folder / f"{number}.json").write_text(json.dumps(replacement))
        code = (
            "import json, pathlib, sys\n"
            "job, file = min(pathlib.Path(sys.argv[1]).iterdir()), pathlib.Path(sys.argv[2])\n"
            "file.write_bytes(file.read_bytes().decode().replace(*json.loads(job.read_text())).encode())\n"
            "job.unlink()"
        )
        command = shlex.join([sys.executable, "-S", "-c", code, str(folder)])
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", command)
        return command

    return set_up


TWO_LINES = "import torch\nx = torch.ones(2).cuda()\ny = torch.ones(3).cuda()\n"
BY_HAND = ("2).to(device)", "2, device=device)")


@pytest.mark.parametrize("saved", [str, lambda code: code.replace("\n", "\r\n"), notebook])
def test_an_edit_stays_when_later_fixes_are_made(cli, editor, saved):
    path = Path("a.ipynb" if saved is notebook else "a.py")
    path.write_bytes(saved(TWO_LINES).encode())
    editor(BY_HAND)
    assert "You edited 1 fix." in review(cli, "ey", path).err
    after = f"import torch\n\n{DEVICE}\n\nx = torch.ones(2, device=device)\ny = torch.ones(3).to(device)\n"
    assert path.read_bytes().decode() == saved(after)


def test_an_edit_that_does_not_parse_is_kept_for_the_next_try_and_u_drops_an_edit(cli, editor):
    editor(("x = batch", "x = (batch * 2"), ("2.cuda", "2).cuda"), ("", ""))
    said = review(cli, "eeq").out
    assert "does not parse" in said
    assert line_of() == "x = (batch * 2).cuda()"
    assert "Nothing was edited" in review(cli, "eq").out
    Path("train.py").write_text(TWO_LINES)
    editor(BY_HAND)
    review(cli, "euyq")
    assert line_of() == "x = torch.ones(2).to(device)"


def test_an_emptied_file_is_refused_and_opens_whole_again(cli, monkeypatch):
    before = Path("train.py").read_text()
    monkeypatch.setenv("VISUAL", """sh -c 'cat "$0" >> seen; : > "$0"'""")
    assert "the edit leaves it empty" in review(cli, "eeq").out
    assert (Path("train.py").read_text(), Path("seen").read_text().count("print(")) == (before, 2)


def test_ctrl_c_in_the_editor_keeps_the_answers(cli, monkeypatch):
    monkeypatch.setenv("VISUAL", "sh -c 'kill -INT $PPID; exit 1'")
    assert "Made 1 rewrite" in review(cli, "yeq").err


def test_a_fix_of_an_edited_line_is_refused_and_can_be_made_by_hand(cli, editor):
    editor(("batch.cuda()", "2 * batch.cuda()"), (".cuda()", ""))
    assert "it changes a line that you have edited" in review(cli, "eye").out
    assert line_of() == "x = 2 * batch"


def test_no_fix_removes_an_import_that_an_edit_needs(cli, editor):
    Path("train.py").write_text(
        "import torch\nfrom torch.autograd import Variable\n"
        + "".join(f"{name} = Variable(torch.ones({size}))\n" for size, name in enumerate("xyz"))
    )
    editor(("torch.ones(0)", "Variable(torch.ones(9))"))
    assert "`Variable` would not be defined" in review(cli, "eay").out
    text = Path("train.py").read_text()
    assert "import Variable\nx = Variable(torch.ones(9))\ny = torch.ones(1)\nz = Variable(" in text


def test_an_edit_outlasts_the_refusal_of_another_file(cli, editor):
    Path("a.py").write_text(TWO_LINES)
    Path("train.py").chmod(0o444)
    editor(BY_HAND)
    assert (review(cli, "eyf").code, line_of("a.py")) == (2, "x = torch.ones(2, device=device)")


def test_the_marks_of_a_notebooks_cells_cannot_be_edited_away(cli, editor):
    Path("a.ipynb").write_text(before := notebook("a = 1", TWO_LINES))
    editor(("torchmod cell 2", ""))
    assert "must stay as they are" in review(cli, "e", "a.ipynb").out
    assert Path("a.ipynb").read_text() == before


@pytest.mark.parametrize(("command", "said"), [("false", "exited with 1"), ("no-such-editor", "set EDITOR")])
def test_an_editor_that_fails_leaves_the_question_open(cli, monkeypatch, command, said):
    monkeypatch.setenv("VISUAL", command)
    assert said in review(cli, "eyq").out
    assert line_of() == "x = batch.cuda()"


@pytest.fixture
def at_terminal(spawn):
    """Presses each key at its prompt, on 80 columns. Gives the exit code, the screen, and if it echoes."""

    def run(keys, **variables):
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        kept = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "XDG"))}
        process = spawn(
            *("apply", "-i"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
            env=kept | {"TERM": "xterm", "PYTHONUTF8": "1"} | variables,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        shown, pressed = b"", 0
        with suppress(OSError):  # How Linux says that the other end has closed.
            while select.select([screen], [], [], 60)[0] and (chunk := os.read(screen, 4096)):
                shown += chunk
                while shown.count(PROMPT.encode()) > pressed and pressed < len(keys):
                    key = keys[pressed]
                    os.write(screen, (key(screen, process) if callable(key) else key).encode())
                    pressed += 1
        echoes = bool(termios.tcgetattr(screen)[3] & termios.ECHO)
        os.close(screen)
        return process.wait(), shown.decode().replace("\r\n", "\n"), echoes

    return run


def test_a_terminal_takes_single_keys_and_marks_words_in_colour(at_terminal):
    code, shown, echoes = at_terminal(["\x1b[A\x1b[Dn\n", "y"])
    assert (code, echoes, line_of()) == (0, True, "x = Variable(batch.to(device))")
    assert "\x1b[7;31mVariable(\x1b[0m" in shown
    assert "\x1b[7;32mdevice\x1b[0m" in shown


def test_without_colour_80_columns_hold_everything(at_terminal):
    with open("train.py", "a") as file:
        file.write("# \x1b[2J[bold]" + "模型 " * 40 + "\n")
    code, shown, _ = at_terminal(["?", "y", "\x04"], NO_COLOR="1")
    assert (code, line_of()) == (0, "x = batch.cuda()")
    shown = shown[shown.index("-- 1 of") :]  # On a busy machine, a progress bar comes first.
    assert "\x1b" not in shown
    assert "# \\x1b[2J[bold]模型" in shown
    assert "  5 - x = Variable(batch.cuda())\n          ^^^^^^^^^            ^\n" in shown
    shown = shown.partition("  patch -p1")[0]  # A command is never broken.
    assert max(len(line) + line.count("模") + line.count("型") for line in shown.splitlines()) <= 80


def test_ctrl_c_writes_nothing_and_restores_the_terminal(at_terminal):
    code, shown, echoes = at_terminal(["y", "\x03"])
    assert (code, echoes, line_of()) == (130, True, "x = Variable(batch.cuda())")
    assert "Nothing was written" in shown


@pytest.mark.parametrize("keys", [["yes\n", "", "q"], ["y", "e", "s\x04"]])
def test_the_rest_of_a_typed_word_is_no_answer(at_terminal, keys):
    code, _, _ = at_terminal(keys)
    assert (code, line_of()) == (0, "x = batch.cuda()")


def test_single_keys_work_again_after_a_suspension(at_terminal):
    def resume(screen, process):
        mode = termios.tcgetattr(screen)
        mode[3] |= termios.ICANON | termios.ECHO  # As the shell leaves it.
        termios.tcsetattr(screen, termios.TCSANOW, mode)
        process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + 10
        while termios.tcgetattr(screen)[3] & termios.ICANON:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return "y"

    code, _, echoes = at_terminal([resume, "y"])
    assert (code, echoes, line_of()) == (0, True, "x = batch.to(device)")


def test_an_editor_gets_the_terminal_and_single_keys_work_after_it(at_terminal):
    Path("train.py").write_text(TWO_LINES)
    Path("editor").write_text('stty -a | grep -q " icanon" && echo "# seen" >> "$1"')
    code, _, echoes = at_terminal(["edit", "n"], EDITOR="sh editor", PATH=os.environ["PATH"])
    assert (code, echoes) == (0, True)
    assert Path("train.py").read_text().endswith("2).to(device)\ny = torch.ones(3).cuda()\n# seen\n")
