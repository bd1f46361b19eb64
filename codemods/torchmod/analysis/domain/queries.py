"""What a value amounts to where it is used as a switch, a tensor type or the owner of an attribute."""

import ast

from torchmod.analysis import torch_api
from .atoms import Const, Flag, Foreign, Plain, TensorType
from .values import Value, value

NAMESPACE = "argparse.Namespace"
AVAILABLE = value(Flag(checked=True, default=True, exact=True))
"""The value of `torch.cuda.is_available()`."""


def as_flag(truth: Value) -> Flag | None:
    """The one flag that describes a value made of flags and boolean constants."""
    atoms = truth.without(Plain.UNBOUND).atoms
    flags = [
        Flag(not a.value, bool(a.value)) if isinstance(a, Const) and a.kind is Plain.BOOL else a
        for a in atoms
    ]
    known = [flag for flag in flags if isinstance(flag, Flag)]
    if not known or len(known) < len(flags) or truth.tensor:
        return None
    defaults = {flag.default for flag in known}
    default = defaults.pop() if len(defaults) == 1 else None
    return Flag(all(flag.checked for flag in known), default, all(flag.exact for flag in known))


def tensor_types(named: Value, node: ast.AST) -> list[TensorType]:
    """The legacy tensor types that a value names, as classes or as strings, if it names nothing else.

    `torch.Tensor` counts as the float type of the host.
    """
    found = []
    for atom in named.without(Plain.UNBOUND).atoms:
        if isinstance(atom, Const) and isinstance(atom.value, str):
            package, _, name = atom.value.rpartition(".")
            if package in ("torch", "torch.cuda") and name in torch_api.TENSOR_TYPES:
                atom = TensorType(name, package == "torch.cuda", node)
        elif atom == Foreign("torch.Tensor"):
            atom = TensorType("FloatTensor", False, node)
        if not isinstance(atom, TensorType):
            return []
        found.append(atom)
    return found


def with_members(owner: Value) -> Value:
    """`total = 0` has become a tensor by the time that a tensor's attribute is read from it."""
    return owner.present.without(*owner.numbers) if owner.tensor else owner.present
