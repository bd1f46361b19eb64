"""Whether this interpreter can run the user's code: it needs torch, and may have a GPU."""

import importlib.util
import os
import subprocess
import sys

NO_GPU = "torch finds no CUDA device here; choose emulated to run without a GPU"
NO_MPS = "torch finds no MPS device here; choose emulated-mps to run without a Mac"


def missing_torch() -> str | None:
    """Says so if torch is not installed, without importing it."""
    if importlib.util.find_spec("torch") is None:
        return "running code needs torch, which is not installed: pip install torch numpy"
    return None


def torch_problem() -> str | None:
    """Imports torch, or says in one line why that is not possible."""
    try:
        importlib.import_module("torch")
    except Exception as error:
        return missing_torch() or "torch cannot be imported: " + " ".join(str(error).split())
    return None


def has_gpu(kind: str = "cuda") -> bool:
    """Asks in another process: once asked, CUDA ignores CUDA_VISIBLE_DEVICES and breaks in a fork."""
    import torch

    if not getattr(torch.backends, kind).is_built():
        return False
    if sys.platform == "linux":  # A fork need not import torch again.
        if (child := os.fork()) == 0:
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                os._exit(not getattr(torch, kind).is_available())
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0
    question = f"import sys, torch; sys.exit(not torch.{kind}.is_available())"
    asked = subprocess.run([sys.executable, "-c", question], stdin=subprocess.DEVNULL, capture_output=True)
    return asked.returncode == 0
