"""Replaces public names of torch for the rest of the process."""

from typing import Any


def replace(*owners: Any, **replacements: Any) -> None:
    """Set names on a module or class, and on the modules that re-export them.

    Each function needs an object of its own: importing the compiler, as every optimizer does, fails when
    it finds one object under two of torch's names.
    """
    for owner in owners:
        for name, replacement in replacements.items():
            setattr(owner, name, replacement)
