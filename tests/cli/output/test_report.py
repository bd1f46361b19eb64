import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from browser import CHROMIUM, open_tab
from markdown_it import MarkdownIt
from notebooks import notebook

import torchmod
from torchmod import FileError, Fixture, Verification
from torchmod_cli.output.report.content import Content
from torchmod_cli.output.report.markdown import markdown
from torchmod_cli.output.report.page import page
from torchmod_cli.output.report.plots import plot

TRAINS = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(1, 1), nn.Linear(1, 1)]

    def forward(self, x):
        return self.layers[0](x)


def unused(x):
    return x.cuda(), torch.cuda.nccl.version()


weight = torch.ones(1, device="cuda", requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.25)
for step in range(3):
    optimizer.zero_grad()
    (weight * weight * torch.ones(1).cuda()).sum().backward()
    optimizer.step()
"""
HOSTILE = "<img src=x onerror=alert(1)>``` | <script>alert(2)<script> [a](b) @me \x1b \u202e &amp;"


def rendered(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def test_both_reports_of_a_real_run(cli, monkeypatch):
    Path("train.py").write_text(TRAINS)
    plotted = []
    monkeypatch.setattr("torchmod_cli.output.report.page.plot", lambda c: plotted.append(c) or plot(c))
    outcome = cli(
        "apply",
        "--verify",
        "--run=train.py",
        "--cuda=emulated",
        "--target=mps",
        "--report=r.md",
        "--report=r.HTML",
    )
    assert (outcome.code, "The report is in r.md and r.HTML" in outcome.err) == (0, True)
    text = Path("r.md").read_text()
    in_order = [
        "## It trains on the CPU, emulated CUDA and emulated MPS",
        "50% of the rewrites are shown right (2 of 4)",
        "| `train.py` | passed, 3 steps | passed, 3 steps | passed, 3 steps |",
        "### What changes in training or checkpoints\n\n- `train.py:8`",
        "### Left to do by hand\n\n- [ ] `train.py:15` cuda-only",
        "+    (weight * weight * torch.ones(1).to(device)).sum().backward()",
        "Line 22, cuda-call: `.cuda()` fails without a GPU. **verified**.",
        "It gave the original's values in `train.py`.",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), text, re.DOTALL), text
    assert plotted == [dict.fromkeys(("reference", "emulated", "cpu", "mps"), (1, 0.25, 0.0625))]
    assert "Loss at <code>train.py:22</code>" in Path("r.HTML").read_text()


def verified(patch, *fixtures, verdicts=("verified",), **more):
    """A verification that gives the verdicts in turn, and withholds what failed."""
    given = {rewrite: verdicts[index % len(verdicts)] for index, rewrite in enumerate(patch.rewrites)}
    failed = {rewrite: f"it crashed: {HOSTILE}" for rewrite in given if given[rewrite] == "failed"}
    approved = patch.only(given.keys() - failed) if failed else patch
    return Verification("emulated", fixtures, given, (), approved, failed, **more)


def script(name="train.py", status="passed", **more):
    ran = {"cpu": "passed", "cuda": "passed", "steps": 2, "cpu_steps": 2, "kind": "script"}
    return Fixture(name, status, **ran | more)


@pytest.mark.parametrize(
    ("fixtures", "headline"),
    [
        ([script(cuda="not-run")], "It trains on the CPU"),
        ([script(), script("b.py", "failed", cuda="failed")], "Verification failed"),
        ([script(status="skipped")], "No script was shown to train"),
        (
            [script(steps=0, cpu_steps=0), script(kind="model"), script(kind="test")],
            "No script was shown to train",
        ),
        ([], "No script was shown to train"),
    ],
)
def test_the_headline_claims_only_what_a_script_showed(project, fixtures, headline):
    patch = torchmod.plan_patch(project)
    content = Content(patch, verified(patch, *fixtures), True)
    assert f"## {headline}\n" in markdown(content)
    assert f"<h1>{headline}</h1>" in page(content)


def test_what_was_edited_or_left_out_after_the_runs_is_not_called_verified(project):
    patch = torchmod.plan_patch(project)
    verification = verified(patch, script())
    edited = markdown(Content(patch, verification, True, edited=patch.rewrites[:1]))
    assert "(1 of 2)" in edited
    assert "**not-run**. It was edited by hand." in edited
    for text in (edited, markdown(Content(patch.only(patch.rewrites[:1]), verification, True))):
        assert "## With the proposed rewrites, it trains" in text
        assert "The diff below was not run as it is." in text


def test_without_verify_it_says_that_nothing_was_run(cli):
    Path("a.ipynb").write_text(notebook("import torch", "# Text", "a = 1\nx = torch.ones(2).cuda()"))
    cli("apply", "--dry-run", "--report", "r.md")
    text = Path("r.md").read_text()
    assert "## The code was not run" in text
    assert "Proposed, not written: 3 rewrites in 2 files." in text
    assert "@@ cell 3, line 1 @@\n a = 1\n-x = torch.ones(2).cuda()\n+x = torch.ones(2).to(device)\n" in text
    cli("apply", "--report", "r.md")
    assert "Made 3 rewrites" in Path("r.md").read_text()


def test_a_file_that_opens_with_blank_lines_is_not_empty(cli):
    Path("notes.md").write_text("\n" * 300 + "Mine")
    assert "is not replaced" in cli("apply", "--report", "notes.md").err


def test_what_was_not_checked_or_only_silenced_is_no_all_clear(cli):
    cli("apply", "--dry-run", "--select=variable", "--report=r.md", "--report=r.html")
    for text in (rendered(Path("r.md").read_text()), Path("r.html").read_text()):
        assert "Not everything was checked, because of <code>--select variable</code>." in text
        assert "Nothing in what was checked." in text
    Path("a.ipynb").write_text(notebook("import torch", "x.cuda("))
    cli("apply", "-i", "--report=r.md", "--report=r.html", stdin=b"s\ns\n")
    for text in (Path("r.md").read_text(), Path("r.html").read_text()):
        assert "2 findings silenced with a comment" in text
        assert "a.ipynb:cell 2" in text.partition("Left to do by hand")[2].partition("The changes")[0]
        assert "Nothing that" not in text


def test_verify_reports_the_diff_and_writes_no_code(cli, monkeypatch):
    fake = lambda patch, *_, **__: verified(patch, script())  # noqa: E731
    monkeypatch.setattr("torchmod_cli.commands.verify_commands.verify_with_progress", fake)
    monkeypatch.setattr("torchmod_cli.commands.verify_commands.require_torch", lambda *_: None)
    assert cli("verify", "--report", "r.md").code == 0
    assert "+x = batch.to(device)" in Path("r.md").read_text()
    assert ".cuda()" in Path("train.py").read_text()


@pytest.mark.parametrize("command", ["apply", "verify"])
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("train.py", "is not replaced"),
        ("no/r.md", "there is no folder no"),
        (".", "name a file"),
        ("-", "name a file"),
    ],
)
def test_a_bad_name_is_refused_before_anything_is_done(cli, command, name, said):
    before = Path("train.py").read_text()
    outcome = cli(command, "--report", name)
    assert (outcome.code, said in outcome.err, Path("train.py").read_text()) == (2, True, before)


@pytest.fixture
def hostile(project):
    code = Path("train.py").read_text().replace("cuda())", f"cuda())  # </details></div>{HOSTILE}")
    Path("train.py").unlink()
    Path(f"{HOSTILE}\n\udcff.py").write_text(code)
    patch = torchmod.plan_patch(project)
    losses = {HOSTILE: {"reference": (1.0, float("nan"), 1e308), "cpu": (-1e308,)}}
    fixture = script(HOSTILE, "failed", reason=f"`{HOSTILE}`\n{HOSTILE}", stand_ins=(HOSTILE,), losses=losses)
    verification = replace(verified(patch, fixture, verdicts=("verified", "failed")), notes=(HOSTILE,))
    return Content(verification.approved, verification, True, [FileError(Path(HOSTILE).absolute(), HOSTILE)])


def test_markdown_keeps_the_users_text_as_text(hostile):
    html = rendered(markdown(hostile).encode().decode())
    structure = "h2 h3 p strong ul li table thead tbody tr th td br code pre details summary"
    assert set(re.findall(r"<(\w+)", html)) <= set(structure.split())
    assert (html.count("<td>"), html.count("<details>"), html.count("</details>")) == (4, 2, 2)
    assert "+x = batch.cuda()  # </details></div><img src=x onerror=alert(1)>``` |" in unescape(html)


@pytest.fixture
def large(project):
    """2,000 rewrites: copies of one file's patch."""
    Path("train.py").write_text(
        "import torch\n" + "x = torch.autograd.Variable(torch.ones(2))\ny = torch.ones(3).cuda()\n" * 10
    )
    patch = torchmod.plan_patch(project)
    paths, (file,) = [project / f"{number}.py" for number in range(100)], patch.files
    rewrites = tuple(replace(r, finding=replace(r.finding, path=p)) for p in paths for r in patch.rewrites)
    files = tuple(replace(file, source=replace(file.source, path=path)) for path in paths)
    patch = replace(patch, rewrites=rewrites, files=files, findings=())
    return Content(patch, verified(patch, script(), verdicts=("verified",) * 3 + ("not-run",)), True)


