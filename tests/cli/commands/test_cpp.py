"""C++ files in the commands that were made for Python ones."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from libtorch import CHOICE, HEADER

CODE = f"""{HEADER}
torch::Tensor run(torch::Tensor x, torch::Device device) {{
  x.to(device);
  return x.to(torch::kCUDA);
}}
"""
FIXED = CODE.replace("  x.to(", "  x = x.to(").replace("torch::kCUDA", CHOICE)
MAIN = Path("main.cpp")


@pytest.fixture(autouse=True)
def main_cpp(project):
    MAIN.write_text(CODE)


def places(outcome):
    return [
        (finding["path"], finding["line"], finding["column"])
        for finding in json.loads(outcome.out)["findings"]
    ]


def test_both_languages_are_checked_and_rewritten_in_one_run(cli):
    Path("other.h").write_text("int add(int a, int b);")
    assert places(cli("check", "--format", "json"))[:3] == [
        ("main.cpp", 4, 3),
        ("main.cpp", 5, 15),
        ("train.py", 5, 5),
    ]
    assert "4 findings in 2 of 2 files" in cli("check").err
    assert "Made 4 rewrites in 2 files" in cli("apply").err
    assert MAIN.read_text() == FIXED
    assert cli("check").code == 0


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("text", "5 |   return x.to(torch::kCUDA);\n    |               ^^^^^^^^^^^^\n"),
        ("concise", "main.cpp:5:15: cuda-literal: "),
        ("github", "file=main.cpp,line=5,"),
        ("markdown", "| `main.cpp:5:15` | cuda-literal |"),
        ("sarif", f'"text": "  return x.to({CHOICE});\\n"'),
    ],
)
def test_every_format(cli, form, shown):
    assert shown in cli("check", "--format", form).out


@pytest.mark.parametrize(
    "save",
    [
        lambda code: code.replace("\n", "\r\n").encode(),
        lambda code: code.replace("\n", "\r").encode(),
        lambda code: code.replace("  return", "  /* é→ */ return").encode("utf-8-sig"),
        lambda code: code.replace("{\n", "{  // 表\n").encode("shift-jis"),
    ],
)
def test_every_other_byte_stays_and_the_diff_applies(cli, save):
    MAIN.write_bytes(save(CODE))
    diff = subprocess.check_output([sys.executable, "-m", "torchmod_cli", "apply", "--dry-run", MAIN])
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, check=True)
    assert MAIN.read_bytes() == save(FIXED)


def test_utf_16_is_refused(cli):
    MAIN.write_bytes(CODE.encode("utf-16"))
    outcome = cli("apply", MAIN)
    assert (outcome.code, MAIN.read_bytes()) == (2, CODE.encode("utf-16"))
    assert "main.cpp: the file is UTF-16" in outcome.err


def test_stdin(cli):
    assert cli("apply", "-", "--stdin-filename", "new.cc", stdin=CODE.encode()).out == FIXED
    assert cli("apply", "-", "--stdin-filename", "new.cc", stdin=b"int x;").out == "int x;"


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("(device);", "(device);  // torchmod: ignore[discarded-move]", [5]),
        ("(device);", "(device);  // torchmod: ignore[cuda-literal]", [4, 5]),
        ("  return x.to(", "  // torchmod: ignore\n  // Always.\n  return x.to(\n", [4]),
        ("kCUDA);", "kCUDA\n  ); /* torchmod: ignore[cuda-literal] */", [4]),
        ("device) {", "device) {  // torchmod: ignore", [4, 5]),
        ("(device);", '(device); puts("// torchmod: ignore");', [4, 5]),
        (HEADER, f"// torchmod: ignore-file\n{HEADER}", []),
    ],
)
def test_ignore_comments(cli, old, new, lines):
    MAIN.write_text(CODE.replace(old, new))
    assert [line for _, line, _ in places(cli("check", MAIN, "--format", "json"))] == lines


def test_a_comment_that_silences_nothing_gets_a_note(cli):
    MAIN.write_text(CODE.replace("(device);", "(device);  // torchmod: ignore it"))
    assert "main.cpp:4: this comment silences nothing; write `// torchmod" in cli("check").err


def test_the_review_makes_one_fix_and_silences_another(cli):
    outcome = cli("apply", MAIN, "-i", stdin=b"y\ns\n")
    silenced = CODE.replace("kCUDA);", "kCUDA);  // torchmod: ignore[cuda-literal]")
    assert MAIN.read_text() == silenced.replace("  x.to(", "  x = x.to(")
    assert "Silenced 1 finding with `// torchmod: ignore`." in outcome.err
    assert cli("check", MAIN).code == 0


def test_options_and_settings_choose_rules_and_files(cli):
    assert places(cli("check", "--select", "discarded-move", "--format", "json")) == [("main.cpp", 4, 3)]
    assert "main.cpp" not in cli("check", "--exclude", "*.cpp").out
    Path("torchmod.toml").write_text('per-file-ignores = {"*.cpp" = ["discarded-move"]}')
    assert places(cli("check", MAIN, "--format", "json")) == [("main.cpp", 5, 15)]


def test_a_baseline_outlasts_formatting(cli):
    cli("check", "--write-baseline", "known.json")
    MAIN.write_text("\n" + CODE.replace("to(torch", "to(  // Moved.\n      torch"))
    assert cli("check", "--baseline", "known.json").code == 0
    MAIN.write_text(FIXED)
    assert "2 findings of the baseline are gone" in cli("check", "--baseline", "known.json").err


def test_without_the_extra_one_line_says_what_was_skipped(cli, monkeypatch):
    cli("check", "--write-baseline", "known.json")
    known = Path("known.json").read_text()
    monkeypatch.setitem(sys.modules, "tree_sitter_cpp", None)
    Path("copy.h").write_text(CODE)
    Path("other.h").write_text("int add(int a, int b);")
    cli("check", "--write-baseline", "known.json")
    assert Path("known.json").read_text() == known
    for command in ("check", "apply"):
        (line,) = [line for line in cli(command).err.splitlines() if "C++" in line]
        assert "2 C++ files were skipped" in line
        assert "pip install tree-sitter tree-sitter-cpp" in line
    assert MAIN.read_text() == CODE


def test_the_parser_is_not_loaded_for_cpp_without_torch():
    MAIN.write_text("int main() {}")
    code = "import sys, torchmod; torchmod.plan_patch('.'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith(("tree_sitter", "torchmod.cpp"))] == []


def test_verify_reports_cpp_as_not_run(cli):
    outcome = cli("verify", MAIN, "--format", "json")
    rewrites = json.loads(outcome.out)["rewrites"]
    assert [rewrite["verdict"] for rewrite in rewrites] == ["not-run", "not-run"]
    assert all("does not build C++" in rewrite["evidence"] for rewrite in rewrites)
    assert (outcome.code, MAIN.read_text()) == (1, CODE)


def test_a_passing_python_run_confirms_no_cpp_fix(cli):
    doubtful = "torch::Device pick() { return torch::kCUDA; }\n"
    MAIN.write_text(CODE + doubtful)
    outcome = cli("apply", "--verify", "--run", "train.py", "--format", "json")
    verdicts = {(r["path"], r["verdict"]) for r in json.loads(outcome.out)["verification"]["rewrites"]}
    assert {verdict for path, verdict in verdicts if path == "main.cpp"} == {"not-run"}
    assert ("train.py", "verified") in verdicts
    assert (outcome.code, MAIN.read_text()) == (0, FIXED + doubtful)


def test_no_run_is_advised_for_an_unsafe_fix_in_cpp(cli):
    MAIN.write_text(CODE.replace("Tensor x", "Tensor& x"))
    summary = cli("apply", "--dry-run").err
    assert "--unsafe-fixes" in summary and "--verify" not in summary
