"""Which device a move uses, and where its definition goes."""

from textwrap import dedent

import pytest
from migrating import DEVICE


def parser(option):
    setup = f"p = argparse.ArgumentParser()\np.add_argument({option})\nargs = p.parse_args()\n"
    return f"import argparse\nimport torch\n{setup}"


def test_the_definition_follows_the_imports(workspace):
    assert workspace.whole('"""Doc."""\nimport torch\nimport os\nx = y.cuda()\n') == (
        f'"""Doc."""\nimport torch\nimport os\n\n{DEVICE}\n\nx = y.to(device)\n'
    )


def test_torch_is_imported_or_spelled_as_the_file_does(workspace):
    assert workspace.whole("from torch import nn\n\nnn.ReLU().cuda()\n").startswith(
        f"import torch\nfrom torch import nn\n\n{DEVICE}\n"
    )
    assert "device = T.device('cuda' if T.cuda.is_available() else 'cpu')" in workspace.whole(
        "import torch as T\ny.cuda(); 'a'\n"
    )


@pytest.mark.parametrize(
    ("option", "then", "test"),
    [
        ('"--cuda", action="store_true"', "", "args.cuda"),
        ('"--cuda", action="store_false"', "", "args.cuda and torch.cuda.is_available()"),
        (
            '"--no-cuda", action="store_true"',
            "args.cuda = not args.no_cuda and torch.cuda.is_available()\n",
            "args.cuda",
        ),
    ],
)
def test_a_switch_keeps_its_meaning(workspace, option, then, test):
    code = parser(option) + then
    assert workspace.whole(code + "if args.cuda:\n    net.cuda()\n", ignore=["cuda-flag"]) == (
        f'{code}device = torch.device("cuda" if {test} else "cpu")\nnet.to(device)\n'
    )


def test_an_unguarded_move_does_not_follow_a_switch_that_is_off_by_default(workspace):
    text = workspace.whole(
        parser('"--cuda", action="store_true"') + "if args.cuda:\n    net.cuda()\nx = y.cuda()\n"
    )
    assert text.endswith("net.to(device)\nx = y.to(torch_device)\n")
    assert f"torch_{DEVICE}" in text


def test_an_option_for_a_feature_is_not_a_switch(workspace):
    code = (
        parser('"--wide", action="store_false"')
        + "if args.wide:\n    net = Wide().cuda()\nelse:\n    net = Thin().cuda()\n"
    )
    text = workspace.whole(code)
    assert DEVICE in text
    assert text.count(".to(device)") == 2


def test_a_switch_that_a_function_changes_is_not_frozen_on_import(workspace, run_main):
    code = """
        import torch
        on = torch.cuda.is_available()
        def off():
            global on
            on = False
        def make():
            x = torch.ones(1)
            if on:
                x = x.cuda()
            return x
        off()
        print(make().is_cuda)
    """
    workspace.whole(code)
    assert run_main(workspace.root, "emulated") == "False\n"


@pytest.mark.parametrize(
    "definition",
    [
        'dev = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")',
        'dev = "cuda" if torch.cuda.is_available() else "cpu"',
        'if torch.cuda.is_available():\n    dev = torch.device("cuda")\nelse:\n    dev = torch.device("cpu")',
    ],
)
def test_a_name_that_holds_the_device_is_used(workspace, definition):
    rest = "\ndef f(y):\n    return y{}\nx = f(z){}\n"
    before, after = rest.format(".cuda()", ".cuda()"), rest.format(".to(dev)", ".to(dev)")
    assert workspace.whole(f"import torch\n{definition}{before}") == f"import torch\n{definition}{after}"


@pytest.mark.parametrize(
    "code",
    [
        "device = 0\nx = y.cuda()",
        'device = torch.device("cpu")\nx = y.cuda()',
        'device = torch.device("cuda:1")\nx = y.cuda()',
        "def f(device):\n    return y.cuda()",
        "x = [y.cuda() for device in names]",
        f"x = y.cuda()\n{DEVICE}",
        f"def f():\n    return y.cuda()\nf()\n{DEVICE}",
    ],
)
def test_a_device_that_means_something_else_is_not(workspace, code):
    assert "y.to(torch_device)" in workspace.whole(f"import torch\n{code}\n")


def test_a_star_import_takes_the_name_in_either_direction(workspace):
    workspace.write(
        names="device = 3\n",
        first="import torch\nfrom names import *\nx = y.cuda()\n",
        second="import torch\nx = y.cuda()\n",
        main="device = 4\nfrom second import *\nprint(device)\n",
    )
    workspace.apply()
    assert "y.to(torch_device)" in workspace.read("first")
    assert "y.to(torch_device)" in workspace.read("second")


def test_the_gpu_is_selected_before_cuda_is_asked_for(workspace):
    select = 'os.environ["CUDA_VISIBLE_DEVICES"] = "1"'
    assert f"{select}\n{DEVICE}\n" in workspace.whole(f"import os\nimport torch\n{select}\nx = y.cuda()\n")
    workspace.write(
        model="import torch\ndef f(y):\n    return y.cuda()\n", main=f"import os\nimport model\n{select}\n"
    )
    workspace.apply()
    assert workspace.read("model") == f"import torch\ndef f(y):\n    {DEVICE}\n    return y.to(device)\n"


def test_a_switch_inside_the_main_block(workspace):
    code = """
        import torch
        if __name__ == "__main__":
            gpu = torch.cuda.is_available()
            if gpu:
                net.cuda()
            for x in xs:
                if gpu:
                    x = x.cuda()
    """
    assert workspace.whole(code) == dedent("""\
        import torch
        if __name__ == "__main__":
            gpu = torch.cuda.is_available()
            device = torch.device("cuda" if gpu else "cpu")
            net.to(device)
            for x in xs:
                x = x.to(device)
    """)


def test_an_objects_own_device_is_used(workspace):
    code = f"import torch\nclass A:\n    def __init__(self):\n        self.{DEVICE}\n"
    code += "    def f(self, y):\n        return y.cuda()\n"
    assert workspace.whole(code) == code.replace("y.cuda()", "y.to(self.device)")


@pytest.mark.parametrize("change", ["vars(args).update(saved)", "setattr(args, key, False)"])
def test_a_switch_that_may_be_overwritten_keeps_its_guard(workspace, change):
    code = parser('"--cuda", action="store_true"') + f"{change}\nif args.cuda:\n    net.cuda()\n"
    assert workspace.whole(code).endswith("if args.cuda:\n    net.to(device)\n")


def test_the_first_gpu_is_not_the_current_one_once_another_is_selected(workspace):
    code = 'import torch\ntorch.cuda.set_device(1)\ndevice = torch.device("cuda:0")\nx = y.cuda()\n'
    assert "y.to(torch_device)" in workspace.whole(code)


@pytest.mark.parametrize(
    "selection",
    [
        "def pick():\n    os.environ['CUDA_VISIBLE_DEVICES'] = '1'\npick()\n",
        "os.environ.update(CUDA_VISIBLE_DEVICES='1')\n",
    ],
)
def test_the_definition_follows_any_way_to_select_the_gpu(workspace, selection):
    start = f"import os\nimport torch\n{selection}"
    assert workspace.whole(start + "x = torch.ones(1).cuda()\n").startswith(start)
