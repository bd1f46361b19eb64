"""An expression that tells CUDA from every other device."""

import ast
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CudaTest:
    """`check` is `is_available()`, and `count` is `device_count()`. The others ask about a `subject`:

    tensor      x.is_cuda, "cuda" in x.type()
    equal       name == "cuda", device != torch.device("cuda:0")
    among       name in ("cpu", "cuda")
    prefix      name.startswith("cuda")
    part        "cuda" in name
    other       isinstance(x, torch.cuda.FloatTensor), x.type() == "torch.cuda.FloatTensor", case "cuda":
    """

    node: ast.expr
    kind: Literal["check", "count", "tensor", "equal", "among", "prefix", "part", "other"]
    subject: ast.expr | None = None
    name: ast.expr | None = None
    """The string, the `torch.device` or the collection that names CUDA."""
    on_cuda: bool = True
    """Its outcome there."""
