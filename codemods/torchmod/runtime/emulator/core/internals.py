"""Every private torch name that the emulator needs, and the refusal of a torch that lacks one.

A missing name is noted, not raised, so that the package imports and `install` can say what is wrong.
"""

import contextlib
import pkgutil
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

# The releases that the tests have passed on. A later one must pass `self_test.py` first.
OLDEST, NEWEST = (2, 6), (2, 16)

_missing: list[str] = []


class UnsupportedTorch(RuntimeError):
    """The installed torch is not one that the emulator can run on."""


def version() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])


def require_supported_torch() -> None:
    if version() < OLDEST:
        oldest = "{}.{}".format(*OLDEST)
        raise UnsupportedTorch(f"the emulated GPU needs torch {oldest} or newer, not {torch.__version__}")
    if _missing:
        raise UnsupportedTorch(
            f"the emulated GPU needs {', '.join(_missing)}, which torch {torch.__version__} lacks"
        )


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        _missing.append(name.replace(":", "."))
        return object


class Seam:
    """A private function of torch that the emulator wraps."""

    def __init__(self, module: str, name: str) -> None:
        _find(f"{module}:{name}")
        self.module, self.name = _find(f"{module}:"), name

    def wrap(self, wrapper: Callable[[Any], Any]) -> None:
        setattr(self.module, self.name, wrapper(getattr(self.module, self.name)))


_TorchDispatchMode = _find("torch.utils._python_dispatch:TorchDispatchMode")
DeviceContext = _find("torch.utils._device:DeviceContext")
no_function_modes = _find("torch._C:DisableTorchFunction")
no_subclass_overrides = _find("torch._C:DisableTorchFunctionSubclass")
no_dispatch_modes = _find("torch._C:_DisableTorchDispatch")
push_function_mode = _find("torch._C:_push_on_torch_function_stack")
pop_function_mode = _find("torch._C:_pop_torch_function_stack")
function_modes = _find("torch.overrides:_get_current_function_mode_stack")
push_dispatch_mode = _find("torch._C:_push_on_torch_dispatch_stack")
pop_dispatch_mode = _find("torch._C:_pop_torch_dispatch_stack")
device_constructors = _find("torch.utils._device:_device_constructors")
parse_to = _find("torch._C:_nn._parse_to")
can_share_data = _find("torch:_has_compatible_shallow_copy_type")
pad_packed_sequence = _find("torch:_pad_packed_sequence")
tensor_text = _find("torch._tensor_str:_str")
sparse_indices = _find("torch:Tensor._indices")
sparse_values = _find("torch:Tensor._values")
is_functorch_wrapper = _find("torch._C:_functorch.is_functorch_wrapped_tensor")
functorch_unwrap = _find("torch._C:_functorch.get_unwrapped")
_is_batched = _find("torch._C:_functorch.is_legacy_batchedtensor")
_remove_batch = _find("torch:_remove_batch_dim")
register_script_builtin = _find("torch.jit._builtins:_register_builtin")
_is_dispatched = _find("torch._C:_dispatch_has_kernel")
_has_kernel_for = _find("torch._C:_dispatch_has_kernel_for_dispatch_key")
_COMPOSITE = _find("torch._C:DispatchKey.CompositeImplicitAutograd")
_SNAPSHOT = _find("torch._C:DispatchKey.PythonTLSSnapshot")
_is_excluded = _find("torch._C:_dispatch_tls_is_dispatch_key_excluded")
_CONJUGATE = _find("torch._C:DispatchKey.Conjugate")
_NEGATIVE = _find("torch._C:DispatchKey.Negative")
_set_excluded = _find("torch._C:_SetExcludeDispatchKeyGuard")
_include = _find("torch._C:_IncludeDispatchKeyGuard")
_SPARE_AUTOCAST = _find("torch._C:DispatchKey.AutocastPrivateUse1")
_has_fallback = _find("torch._C:_dispatch_has_backend_fallback")
_OpOverload = _find("torch._ops:OpOverload")

