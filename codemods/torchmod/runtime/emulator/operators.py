"""The placement rules for single operators. By default, all operands must share a device."""

from typing import Any, NamedTuple

import torch

from .core import declarations, internals
from .core.internals import Signature
from .core.refusals import mixed_devices, refuse
from .core.state import CPU, device_name, process
from .core.tags import Tag


class Operand(NamedTuple):
    argument: str
    position: int | None  # within the argument, when that is a list
    tensor: torch.Tensor
    tag: Tag


# Arguments that may be anywhere: the kernel copies them, or reads only their shape or their one value.
_ANYWHERE = {
    "copy": {"src"},
    "_foreach_copy": {"src"},
    "slice_scatter": {"src"},
    "select_scatter": {"src"},
    "diagonal_scatter": {"src"},
    "as_strided_scatter": {"src"},
    "fill": {"value"},
    "index_fill": {"value"},
    "bernoulli": {"p"},
    "index_put": {"indices"},
    "_index_put_impl": {"indices"},
    "_unsafe_index_put": {"indices"},
    "resize_as": {"the_template"},
    "is_same_size": {"other"},
    "is_set_to": {"tensor"},
    "_has_compatible_shallow_copy_type": {"from"},
    "_has_same_storage_numel": {"other"},
    "_new_zeros_with_same_feature_meta": {"other"},
    "_pack_padded_sequence": {"lengths"},
    "_foreach_addcmul": {"scalars"},
    "_foreach_addcdiv": {"scalars"},
    "linspace": {"start", "end"},
    "logspace": {"start", "end"},
    "_nested_view_from_jagged": {"dummy", "min_seqlen", "max_seqlen"},
}
_INDEXING = {"index", "_unsafe_index"}
_ASSIGNING = {"index_put", "_index_put_impl", "_unsafe_index_put"}
# An elementwise kernel takes any one 0-dim CPU input as a number. These take only the arguments named.
_NUMBERS: dict[str, set[str]] = {
    **{name: set() for name in (*_INDEXING, "set", "mse_loss", "smooth_l1_loss", "addcdiv")},
    "addcmul": {"tensor2"} if internals.version() > (2, 6) else set(),
    "lerp": {"weight"},
    "masked_fill": {"value"},
    "where": {"condition", "self", "other"},
    "allclose": {"self", "other"},
    "ldexp": {"self", "other"},
    "soft_margin_loss": {"target"},
    "binary_cross_entropy": {"weight"},
    "binary_cross_entropy_with_logits": {"weight", "pos_weight"},
}


def works_per_position(operator: Signature) -> bool:
    """Whether an operator takes lists, and treats each position in them as a call of its own."""
    return operator.name.startswith(("_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd"))


def needs_steps(operator: Signature, operands: list[Operand]) -> bool:
    """Whether only the parts of a composite operator can tell if it is allowed, as when it mixes devices."""
    devices = {operand.tag.device for operand in operands}
    may_lack_a_kernel = process.profile.lacks_operators and bool(devices - {CPU})
    return operator.name not in _ANYWHERE and (len(devices) > 1 or may_lack_a_kernel)


def check_kernel(operator: Signature, operands: list[Operand], args: tuple[Any, ...]) -> None:
    """Refuse what the GPU has no kernel for, even though the operands agree."""
    if operator.name == "_pack_padded_sequence":
        lengths = operands[1]
        if lengths.tag.device != CPU and not lengths.tag.soft:
            refuse(
                "'lengths' argument should be a 1D CPU int64 tensor, "
                f"but got {lengths.tensor.dim()}D {device_name(lengths.tag.device)} Long tensor",
                lengths.tensor,
            )
    process.profile.check_kernel(operator, operands, args)


def check_storage(target: Operand, storage: Tag | None) -> None:
    """For `set_`. A CPU tensor may take any storage, since that is how torch loads an emulated GPU's."""
    if storage and not target.tag.soft and target.tag.device not in (CPU, storage.device):
        refuse(
            f'Attempted to set the storage of a tensor on device "{device_name(target.tag.device)}" '
            f'to a storage on different device "{device_name(storage.device)}".',
            target.tensor,
        )


def decide(operator: Signature, operands: list[Operand]) -> tuple[Tag | None, bool]:
    """The tag of the result (None if no operand decides it), and whether the operands were refused."""
    name = operator.name.rstrip("_")
    firm = [operand for operand in operands if not operand.tag.soft]
    bound = [o for o in firm if not _may_be_anywhere(name, o, operands)]
    if not bound:
        # A temporary that is filled from a tensor stands for that tensor from then on.
        sources = [o for o in firm if o.argument == "src"]
        return (sources[0].tag if sources else None), False
    on_gpu = next((o for o in bound if o.tag.device != CPU), None)
    if on_gpu is None:
        beside_temporary = len(firm) < len(operands) and all(o.tensor.dim() == 0 for o in bound)
        return (None if beside_temporary else bound[0].tag), False
    misplaced = _not_allowed(operator, [o for o in bound if o.tag.device != on_gpu.tag.device])
    if misplaced:
        refuse(_message(operator, on_gpu, misplaced[0]), misplaced[0].tensor)
    return on_gpu.tag, bool(misplaced)


def _may_be_anywhere(name: str, operand: Operand, operands: list[Operand]) -> bool:
    if name in _INDEXING:
        return operand.argument == "indices" and operand.tag.device == CPU
    if name in _ASSIGNING and operand.argument == "values":
        indices = [o.tensor for o in operands if o.argument == "indices"]
        is_masked_fill = len(indices) == 1 and indices[0].dtype in (torch.bool, torch.uint8)
        one_cpu_value = operand.tensor.numel() == 1 and operand.tag.device == CPU
        return operand.tensor.dim() == 0 or (is_masked_fill and one_cpu_value)
    return operand.argument in _ANYWHERE.get(name, ())


def _not_allowed(operator: Signature, misplaced: list[Operand]) -> list[Operand]:
    """Take out the 0-dim CPU inputs that the kernel accepts as plain numbers."""
    name = operator.name.rstrip("_")
    numbers = [
        index
        for index, operand in enumerate(misplaced)
        if operand.tag.device == CPU
        and operand.tensor.dim() == 0
        and operand.argument not in operator.written
    ]
    if name in _NUMBERS:
        numbers = [index for index in numbers if misplaced[index].argument in _NUMBERS[name]]
    elif declarations.checks_devices(operator.full_name):
        numbers = []  # torch generates a check for the operator, which makes no exception.
    elif not works_per_position(operator):
        numbers = numbers[:1]
    return [operand for index, operand in enumerate(misplaced) if index not in numbers]


def _message(operator: Signature, on_gpu: Operand, operand: Operand) -> str:
    if operator.name in _INDEXING:
        device = device_name((operand if operand.argument == "self" else on_gpu).tag.device)
        return f"indices should be either on cpu or on the same device as the indexed tensor ({device})"
    devices = mixed_devices(on_gpu.tag.device, operand.tag.device)
    return f"{devices} (when checking argument {operand.argument} in method {operator.name})"
