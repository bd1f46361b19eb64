"""Which of a program's command-line options turn CUDA on."""

import re

_SWITCH = re.compile(r"--?(?!no|disable)([a-z]+[-_]?)?(cuda|gpus?)([-_]?(ids?|devices?))?", re.IGNORECASE)


def is_cuda_switch(option: str) -> bool:
    return _SWITCH.fullmatch(option) is not None
