"""Describes what users can rely on as lists of plain strings, so that two versions can be compared."""

import inspect
import re

from typer.main import get_command

import torchmod
import torchmod.verify
from torchmod_cli.app import app


def command_line():
    """As in `check`, `check --jobs VALUE`, `check -j VALUE` and `check --format sarif`."""
    top = get_command(app)
    top_context = top.make_context("torchmod", [], resilient_parsing=True)
    found = []
    for name, command in {"torchmod": top, **top.commands}.items():
        found.append(name)
        for parameter in command.get_params(top_context):
            if parameter.param_type_name == "argument":
                found.append(f"{name} {'ARGUMENT...' if parameter.nargs == -1 else 'ARGUMENT'}")
                continue
            listed = re.search(r"\w+(\|\w+)+", parameter.get_help_record(top_context)[0])
            choices = listed[0].split("|") if listed else []
            for flag in parameter.opts:
                found.append(f"{name} {flag}" if parameter.is_flag else f"{name} {flag} VALUE")
                found += [f"{name} {flag} {choice}" for choice in choices]
                if parameter.multiple:
                    found.append(f"{name} {flag} (repeatable)")
    return sorted(found)


def json_keys(value, path=""):
    """As in `.fixtures[].devices.cpu`."""
    if isinstance(value, list):
        return sorted({key for item in value for key in json_keys(item, f"{path}[]")})
    found = []
    if isinstance(value, dict):
        for key, item in value.items():
            found += [f"{path}.{key}", *json_keys(item, f"{path}.{key}")]
    return sorted(found)


def parameters(name, function):
    """A line for each parameter, and one for the required ones, so that a new required one is noticed."""
    signature = inspect.signature(function).parameters.values()
    named = [parameter for parameter in signature if parameter.kind is not parameter.VAR_KEYWORD]
    required = [parameter.name for parameter in named if parameter.default is parameter.empty]
    found = [f"{name} requires ({', '.join(required)})"]
    for index, parameter in enumerate(named):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" {index}"
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        found.append(f"{name}: {parameter.name}{default}, {parameter.kind.description}{place}")
    return found


def python_functions():
    functions = {name: getattr(torchmod, name) for name in torchmod.__all__ if name.islower()}
    functions["Patch.only"] = torchmod.Patch.only
    # The public function takes its options as `**options`, and hands them to this one.
    functions["verify_patch's options"] = torchmod.verify.verify_patch
    return [line for name, function in functions.items() for line in parameters(name, function)]


def emulator_api():
    """Turns the emulated device on, so it needs a process of its own."""
    import torch

    from torchmod.runtime import emulator

    device = emulator.install(strict=False)
    torch.ones(2).cuda() + torch.ones(2)
    found = [name for name in emulator.__all__ if hasattr(emulator, name)]
    for instance in (device, device.mismatches[0]):
        found += [f"{type(instance).__name__}.{name}" for name in dir(instance) if not name.startswith("_")]
    found += parameters("install", emulator.install)
    for method in ("listen", "holds", "paused"):
        found += parameters(f"Emulator.{method}", getattr(device, method))
    return found


if __name__ == "__main__":
    print("\n".join(emulator_api()))
