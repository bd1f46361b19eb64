"""docs/versions.md has every torch name that a fix writes, but for those that are as old as torch 1.0."""

import re
from pathlib import Path

import torchmod

ROOT = Path(torchmod.__file__).parent
PAGE = (Path(__file__).parents[2] / "docs" / "versions.md").read_text()
OLD = """Tensor device float float16 float32 full initial_seed is_tensor nn.Parameter tensor zeros"""


def test_the_page_has_each_name_that_a_rule_writes():
    code = "".join(
        path.read_text() for folder in ("rules", "rewrite") for path in (ROOT / folder).rglob("*.py")
    )
    names = set(re.findall(r"""\bTorch\(["']([\w.]+)["']\)""", code))
    assert len(names) > 20
    assert {name for name in names - set(OLD.split()) if f"`{name}" not in PAGE} == set()


def test_the_page_has_each_function_of_linalg_that_a_row_writes():
    code = "".join(path.read_text() for path in (ROOT / "rules/removed/tables").glob("pytorch*.py"))
    names = set(re.findall(r"torch\.(linalg\.\w+)\(", code))
    assert len(names) > 10
    assert {name for name in names if f"`{name}" not in PAGE} == set()
