import json

import pytest
from migrating import DEVICE
from notebooks import cells_of, notebook

import torchmod
from torchmod.sources.reading import read_source
from torchmod.verify.execution.commands import parse_command

IMPORTS = "import torch\nfrom torch.autograd import Variable"
BEFORE = [
    "# Title é",
    IMPORTS,
    "x = torch.ones(2)\nloss = x.sum()",
    "",
    "s = 'é😀<'; y = Variable(x.cuda())\nloss.data[0]\n",
]
AFTER = [
    "# Title é",
    f"import torch\n\n{DEVICE}",
    BEFORE[2],
    "",
    "s = 'é😀<'; y = x.to(device)\nloss.item()\n",
]
AFTER = [cell.replace('"', "'") for cell in AFTER]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my démo.ipynb"


@pytest.fixture
def migrate(path, workspace):
    def migrate(*cells):
        path.write_bytes(notebook(*cells).encode())
        workspace.apply()
        return cells_of(path)

    return migrate


def as_one_string(text, wrap=lambda code: code):
    document = json.loads(text)
    for cell in document["cells"]:
        cell["source"] = wrap("".join(cell["source"]))
    return json.dumps(document, indent=1)


@pytest.mark.parametrize(
    "saved",
    [
        notebook,
        lambda *cells: notebook(*cells, indent=2, ensure_ascii=True),
        lambda *cells: notebook(*cells, indent=None, separators=(",", ":")).rstrip(),
        lambda *cells: notebook(*cells, indent="\t").replace("\n", "\r\n"),
        lambda *cells: "\ufeff" + notebook(*cells).replace("<", "\\u003c"),
        lambda *cells: as_one_string(notebook(*cells)),
        lambda *cells: as_one_string(notebook(*cells), lambda code: [code]),
        lambda *cells: notebook(*(cell.replace("\n", "\r\n") for cell in cells)),
    ],
    ids=["jupyter", "ascii", "minified", "crlf", "bom", "string", "one-item", "crlf-code"],
)
def test_facts_flow_between_cells_and_only_source_changes(path, workspace, saved):
    path.write_bytes(saved(*BEFORE).encode())
    workspace.apply()
    assert path.read_bytes() == saved(*AFTER).encode()


def test_a_finding_names_its_cell_and_the_line_in_it(path):
    path.write_text(notebook("# Title", "import torch", "%%time\n\nx = torch.ones(2).cuda()"))
    (finding,) = torchmod.check_paths(path.parent).findings
    assert (finding.cell, finding.line, finding.column) == (3, 3, 5)
    assert ".cuda()" in path.read_text().splitlines()[finding.excerpt.file_line - 1]


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline\n{}",
        "!echo it's (é \\\n  more\n{}",
        "files = !ls -l\nhere = %pwd\n{}",
        "for each in range(2):\n    !echo $each\n{}",
        "torch.ones?\n??torch.ones\n{}",
        "%%time\n{}",
        "\n%%capture out\n{}\n",
        "%time {}",
        "if True:\n    %time {}\n    pass",
        "  {}\n  print(y)",
        "print('[a=%d]' % 1, 2\n      != 3)\n{}",
        's = """\n%not magic\n"""\n{}',
        "print 'old'\n{}",
        "await other()\n{};",
    ],
)
def test_ipython_stays_and_the_code_in_it_is_fixed(migrate, cell):
    others = ["pip install torch", "%%bash\necho 'it is $(", "ls"]
    start = "import torch\ndevice = torch.device('cuda' if torch.cuda.is_available() else 'cpu')"
    after = migrate(start, *others, cell.replace("{}", "y = torch.ones(2).cuda()"))
    assert after == [start, *others, cell.replace("{}", "y = torch.ones(2).to(device)")]


def test_new_code_never_goes_above_a_cell_magic_or_into_another_language(migrate):
    after = migrate("%%bash\nls", "%%time\nfrom torch import ones\nx = ones(2).cuda()")
    assert after[0] == "%%bash\nls"
    assert after[1].startswith("%%time\nimport torch\n")


def test_an_import_that_only_a_magic_uses_stays(migrate, path):
    after = migrate(IMPORTS, "x = Variable(torch.ones(2))", "%prun Variable(x)")
    assert after == [IMPORTS, "x = torch.ones(2)", "%prun Variable(x)"]


def test_a_timed_alias_stays(path):
    path.write_text(notebook("import torch", "%time T = torch.cuda.FloatTensor", "x = T([1.0])"))
    assert torchmod.write_patch(torchmod.plan_patch(path)) == ()
    assert cells_of(path)[1] == "%time T = torch.cuda.FloatTensor"


