"""Calls of foreign functions and methods: what is registered under the name, or else unknown code."""

import importlib
import pkgutil

from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.domain.values import Value
from torchmod.analysis.interpreter import libraries
from torchmod.analysis.interpreter.frame import Call, Frame
from . import registry

for _module in pkgutil.iter_modules(libraries.__path__, f"{libraries.__name__}."):
    importlib.import_module(_module.name)


def call(frame: Frame, name: str, call: Call) -> Value:
    frame.evidence.foreign_calls[name].add(call.node)
    behaviour = registry.function.find(name)
    result = behaviour(frame, call.to(name)) if behaviour else None
    return frame.call_unknown(call) if result is None else result


def call_method(frame: Frame, instance: Object, name: str, call: Call) -> Value | None:
    """A method of an instance of a foreign class. None if nothing is known of it."""
    callee = f"{instance.cls}.{name}"
    behaviour = registry.method.find(callee)
    return behaviour(frame, instance, call.to(callee)) if behaviour else None


def call_module_method(frame: Frame, module: Object, name: str, call: Call) -> Value | None:
    """A method that a module inherits from torch. None if nothing is known of it."""
    behaviour = registry.module_method.find(name)
    return behaviour(frame, module, call.to(name)) if behaviour else None
