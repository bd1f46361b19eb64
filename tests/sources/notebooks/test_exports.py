import pytest
from migrating import DEVICE

import torchmod
from torchmod.sources.reading import read_source


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        "!pip install torch\n",
        "! echo it's (é \\\n  more\n",
        "files = !ls\n%matplotlib inline\n",
        "if x is None:\n    !wget $url\n",
        "!ls\nprint('%d'\n      %len(x))\n",
    ],
)
def test_commands_stay_and_the_code_around_them_is_fixed(workspace, lines, newline):
    def saved(move):
        ignored = "z = x.cuda()  # torchmod: ignore[cuda-call]"
        text = f"import torch\n{DEVICE}\nx = torch.ones(2)\n{lines}{ignored}\ny = x.{move}\n!ls"
        return text.replace("\n", newline).encode()

    path = workspace.root / "export.py"
    path.write_bytes(saved("cuda()"))
    assert torchmod.write_patch(torchmod.plan_patch(path)) == ()
    assert path.read_bytes() == saved("to(device)")


def test_code_in_a_magic_is_noted_and_keeps_its_import(workspace):
    imports = "import torch\nfrom torch.autograd import Variable\n"
    workspace.write(export=f"{imports}x = Variable(torch.ones(2))\n%time Variable(x).cuda()\n")
    patch = workspace.apply()
    assert workspace.read("export") == f"{imports}x = torch.ones(2)\n%time Variable(x).cuda()\n"
    assert [note.line for note in patch.notes] == [4]


def test_a_syntax_error_below_a_command_has_its_own_line(tmp_path):
    assert read_source(tmp_path / "export.py", b"!ls\nx = = 1\n").line == 2


def test_verification_runs_an_export_without_its_commands(workspace):
    workspace.write(export="!pip install torch\nimport torch\nprint(torch.ones(2).cuda().sum().item())\n")
    patch = torchmod.plan_patch(workspace.root)
    verification = torchmod.verify_patch(patch, workspace.root, run="export.py", cuda="emulated")
    assert list(verification.verdicts.values()) == ["verified"]
    assert any("without its `!` and `%` lines" in note for note in verification.notes)
