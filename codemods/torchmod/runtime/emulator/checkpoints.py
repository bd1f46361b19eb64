"""Saving, loading and copying go through storages. Files say `cuda:0` or `mps`, as a real GPU's do."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .core import devices, tags
from .core.patching import replace
from .core.refusals import refuse
from .core.scopes import paused
from .core.state import CPU, device_name, process, thread
from .core.tags import Tag
from .core.user_line import user_line

# The lowest number is asked first, and torch's own entry for the CPU has 10.
_PRIORITY = 5
_NO_CUDA = (
    "Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False. "
    "Please use torch.load with map_location to map your storages to an existing device."
)


def install() -> None:
    torch.serialization.register_package(_PRIORITY, _location, _restore)
    if hasattr(torch.jit, "load"):  # torch 2.16 has none.
        replace(torch.jit, load=_script_loader(torch.jit.load))
    plain_clone, plain_to = torch.UntypedStorage.clone, torch.UntypedStorage.to

    def copy(storage: Any, tag: Tag | None) -> Any:
        with paused():
            result = plain_clone(storage)  # type: ignore[no-untyped-call]
        if tag is not None and not thread.paused:
            tags.tag_storage(result, Tag(tag.device, tag.origin))
        return result

    def to(storage: Any, *, device: Any, non_blocking: bool = False) -> Any:
        target = devices.resolve(device)
        if target is None or storage.device.type != "cpu":
            return plain_to(storage, device=device, non_blocking=non_blocking)
        return storage if target == _device(storage) else copy(storage, Tag(target, user_line()))

    def cuda(storage: Any, device: Any = None, non_blocking: bool = False) -> Any:
        devices.require_cuda()
        return to(storage, device=devices.resolve_gpu(device))

    replace(
        torch.UntypedStorage,
        clone=lambda storage: copy(storage, tags.storage_tag(storage)),
        to=to,
        cpu=lambda storage: to(storage, device="cpu"),
        cuda=cuda,
    )


def _script_loader(load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(load)
    def load_script(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        if map_location is None or not devices.names_gpu(map_location):
            return load(f, map_location, *args, **kwargs)
        return load(f, "cpu", *args, **kwargs).to(map_location)

    return load_script


def _device(storage: Any) -> int:
    tag = tags.storage_tag(storage)
    return CPU if tag is None else tag.device


def _location(storage: Any) -> str | None:
    device = _device(storage)
    if device == CPU or thread.paused:
        return None
    return "mps" if process.profile.type == "mps" else device_name(device)


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith((process.profile.type, "cuda")):
        return None
    if thread.paused:
        return storage
    index = devices.spelled(location).index
    if process.profile.type != "cuda":
        if location.startswith("cuda"):
            refuse(_NO_CUDA)
        location = process.profile.type
    elif index is not None and index >= process.device_count:
        refuse(
            f"Attempting to deserialize object on CUDA device {index} but torch.cuda.device_count() is "
            f"{process.device_count}. Please use torch.load with map_location to map your storages to an "
            "existing device."
        )
        location = "cuda"
    tags.tag_storage(storage, Tag(devices.resolve_gpu(location), user_line()))
    return storage
