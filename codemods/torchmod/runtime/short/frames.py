"""Tells whether the running code is part of a model."""

from collections.abc import Iterator
from types import FrameType

from torch import nn

from ..recording.user_frames import Places


def is_in_model(frame: FrameType | None) -> bool:
    """A change in a module's constructor or `forward` would make it another model."""
    while frame:
        is_method = frame.f_code.co_name in ("forward", "__init__", "_call_impl")
        if is_method and isinstance(frame.f_locals.get("self"), nn.Module):
            return True
        frame = frame.f_back
    return False


def given_to_models(frame: FrameType | None) -> Iterator[int]:
    """The whole numbers among the arguments of the constructors of modules that are running."""
    while frame:
        code = frame.f_code
        if code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), nn.Module):
            arguments = map(frame.f_locals.get, code.co_varnames[: code.co_argcount])
            yield from (argument for argument in arguments if type(argument) is int)
        frame = frame.f_back


def is_users_layer(frame: FrameType | None, places: Places) -> bool:
    """Whether the user's code, and not a library's model, asked for the layer that is being built."""
    while frame and frame.f_globals.get("__name__", "").startswith(
        ("torch.nn.", __name__.partition(".short")[0])
    ):
        frame = frame.f_back
    return frame is not None and places.owns(frame)
