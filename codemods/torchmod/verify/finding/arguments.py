"""Makes a script's arguments: from a documented line, with CUDA on, and with every value that it demands."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmod.runtime.switches import is_cuda_switch
from torchmod.verify.fixtures.options import Option
from .documents import PLACEHOLDER
from .files import CHECKPOINT, CONFIGURATION, FOLDER, HOLE, WRITTEN
from .scripts import Arguments, Script
from .values import Values, is_known

_ABOUT_DEVICES = re.compile(
    r"cuda|gpus?\b|gpu_?ids?|\bcpu\b|_cpu\b|^--devices?([-_]ids?)?$|\bmps\b", re.IGNORECASE
)
_SEVERAL = re.compile(r"multi|^--?m_?gpu|parallel|distributed|world.size|local.rank", re.IGNORECASE)
_OFF = (None, False, -1, "-1", "", (), (-1,))


def read(script: Script, words: Sequence[str]) -> Arguments:
    """The arguments among these words that the script's parser has."""
    given: dict[Option, tuple[str, ...]] = {}
    rest, subcommand = list(words), ""
    while rest:
        word = rest.pop(0)
        options = [option for option in script.options if option.subcommand in ("", subcommand)]
        if _is_flag(word):
            flag, equals, value = word.partition("=")
            exact = [option for option in options if flag in option.flags]
            close = exact or [
                o for o in options if len(flag) > 2 and any(f.startswith(flag) for f in o.flags)
            ]
            option = close[-1] if exact or len(close) == 1 else None
            values = [value] if equals else []
        else:
            option = next((option for option in options if not option.flags and option not in given), None)
            values = [word]
        count = option.count if option else None if _is_flag(word) else 1
        while rest and not _is_flag(rest[0]) and (count is None or len(values) < count):
            values.append(rest.pop(0))
        if option and (len(values) == count or (count is None and values)):
            given[option] = tuple(values)
            subcommand = values[0] if option.is_subcommand else subcommand
    return tuple(given.items())


def written(script: Script, arguments: Arguments) -> list[str]:
    """Positional arguments go first, where no flag can take them for its own."""

    def place(option: Option) -> tuple[int, int]:
        stage = 3 if option.subcommand else 2 if option.is_subcommand else 1
        return stage, len(script.options) if option.flags else script.options.index(option)

    found: list[str] = []
    for option, words in sorted(arguments, key=lambda argument: place(argument[0])):
        if option.flags and len(words) == 1 and _is_flag(words[0]):
            found.append(f"{option.flag}={words[0]}")
        else:
            found += [option.flag, *words] if option.flags else words
    return found


def changed(arguments: Arguments, option: Option, words: tuple[str, ...] | None) -> Arguments:
    """With these words for the option, or with None, without the option."""
    given: dict[Option, tuple[str, ...] | None] = {**dict(arguments), option: words}
    return tuple((option, words) for option, words in given.items() if words is not None)


def usable(script: Script, arguments: Arguments, folder: Path, root: Path) -> Arguments:
    """A document's arguments, without those that hold only on its author's machine."""
    for option, words in arguments:
        paths = [Path(os.path.normpath(folder / word)) for word in words]
        is_elsewhere = any(word[:1] == "~" for word in words) or any(
            not p.is_relative_to(root) for p in paths
        )
        if is_about_devices(option) or (option.choices and not _is_choice(script, option, words)):
            arguments = changed(arguments, option, None)
        elif is_elsewhere or any(PLACEHOLDER in word for word in words):
            has_default = script.default(option) not in (None, "")
            arguments = changed(arguments, option, None if has_default else value_for(script, option, folder))

    def troubles(arguments: Arguments) -> int:
        return script.reach(arguments).needs_several_gpus + script.lacks_checkpoints(arguments, folder)

    for option, _ in arguments:
        without = changed(arguments, option, None)
        if not option.required and troubles(arguments) and troubles(without) < troubles(arguments):
            arguments = without
    return arguments


def completed(script: Script, arguments: Arguments, folder: Path) -> Arguments:
    """With a value for each required option, the subcommand that trains, and CUDA on."""
    for option in script.options:
        if option.is_subcommand and option not in dict(arguments):
            ways = [changed(arguments, option, (name,)) for name in script.candidates(option)]
            arguments = max(ways, key=lambda way: script.reach(way).trains, default=arguments)
    chosen = {"", *(words[0] for option, words in arguments if option.is_subcommand)}
    arguments = tuple(argument for argument in arguments if argument[0].subcommand in chosen)
    for option in script.options:
        if option.subcommand in chosen and option not in dict(arguments):
            words = _switched_on(script, option, arguments)
            if words is None and (option.required or script.demands(option, arguments)):
                words = value_for(script, option, folder)
            arguments = changed(arguments, option, words)
    return arguments


