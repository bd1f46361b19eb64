"""The names under which `verify_commands` imports these."""

from .options import Format, selection_of

__all__ = ["Format", "selection_of"]