RUN_BACKWARD = Seam("torch.autograd", "_engine_run_backward")
GROUP_BY_DEVICE = Seam("torch._C", "_group_tensors_by_device_and_dtype")
BUILT_IN_ACCELERATOR = Seam("torch._C", "_get_accelerator")
LAZY_INIT = Seam("torch.cuda", "_lazy_init")
EXCHANGE_DEVICE = Seam("torch.cuda", "_exchange_device")
RESTORE_DEVICE = Seam("torch.cuda", "_maybe_exchange_device")
NESTED_TENSOR = Seam("torch._C._nested", "nested_tensor")
SCATTER_STREAM = Seam("torch.nn.parallel._functions", "_get_stream")
FOREACH_DEVICES = (
    Seam("torch.optim.optimizer", "_get_foreach_kernels_supported_devices"),
    Seam("torch.optim.swa_utils", "_get_foreach_kernels_supported_devices"),
)

OPERATOR_LIST = Path(torch.__file__).parent.parent / "torchgen/packaged/ATen/native/native_functions.yaml"
if not OPERATOR_LIST.is_file():
    _missing.append("torchgen's native_functions.yaml")


@dataclass(frozen=True)
class Signature:
    """An operator's name (`add_`), full name (`aten::add_.Tensor`), arguments and those it writes to."""

    name: str
    full_name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    composite: bool
    view: bool = False
    """It takes one tensor, and gives another view of the same memory."""


def signature(operator: Any) -> Signature:
    if not isinstance(operator, _OpOverload):  # a higher-order operator has no schema
        return Signature(operator.name(), operator.name(), (), frozenset(), composite=False)
    arguments = operator._schema.arguments
    composite = operator.namespace == "aten" and _is_composite(operator.name())
    takes_one = sum("Tensor" in str(argument.type) for argument in arguments) == 1
    return Signature(
        name=operator._schema.name.partition("::")[2],
        full_name=operator.name(),
        arguments=tuple(argument.name for argument in arguments),
        written=frozenset(a.name for a in arguments if a.alias_info and a.alias_info.is_write),
        composite=composite,
        view=operator.namespace == "aten" and operator.is_view and takes_one and not composite,
    )


def has_kernel(name: str, key: Any) -> bool:
    """Whether this build has a kernel for a dispatch key. It has none for TorchScript's own operators."""
    return bool(_is_dispatched(name) and _has_kernel_for(name, key))


def _is_composite(name: str) -> bool:
    kernels = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return has_kernel(name, _COMPOSITE) and not any(has_kernel(name, kernel) for kernel in kernels)


def unbatched(tensor: torch.Tensor) -> torch.Tensor:
    """A view of all that a tensor holds inside `autograd.grad(is_grads_batched=True)`, which hides it."""
    with no_dispatch_modes(), torch.no_grad():
        for level in range(1, 64):
            if not _is_batched(tensor):
                break
            tensor = _remove_batch(tensor, level, 1, 0)
    return tensor


def inside_dispatch_mode() -> bool:
    """Whether the caller is some `__torch_dispatch__`, which runs with the keys above it switched off."""
    return bool(_is_excluded(_SNAPSHOT))


@contextlib.contextmanager
def lazy_conjugates() -> Iterator[None]:
    """Inside a dispatch mode, torch ignores the flags that `conj` sets, and so computes wrong values."""
    with _set_excluded(_CONJUGATE, False), _set_excluded(_NEGATIVE, False):
        yield


_fallbacks: list[torch.library.Library] = []


def spare_autocast_library() -> torch.library.Library:
    """For kernels on an autocast key that is not in use. Operators without one pass through."""
    library: Any = torch.library.Library
    if not _has_fallback(_SPARE_AUTOCAST):
        _fallbacks.append(library("_", "IMPL"))
        _fallbacks[-1].fallback(torch.library.fallthrough_kernel, _SPARE_AUTOCAST.name)  # type: ignore[no-untyped-call]
    kernels: torch.library.Library = library("aten", "IMPL", _SPARE_AUTOCAST.name)
    return kernels


@contextlib.contextmanager
def spare_autocast(enabled: bool) -> Iterator[None]:
    with _include(_SPARE_AUTOCAST), _set_excluded(_SPARE_AUTOCAST, not enabled):
        yield


def decompose(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a composite operator as the operators that its C++ calls."""
    return operator._op_dk(_COMPOSITE, *args, **kwargs)


class DispatchMode(_TorchDispatchMode):  # type: ignore[misc,valid-type]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Nothing is compiled under the emulator, and the guard would import the compiler (over a second).
        return False
