"""Why a fix writes code that a reader may not expect."""

_DETACH = "`.detach()` gives the same values, cut off from the gradient graph."
_DETACH_BY_RULE = {
    "variable": "`Variable(x)` does that too, and the source does not show that it makes no difference here.",
    "move-after-grad": "So the moved tensor is a leaf, which gets a gradient of its own.",
    "numpy-with-grad": "NumPy takes no tensor that is still part of it.",
}
_COPY = (
    "`copy=True` makes a new tensor even if no move is needed, as on a machine without a GPU. "
    "Otherwise the two would share memory there, and changing one in place would change the other."
)


def explanations(rule: str, before: str, after: str) -> list[str]:
    """For a fix of this rule that turns the one text into the other."""
    known = {".detach()": f"{_DETACH} {_DETACH_BY_RULE.get(rule, '')}".strip(), "copy=True": _COPY}
    return [sentence for code, sentence in known.items() if after.count(code) > before.count(code)]
