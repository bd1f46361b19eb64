"""What a run does about the machine's own GPU and torch, as far as this machine can show."""

import os
import subprocess
import sys

import pytest
import torch

from torchmod.runtime import devices, in_place
from torchmod.runtime.emulator import UnsupportedTorch
from torchmod.runtime.recording import summaries


def test_the_gpu_of_a_mac_is_hidden_under_every_name(monkeypatch):
    for name, value in [("_has_mps", True), ("_mps_is_available", lambda: True)]:
        monkeypatch.setattr(torch._C, name, value, raising=False)
    monkeypatch.setattr(torch._C, "_get_accelerator", lambda *check: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda *check: torch.device("mps"))
    monkeypatch.setattr(devices, "_libraries", [])
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    torch.backends.mps.is_available.cache_clear()
    asked = (torch.backends.mps.is_available, torch.mps.is_available, torch.mps.device_count)
    assert all(ask() for ask in asked)
    devices.hide_gpus()
    assert not any(ask() for ask in (*asked, torch.backends.mps.is_built, torch.accelerator.is_available))
    assert torch.accelerator.current_accelerator() is None
    with pytest.raises(RuntimeError, match="this run has only the CPU"):
        torch.ops.aten.empty.memory_format([2], device=torch.device("mps"))


def test_a_mac_is_told_how_to_use_its_own_gpu(monkeypatch, capsys):
    monkeypatch.setattr(in_place, "has_gpu", lambda kind="cuda": kind == "mps")
    monkeypatch.setattr(devices, "emulate", lambda **_: None)
    assert in_place.choose_device("auto") is None
    assert "give --device mps" in capsys.readouterr().err


def test_a_summary_is_made_on_the_cpu_whatever_the_default_device():
    with torch.device("meta"):
        assert summaries._weights.__wrapped__(5).is_cpu


def test_a_script_can_still_set_tf32_in_the_new_spelling():
    code = """
import torch
from torchmod.runtime.determinism.conditions import use_exact_gpu_kernels
use_exact_gpu_kernels()
torch.backends.fp32_precision = "tf32"
assert torch.backends.cudnn.allow_tf32
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_newer_torch_is_tried_in_another_process(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    devices.require_emulator()
    assert torch.cuda.Stream.__module__.startswith("torch.")
    monkeypatch.setattr(torch, "save", lambda *_: 1 / 0)
    with pytest.raises(UnsupportedTorch, match=r"self-test.*ZeroDivisionError"):
        devices.require_emulator()
    monkeypatch.setattr(torch, "save", lambda *_: os._exit(9))
    with pytest.raises(UnsupportedTorch, match="crashes on torch 3"):
        devices.require_emulator()
