"""What the emulator knows about the process, and about each thread."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .profile import Profile

# Devices are numbered as `Tensor.get_device` numbers them.
CPU = -1


@dataclass(frozen=True)
class Mismatch:
    """A broken rule of the GPU's: where it failed, and where the stray tensor was made."""

    message: str
    file: str | None
    line: int | None
    origin_file: str | None
    origin_line: int | None


@dataclass
class Process:
    profile: Profile = field(init=False, repr=False)
    installed: bool = False
    strict: bool = True
    device_count: int = 1
    used: bool = False
    initialized: bool = False
    # Asking whether CUDA is available loads the driver, and a forked child cannot use a loaded driver.
    driver_loaded: bool = False
    in_bad_fork: bool = False
    default_type_on_gpu: bool = False
    function_mode: Any = None
    dispatch_mode: Any = None
    # A dict for its order and its uniqueness: a loop repeats the same mismatch at every step.
    mismatches: dict[Mismatch, None] = field(default_factory=dict)
    listeners: list[Callable[[Mismatch, Any], None]] = field(default_factory=list)


class Thread(threading.local):
    current_device = 0
    paused = False
    # The device of the torch call in progress, or None in the user's own code.
    home: int | None = None
    in_engine = False
    # The name of the latest torch function that was called.
    call = ""


process = Process()
thread = Thread()


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"{process.profile.type}:{device}"


def device_type(device: int) -> str:
    return "cpu" if device == CPU else process.profile.type


def torch_device(device: int) -> torch.device:
    return torch.device(device_name(device))
