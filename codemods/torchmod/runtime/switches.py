"""Which of a program's command-line options turn CUDA on."""

import re
from collections.abc import Sequence

_SWITCH = re.compile(r"--?(?!no|disable)([a-z]+[-_]?)?(cuda|gpus?)([-_]?(ids?|devices?))?", re.IGNORECASE)
_SWITCH_VALUE = re.compile(r"[\d,]+|true|yes|on", re.IGNORECASE)
_CUDA_DEVICE = re.compile(r"(^|(?<==))cuda(:\d+)?$")


def is_cuda_switch(option: str) -> bool:
    return _SWITCH.fullmatch(option) is not None


def with_mps(args: Sequence[str]) -> list[str]:
    """Turns `--device cuda` into `--device mps`."""
    return [_CUDA_DEVICE.sub("mps", argument) for argument in args]


def without_cuda(args: Sequence[str]) -> tuple[str, ...]:
    """Leaves out `--cuda`, `--use-gpu true` and `--gpu 0`, and turns `--device cuda` into `--device cpu`."""
    kept = []
    after_switch = False
    for argument in args:
        is_switch = is_cuda_switch(argument.partition("=")[0])
        if not is_switch and not (after_switch and _SWITCH_VALUE.fullmatch(argument)):
            kept.append(_CUDA_DEVICE.sub("cpu", argument))
            after_switch = False
        elif is_switch:
            after_switch = "=" not in argument
    return tuple(kept)
