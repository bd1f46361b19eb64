import json
from pathlib import Path

import pytest


def rules_in(outcome):
    return {finding["rule"] for finding in json.loads(outcome.out)["findings"]}


def test_findings_go_to_stdout_and_totals_to_stderr(cli):
    before = Path("train.py").read_bytes()
    outcome = cli("check", "--select", "variable", "--format", "concise")
    (line,) = outcome.out.splitlines()
    assert outcome.code == 1
    assert line.startswith("train.py:5:5: variable: ")
    assert line.endswith(" [safe fix]")
    assert "1 finding in 1 of 1 file" in outcome.err
    assert "torchmod apply" in outcome.err
    assert Path("train.py").read_bytes() == before


def test_clean_code_exits_0(cli):
    Path("train.py").write_text("import torch\n")
    outcome = cli("check")
    assert (outcome.code, outcome.out, outcome.err) == (0, "", "No findings in 1 file.\n")


@pytest.mark.parametrize("command", ["check", "apply"])
def test_no_files_is_not_called_clean(cli, command):
    outcome = cli(command, "--exclude", "*.py")
    assert (outcome.code, outcome.out, outcome.err) == (0, "", "No Python files found.\n")


def test_json_has_the_promised_keys_and_an_unreadable_file_exits_2(cli):
    Path("old.py").write_text("import torch\nprint('hello'\n")
    outcome = cli("check", "--format", "json", "--select", "variable")
    document = json.loads(outcome.out)
    (finding,), (error,) = document["findings"], document["errors"]
    assert (outcome.code, document["version"]) == (2, 1)
    assert finding.pop("message")
    assert finding == {"rule": "variable", "path": "train.py", "line": 5, "column": 5, "fix": "safe"}
    assert (error["path"], error["line"]) == ("old.py", 2)
    assert "syntax error" in error["message"]
    assert outcome.err.startswith("error: old.py:2: ")


def test_an_unreadable_file_is_no_all_clear(cli):
    Path("train.py").write_text("def broken(:\n")
    outcome = cli("check")
    assert outcome.code == 2
    assert "error: train.py:1: syntax error" in outcome.err
    assert "No findings in the files that could be read." in outcome.err


@pytest.mark.parametrize(
    ("args", "rules"),
    [
        (["--select", "variable, cuda-call"], {"variable", "cuda-call"}),
        (["--select", "variable", "--select", "cuda-call"], {"variable", "cuda-call"}),
        (["--select", "variable,cuda-call", "--ignore", "variable"], {"cuda-call"}),
        (["--ignore", "variable,cuda-call"], set()),
    ],
)
def test_rules_are_comma_separated_or_repeated(cli, args, rules):
    assert rules_in(cli("check", "--format", "json", *args)) == rules


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["check", "nowhere"], "nowhere"),
        (["apply", "train.py", "nowhere"], "nowhere"),
        (["verify", "nowhere"], "nowhere"),
        (["run", "nowhere.py"], "nowhere.py"),
        (["check", "--select", "varaible"], "varaible"),
        (["apply", "--ignore", "varaible"], "varaible"),
        (["rules", "varaible"], "varaible"),
        (["check", "--select", ""], "--select"),
        (["apply", "--run", "train.py"], "--run needs --verify"),
        (["apply", "--steps", "0"], "--steps needs --verify"),
        (["apply", "--cuda", "auto"], "--cuda needs --verify"),
        (["apply", "--verify", "--run", "nowhere.py"], "nowhere.py"),
        (["verify", "--run", "train.py", "--steps", "0"], "steps"),
        (["verify", "--run", "train.py", "--timeout", "nan"], "timeout"),
    ],
)
def test_bad_usage_is_one_line_and_changes_nothing(cli, args, named):
    before = Path("train.py").read_bytes()
    outcome = cli(*args)
    (line,) = outcome.err.splitlines()
    assert (outcome.code, outcome.out) == (2, "")
    assert line.startswith("error: ")
    assert named in line
    assert Path("train.py").read_bytes() == before


def test_a_bug_is_not_mistaken_for_findings(cli, monkeypatch):
    monkeypatch.setattr("torchmod.engine.check.check", lambda *args, **options: 1 / 0)
    outcome = cli("check")
    assert outcome.code == 2
    assert "ZeroDivisionError" in outcome.err
    assert "bug in torchmod" in outcome.err
