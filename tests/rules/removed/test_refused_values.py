"""Arguments, results and files that libraries used to accept."""

import numpy as np
import pytest
from crashing import repaired

ADAM = "torch.optim.Adam([torch.ones(1)], betas={})"
CONTOURS = "import cv2\n{} = cv2.findContours(mask, 1, 1)\nprint(found)"


def test_a_beta_of_zero_becomes_a_float(workspace):
    assert workspace.fix(ADAM.format("(0, 0.9)")) == ADAM.format("(0.0, 0.9)")
    assert workspace.findings(ADAM.format("(0.0, beta)")) == []


@pytest.mark.parametrize(
    ("code", "new", "printed"),
    [
        (f"b = 0\nprint({ADAM.format('[b, 0.9]')}.defaults['betas'][0])", "[float(b), 0.9]", "0.0"),
        (f"b = 0, 0.9\nprint({ADAM.format('b')}.defaults['betas'])", "tuple(map(float, b))", "(0.0, 0.9)"),
        ("print(np.linspace(0.0, 1.0, np.round(2.2) + 1).tolist())", "0.0, 1.0, int(np", "[0.0, 0.5, 1.0]"),
        ("print(np.zeros((np.ceil(1.5), 1e1)).shape)", "(int(np.ceil(1.5)), int(1e1))", "(2, 10)"),
        ("n = np.sqrt(4)\nprint(np.ones(4).reshape(n, -1).shape)", "reshape(int(n), -1)", "(2, 2)"),
        ("print(int(np.ones(1) * 3))", "int((np.ones(1) * 3).item())", "3"),
        ("n = eval('4')\nprint(np.zeros(n / 2).shape)", "np.zeros(n // 2)", "(2,)"),
        ("print(np.full(np.ceil(0.5), np.sqrt(0.25)))", ", np.sqrt(0.25))", "[0.5]"),
        ("import pandas\nt = eval('pandas.DataFrame([1])')\nprint(t.as_matrix())", "t.to_numpy()", "[[1]]"),
    ],
)
def test_a_crash_shows_what_was_passed(workspace, code, new, printed):
    text, output = repaired(workspace, code)
    assert new in text
    assert output == printed


@pytest.mark.parametrize(
    "code",
    [
        "print(np.load('rows.npy')[1])",
        "saved = np.load('rows.npz')\nprint(saved['rows'][1])",
        "import pickle\nprint(pickle.loads(b'U\\x01\\xe9.'))",
        "print(np.load('old.pkl'))",
    ],
)
def test_a_file_of_objects_is_read(workspace, monkeypatch, code):
    monkeypatch.chdir(workspace.root)
    rows = np.array([None, "é"])
    np.save("rows", rows)
    np.savez("rows", rows=rows)
    (workspace.root / "old.pkl").write_bytes(b"U\x01\xe9.")  # A string of Python 2.
    assert repaired(workspace, code)[1] == "é"


def test_contours_come_without_the_image(workspace):
    assert workspace.fix(CONTOURS.format("_, found, tree")) == CONTOURS.format("found, tree")
    assert workspace.findings(CONTOURS.format("found, a, b")) == [("removed-api", None)]


def test_contours_for_each_release_are_left_alone(workspace):
    code = "import cv2\nif cv2.__version__[0] == '3':\n    _, found, tree = cv2.findContours(mask, 1, 1)"
    assert workspace.findings(code) == []
