"""The short cuts in the search for a reference change no verdict."""

from verify.planting import Edit, reason, verdicts, verify

from torchmod.fixes import Change


def test_an_effect_behind_the_crash_of_a_wrong_rewrite_does_not_fail(tmp_path):
    code = "a = torch.ones(2)\nprint(a.sum())\nprint(a * 2)\n"
    result = verify(tmp_path, code, Edit("a.sum()", "a.summ()"), Edit("a * 2", "a * 3", effect="It triples."))
    assert verdicts(result) == ["failed", "repaired"], reason(result)


def test_a_repair_that_one_at_the_root_makes_needless_does_not_vouch_for_itself(tmp_path):
    code = "half = 4 / 2\nrows = torch.arange(5)\nprint(rows[:half])\nprint(torch.ones(half))\n"
    wrong = Edit("rows[:half]", "rows[: int(half) + 1]", repairs=True)
    result = verify(tmp_path, code, Edit("4 / 2", "4 // 2", repairs=True, may_change=Change.DTYPE), wrong)
    assert verdicts(result) == ["repaired", "failed"], reason(result)
