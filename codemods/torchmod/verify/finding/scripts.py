"""One file that can be run: its options, and what it does with a choice of them."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from torchmod.analysis.program.branching import is_main_guard
from torchmod.analysis.program.scopes import File, last_name, walk
from torchmod.verify.execution.fixture_specs import FIXTURES_FILE
from torchmod.verify.fixtures.options import Option, options_of
from .blocks import Blocks, Line
from .files import CHECKPOINT, WRITTEN, Access, accesses
from .flow import Flow
from .reach import Reach
from .values import ANY, Values, is_known

Arguments = tuple[tuple[Option, tuple[str, ...]], ...]
"""Each option that is given, with its words."""

_NEVER_RUN = (FIXTURES_FILE, "__init__.py", "setup.py", "conftest.py", "hubconf.py")
_WAITS_FOR_PEOPLE = {
    "flask",
    "fastapi",
    "bottle",
    "tornado",
    "gradio",
    "streamlit",
    "tkinter",
    "PyQt4",
    "PyQt5",
}
_OTHER_PARSERS = {"fire", "hydra", "absl", "sacred", "docopt", "getopt", "typer", "tyro"}
_DOWNLOADS = re.compile(r"urlretrieve|urlopen|requests\.get|\bwget\b|\bcurl |gdown")
_TRUE = ("true", "t", "yes", "y", "on", "1")
_FALSE = ("false", "f", "no", "n", "off", "0")


def looks_runnable(file: File) -> bool:
    """It is a notebook or a test, it has a `__main__` block, or at its top it loops or calls a function."""
    is_notebook = file.path.suffix.lower() == ".ipynb"
    return file.path.name not in _NEVER_RUN and (is_test(file) or is_notebook or _acts(file))


def has_main(file: File) -> bool:
    return any(map(is_main_guard, file.source.tree.body))


def is_test(file: File) -> bool:
    """The name alone does not tell: many a `test_model.py` evaluates a checkpoint."""
    if not re.fullmatch(r"test.*\.py|.*_test\.py", file.path.name):
        return False
    has_tests = any(node.name.startswith("test") for node in file.all(ast.FunctionDef))
    return has_tests and bool(
        re.search(r"(import|from) (pytest|unittest)", file.source.text) or not _acts(file)
    )


def _acts(file: File) -> bool:
    def acts(node: ast.stmt) -> bool:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return not re.match(r"sys\.path|warnings\.|.*seed\(", file.source.code(node.value))
        parses = isinstance(node, ast.Assign) and "parse_args" in file.source.code(node.value)
        is_compound = isinstance(node, ast.If | ast.Try) and any(map(acts, node.body))
        return (
            parses or is_compound or is_main_guard(node) or isinstance(node, ast.For | ast.While | ast.With)
        )

    return any(map(acts, file.source.tree.body))


class Script:
    def __init__(self, blocks: Blocks, file: File) -> None:
        self.blocks, self.file, self.path = blocks, file, file.path
        self.is_test = is_test(file)
        self.is_notebook = file.path.suffix.lower() == ".ipynb"
        self.widest = Reach(blocks, file, is_test=self.is_test)
        """What it may run with any arguments."""
        self.values = cache(self._values)
        self.reach = cache(self._reach)
        self.uses = cache(self._uses)

    @cached_property
    def options(self) -> list[Option]:
        found = [option for file in self.widest.files for option in self._declared_in(file)]
        if any(option.flags for option in found):
            found = [option for option in found if not isinstance(option.node, ast.Subscript)]
        unique = {(option.subcommand, option.flags or option.attribute): option for option in found}
        return [] if self.is_notebook or self.is_test else list(unique.values())

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.blocks, self.widest, {option.attribute for option in self.options})

    @cached_property
    def accesses(self) -> list[Access]:
        return list(accesses(self.widest))

    @property
    def is_unattended(self) -> bool:
        """It is no server, needs no window or camera, and is not there to download."""
        imported = self.blocks.module(self.file).packages
        serves = imported & _WAITS_FOR_PEOPLE or {"serve_forever", "mainloop"} & self.widest.calls.keys()
        cameras = (call.args[0] for _, call in self.widest.calls.get("VideoCapture", ()) if call.args)
        films = any(isinstance(source, ast.Constant) and source.value == 0 for source in cameras)
        return not (serves or films) and (self.widest.trains or not _DOWNLOADS.search(self.file.source.text))

    @property
    def has_other_parser(self) -> bool:
        """It takes arguments, but which ones cannot be read from the source."""
        return not self.options and bool(
            self.widest.packages & _OTHER_PARSERS or "argv" in self.file.source.text
        )

    def default(self, option: Option) -> object:
        return self._defaults[option]

    def _uses(self, option: Option) -> list[Access]:
        """The calls that take a path which is made of the option's value."""
        return [a for a in self.accesses if option.attribute in self.flow.options_in(a.file, a.path)]

    def paths(self, arguments: Arguments, example: str) -> Iterator[str]:
        """The paths of one kind of access that it comes to with these arguments."""
        for access in self.accesses:
            block = self.blocks.of(access.file, access.path)
            if access.example == example and block in self.reach(arguments).blocks:
                values = self.values(arguments).of(access.file, access.path)
                yield from (value for value in values if isinstance(value, str))

    def demands(self, option: Option, arguments: Arguments) -> bool:
        """Whether it has no default, and the script would read from that path all the same."""
        if option.count == 0 or self.default(option) not in (None, ""):
            return False
        without = tuple(given for given in arguments if given[0] is not option)
        for access in self.uses(option):
            is_reached = self.blocks.of(access.file, access.path) in self.reach(without).blocks
            is_empty = set(self.values(without).of(access.file, access.path)) <= {None, ""}
            if is_reached and is_empty and access.example != WRITTEN and not self._is_asked_about(option):
                return True
        return False

    def _is_asked_about(self, option: Option) -> bool:
        """As in `if os.path.isfile(args.resume):` and `read(args.style) if args.style else None`."""
        calls = [place for name in ("isfile", "exists", "isdir") for place in self.widest.calls.get(name, ())]
        asked = [(file, path) for file, call in calls for path in call.args]
        asked += [(file, choice.test) for file in self.widest.files for choice in file.all(ast.IfExp)]
        return any(option.attribute in self.flow.options_in(*place) for place in asked)

    def lacks_checkpoints(self, arguments: Arguments, folder: Path) -> int:
        """How many of the files that it gives to `torch.load` are neither there nor saved by itself."""
        loaded = set(self.paths(arguments, CHECKPOINT)).difference(self.paths(arguments, WRITTEN))
        return sum(not os.path.exists(folder / path) for path in loaded)

    def lacks_data(self, arguments: Arguments, folder: Path) -> bool:
        kinds = {access.example for access in self.accesses} - {CHECKPOINT, WRITTEN}
        paths = (path for kind in kinds for path in self.paths(arguments, kind))
        return any(is_known(path) and not os.path.exists(folder / path) for path in paths)

    def options_at(self, line: Line) -> set[str]:
        """The options that have a part in the statement at this line, or in the test that leads to it."""
        file = self.blocks.project.files.get(line[0])
        if not file or file not in self.widest.files:
            return set()
        nodes: list[ast.expr] = [*file.all(ast.Name), *file.all(ast.Attribute), *file.all(ast.Subscript)]
        statements = {file.statement(node) for node in nodes if node.lineno == line[1]}
        statements |= {parent for inner in statements if isinstance(parent := file.parents[inner], ast.If)}
        here = (node for node in nodes if file.statement(node) in statements)
        return {name for node in here for name in self.flow.options_in(file, node)}

    def candidates(self, option: Option) -> list[str]:
        """Its `choices`, or else the constants that its value is compared with or looked up among."""
        found = self._literal(option, option.choices) if option.choices else None
        if not isinstance(found, tuple):
            found = tuple(self._compared.get(option.attribute, ()))
        words = [
            str(value) for value in found if isinstance(value, str | int) and value != "" and is_known(value)
        ]
        return list(dict.fromkeys(words))

    @cached_property
    def selectors(self) -> set[str]:
        """The options that pick code by name, as in `MODELS[args.model]` or `getattr(nets, args.arch)`."""
        keys = [(file, node.slice) for file in self.widest.files for node in file.all(ast.Subscript)]
        keys += [(file, key) for file, call in self.widest.calls.get("getattr", ()) for key in call.args[1:2]]
        names = {self.flow.option(file, key) for file, key in keys}
        return {o.attribute for o in self.options if o.attribute in names and o.type not in ("int", "float")}

    @cached_property
    def tested(self) -> set[str]:
        """The options on which the path through the code depends."""
        tests = {(block.file, test) for block in self.widest.blocks for test, _, _ in block.branches}
        named = {option.attribute for option in self.options if option.choices}
        return self.selectors.union(named, *(self.flow.options_in(*test) for test in tests))

    @cached_property
    def _compared(self) -> dict[str, list[object]]:
        pairs: list[tuple[File, ast.expr, ast.expr]] = []
        for file in self.widest.files:
            pairs += [(file, node.slice, node.value) for node in file.all(ast.Subscript)]
            for node in file.all(ast.Compare):
                if isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Is):
                    pairs += [(file, node.left, node.comparators[0]), (file, node.comparators[0], node.left)]
        found: dict[str, list[object]] = {}
        constants = Values(self.flow, {})
        for file, side, other in pairs:
            is_plain = not any(
                isinstance(node, ast.BinOp) or last_name(getattr(node, "func", side)) == "len"
                for node in walk(side)
            )
            if is_plain and len(names := self.flow.options_in(file, side)) == 1:
                for value in constants.of(file, other):
                    found.setdefault(min(names), []).extend(value if isinstance(value, tuple) else [value])
        return found

    @cached_property
    def _defaults(self) -> dict[Option, object]:
        found = {o: self._literal(o, o.default) if o.default else None for o in self.options}
        for file, call in self.widest.calls.get("set_defaults", ()):
            if file is self.file or file.scope_of[call] in {
                self._file_of(o).scope_of[o.node] for o in self.options
            }:
                given = {keyword.arg: keyword.value for keyword in call.keywords}
                for option in self.options:
                    if option.attribute in given:
                        found[option] = Values(self.flow, {}).of(file, given[option.attribute])[0]
        return found

    def _literal(self, option: Option, node: ast.expr) -> object:
        if isinstance(node, ast.List) and not node.elts:
            return ()
        values = Values(self.flow, {}).of(self._file_of(option), node)
        return values[0] if len(values) == 1 else ANY

    def _file_of(self, option: Option) -> File:
        return next(file for file in self.widest.files if option.node in file.scope_of)

    def _declared_in(self, file: File) -> Iterator[Option]:
        for option in options_of(file):
            if self.blocks.of(file, option.node) in self.widest.blocks:
                yield option

    def _values(self, arguments: Arguments) -> Values:
        chosen = {"", *(words[0] for option, words in arguments if option.is_subcommand)}
        values = {o.attribute: self.default(o) for o in reversed(self.options) if o.subcommand in chosen}
        return Values(
            self.flow, values | {option.attribute: _parsed(option, words) for option, words in arguments}
        )

    def _reach(self, arguments: Arguments) -> Reach:
        values = self.values(arguments)
        words = [value for value in values.options.values() if isinstance(value, str)]
        return Reach(self.blocks, self.file, values.decide, words, self.is_test)


def _parsed(option: Option, words: tuple[str, ...]) -> object:
    """The value that the script gets for these words."""

    def parse(word: str) -> object:
        if option.type in ("int", "float"):
            try:
                return float(word) if option.type == "float" else int(word)
            except ValueError:
                return ANY
        if option.type in ("", "str", "string", "path"):
            return word
        if option.type == "bool":
            return bool(word)
        return word.lower() in _TRUE if word.lower() in (*_TRUE, *_FALSE) else ANY

    if not words:
        return option.stores
    return parse(words[0]) if option.count == 1 else tuple(map(parse, words))
