"""NCCL, emulated over gloo. A group that was asked for NCCL still says so, and takes only GPU tensors."""

import datetime
import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.utils._pytree import tree_leaves

from ..core import scopes, tags
from ..core.patching import replace
from ..core.refusals import refuse
from ..core.state import CPU

_NCCL_VERSION = (2, 21, 5)
_NCCL_TIMEOUT = datetime.timedelta(minutes=10)
_gpu_only: weakref.WeakSet[Any] = weakref.WeakSet()


def install() -> None:
    if not dist.is_available():
        return
    c10d: Any = dist.distributed_c10d
    group: Any = dist.ProcessGroup
    replace(dist, is_nccl_available=lambda: torch.cuda.is_available())
    make = _over_gloo(c10d._new_process_group_helper)
    replace(c10d, _new_process_group_helper=make, default_pg_nccl_timeout=_NCCL_TIMEOUT)
    replace(torch.cuda.nccl, version=lambda: _NCCL_VERSION)
    for name, method in list(vars(group).items()):
        if callable(method) and "Tensor" in (method.__doc__ or ""):  # pybind11 puts the signature there.
            replace(group, **{name: _checked(getattr(group, name))})
    # By this, torch decides where to put the bytes of `all_gather_object` and its kin.
    devices = group._device_types.fget
    replace(
        group,
        _device_types=property(lambda self: [torch.device("cuda")] if self in _gpu_only else devices(self)),
        barrier=_on_cpu(group.barrier),
    )
    wrapper: Any = nn.parallel.DistributedDataParallel
    replace(wrapper, __init__=_checked_wrapping(wrapper.__init__))
    for name in ("_pre_forward", "_post_forward"):
        replace(wrapper, **{name: _beside_parameters(getattr(wrapper, name))})
    replace(nn.modules.batchnorm, sync_batch_norm=_SyncBatchNorm)


def _over_gloo(make: Callable[..., Any]) -> Callable[..., Any]:
    """Every group is made by this function, be it for `init_process_group`, `new_group` or a mesh."""

    @functools.wraps(make)
    def make_over_gloo(*args: Any, **kwargs: Any) -> Any:
        c10d: Any = dist.distributed_c10d
        given = inspect.signature(make).bind(*args, **kwargs).arguments
        config = c10d.BackendConfig(given["backend"])
        backends = config.get_device_backend_map()
        uses_nccl = "nccl" in backends.values()
        changes = {"backend": dist.Backend("gloo"), "backend_options": None} if uses_nccl else {}
        group, store = make(**given | changes | {"device_id": None})
        if uses_nccl and store is not None:
            c10d._world.pg_map[group] = given["backend"], store
            c10d._world.pg_backend_config[group] = str(config)
            if "cpu" not in backends:
                _gpu_only.add(group)
        return group, store

    return make_over_gloo


def _check(group: Any, values: Any) -> None:
    """A group finds its backend by the tensors' device."""
    for tensor in tags.tensors_in(tree_leaves(values)):
        if group in _gpu_only and tags.device_of(tensor) == CPU:
            refuse("No backend type associated with device type cpu (NCCL takes only CUDA tensors)", tensor)


def _checked(collective: Callable[..., Any]) -> Callable[..., Any]:
    """A collective writes only into the tensors that it is given, so it has no results to place."""

    def checked(group: Any, *args: Any, **kwargs: Any) -> Any:
        _check(group, (args, kwargs))
        with scopes.paused():
            return collective(group, *args, **kwargs)

    return checked


def _on_cpu(barrier: Callable[..., Any]) -> Callable[..., Any]:
    def barrier_on_cpu(group: Any, *args: Any, **kwargs: Any) -> Any:
        for options in (*args, *kwargs.values()):
            if hasattr(options, "device"):
                options.device = torch.device("cpu")
        with scopes.paused():
            return barrier(group, *args, **kwargs)

    return barrier_on_cpu


def _home(module: nn.Module) -> int:
    return next(map(tags.device_of, module.parameters()), CPU)


def _checked_wrapping(initialise: Callable[..., None]) -> Callable[..., None]:
    """Its C++ sends the parameters around, and makes the buckets for their gradients."""

    @functools.wraps(initialise)
    def wrap(self: Any, module: nn.Module, *args: Any, **kwargs: Any) -> None:
        scopes.run_at(_home(module), initialise, self, module, *args, **kwargs)
        _check(self.process_group, next(module.parameters()))

    return wrap


def _beside_parameters(method: Callable[..., Any]) -> Callable[..., Any]:
    """The buckets are made anew after the first step, and the buffers are sent around at each."""

    @functools.wraps(method)
    def placed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return scopes.run_at(_home(self), method, self, *args, **kwargs)

    return placed


class _SyncBatchNorm:
    """In place of the autograd function behind `nn.SyncBatchNorm`, whose kernels only GPUs have."""

    @staticmethod
    def apply(x: torch.Tensor, *args: Any) -> torch.Tensor:
        weight, bias, running_mean, running_var, eps, momentum, group, _ = args
        channels_last = x.to(torch.promote_types(x.dtype, torch.float32)).movedim(1, -1)
        rows = channels_last.reshape(-1, x.shape[1])
        count = _sum(rows.new_tensor(len(rows)), group)
        mean = _sum(rows.sum(0), group) / count
        variance = _sum((rows - mean).square().sum(0), group) / count
        if running_mean is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.to(running_mean.dtype), momentum)
                running_var.lerp_((variance * count / (count - 1)).to(running_var.dtype), momentum)
        y = (channels_last - mean) * torch.rsqrt(variance + eps)
        y = y if weight is None else y * weight
        y = y if bias is None else y + bias
        return torch.empty_like(x).copy_(y.movedim(-1, 1))


class _Sum(torch.autograd.Function):
    """The sum over all processes. So is its gradient."""

    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, group: Any) -> torch.Tensor:
        context.group, total = group, tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _sum(gradients[0], context.group), None


def _sum(tensor: torch.Tensor, group: Any) -> torch.Tensor:
    total: torch.Tensor = _Sum.apply(tensor, group)  # type: ignore[no-untyped-call]
    return total
