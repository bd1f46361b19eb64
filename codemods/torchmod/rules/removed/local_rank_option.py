"""Since torch 2.0, `torch.distributed.launch` passes `--local-rank`, and no longer `--local_rank`.

```python
parser.add_argument("--local_rank")   # parser.add_argument("--local-rank", "--local_rank")
```

A script that knows only the old spelling stops at its options. With `parse_known_args`, all its processes
take the same GPU. The fix accepts both, and the attribute keeps its name. A program that starts no process
group is left alone, since other launchers still pass the old spelling.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import EditCall, Fault, Fix, Text
from torchmod.rules.registry import rule

_OLD, _NEW = "--local_rank", "--local-rank"


def _options(facts: Facts) -> list[ast.Call]:
    is_distributed = facts.calls_into("torch.distributed.init_process_group")
    return [*facts.index.calls_named("add_argument")] if is_distributed else []


def _flags(call: ast.Call) -> list[object]:
    return [getattr(flag, "value", None) for flag in call.args]


@rule(among=_options)
def local_rank_option(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    if _flags(call)[:1] != [_OLD] or facts.callees(call):
        return
    neighbours = facts.project.run_with([facts.file(call)])
    if not any(_NEW in _flags(other) for other in _options(facts) if facts.file(other) in neighbours):
        fix = Fix((EditCall(call, first=((Text(_NEW),),)),), repairs=True)
        yield Fault(call, f"`torch.distributed.launch` now passes `{_NEW}`", fix)