def test_markdown_fits_a_pull_request_and_counts_what_it_leaves_out(large):
    text = markdown(large)
    assert 50_000 < len(text) < 65_536
    assert "(1500 of 2000)" in text
    assert f"no room here for {100 - text.count('</details>')} more files" in text


@pytest.fixture(scope="module")
def tab():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with open_tab() as tab:
        yield tab


def show(tab, content, **size):
    Path("r.html").write_bytes(page(content).encode())
    tab.open(Path("r.html"), **size)


def test_the_page_loads_nothing_and_runs_nothing_of_the_users(tab, hostile):
    show(tab, hostile, width=400)
    assert tab.value("[document.images.length, document.scripts.length, document.links.length]") == [0, 1, 0]
    assert "# </details></div><img src=x onerror=alert(1)>" in tab.value(
        "document.querySelector('.file').textContent"
    )
    assert tab.value("document.querySelectorAll('.curve').length") == 2
    assert tab.value("document.documentElement.scrollWidth") <= 400
    assert tab.value("getComputedStyle(document.querySelector('nav')).position") == "sticky"
    events = [event["method"] for event in tab.events]
    assert events.count("Network.requestWillBeSent") == 1
    assert not {"Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening"} & set(events)


def choose(tab, **choices):
    """Gives what the page says is shown, and how many items and edits really are."""
    for name, value in choices.items():
        menu = f"document.getElementById('{name}')"
        tab.value(f"{menu}.value = '{value}'; {menu}.dispatchEvent(new Event('change', {{bubbles: true}}))")
    visible = "[...document.querySelectorAll('{}')].filter(part => !part.closest(\"[hidden]\")).length"
    return [
        tab.value("document.querySelector('output').value"),
        *(tab.value(visible.format(s)) for s in (".item", ".file")),
    ]


def test_the_page_filters_2000_rewrites_by_verdict_and_rule(tab, large):
    show(tab, large)
    assert choose(tab, verdict="verified") == ["1500 of 2000 shown", 1500, 100]
    assert choose(tab, rule="cuda-call") == ["500 of 2000 shown", 500, 100]
    assert choose(tab, verdict="not-run", rule="variable") == ["0 of 2000 shown", 0, 0]
    assert choose(tab, verdict="", rule="") == ["2000 of 2000 shown", 2000, 100]


def test_a_failed_rewrite_is_found_by_the_filter_with_its_evidence(tab, hostile):
    show(tab, hostile)
    assert choose(tab, verdict="failed") == ["1 of 2 shown", 1, 0]
    assert "it crashed: <img" in tab.value("document.querySelector('.left').textContent")
