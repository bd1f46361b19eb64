"""torch opens the files that it saves in C++. This raises the audit event that Python's `open` would."""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch

# Where each writer lives in `torch._C`. The path is its second argument.
_WRITERS = {
    "PyTorchFileWriter": ("__init__",),  # torch.save, torch.export.save and torch.package
    "ScriptModule": ("save", "_save_for_mobile"),
    "ScriptFunction": ("save",),
    "": ("_save_jit_module", "_save_mobile_module"),
}


def announce_native_writes() -> None:
    for kind, names in _WRITERS.items():
        owner = getattr(torch._C, kind, None) if kind else torch._C
        for name in names:
            if write := getattr(owner, name, None):
                setattr(owner, name, _announced(write))


def _announced(write: Callable[..., Any]) -> Callable[..., Any]:
    def announced(*args: Any, **kwargs: Any) -> Any:
        path = args[1] if len(args) > 1 else kwargs.get("filename")
        if isinstance(path, str | bytes | os.PathLike):
            sys.audit("open", os.fspath(path), "w", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        return write(*args, **kwargs)

    return announced
