"""A notebook is a fixture, as a script is."""

import json

import torchmod


def test_a_notebook_verifies_its_own_rewrite(tmp_path):
    sources = ["%matplotlib inline\nimport torch\n", "x = torch.ones(2).cuda()\nprint(x.sum().item())\n"]
    cells = [
        {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": source}
        for source in sources
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "nb.ipynb").write_text(json.dumps(notebook, indent=1))
    patch = torchmod.plan_patch(tmp_path)
    result = torchmod.verify_patch(patch, tmp_path, run=["nb.ipynb"], cuda="emulated")
    assert [fixture.status for fixture in result.fixtures] == ["passed"], result.fixtures
    assert list(result.verdicts.values()) == ["verified"]