def test_a_new_block_is_made_once_in_each_cell(migrate):
    start = f"{IMPORTS}\nnet = torch.nn.Linear(2, 2)\nx = Variable(torch.ones(2), volatile=True)"
    after = migrate(start, "y = net(x)", "z = net(y)\nsize = 1")
    assert after[1:] == [
        "with torch.no_grad():\n    y = net(x)",
        "with torch.no_grad():\n    z = net(y)\nsize = 1",
    ]


def test_a_cell_can_become_empty(migrate):
    assert migrate("import torch", "from torch.autograd import Variable", "Variable(torch.ones(1))")[1] == ""


def test_code_that_a_magic_hides_is_noted(path):
    path.write_text(notebook("!pip install torch.whl", "%%writefile model.py\nx = x.cuda()"))
    assert [note.cell for note in torchmod.check_paths(path).notes] == [2]


@pytest.mark.parametrize(("rest", "fix"), [("", "unsafe"), ("\nprint(x)", "safe")])
def test_a_move_that_ends_its_cell_may_be_on_display(path, rest, fix):
    path.write_text(
        notebook("import torch\nx = torch.ones(2)", f"x.cuda(){rest}", "x + torch.ones(2).cuda()")
    )
    assert [
        finding.fix
        for finding in torchmod.check_paths(path, select=["discarded-move", "cuda-call"]).findings
        if finding.rule == "discarded-move"
    ] == [fix]


def test_a_name_that_a_notebook_imports_stays_in_its_module(path, workspace):
    workspace.write(common=f"{IMPORTS}\nx = Variable(torch.ones(2))\n")
    path.write_text(notebook("from common import *", "isinstance(x, Variable)"))
    workspace.apply(workspace.root / "common.py")
    assert workspace.read("common") == f"{IMPORTS}\nx = torch.ones(2)\n"


def test_the_runnable_script_has_the_same_positions(path):
    cells = ["a = 1\n!ls é", "from __future__ import division", "  %time b = a + 1\n  c = b + 1", "%pwd"]
    path.write_text(notebook(*cells))
    source = read_source(path)
    script, names = source.runnable(source.text), {}
    exec(script, names)
    assert names["c"] == 3
    places = [
        [(n, line.find("b = a")) for n, line in enumerate(t.split("\n")) if "b = a" in line]
        for t in (script, source.text)
    ]
    assert places[0] == places[1]


