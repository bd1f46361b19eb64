"""How one file spells things: its names for torch, its quotes, and the imports that it lacks."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import count

from torchmod.analysis.devices import naming
from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.imported_names import bound_by, imported_name, prefixes
from torchmod.analysis.program.scopes import File, Scope, end, is_public, start
from torchmod.fixes import Available, ByTarget, Code, Gpu, Imported, Spelled, Text, Torch
from .imports import import_statement

Position = tuple[int, int]
_TORCH_ALIASES = ("pytorch", "_torch", "_pytorch")


class Spelling:
    """Collects, as it is used, the imports and device definitions that the spelled code needs."""

    def __init__(
        self, file: File, facts: Facts, names: naming.Names, edited: Collection[ast.AST], target: str
    ) -> None:
        self._target = target
        self._file, self._facts, self._names, self._edited = file, facts, names, edited
        self._aliases = cache(lambda scope: list(self._find_aliases(scope)))
        self.imports: dict[str, Position] = {}
        """Each import statement to add, and the first place that needs it."""
        self.definitions: dict[Definition, str] = {}
        """Each definition to write, and its name."""

    def text(self, code: Code, at: ast.AST) -> str:
        """A node in the code stands for its original text."""
        return "".join(
            self._file.source.code(part) if isinstance(part, ast.expr) else self.spell(part, at)
            for part in code
        )

    def spell(self, part: Spelled, at: ast.AST) -> str:
        if isinstance(part, Definition):
            named = self._names[part]
            self.definitions[named.written] = named.name
            return named.use
        if isinstance(part, str):
            return part
        if isinstance(part, ByTarget):
            return self.text(part.cuda if self._target == "cuda" else part.accelerator, at)
        if isinstance(part, Imported):
            return self._library(part, at)
        return self._spell(part, at, self._file.scope_of[at], start(at))

    def definition(self, definition: Definition) -> str:
        """Its code. In that of a function, a tab is one level of indentation."""
        after, name, index = definition.after, self.definitions[definition], definition.index
        place = end(after) if after else start(definition.scope.node)

        def spell(part: Torch | Text | Available | Gpu) -> str:
            return self._spell(part, after, definition.scope, place)

        device, cpu = spell(Torch("device")), spell(Text("cpu"))
        if definition.is_function and index:
            is_current = f"{index} is None"
            if self._target != "cuda":
                is_current += f" or {spell(Torch('accelerator.device_count'))}() == 1"
            return (
                f"def {name}({index}=None):\n\tif not {spell(Available())}:\n\t\treturn {device}({cpu})\n"
                f"\treturn {device}({spell(Gpu())} if {is_current} else {index})"
            )
        check = f"torch.{self._target}.is_available"
        tests = [definition.switch.replace("torch.cuda.is_available", check)] if definition.switch else []
        # Where this patch gives the switch its own check, the definition needs none.
        checks = self._facts.flags.checks_of(definition)
        if not definition.checked and not (checks and all(check in self._edited for check in checks)):
            tests.append(spell(Available()))
        gpu = spell(Gpu(index))
        made = f"{device}({gpu} if {' and '.join(tests)} else {cpu})"
        return f"def {name}():\n\treturn {made}" if definition.is_function else f"{name} = {made}"

    def _spell(
        self, part: Torch | Text | Available | Gpu, at: ast.AST | None, scope: Scope, place: Position
    ) -> str:
        around = list(self._file.ancestors(at)) if at else []
        target = self._target
        match part:
            case Text():
                return self._quoted(part.value, around)
            case Torch():
                return self._torch(part.name, scope, place, around)
            case Available():
                return self._torch(f"{target}.is_available", scope, place, around) + "()"
        if isinstance(part.index, str):
            name = "f" + self._quoted(f"cuda:{{{part.index}}}", around)
        else:
            name = self._quoted("cuda" if part.index is None else f"cuda:{part.index}", around)
        if target == "cuda":
            return name
        current = self._torch("accelerator.current_accelerator", scope, place, around) + "()"
        if part.index is None:
            return current
        # A Mac has one GPU only.
        return f"({name} if {self._torch('cuda.is_available', scope, place, around)}() else {current})"

    def _quoted(self, text: str, around: list[ast.AST]) -> str:
        quote = self._quote
        for parent in around:
            if isinstance(parent, ast.JoinedStr):
                quote = "'" if self._file.source.code(parent).endswith('"') else '"'
        return f"{quote}{text}{quote}"

    @cached_property
    def _quote(self) -> str:
        file = self._file
        strings = (node for node in file.all(ast.Constant) if isinstance(node.value, str))
        plain = (node for node in strings if not isinstance(file.parents[node], ast.JoinedStr))
        endings = (file.source.code(node)[-3:] for node in plain)
        counts = Counter(ending[-1:] for ending in endings if ending not in ('"""', "'''"))
        return "'" if counts["'"] > counts['"'] else '"'

    def _torch(self, name: str, scope: Scope, place: Position, around: list[ast.AST]) -> str:
        known = dict(self._imported(scope, place, around))
        full = f"torch.{name}"
        package, _, last = full.rpartition(".")
        for prefix in (package, full, "torch") if package == "torch.nn" else ("torch", full):
            if prefix in known:
                return known[prefix] + full.removeprefix(prefix)
        top = self._file.scope
        if package == "torch.nn" and naming.is_free(last, top, [scope]):
            statement, spelled = f"from torch.nn import {last}", last
        elif not self._is_taken("torch", scope):
            statement, spelled = "import torch", full
        else:
            alias = next(alias for alias in _TORCH_ALIASES if naming.is_free(alias, top, [scope]))
            statement, spelled = f"import torch as {alias}", f"{alias}.{name}"
        self.imports[statement] = min(place, self.imports.get(statement, place))
        return spelled

    def _library(self, part: Imported, at: ast.AST) -> str:
        file, scope, place = self._file, self._file.scope_of[at], start(at)
        statement = part.statement or f"import {part.name.partition('.')[0]}"
        (parsed,) = ast.parse(statement).body
        assert isinstance(parsed, ast.Import | ast.ImportFrom)
        module = imported_name(parsed, parsed.names[0])
        local, meaning = bound_by(parsed, parsed.names[0])
        known = dict(self._imported(scope, place, list(file.ancestors(at))))
        # `import scipy` does not load `scipy.special`.
        plain = (other for other in file.source.tree.body if isinstance(other, ast.Import))
        is_loaded = any(a.name == module and start(a) < place for other in plain for a in other.names)
        for prefix in prefixes(part.name):
            if prefix in known and (is_loaded or len(prefix) >= len(module)):
                return known[prefix] + part.name.removeprefix(prefix)
        same = (self._facts.value(node).is_foreign(meaning) for node in file.scope.bindings.get(local, ()))
        if self._is_taken(local, scope) or not all(same):
            names = (module.replace(".", "_") + "_" * extra for extra in count())
            local = next(name for name in names if naming.is_free(name, file.scope, [scope]))
            statement, meaning = import_statement(module, local), module
        self.imports[statement] = min(place, self.imports.get(statement, place))
        return local + part.name.removeprefix(meaning)

    def _is_taken(self, name: str, scope: Scope) -> bool:
        """Whether an import of this name at the top of the file would be hidden or overwritten."""
        owner = scope.owner(name)
        is_only_imported = all(isinstance(node, ast.alias) for node in owner.bindings.get(name, []))
        return owner.parent is not None or not is_only_imported

    def _imported(self, scope: Scope, place: Position, around: list[ast.AST]) -> Iterator[tuple[str, str]]:
        """What the names that are imported by now stand for; a later pair overrides an earlier one."""
        file = self._file
        for source in (star for star in file.stars if isinstance(star, File)):
            for name, foreign, _ in self._aliases(source.scope):
                if name not in scope.owner(name).bindings and is_public(source, name):
                    yield foreign, name
        for outer in reversed(list(scope.outward())):
            for name, foreign, nodes in self._aliases(outer):
                blocks = [file.parents[file.parents[node]] for node in nodes if start(node) < place]
                running = {*around, outer.node}
                is_sure = any(block in running or isinstance(block, ast.Try) for block in blocks)
                if is_sure and scope.owner(name) is outer:
                    yield foreign, name

    def _find_aliases(self, scope: Scope) -> Iterator[tuple[str, str, list[ast.AST]]]:
        for name, nodes in scope.bindings.items():
            is_imported = all(isinstance(node, ast.alias) for node in nodes)
            if is_imported and len(meanings := {self._facts.value(node) for node in nodes}) == 1:
                yield from ((name, foreign.name, nodes) for foreign in meanings.pop().only(Foreign))
