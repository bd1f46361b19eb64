"""The values that argparse gives to options that are not on the command line."""

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable

from torchmod.analysis.domain.atoms import Foreign
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import argument, unpacks
from .possibilities import FUNCTIONS, UNKNOWN, Possible, compute, either, exactly

_IMPLIED = {"store_true": False, "store_false": True}
_LAUNCHER = "launcher"
_LAUNCHED: dict[str, tuple[int | str, ...]] = {
    **dict.fromkeys(("RANK", "LOCAL_RANK"), ("0", "1")),
    **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), ("1", "2")),
    **dict.fromkeys(("--local_rank", "--local-rank"), (0, 1)),
}


def from_launcher(program: Program, name: str) -> Possible:
    """Some values that torchrun gives this variable or option. A run with no GPU gets them too."""
    is_launched = name in _LAUNCHED and program.calls_into("torch.distributed.init_process_group")
    return either(exactly(given, (_LAUNCHER, name)) for given in (_LAUNCHED[name] if is_launched else ()))


def launcher_sources(held: Possible) -> list[Hashable]:
    """Those of its sources that a launcher sets."""
    return [source for source in held.sources if isinstance(source, tuple) and source[:1] == (_LAUNCHER,)]


class Options:
    def __init__(self, program: Program, evaluate: Callable[[ast.AST], Possible]) -> None:
        self._program, self._evaluate = program, evaluate
        self.by_name: defaultdict[str, dict[ast.AST | None, ast.Call]] = defaultdict(dict)
        """For each option, the `add_argument` call of each parser that has it."""
        for (parser, name), added in program.evidence.options.items():
            self.by_name[name][parser] = added

    def default(self, name: str, added: ast.Call) -> Possible:
        program = self._program
        calls = (call for call in program.index.calls_named("set_defaults") if call.keywords)
        later = [given for call in calls if (given := argument(call, None, name))]
        if own := [given for given in later if program.scope(given) is program.scope(added)]:
            return self._evaluate(own[-1]).having([added])
        launched = (from_launcher(program, str(getattr(flag, "value", ""))) for flag in added.args)
        return either([self._declared(added), *map(self._evaluate, later), *launched]).having([added])

    def _declared(self, added: ast.Call) -> Possible:
        default, action = argument(added, None, "default"), argument(added, None, "action")
        is_positional = not str(getattr(added.args[0] if added.args else None, "value", "")).startswith("-")
        is_required = getattr(argument(added, None, "required"), "value", False)
        if unpacks(added) or is_required or (is_positional and not argument(added, None, "nargs")):
            return UNKNOWN
        if not default:
            return exactly(_IMPLIED.get(getattr(action, "value", "")))
        held, kind = self._evaluate(default), argument(added, None, "type")
        # Only a default that is a string goes through `type`.
        if not kind or not any(isinstance(value, str) for value in held.values):
            return held
        named = self._program.value(kind).only(Foreign)
        convert = FUNCTIONS.get(named[0].name) if named else None
        return compute(convert, held) if convert else UNKNOWN
