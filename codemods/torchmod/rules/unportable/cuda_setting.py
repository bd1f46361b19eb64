"""A YAML, TOML or JSON file that the program reads names CUDA as its device.

```python
config = yaml.safe_load(open("config.yaml"))    # config.yaml has `device: cuda:0`
model.to(config["device"])
```

The finding is on the line of the settings file, and has no fix. Make the code fall back to the CPU, as in
`config["device"] if torch.cuda.is_available() else "cpu"`, or change the setting.

A file counts if the program names it and loads files of its format. If the path comes from outside, as from
`--config` or Hydra, every such file of the project counts, but only for keys that the code uses as a device.
An ignore comment works on the line of a YAML or TOML file, and on the call that loads it.
"""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchmod.analysis.facts import Facts
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.program.scopes import method_call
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
    sources = _all_sources([load], facts)
    texts = (node.value for node in sources if isinstance(node, ast.Constant) and isinstance(node.value, str))
    names = [text for text in texts if FORMATS.get(Path(text).suffix) == kind and Path(text).suffix != text]
    named = _named_files(names, load, facts)
    is_open = not names or any(isinstance(node, ast.expr) and facts.option(node) for node in sources)
    others = [path for path in facts.derived(_project_files) if is_open and FORMATS[path.suffix] == kind]
    for path in dict.fromkeys([*named, *others]):
        for setting in facts.project.layout.cuda_settings(path):
            if _is_used(setting, facts, is_named=path in named):
                message = f"`{setting.key}` names CUDA, and fails on a machine without it"
                yield Fault(
                    load, f"{message}; let the code that reads it fall back to the CPU", setting=setting
                )


def _all_sources(nodes: Iterable[ast.AST], facts: Facts) -> list[ast.AST]:
    return reached_from(nodes, lambda node: _sources(node, facts))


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
    """A named file's setting may reach a library unseen, so it counts unless a check guards each read."""
    reads = [read for read in facts.reads_of_member(setting.key) if not facts.value(_owner(read)).is_tensor]
    running = {read for read in reads if facts.availability.runs_without_cuda(read) is not False}
    if is_named:
        return bool(running) or not reads
    devices = facts.derived(_device_sources)
    if setting.source.path.suffix == ".json":  # Runs save their options as JSON, and nothing reads those.
        return any(not isinstance(read, ast.Attribute) for read in running & devices)
    # Such a parameter gets its setting from `cls(**config)`.
    names = (node for node in devices if isinstance(node, ast.Name) and node.id == setting.key)
    return bool(running & devices) or any(
        facts.is_open(facts.scope(name)) for name in names if facts.scope(name).name == "__init__"
    )


def _owner(read: ast.expr) -> ast.expr | None:
    return read.value if isinstance(read, ast.Attribute | ast.Subscript) else method_call(read, "get")


def _device_sources(facts: Facts) -> set[ast.AST]:
    """The expressions from which a device argument may have its value."""
    return set(_all_sources(facts.devices.arguments.values(), facts))
