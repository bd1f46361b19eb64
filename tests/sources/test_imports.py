import ast
import json
from pathlib import Path

import pytest

from torchmod.sources.imports import Import, imports_in, scan_imports

FORMS = [
    "import a",
    "import a.b as c, d",
    "import a . b",
    "from a.b import c as d, e",
    "from . import a",
    "from.import a",
    "from .. a import*",
    "from ...a.b import(c)",
    "from a import (  # not ) yet\n    b,  # import c\n    d as e,\n)",
    "from a \\\n    import b, \\\n    c",
    "import a, \\\r\n b\r\nimport c",
    "x = 1\rfrom a import b\rimport c",
    "if x: import a; from b import c; import d",
    "def f():\n\tfrom\ta\timport\tb",
    "# taken from\nimport a",
    "# taken from a\rimport b",
    "# taken from a \\\nimport b",
    "# taken from a \\\nfrom b import c",
    "# " + "- " * 200 + "from a \\\nfrom b import c",
    "from a import (b,  # and \\\n    c)",
    "x = '#'; from a \\\n    import b",
    "# import (\nimport a\nf(x)",
    "x = 'from a'; import b",
    "def f():\n    yield from a\n    import b",
    "from reimport import important, import_it",
    "from a_import import b",
    "import données",
    "from 模型 import a",
    "from a import " + ", ".join(f"name{i}" for i in range(900)),
    "from " + "a." * 300 + "b import c",
]


def pairs(imports):
    return {(found.module, found.level, name) for found in imports for name in found.names or [None]}


@pytest.mark.parametrize("code", FORMS, ids=lambda code: code[:40])
def test_the_scan_misses_no_import(code):
    exact = pairs(imports_in(ast.walk(ast.parse(code))))
    assert exact and exact <= pairs(scan_imports(Path("main.py"), code.encode()))


def test_a_notebook_and_another_encoding_are_read_in_full():
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": ["from a import (\n", "  b)"]}
    notebook = json.dumps({"nbformat": 4, "metadata": {}, "cells": [cell]}).encode()
    assert scan_imports(Path("n.ipynb"), notebook) == [Import("a", 0, ("b",))]
    assert scan_imports(Path("main.py"), "# coding: gbk\nimport 模型".encode("gbk")) == [Import("模型")]


def test_what_cannot_be_read_imports_nothing(tmp_path):
    assert scan_imports(tmp_path / "missing.py") == []
    assert scan_imports(Path("n.ipynb"), b"{ import a") == []
