import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import attr
import pytest
import sarif_om
from markdown_it import MarkdownIt
from notebooks import notebook

from torchmod.engine import check

HOSTILE = "::error::[red]<img src=x>|`a`, 100% ##[stop] \x1b[2J\n::stop-commands::[a](b){0}"


def test_text_has_a_code_frame(cli):
    Path("train.py").write_text("import torch\nif True:\n\t模型 = torch.ones(\n\t\t2).cuda()\n")
    assert cli("check").out.splitlines()[1:] == [
        "  2 | if True:",
        "  3 |     模型 = torch.ones(",
        "    |            ^^^^^^^^^^^",
        "  4 |         2).cuda()",
        "    |         ^^^^^^^^^",
    ]


@pytest.fixture
def hostile(cli, monkeypatch):
    """A file name, a line of code and a message that try to be more than text."""
    code = Path("train.py").read_text().replace("cuda())", f"cuda())  # {HOSTILE.replace(chr(10), ' ')}")
    Path("train.py").unlink()
    Path(f"{HOSTILE}.py").write_text(code)
    Path(f" {HOSTILE}broken.py").write_text("(")
    real_check = check.check

    def quoting(selection, **options):
        report = real_check(selection, **options)
        return replace(
            report, findings=tuple(replace(f, message=f"`{HOSTILE}` {HOSTILE}") for f in report.findings)
        )

    monkeypatch.setattr(check, "check", quoting)
    return lambda name: cli("check", "--select", "variable", "--format", name)


@pytest.mark.parametrize("name", ["text", "concise", "json", "github", "sarif", "markdown"])
def test_no_escape_or_workflow_command_gets_through(hostile, name):
    outcome = hostile(name)
    everything = outcome.out + outcome.err
    commands = [line for line in everything.splitlines() if line.lstrip().startswith("::")]
    assert outcome.code == 2
    assert "\x1b" not in everything
    assert "##[" not in everything
    assert [line[:22] for line in commands] == ["::error title=torchmod"] * (2 if name == "github" else 0)


def test_github_properties_keep_their_bounds(hostile):
    properties = hostile("github").out.split("::")[1].removeprefix("error ")
    found = dict(pair.split("=", 1) for pair in properties.split(","))
    assert unquote(found.pop("file")).startswith("::error::[red]<img src=x>|`a`, 100% ")
    assert found == {
        "title": "torchmod (variable)",
        "line": "5",
        "col": "5",
        "endLine": "5",
        "endColumn": "27",
    }


def test_markdown_renders_as_one_table_of_text(hostile):
    html = MarkdownIt("commonmark").enable("table").render(hostile("markdown").out)
    structure = {"h2", "h3", "p", "table", "thead", "tbody", "tr", "th", "td", "ul", "li", "code"}
    assert set(re.findall(r"<(\w+)", html)) <= structure
    assert html.count("<td>") == 4
    assert "[red]&lt;img src=x&gt;|`a`, 100%" in html


def test_json_and_sarif_keep_the_name_exactly(hostile):
    assert json.loads(hostile("json").out)["findings"][0]["path"] == f"{HOSTILE}.py"
    (run,) = json.loads(hostile("sarif").out)["runs"]
    (result,) = run["results"]
    assert unquote(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) == f"{HOSTILE}.py"
    assert result["message"]["text"].endswith("[a] (b){{0}}")
    assert run["invocations"][0]["executionSuccessful"] is False


def test_a_code_host_gets_paths_from_the_top_and_lines_of_the_file(cli, monkeypatch):
    Path(".git").mkdir()
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    Path("a.ipynb").write_text(notebook("import torch", "a = 1\nx = torch.ones(2).cuda()"))
    line = int(
        re.search(r"file=sub/a.ipynb,line=(\d+)::a.ipynb:cell 2:2:5", cli("check", "--format", "github").out)[
            1
        ]
    )
    assert "torch.ones(2).cuda()" in Path("a.ipynb").read_text().splitlines()[line - 1]
    assert json.loads(cli("check", "--format", "json").out)["findings"][0]["cell"] == 2


