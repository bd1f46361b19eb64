"""A seeded sample of benchmarks/planted.py: one wrong rewrite of each kind."""

import importlib
from pathlib import Path

NAMES = ("floattensor-size-vs-data", "layer-list-append", "repackage-hidden", "variable-detaches-and-shares")


def test_each_kind_of_wrong_rewrite_is_caught_and_blamed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    planted = importlib.import_module("planted")
    cases = [case for case in planted.CASES if case.name in NAMES]
    outcomes = {kind: outcome for kind, _, outcome in planted.trials(cases, each=1, seed=0)}
    assert outcomes == dict.fromkeys(planted.KINDS, "blamed")
