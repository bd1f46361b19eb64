"""Text files take their layout from the code that reads them."""

import pytest
from runtime.stand_ins.short_runs import run_short

CASES = {
    "a list of paths and labels": (
        """
        rows = [line.strip().split("\\t") for line in open("data/list.txt")]
        print([(path, int(label)) for path, _, label in rows][2:4])
        """,
        "[('2', 0), ('3', 1)]",
    ),
    "a corpus": (
        """
        import codecs
        words = [word for line in codecs.open("data/train.txt", encoding="utf-8") for word in line.split()]
        print(len(words), len(set(words)))
        """,
        "12288 50",
    ),
    "word vectors under a header": (
        """
        width = 30
        with open("data/words.vec") as file:
            count, found = file.readline().split()
            assert int(found) == width
            vectors = [list(map(float, line.split()[1:])) for line in file]
        print(int(count) == len(vectors), len(vectors[0]))
        """,
        "True 30",
    ),
    "fewer words than an option asks for": (
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--most-frequent", type=int, default=75000)
        top = parser.parse_args().most_frequent
        assert top <= len(open("data/words.txt").readlines())
        print(top)
        """,
        "64",
    ),
    "labels that the code knows by name": (
        """
        import csv
        known = {"cat": 0, "dog": 1}
        print([known[row[1]] for row in csv.reader(open("data/pets.csv"))][:3])
        """,
        "[0, 1, 0]",
    ),
    "a vocabulary with words that the code counts on": (
        """
        ids = {line.strip(): at for at, line in enumerate(open("data/vocabulary.txt"))}
        print(ids["<pad>"], ids["<unk>"], ids["2"])
        """,
        "0 1 2",
    ),
    "cells that are Python": (
        """
        print([eval(line.split("\\t")[0])[1] for line in open("data/pairs.txt")][:3])
        """,
        "[0, 1, 0]",
    ),
    "a table of numbers": (
        """
        import numpy as np
        rows = torch.tensor(np.loadtxt("data/series.txt", delimiter=";")).float()
        nn.Linear(21, 1)(rows).sum().backward()
        print(list(rows.shape))
        """,
        "[1024, 21]",
    ),
    "named columns": (
        """
        import os, pandas
        table = pandas.read_csv("data/train.csv")
        print(os.path.join("data", table["photo"][1]), table.kind[1])
        """,
        "data/1/1.png 1",
    ),
    "boxes in XML": (
        """
        from xml.etree import ElementTree
        known = ["bird", "boat"]
        for each in ElementTree.parse("data/1.xml").iter("object"):
            left, right = (int(each.find("bndbox").find(side).text) for side in ("xmin", "xmax"))
            last = known.index(each.find("name").text)
        print(last, left < right)
        """,
        "1 True",
    ),
}


@pytest.mark.parametrize(("code", "printed"), CASES.values(), ids=CASES)
def test_the_layout_fits_the_reader(tmp_path, code, printed):
    outcome = run_short(tmp_path, code)
    assert (outcome.error, outcome.printed) == (None, [printed])


@pytest.mark.parametrize(
    "code",
    [
        "open('model.yaml').read()",
        "exec(open('helpers.py').read())",
        "import json; nn.Linear(json.load(open('run.json'))['net']['width'], 1)",
        "import json; torch.optim.SGD([torch.ones(1)], json.load(open('run.json'))['rate'])",
        "import shutil; shutil.copy('notes.txt', 'copy.txt')",
        "import pickle; pickle.load(open('best.pkl', 'rb')).eval()",
    ],
)
def test_settings_code_models_and_the_files_of_libraries_stay_missing(tmp_path, code):
    outcome = run_short(tmp_path, code)
    assert outcome.error.startswith("FileNotFoundError")
    assert outcome.stand_ins == []