def value_for(script: Script, option: Option, folder: Path) -> tuple[str, ...]:
    """Words that suit the option's choices, its type, or what is done with its value."""
    word = next(iter(script.candidates(option)), None) if option.choices or not script.uses(option) else None
    word = (
        word
        or {"int": "2", "float": "0.5", "bool": "True"}.get(option.type)
        or _path_for(script, option, folder)
    )
    return (word,) * (1 if option.count is None else option.count)


def other_values(script: Script, arguments: Arguments) -> Iterator[Arguments]:
    """The arguments with one option changed that the code tests."""
    given = dict(arguments)
    chosen = {"", *(words[0] for option, words in arguments if option.is_subcommand)}
    for option in script.options:
        is_tested = option.attribute in script.tested and option.subcommand in chosen
        if not is_tested or is_about_devices(option):
            continue
        now = script.values(arguments).options.get(option.attribute)
        if option.count == 0:
            yield changed(arguments, option, None if option in given else ())
        elif isinstance(now, bool):
            yield changed(arguments, option, ("" if now and option.type in ("bool", "") else str(not now),))
        else:
            words = script.candidates(option)
            is_number = option.type in ("int", "float")
            words = [
                word for word in words if word != str(now) and (not is_number or word.lstrip("-").isdigit())
            ]
            for word in words or (["1"] if now == 0 and is_number else []):
                yield changed(arguments, option, (word,))


def is_about_devices(option: Option) -> bool:
    return any(map(_ABOUT_DEVICES.search, option.flags))


def _switched_on(script: Script, option: Option, arguments: Arguments) -> tuple[str, ...] | None:
    """The words that turn CUDA on, if the option is a switch for it that is off."""
    default = script.default(option)
    names_device = default == "cpu" or (not default and "cuda" in script.candidates(option))
    if option.flags and option.count == 1 and names_device:
        return ("gpu" if "gpu" in script.candidates(option) else "cuda",)
    if not any(is_cuda_switch(flag) and not _SEVERAL.search(flag) for flag in option.flags):
        return None
    if option.count == 0:
        return () if option.stores is True and not default else None
    if isinstance(default, str) and default.lower() in ("no", "off"):
        return ("yes" if default.lower() == "no" else "on",)
    if default is False or default in ("False", "false") or (option.type == "bool" and not default):
        return ("1" if option.type == "int" else "True",)
    if default not in _OFF or not is_known(default):
        return None

    # 0 may be the first GPU, no GPUs or "off". What the code does with it tells which.
    def moves(words: tuple[str, ...] | None) -> int:
        calls = script.reach(changed(arguments, option, words)).calls
        return sum(len(calls.get(name, ())) for name in ("cuda", "set_device"))

    return max([None if default == 0 else ("0",), ("1",)], key=moves)


def _path_for(script: Script, option: Option, folder: Path) -> str:
    """`data` for a value that becomes part of a path, and `data.txt` for one that is opened as it is."""
    marked = Values(script.flow, {option.attribute: HOLE})
    uses = script.uses(option)
    read = [access for access in uses if access.example != WRITTEN]
    whole = [access.example for access in read if HOLE in marked.of(access.file, access.path)]
    if CONFIGURATION in whole:
        found = sorted(path for depth in ("", "*/", "*/*/") for path in folder.glob(f"{depth}[!.]*.y*ml"))
        shown = [os.path.relpath(path, folder) for path in found if "environment" not in path.name]
        return next((path for path in shown if not path.startswith(".")), CONFIGURATION)
    # A script may load again what it has saved.
    if len(read) < len(uses) and all(access.example == CHECKPOINT for access in read):
        return WRITTEN
    return FOLDER if FOLDER in whole or not whole else whole[0]


def _is_choice(script: Script, option: Option, words: tuple[str, ...]) -> bool:
    choices = script.candidates(option)
    return not choices or set(words) <= set(choices)


def _is_flag(word: str) -> bool:
    return re.match(r"-+[^\d.\s]", word) is not None
