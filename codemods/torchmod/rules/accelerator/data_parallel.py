"""With `--target accelerator`, `DataParallel` must not be what moves a model or its input to the GPU.

```python
model = nn.DataParallel(Net())      # model = nn.DataParallel(Net()).to(device)
model(images)                       # model(images.to(device)), if the images are on the CPU
```

On CUDA the wrapper takes its inputs to the GPU, and with one GPU its module too. On a Mac it does neither.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.domain.origins import Moved
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import Fault, Fix, append
from torchmod.rules.registry import rule

_WRAPPER = "torch.nn.DataParallel"


def _candidates(facts: Facts) -> list[ast.Call]:
    wraps = facts.calls_into(_WRAPPER) if facts.target != "cuda" else []
    running = [wrap for wrap in wraps if facts.availability.runs_without_cuda(wrap) is not False]
    return [*running, *(call for wrap in running for call in facts.calls_on(wrap))]


@rule(among=_candidates)
def data_parallel(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    if facts.callee(call) == _WRAPPER:
        inputs = [given for use in facts.calls_on(call) for given in use.args]
        if not _is_moved(call, facts) and any(_may_be_on_gpu(given, facts) for given in inputs):
            fix = Fix((append(call, ".to(", facts.moves.device(call), ")"),), on_device=True)
            yield Fault(call, "on a Mac, `DataParallel` leaves this model on the CPU", fix, widens=True)
        return
    sites = (model.site for model in facts.value(call.func).each(Object) if model.cls == _WRAPPER)
    wraps = [site for site in sites if isinstance(site, ast.Call)]
    if not any(_is_moved(wrap, facts) for wrap in wraps):
        return
    for given in (*call.args, *(keyword.value for keyword in call.keywords)):
        if _is_on_cpu(given, facts) or (_is_switchable([given], facts) and _is_pinned(call, wraps, facts)):
            # What is not known to be a tensor is a part of a loader's batch, which may be a list of names.
            is_tensor = facts.value(given).is_tensor or given in call.args[:1]
            fix = Fix((append(given, ".to(", facts.moves.device(call), ")"),), safe=is_tensor, on_device=True)
            yield Fault(given, "on a Mac, `DataParallel` leaves this input on the CPU", fix, widens=True)


def _is_moved(wrap: ast.Call, facts: Facts) -> bool:
    """Whether the module may be on the GPU before it is wrapped, or where the wrapper is called."""
    module = argument(wrap, 0, "module")
    seen = [*filter(None, [module]), *(call.func for call in facts.calls_on(wrap))]
    return any(_may_be_on_gpu(node, facts) for node in seen)


def _is_pinned(use: ast.Call, wraps: list[ast.Call], facts: Facts) -> bool:
    """Whether the model is on the GPU even with the program's switch off."""
    return not _is_switchable([use.func, *(module for wrap in wraps for module in wrap.args[:1])], facts)


def _is_switchable(nodes: list[ast.expr], facts: Facts) -> bool:
    placement = facts.mismatches.placement
    places = (placement.terms(facts.value(node).origins, facts.scope(node)) for node in nodes)
    moves = (term for terms in places for term in placement.ground(terms) if isinstance(term, Moved))
    return any(facts.devices.is_switchable(move.node) for move in moves)


def _may_be_on_gpu(node: ast.expr, facts: Facts) -> bool:
    placement = facts.mismatches.placement
    return placement.may_be_on_gpu(placement.terms(facts.value(node).origins, facts.scope(node)))


def _is_on_cpu(node: ast.expr, facts: Facts) -> bool:
    placement = facts.mismatches.placement
    terms = placement.terms(facts.value(node).origins, facts.scope(node))
    return not isinstance(node, ast.Starred) and placement.is_surely_on_cpu(terms)
