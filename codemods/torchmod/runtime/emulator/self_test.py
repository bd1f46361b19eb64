"""A few of the rules, one for each part of the emulator, tried on a torch that is newer than the tests."""

import io
import warnings
from collections.abc import Callable, Iterator

import torch

from .core.internals import UnsupportedTorch
from .core.state import process


def run(turn_on: Callable[[], None]) -> None:
    """Turns the emulator on, and raises `UnsupportedTorch` if that or a rule fails."""
    try:
        turn_on()
        problem = _broken_rule()
    except Exception as error:
        problem = f"{type(error).__name__}: {' '.join(str(error).split())}"
    if problem:
        raise UnsupportedTorch(
            f"the emulated GPU fails its self-test on torch {torch.__version__} ({problem}); "
            "use a newer torchmod or an older torch"
        )


def _broken_rule() -> str | None:
    """It draws no random number, and leaves no record."""
    before = dict(vars(process))
    process.strict, process.mismatches, process.listeners = True, {}, []
    try:
        with warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
            warnings.simplefilter("ignore")
            return next((f"it is not so that {claim}" for claim, holds in _claims() if not holds), None)
    finally:
        vars(process).update(before)


def _claims() -> Iterator[tuple[str, bool]]:
    cpu = torch.ones(2, 2, dtype=torch.float32, device="cpu", requires_grad=True)
    kind = process.profile.type
    gpu = cpu.to(kind)
    yield "the GPU is available", getattr(torch, kind).is_available()
    yield "a move copies", gpu.device.type == kind and cpu.is_cpu
    yield "a result stays on the GPU", not (gpu @ gpu).softmax(0)[0].is_cpu
    yield "a CPU tensor is refused", _is_refused(lambda: gpu @ cpu) and _is_refused(lambda: gpu + cpu)
    yield "a CPU number is accepted", not (gpu * cpu.sum()).is_cpu
    yield "NumPy is refused", _is_refused(lambda: gpu.detach().numpy())
    yield "a legacy type is on the GPU", not gpu.new(2).is_cpu and gpu.type() == f"torch.{kind}.FloatTensor"
    (gradient,) = torch.autograd.grad((gpu * gpu).sum(), cpu)
    yield "a gradient comes back", gradient.is_cpu and gradient.tolist() == [[2, 2], [2, 2]]
    yield "a CPU gradient is refused", _is_refused(lambda: torch.autograd.grad(gpu * 2, cpu, cpu))
    with torch.autocast(kind, torch.float16):
        dtypes = (gpu @ gpu).dtype, (gpu @ gpu).exp().dtype
    yield "autocast casts", dtypes == (torch.float16, torch.float32)
    file = io.BytesIO()
    torch.save(gpu.detach(), file)
    file.seek(0)
    yield "a checkpoint keeps its device", not torch.load(file).is_cpu


def _is_refused(action: Callable[[], object]) -> bool:
    process.mismatches.clear()
    try:
        action()
    except (RuntimeError, TypeError):
        return bool(process.mismatches)
    return False
