"""Whatever a review accepts and silences, the program is whole."""

import ast
import random
import shutil
from pathlib import Path

import pytest
from migrating import undefined

import torchmod
from torchmod.review import Review
from torchmod.sources.reading import parse

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
SUBSETS = 6


def reviewed(patch, seed):
    review, chance = Review(patch), random.Random(seed)
    while review.open:
        review.answer(chance.choice(["accept", "accept", "skip", "silence"]))
    return review.patch


def devices_unused(text):
    tree = parse(text)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id.endswith("device")]
    return {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Load)}


def runs(run_main, folder, device):
    try:
        run_main(folder, device)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_any_subset_parses_has_no_undefined_name_and_runs_where_it_ran(name, tmp_path, run_main):
    shutil.copytree(CASES / name / "before", tmp_path, dirs_exist_ok=True)
    patch = torchmod.plan_patch(tmp_path)
    parts = [reviewed(patch, f"{name} {seed}") for seed in range(SUBSETS)]
    for file in (file for part in parts for file in part.changed):
        assert undefined(file.text) <= undefined(file.source.text)
        assert devices_unused(file.text) <= devices_unused(file.source.text)
    # The whole patch is run elsewhere.
    proper = {
        frozenset(part.rewrites): part for part in parts if 0 < len(part.rewrites) < len(patch.rewrites)
    }
    devices = [device for device in ("cpu", "emulated") if proper and runs(run_main, tmp_path, device)]
    for part in list(proper.values())[:2]:
        assert torchmod.write_patch(part) == ()
        for device in devices:
            run_main(tmp_path, device)
        for file in part.changed:
            file.source.path.write_bytes(file.source.data)


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_silencing_every_fix_leaves_no_fix_and_changes_no_code(name, tmp_path):
    shutil.copytree(CASES / name / "before", tmp_path, dirs_exist_ok=True)
    patch = torchmod.plan_patch(tmp_path, unsafe_fixes=True)
    silenced = patch.only(()).silencing(patch.rewrites)
    assert torchmod.write_patch(silenced) == ()
    assert [finding for finding in torchmod.check_paths(tmp_path).findings if finding.fix] == []
    for file in silenced.changed:
        assert ast.dump(parse(file.text)) == ast.dump(file.source.tree)
