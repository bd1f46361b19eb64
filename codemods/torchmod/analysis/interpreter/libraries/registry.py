"""Where each library registers what its functions and methods do.

    @function("torch.from_numpy")
    def from_numpy(frame: Frame, call: Call) -> Value: ...

    returns(INT, "torch.cuda.device_count", "random.randint")

A behaviour gives the value of the call, and records on the frame what the call does to its arguments. If it
gives None, the call counts as unknown code. One that has several names reads `call.name` to tell them apart.
"""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar, cast

from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.domain.values import Value
from torchmod.analysis.interpreter.frame import Call, Frame

B = TypeVar("B")
F = TypeVar("F", bound=Callable[..., Value | None])
Behaviour = Callable[[Frame, Call], Value | None]


class Registry(Generic[B]):
    """Behaviours by dotted name. Calling it with names gives a decorator that registers under them.

    `"torch.optim.*"` stands for every name directly in that package, and `"numpy.**"` for every name at any
    depth below it. Only the most specific entry for a name is used.
    """

    def __init__(self) -> None:
        self._behaviours: dict[str, B] = {}

    def __call__(self, *names: str) -> Callable[[F], F]:
        def register(behaviour: F) -> F:
            for name in names:
                if name in self._behaviours:
                    raise ValueError(f"{name} is registered twice")
                self._behaviours[name] = cast(B, behaviour)
            return behaviour

        return register

    def find(self, name: str) -> B | None:
        package = name.rpartition(".")[0]
        found = self._behaviours.get(name) or self._behaviours.get(f"{package}.*")
        while package and not found:
            found = self._behaviours.get(f"{package}.**")
            package = package.rpartition(".")[0]
        return found


function = Registry[Behaviour]()
"""Functions and classes, under the spelling that `torch_api.canonical` gives."""
tensor_method = Registry[Behaviour]()
"""Methods of tensors, by their bare names. The tensor is the call's first argument."""
method = Registry[Callable[[Frame, Object, Call], Value | None]]()
"""Methods of a foreign `Object`, as in `"argparse.ArgumentParser.parse_args"`."""
module_method = Registry[Callable[[Frame, Object, Call], Value | None]]()
"""Methods that any `nn.Module` inherits, by their bare names."""


def returns(result: Value, *names: str, registry: Registry[Behaviour] = function) -> None:
    """Registers functions that always give this result, and neither keep nor change their arguments."""
    registry(*names)(lambda frame, call: result)


def in_torch(names: Iterable[str]) -> list[str]:
    """The dotted names of operations, which are looked for in `torch` and in `torch.nn.functional`."""
    return [f"{package}.{name}" for name in set(names) for package in ("torch", "torch.nn.functional")]
