"""A YAML, TOML or JSON file that the program reads names CUDA as its device.

```python
config = yaml.safe_load(open("config.yaml"))    # config.yaml has `device: cuda:0`
model.to(config["device"])
```

The finding is on the line of the settings file, and has no fix. Make the code fall back to the CPU, as in
`config["device"] if torch.cuda.is_available() else "cpu"`, or change the setting.

A key counts if the code uses it as a device, with no fallback. In a file that the program names, so do
libraries' own keys, such as `device` and `accelerator`. If the path comes from outside, as from `--config` or
Hydra, every file of the project in that format counts.
An ignore comment works on the line of a YAML or TOML file, and on the call that loads it.
"""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchmod.analysis.domain.atoms import Device
from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.reachability import Reachable
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.program.scopes import method_call
from torchmod.analysis.without_gpu.stores import member
from torchmod.fixes import Fault
from torchmod.rules.registry import rule
from torchmod.sources.gitignore import repository_root
from torchmod.sources.settings_files import FORMATS, Setting

_LOADERS = {
    "yaml": ("yaml.", "ruamel.yaml.", "omegaconf.OmegaConf.load", "hydra.main", "hydra.compose"),
    "toml": ("toml.load", "tomllib.load", "tomli.load", "tomlkit.load", "tomlkit.parse"),
    "json": ("json.load", "json5.load", "commentjson.load"),
}
"""The beginnings of their names."""
_LIBRARY_KEYS = ("device", "devices", "device_map", "map_location", "accelerator")
_FOLDERS_ABOVE = 3


def _loads(facts: Facts) -> dict[ast.Call, str]:
    """The calls that load settings, each with the format."""
    found = dict.fromkeys(facts.index.calls_named("merge_from_file"), "yaml")
    for kind, prefixes in _LOADERS.items():
        found |= {call: kind for call in facts.calls_into(*prefixes) if "dump" not in facts.callee(call)}
    return {call: found[call] for call in sorted(found, key=facts.position)}


@rule(among=lambda facts: facts.derived(_loads))
def cuda_setting(load: ast.Call, facts: Facts) -> Iterator[Fault]:
    kind = facts.derived(_loads)[load]
    sources = facts.derived(_paths_behind)(load)
    names = sorted(name for name in sources if name and FORMATS[Path(name).suffix] == kind)
    named = _named_files(names, load, facts)
    is_open = not names or None in sources
    others = [path for path in facts.derived(_project_files) if is_open and FORMATS[path.suffix] == kind]
    for path in dict.fromkeys([*named, *others]):
        for setting in facts.project.layout.cuda_settings(path):
            if _is_used(setting, facts, is_named=path in named):
                message = f"`{setting.key}` names CUDA, and fails on a machine without it"
                yield Fault(
                    load, f"{message}; let the code that reads it fall back to the CPU", setting=setting
                )


def _paths_behind(facts: Facts) -> Reachable[ast.AST, str | None]:
    """The files of settings that an expression may name, and None if an option may name another."""

    def expand(node: ast.AST) -> tuple[list[str | None], Iterable[ast.AST]]:
        if isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            return [text] if Path(text).suffix in FORMATS and Path(text).suffix != text else [], ()
        return [None] if isinstance(node, ast.expr) and facts.option(node) else [], _sources(node, facts)

    return Reachable(expand)


def _sources(node: ast.AST, facts: Facts) -> Iterable[ast.AST]:
    """The parts of an expression, and what its variables have their values from."""
    if isinstance(node, ast.Name):
        bindings = map(facts.parent, facts.scope(node).owner(node.id).bindings.get(node.id, ()))
        opened = [item.context_expr for item in bindings if isinstance(item, ast.withitem)]
        defaults = facts.defaults(facts.scope(node))
        return [*opened, *facts.assigned(node), *(defaults[name] for name in defaults if name.arg == node.id)]
    if isinstance(node, ast.Attribute):
        if added := facts.option(node):
            return [keyword.value for keyword in added.keywords if keyword.arg == "default"]
        return facts.assigned(node) or [node.value]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.keyword)]


def _named_files(names: list[str], load: ast.Call, facts: Facts) -> list[Path]:
    """A path starts at the script's folder or one above it, or is joined to folders that are not known."""
    folders = facts.file(load).path.parents[:_FOLDERS_ABOVE]
    found: list[Path] = []
    for name in names:
        near = (Path(os.path.normpath(folder / name)) for folder in folders)
        tail = Path(name.lstrip("./")).parts
        anywhere = (path for path in facts.derived(_project_files) if path.parts[-len(tail) :] == tail)
        found += [path for path in near if os.path.isfile(path)][:1] or anywhere
    return found


