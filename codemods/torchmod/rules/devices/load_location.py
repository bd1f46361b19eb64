"""A checkpoint that was saved on a GPU does not load without one, unless `torch.load` is told where to.

```python
model.load_state_dict(torch.load(path))   # ... torch.load(path, map_location="cpu")
state = torch.load(path)   # torch.load(path, map_location=None if torch.cuda.is_available() else "cpu")
```

What goes only into `load_state_dict` is loaded on the CPU, and copied from there. Anything else loads
just as it did where there is a GPU, so saved CPU data, such as a generator's state, stays on the CPU.
A data set's own files are left alone, and so is a load in a `try` whose handler repeats it with a
`map_location`. Any other handler would only hide the error.

`torch.jit.load`, `model_zoo.load_url` and `torch.hub.load_state_dict_from_url` count too, except for
torchvision's own weights, which were saved on the CPU.

Since torch 2.6 a file that holds more than tensors and plain data loads only with `weights_only=False`, which
runs code from the file. A whole model or optimizer, parsed options, an array or a score from `np.mean` is
enough, also under a key. That is told from how the result is used, from what the program saves, or from
a run's crash. The fix is always unsafe: make it only for files that you trust. A program that lists its own
`safe_globals` gets it only from a crash.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, unpacks
from torchmod.fixes import HAS_CUDA, OR_CPU, ByTarget, Change, Code, EditCall, Fault, Fix, Gpu, Replace, Text
from torchmod.rules.registry import rule
from . import _checkpoints, _saved

_TRUST = "torch.load now runs whatever code the file holds; load only files that you trust."
_REFUSED = "Weights only load failed|Cannot use ``weights_only=True``"
_LOADERS = {
    "torch.load": 1,
    "torch.jit.load": 1,
    "torch.hub.load_state_dict_from_url": 2,
    "torch.utils.model_zoo.load_url": 2,
}
"""With the position of `map_location`."""
_AS_SAVED = ByTarget(("None",), ("{", Text("cuda:0"), ": ", Gpu(), ".type + ", Text(":0"), "}"))
"""What was saved on the GPU goes to the GPU, and the rest stays on the CPU."""
_AS_SAVED_SCRIPT = ByTarget(("None",), ("(None if ", *HAS_CUDA, " else ", Gpu(), ")"))
"""`torch.jit.load` takes no dict."""
_TORCHVISION = ("download.pytorch.org/models/", "s3.amazonaws.com/pytorch/models/")


@rule(among=lambda facts: facts.calls_into(*_LOADERS))
def load_location(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    callee = facts.callee(call)
    if callee not in _LOADERS or unpacks(call) or _is_from_torchvision(call, facts):
        return
    loaded, is_current = _checkpoints.describe(facts, call), argument(call, None, "weights_only")
    # Code that knows `weights_only` was written with `map_location` in mind, unless it plainly loads weights.
    may_be_cuda = loaded.has_state or not (loaded.is_cpu_data or is_current)
    if may_be_cuda and not _location(call, facts) and _must_work_on_cpu(call, facts):
        place: Code = (Text("cpu"),) if loaded.only_state else (_as_saved(callee), *OR_CPU)
        edit = EditCall(call, keywords=(("map_location", place),))
        fix = Fix((edit,), may_change=Change.LOAD_ON_CPU if loaded.only_state else Change.NOTHING)
        yield Fault(
            call,
            "this fails without a GPU if the file was saved on one",
            fix,
            widens=facts.availability.is_opened(call),
        )
    elif kept := _kept_on_cuda(call, facts):
        message = "on another GPU than CUDA's, this fails if the file was saved on CUDA"
        yield Fault(call, message, Fix((Replace(kept, (_as_saved(callee),)),)), widens=True)
    has_objects = loaded.has_objects and not facts.index.calls_named("add_safe_globals", "safe_globals")
    is_default = callee == "torch.load" and not is_current and not argument(call, 2, "pickle_module")
    if is_default and (has_objects or call in facts.crashes(_REFUSED)):
        edit = EditCall(call, keywords=(("weights_only", ("False",)),))
        message = "this loads whole objects, which torch refuses unless told to trust the file"
        fix = Fix((edit,), safe=False, repairs=True, effect=_TRUST)
        # What a crash adds needs a node of its own, or it would pass for the fault above.
        yield Fault(call if has_objects else call.func, message, fix, witness=call)


def _as_saved(callee: str) -> ByTarget:
    return _AS_SAVED_SCRIPT if callee == "torch.jit.load" else _AS_SAVED


def _kept_on_cuda(load: ast.Call, facts: Facts) -> ast.expr | None:
    """The `None` in `map_location=None if has_gpu else "cpu"`, where any GPU is to pass that test."""
    given = _location(load, facts)
    arms = (given.body, given.orelse) if isinstance(given, ast.IfExp) else ()
    nones = (arm for arm in arms if isinstance(arm, ast.Constant) and arm.value is None)
    return next(filter(facts.availability.is_opened, nones), None)


def _location(load: ast.Call, facts: Facts) -> ast.expr | None:
    return argument(load, _LOADERS[facts.callee(load)], "map_location")


def _source(load: ast.Call) -> ast.expr | None:
    return argument(load, 0, "f", "url")


def _is_from_torchvision(load: ast.Call, facts: Facts) -> bool:
    urls = facts.value(_source(load)).literals
    return bool(urls) and all(str(url).partition("://")[2].startswith(_TORCHVISION) for url in urls)


def _must_work_on_cpu(load: ast.Call, facts: Facts) -> bool:
    """Not if it runs only on a GPU, or a handler loads the same file again and says where to."""
    around = facts.file(load).enclosing(load)
    tries = (node for node, child in around if isinstance(node, ast.Try) and child in node.body)
    return facts.availability.runs_without_cuda(load) is not False and not any(
        facts.callee(node) == facts.callee(load)
        and _location(node, facts)
        and _saved.same_code(_source(node), _source(load))
        for attempt in tries
        for handler in attempt.handlers
        for node in ast.walk(handler)
        if isinstance(node, ast.Call)
    )
