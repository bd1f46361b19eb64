"""Makes and reads notebooks for tests."""

import json


def notebook(*cells, **layout):
    """The JSON as Jupyter writes it. A cell that starts with `# ` is Markdown."""

    def cell(text):
        source = text.splitlines(keepends=True)
        if text.startswith("# "):
            return {"cell_type": "markdown", "metadata": {}, "source": source}
        outputs = [{"name": "stdout", "output_type": "stream", "text": ["x.cuda() é 😀\n"]}]
        return {
            "cell_type": "code",
            "execution_count": 1,
            "metadata": {},
            "outputs": outputs,
            "source": source,
        }

    document = {"cells": list(map(cell, cells)), "metadata": {}, "nbformat": 4, "nbformat_minor": 2}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | layout) + "\n"


def cells_of(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]