def _project_files(facts: Facts) -> list[Path]:
    shared = Path(os.path.commonpath([file.path.parent for file in facts.files]))
    return facts.project.layout.settings_files(repository_root(shared) or shared)


def _is_used(setting: Setting, facts: Facts, *, is_named: bool) -> bool:
    reads = [read for read in facts.reads_of_member(setting.key) if _may_be_setting(read, facts)]
    devices, unguarded = facts.derived(_device_sources), facts.derived(_unguarded_sources)
    used = unguarded.intersection(reads)
    if is_named:
        # A library's own key may get there unseen, as in `Trainer(**config)`.
        others = (read for read in reads if read not in devices and _is_handed_on(read, facts))
        is_unseen = not facts.reads_of_member(setting.key) or any(others)
        return bool(used) or (setting.key in _LIBRARY_KEYS and is_unseen)
    if setting.source.path.suffix == ".json":  # Runs save their options as JSON, and nothing reads those.
        return any(not isinstance(read, ast.Attribute) for read in used)
    # Such a parameter gets its setting from `cls(**config)`.
    names = (node for node in unguarded if isinstance(node, ast.Name) and node.id == setting.key)
    return bool(used) or any(
        facts.is_open(facts.scope(name)) for name in names if facts.scope(name).name == "__init__"
    )


def _may_be_setting(read: ast.expr, facts: Facts) -> bool:
    """Not a tensor's attribute, nor an option that only the command line can set."""
    owner = read.value if isinstance(read, ast.Attribute | ast.Subscript) else method_call(read, "get")
    return not facts.value(owner).is_tensor and (not facts.option(read) or facts.derived(_fills_options))


def _fills_options(facts: Facts) -> bool:
    """As `parser.set_defaults(**config)`, `setattr(args, key, value)` and `vars(args).update(config)` do."""
    return any(map(facts.index.calls_named, ("set_defaults", "setattr", "__setattr__", "update")))


def _is_handed_on(read: ast.expr, facts: Facts) -> bool:
    around = (parent for parent, _ in facts.file(read).enclosing(read))
    is_idle = any(isinstance(user, ast.Compare) or facts.is_message(user) for user in around)
    return not is_idle and _is_unguarded(read, facts)


def _is_unguarded(node: ast.AST, facts: Facts) -> bool:
    """Whether it runs without CUDA, and the program does not replace its value there."""
    if facts.availability.runs_without_cuda(node) is False:
        return False
    return node not in facts.derived(_replaced)


def _replaced(facts: Facts) -> set[ast.AST]:
    """The reads of what `if not torch.cuda.is_available(): config["device"] = "cpu"` assigns."""
    found: set[ast.AST] = set()
    for line in facts.nodes(ast.Assign):
        if isinstance(line, ast.Assign) and _is_fallback(line, facts):
            named = member(line.targets[0])
            found.update(facts.reads_of_member(named[1]) if named else facts.readers(line.targets[0]))
    return found


def _is_fallback(line: ast.Assign, facts: Facts) -> bool:
    if not any(not device.cuda for device in facts.value(line.value).each(Device)):
        return False
    tests = (line.value, *(test for test, _ in facts.conditions(line)))
    parts = (part for test in tests for part in ast.walk(test) if isinstance(part, ast.expr))
    return any(facts.availability.value(part).is_hardware for part in parts)


def _device_sources(facts: Facts) -> set[ast.AST]:
    """The expressions from which a device argument may have its value."""
    arguments: Iterable[ast.AST] = facts.devices.arguments.values()
    return set(reached_from(arguments, lambda node: _sources(node, facts)))


def _unguarded_sources(facts: Facts) -> set[ast.AST]:
    """Those from which it may have it on a machine without CUDA."""

    def unguarded(nodes: Iterable[ast.AST]) -> list[ast.AST]:
        return [node for node in nodes if not isinstance(node, ast.Compare) and _is_unguarded(node, facts)]

    def sources(node: ast.AST) -> list[ast.AST]:
        if functions := facts.callees(node):
            exits = (exit for scope in functions for exit in scope.file.own(ast.Return, scope))
            return unguarded(exit.value for exit in exits if exit.value)
        return unguarded(_sources(node, facts))

    return set(reached_from(unguarded(facts.devices.arguments.values()), sources))
