"""With `--target accelerator`: a Mac's GPU cannot take part in `torch.distributed`.

```python
dist.init_process_group(backend)    # on a Mac, every `all_reduce` of a GPU tensor then raises
```

torch has no collective operator for MPS, so `DistributedDataParallel`
fails there even in a group of one.

A script that always starts a process group is kept to CUDA and the CPU, and so runs on a Mac's CPU. One that
starts it only at times, as under torchrun, is taken to any GPU: on a Mac, run it as a plain script. There is
no fix. See [distributed code](distributed.md#on-a-mac).
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.branching import is_main_guard
from torchmod.analysis.program.scopes import Scope
from torchmod.fixes import Fault
from torchmod.rules.registry import rule

_MESSAGE = "a Mac's GPU cannot take part in a process group"


def _starts(facts: Facts) -> list[ast.Call]:
    return facts.calls_into("torch.distributed.init_process_group") if facts.target != "cuda" else []


@rule(among=_starts)
def mps_distributed(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    if facts.availability.runs_without_cuda(call) is False:
        return
    if _is_always_reached(call, facts, frozenset()):
        yield Fault(call, f"{_MESSAGE}, so this program will use the CPU there", keeps_to_cuda=True)
    else:
        yield Fault(call, f"{_MESSAGE}; there, run this program without one, or use `--target cuda`")


def _is_always_reached(node: ast.AST, facts: Facts, callers: frozenset[Scope]) -> bool:
    """Whether some script has no way round the node but to stop."""
    scope = facts.scope(node)
    choices = (parent for parent in facts.file(node).ancestors(node) if isinstance(parent, ast.If))
    returns = (
        exit for exit in facts.file(node).own(ast.Return, scope) if exit.lineno < getattr(node, "lineno", 0)
    )
    skips = (test for exit in returns for test, _ in facts.conditions(exit))
    tests = [*(choice.test for choice in choices if not is_main_guard(choice)), *skips]
    if scope in callers or not all(_is_about_state(test, facts) for test in tests):
        return False
    calls = facts.calls_of(scope)
    return not calls or any(_is_always_reached(call.node, facts, callers | {scope}) for call in calls)


def _is_about_state(test: ast.expr, facts: Facts) -> bool:
    """As `if not dist.is_initialized():` is, which only keeps a group from being started twice."""
    asked = test.operand if isinstance(test, ast.UnaryOp) else test
    return facts.callee(asked) in ("torch.distributed.is_initialized", "torch.distributed.is_available")