# The class of each object, by its key. `sarif_om` is generated from the schema.
CLASSES = {
    "runs": "Run", "tool": "Tool", "driver": "ToolComponent", "rules": "ReportingDescriptor",
    "shortDescription": "MultiformatMessageString", "help": "MultiformatMessageString",
    "invocations": "Invocation", "toolExecutionNotifications": "Notification", "results": "Result",
    "message": "Message", "description": "Message", "locations": "Location",
    "physicalLocation": "PhysicalLocation", "artifactLocation": "ArtifactLocation", "region": "Region",
    "fixes": "Fix", "artifactChanges": "ArtifactChange", "replacements": "Replacement",
    "deletedRegion": "Region", "insertedContent": "ArtifactContent",
    "fullDescription": "MultiformatMessageString",
}  # fmt: skip


def assert_modelled(value, name):
    fields = {field.metadata["schema_property_name"]: field for field in attr.fields(getattr(sarif_om, name))}
    assert (
        {key for key, field in fields.items() if field.default is attr.NOTHING}
        <= value.keys()
        <= fields.keys()
    )
    for key in value.keys() - {"properties", "partialFingerprints"}:
        for item in value[key] if isinstance(value[key], list) else [value[key]]:
            if isinstance(item, dict):
                assert_modelled(item, CLASSES[key])


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.py", lambda text: text),
        ("a.py", lambda text: text.replace("\n", "\r\n").partition("\r\nprint")[0] + "  # é😀"),
        ("a.ipynb", lambda text: notebook(*text.split("\n\n"))),
    ],
)
def test_sarif_fits_its_model_and_a_fix_gives_what_apply_writes(cli, name, saved):
    path = Path(name)
    path.write_bytes(saved(Path("train.py").read_text()).encode())
    Path("old.py").write_text("print 'a'\n")
    log = json.loads(cli("check", name, "old.py", "--format", "sarif", "--select", "cuda-call").out)
    assert log["version"] == "2.1.0"
    assert_modelled(log, "SarifLog")
    text = path.read_bytes().decode()
    starts = [0, *(end.end() for end in re.finditer("\n", text))]
    (change,) = log["runs"][0]["results"][0]["fixes"][0]["artifactChanges"]
    for replacement in reversed(change["replacements"]):
        start, end = (
            starts[replacement["deletedRegion"][f"{k}Line"] - 1]
            + replacement["deletedRegion"][f"{k}Column"]
            - 1
            for k in ("start", "end")
        )
        text = text[:start] + replacement["insertedContent"]["text"] + text[end:]
    cli("apply", name, "--select", "cuda-call")
    assert "to(device)" in text
    assert text == path.read_bytes().decode()


def sarif_run(cli, *args):
    return json.loads(cli("check", "--format", "sarif", *args).out)["runs"][0]


def test_sarif_describes_each_rule_within_githubs_limit(cli):
    for rule in sarif_run(cli)["tool"]["driver"]["rules"]:
        assert rule["fullDescription"]["text"].startswith(rule["shortDescription"]["text"])
        assert len(rule["fullDescription"]["text"]) <= 1024


def test_sarif_fingerprints_differ_and_outlast_a_move_and_a_formatter(cli):
    def fingerprints(code):
        Path("train.py").write_text(f"import torch\n{code}")
        return [
            result["partialFingerprints"]["primaryLocationLineHash"] for result in sarif_run(cli)["results"]
        ]

    before = fingerprints("x=f('a').cuda()\nx=f('a').cuda()\nx=f('b').cuda()\n")
    assert len(set(before)) == 3
    assert fingerprints('\nx = f("a").cuda()\nx = f("a").cuda()  # too\nx = f(\n"b",\n).cuda()\n') == before


@pytest.mark.parametrize("layout", [{}, {"indent": None, "ensure_ascii": True}])
def test_a_sarif_region_in_a_notebook_is_the_code_in_its_json(cli, layout):
    Path("a.ipynb").write_text(
        notebook("import torch", '%%time\ns = "é😀"; x = torch.ones(\n2).cuda()\n', **layout)
    )
    (result,) = sarif_run(cli, "a.ipynb")["results"]
    region = result["locations"][0]["physicalLocation"]["region"]
    lines = Path("a.ipynb").read_text().split("\n")
    assert lines[region["startLine"] - 1][region["startColumn"] - 1 :].startswith("torch.ones(")
    assert lines[region["endLine"] - 1][: region["endColumn"] - 1].endswith('"2).cuda()')
