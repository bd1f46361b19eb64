"""Devices that are named in click and typer options, and in files of settings."""

import pytest

import torchmod

CHECKED = '"cuda" if torch.cuda.is_available() else "cpu"'
USE = 'x = torch.ones(1).to(config["device"])\n'


@pytest.mark.parametrize(
    "command",
    [
        '@click.command()\n@click.option("-d", "--the-device", default="cuda")\ndef main(the_device):',
        '@click.command()\n@click.option("--on", "the_device", default="cuda")\ndef main(the_device):',
        '@app.command()\ndef main(the_device: str = typer.Option("cuda", "--on")):',
        '@app.command()\ndef main(the_device: Annotated[str, typer.Option()] = "cuda"):',
    ],
)
def test_an_options_default_is_followed(workspace, command):
    code = f"import click, typer\napp = typer.Typer()\n{command}\n    x = torch.ones(1).to(the_device)"
    workspace.changes(code, '"cuda"', CHECKED)


def test_an_enum_as_default_is_reported(workspace):
    code = """
        import enum
        class On(str, enum.Enum):
            gpu = "cuda"
        def main(on: On = On.gpu):
            return torch.ones(1).to(on.value)
        """
    assert workspace.findings(code) == [("cuda-only", None)]


def found(workspace, code, files, **options):
    workspace.write(main=f"import json, sys, tomllib, torch, yaml\n{code}")
    for name, text in files.items():
        (workspace.root / name).parent.mkdir(exist_ok=True)
        (workspace.root / name).write_text(text)
    report = torchmod.check_paths(workspace.root, **options)
    assert report.errors == ()
    assert report.file_count == len(
        {*workspace.root.glob("*.py"), *(found.path for found in report.findings)}
    )
    assert all((finding.rule, finding.fix) == ("cuda-setting", None) for finding in report.findings)
    return [(finding.path.name, finding.line, finding.column) for finding in report.findings]


@pytest.mark.parametrize(
    ("load", "name", "text", "places"),
    [
        ("yaml.safe_load", "a.yaml", "lr: 1\n# device: cuda\ndevice: cuda:0  # or cpu\n", [(3, 9)]),
        (
            "yaml.safe_load",
            "a.yml",
            "devices:\r\n  - 'cuda:0'\r\n  - cuda:1\r\nkernel: cuda_v2\r\n",
            [(2, 5), (3, 5)],
        ),
        ("yaml.safe_load", "a.yaml", 'cuda: true\nnote: "device: cuda"\nhelp: runs on cuda\n', []),
        ("yaml.safe_load", "a.yaml", "device: cuda  # torchmod: ignore[cuda-setting]\n", []),
        ("yaml.safe_load", "a.yaml", "device: &gpu cuda", [(1, 14)]),
        ("tomllib.load", "a.toml", 'keywords = ["torch", "cuda"]', []),
        ("tomllib.load", "a.toml", '[train]\ndevice = "cuda"\n', [(2, 10)]),
        ("json.load", "a.json", '{"a":{"device":"cuda:0"},\n "cuda": 1}', [(1, 16)]),
    ],
)
def test_a_file_that_the_program_names(workspace, load, name, text, places):
    code = f'with open("configs/{name}") as file:\n    config = {load}(file)\n{USE}'
    other = {f"configs/unread{name[1:]}": text}
    assert found(workspace, code, {f"configs/{name}": text, **other}) == [(name, *at) for at in places]


def test_with_a_path_from_outside_only_keys_for_a_device_count(workspace):
    code = f"config = yaml.safe_load(open(sys.argv[1]))\n{USE}"
    files = {
        "a.yaml": "device: cuda\nkernel: cuda",
        ".ci/b.yaml": "device: cuda",
        "c.json": '{"device": "cuda"}',
    }
    assert found(workspace, code, files) == [("a.yaml", 1, 9)]
    assert found(workspace, code, files, exclude=["a.yaml"]) == []


def test_a_file_that_two_scripts_load_is_reported_once_and_never_written(workspace):
    code = f'config = yaml.safe_load(open("a.yaml"))\n{USE}'
    workspace.write(other=f"import torch, yaml\n{code}x.cuda().sum()")
    (workspace.root / "a.yaml").write_text("device: cuda")
    assert [finding.path.name for finding in workspace.apply().left] == ["a.yaml"]
    assert found(workspace, code, {}) == [("a.yaml", 1, 9)]
    assert (workspace.root / "a.yaml").read_text() == "device: cuda"


@pytest.mark.parametrize(
    ("use", "is_fault"),
    [
        ('device = config["device"] if HAS else "cpu"', False),
        ('d = torch.device(config["device"] if HAS else "cpu")\nprint(config["device"])', False),
        ('if not HAS:\n    config["device"] = "cpu"\n' + USE, False),
        ('d = config["device"]\nif d == "cuda" and not HAS:\n    d = "cpu"\nd = torch.device(d)', False),
        ('d = torch.device("cuda" if config["device"] == "cuda" and HAS else "cpu")', False),
        ('def pick(d):\n    return d if HAS else "cpu"\nd = torch.device(pick(config["device"]))', False),
        ('def pick(d):\n    return d\nd = torch.device(pick(config["device"]))', True),
        ('import lib\nlib.load(config["device"])', True),
        ("import lib\nlib.load(**config)", True),
    ],
)
def test_a_setting_with_a_fallback_is_no_fault(workspace, use, is_fault):
    code = 'config = yaml.safe_load(open("a.yaml"))\n' + use.replace("HAS", "torch.cuda.is_available()")
    assert found(workspace, code, {"a.yaml": "device: cuda"}) == [("a.yaml", 1, 9)] * is_fault


@pytest.mark.parametrize(("filling", "count"), [("", 0), ("parser.set_defaults(**config)", 1)])
def test_an_option_is_a_setting_only_if_a_file_can_fill_it(workspace, filling, count):
    code = f"""import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cpu")
config = yaml.safe_load(open(sys.argv[1]))
{filling}
args = parser.parse_args()
x = torch.ones(1).to(args.device)"""
    assert len(found(workspace, code, {"a.yaml": "device: cuda"})) == count