def test_another_language_and_checkpoints_are_left_alone(path):
    document = json.loads(notebook("x <- torch$cuda()")) | {"metadata": {"kernelspec": {"language": "R"}}}
    path.write_text(json.dumps(document))
    (path.parent / ".ipynb_checkpoints").mkdir()
    (path.parent / ".ipynb_checkpoints/a.ipynb").write_text(notebook(*BEFORE))
    assert torchmod.check_paths(path.parent) == torchmod.Report((), (), 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "JSON is broken"),
        (b'{"cells": [{"cell_type": "Code"}]}', "unknown type 'Code'"),
        (b"[]", "no list of cells"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
        (b'{"cells": [{"cell_type": "code", "source": "\xe9"}]}', "save it as UTF-8"),
        (notebook("a").encode("utf-16"), "save it as UTF-8"),
        (b'{"worksheets": []}', "format 3"),
        (b'{"cells": [\n<<<<<<< HEAD', "merge conflict"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_a_refusal_names_the_cause(path, data, cause):
    path.write_bytes(data)
    assert cause in read_source(path).message


def test_a_syntax_error_is_a_note_that_names_its_cell(path):
    path.write_text(notebook("# Title", "%%time\na = 1\nb = (", "1)"))
    report = torchmod.check_paths(path)
    assert (report.errors, [(note.cell, note.line) for note in report.notes]) == ((), [(2, 3), (3, 1)])


@pytest.mark.parametrize(
    "cell", ["conda activate foo\nnvidia-smi -l 1", "#install\npip install torch", "\n y = f('''x\n", "a\0"]
)
def test_a_cell_that_is_not_python_stays_and_the_others_are_fixed(migrate, cell):
    after = migrate(cell, "y = load().cuda()", cell)
    assert after == [cell, f"import torch\n\n{DEVICE}\n\ny = load().to(device)", cell]


def test_pytorch_code_in_newer_syntax_does_not_pass_as_a_note(path):
    newer = "!pip install x\ntype T[U, /] = int\n"  # No Python reads this, and it looks like 3.12.
    path.write_text(notebook("import torch", newer + "x.cuda()"))
    [error] = torchmod.check_paths(path).errors
    assert (error.cell, "run torchmod with that newer Python" in error.message) == (2, True)
    path.write_text(notebook(newer, "x.cuda("))
    assert torchmod.check_paths(path).errors == ()


def test_a_run_says_which_broken_cells_it_leaves_out(path):
    path.write_text(notebook("import torch", "x.cuda("))
    [note] = parse_command(f"'{path.name}'", path.parent, "python").notes
    assert note.endswith("in Jupyter: cell 2.")


def test_a_broken_cell_keeps_the_imports_that_it_uses(migrate):
    assert migrate(IMPORTS, "x = Variable(torch.ones(2))", "Variable(x")[:2] == [IMPORTS, "x = torch.ones(2)"]


@pytest.mark.parametrize(
    "cell",
    [
        "%%timeit\nx.cuda()\nVariable(x).sum()",
        "%%timeit v=Variable(x)\nv.sum()",
        "%%capture\n%%timeit -n 3\nVariable(x).cuda()",
        "%%prun v = Variable(x)\nv.sum()",
        "%%snakeviz\nVariable(x)",
        "%timeit Variable(x).cuda(); torch.cuda.synchronize()",
        ">>> a = Variable(x)\n>>> for b in a:\n...     b.cuda()",
        "In [1]: a = Variable(x)",
    ],
)
def test_code_that_is_not_read_stays_with_its_imports_and_a_note(migrate, path, cell):
    after = migrate(IMPORTS, "x = Variable(torch.ones(2))", cell)
    assert after == [IMPORTS, "x = torch.ones(2)", cell]
    assert [note.cell for note in torchmod.check_paths(path).notes] == [3]


@pytest.mark.parametrize("first", ["%%timeit\nimport torch\ntorch.ones(2)", "%reset -f", ">>> a = 1"])
def test_new_names_are_defined_below_the_opening_magics(migrate, first):
    after = migrate(first, "y = load().cuda()")
    assert after[0] == first
    assert after[1].split("\n\n") == ["import torch", DEVICE, "y = load().to(device)"]


@pytest.mark.parametrize("use", ["y = torch.ones(2).cuda()", "%time y = torch.ones(2).cuda()"])
def test_a_late_definition_goes_into_no_magic(migrate, use):
    timed = "%%timeit\nsum(range(9))"
    after = migrate("import os, torch", timed, f"{use}\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'")
    assert after[1] == timed
    assert use.replace(".cuda()", ".to(device)") in after[2].splitlines()


@pytest.mark.parametrize("reset", ["%reset -f", "reset -f", "get_ipython().run_line_magic('reset', '-f')"])
@pytest.mark.parametrize("defined", ["", f"\n{DEVICE}"])
def test_no_fix_needs_a_name_from_before_a_reset(path, reset, defined):
    move = "import torch\nx = torch.ones(2).cuda()"
    path.write_text(notebook(f"import torch{defined}", move, reset, move, "x.sum().data[0]"))
    found = [(finding.cell, finding.fix) for finding in torchmod.check_paths(path).findings]
    assert found == [(2, "safe"), (4, None), (5, "safe")]


def test_a_device_that_is_defined_again_after_a_reset_is_used(migrate):
    start = f"import torch\n{DEVICE}"
    assert migrate(start, "%reset -f", start, "x = torch.ones(2).cuda()")[3] == "x = torch.ones(2).to(device)"


@pytest.mark.parametrize(
    ("setup", "timed", "rule"),
    [
        ("", "%time torch.cuda.synchronize()\nprint(1)", "cuda-runtime"),
        ("", "%time x @ x; torch.cuda.synchronize()\nprint(1)", "cuda-runtime"),
        ("x = Variable(x, volatile=True)", "%time y = m(x)", "volatile"),
    ],
)
def test_no_block_parts_a_timer_from_its_statement(path, workspace, setup, timed, rule):
    path.write_text(notebook(f"{IMPORTS}\nm = torch.nn.Linear(2, 2)\nx = torch.ones(2)\n{setup}", timed))
    patch = workspace.apply(unsafe_fixes=True)
    assert cells_of(path)[1] == timed
    assert (rule, None) in [(finding.rule, finding.fix) for finding in patch.left]


def test_a_timer_keeps_a_statement(migrate):
    assert migrate(IMPORTS, "x = torch.ones(2)", "%time x = Variable(x)")[2] == "%time x = x"


@pytest.mark.parametrize("cell", ["history += [x.to('cuda')]", "time -= x.cuda()", "env .step(x.cuda())"])
def test_python_that_starts_like_a_magic_is_read(path, cell):
    path.write_text(notebook("import torch\nx = torch.ones(2)", "ls -l", cell))
    assert [finding.cell for finding in torchmod.check_paths(path).findings] == [3]


@pytest.mark.parametrize(
    ("cell", "notes"),
    [
        ("%prun y = x.to('cuda')", 1),
        ("r = %timeit -o x.to('cuda')", 1),
        ("a[0].cuda?", 0),
        ("%env CUDA_X=1", 0),
    ],
)
def test_only_a_magic_that_runs_pytorch_code_is_noted(path, cell, notes):
    path.write_text(notebook("import torch", cell))
    report = torchmod.check_paths(path)
    assert (report.errors, len(report.notes)) == ((), notes)
