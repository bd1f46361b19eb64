"""The operators and dtypes for which CUDA has no kernel."""

from typing import Any

import torch

from ..core import declarations
from ..core.internals import Signature
from ..core.refusals import refuse
from ..core.state import CPU
from ..operators import Operand

# Not every operator without a CUDA kernel: torch picks some, such as `slow_conv3d`, because it sees the CPU.
_MAY_LACK_A_KERNEL = ("histogram", "_histogramdd", "_spdiags", "to_mkldnn")
_MATRIX_PRODUCTS = {
    "matmul": "addmm_cuda",
    "mm": "addmm_cuda",
    "addmm": "addmm_cuda",
    "bmm": "baddbmm_cuda",
    "baddbmm": "baddbmm_cuda",
    "mv": "addmv_impl_cuda",
    "addmv": "addmv_impl_cuda",
    "dot": "dot_cuda",
}
_INTEGERS = {
    torch.int64: "Long",
    torch.int32: "Int",
    torch.int16: "Short",
    torch.int8: "Char",
    torch.uint8: "Byte",
}


def check(operator: Signature, operands: list[Operand], args: tuple[Any, ...]) -> None:
    if kernel := _MATRIX_PRODUCTS.get(operator.name.rstrip("_")):
        first = operands[0]
        if first.tensor.dtype in _INTEGERS and all(operand.tag.device != CPU for operand in operands):
            message = f"\"{kernel}\" not implemented for '{_INTEGERS[first.tensor.dtype]}'"
            refuse(message, first.tensor, NotImplementedError)
    elif operator.name.startswith(_MAY_LACK_A_KERNEL) and not operator.composite:
        on_gpu = all(operand.tag.device != CPU for operand in operands)
        if on_gpu and "CUDA" not in declarations.backends(operator.full_name):
            message = f"Could not run '{operator.full_name}' with arguments from the 'CUDA' backend."
            refuse(message, operands[0].tensor, NotImplementedError)
