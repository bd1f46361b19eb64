"""What sets one kind of GPU apart. `cuda/` and `mps/` each describe one; the rest serves both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Profile:
    type: str
    """As in `torch.device(type)`."""
    install: Callable[[], None]
    """Makes `torch.cuda`, `torch.mps` and `torch.backends` describe a machine that has this GPU."""
    check_kernel: Callable[..., None]
    """Refuses an operator that the GPU has no kernel for. It gets the signature, operands and arguments."""
    calls: Callable[[], Mapping[Any, Callable[..., Any]]]
    """The functions of torch that act otherwise on this GPU, each with what runs in its place."""
    autocast_policies: Callable[[], Mapping[Any, Any]]
    """The `autocast.Policy` of each operator that autocast casts."""
    check_result: Callable[..., None] | None = None
    """Refuses a tensor that the GPU cannot hold. It gets a call's arguments and its result."""
    lacks_operators: bool = False
    """Whether so many operators have no kernel that each step of a composite one must be checked."""
