"""Lightning 2 has no `Trainer(gpus=...)` and no `*_epoch_end` hooks, and moves a module's layers itself.

```python
Trainer(gpus=[0])   # Trainer(accelerator="auto", devices=[0] if torch.cuda.is_available() else 1)
Trainer(strategy="dp")                      # Trainer()
self.net = Net().cuda()                     # self.net = Net(), in a LightningModule's __init__
def validation_epoch_end(self, outputs):    # def on_validation_epoch_end(self):
```

A hook that reads `outputs` gets two more, which collect what each step returned. In the other methods of a
LightningModule, `cuda-call` moves to `self.device`. Arguments of `Trainer` that were only renamed follow.
Without `"dp"`, Lightning runs DDP if there are several GPUs, and each of them gets a whole batch.

With `--target accelerator`, a strategy such as `"ddp"` becomes `"auto"` on a Mac, whose GPU refuses it.

There is no fix for other arguments that are gone, for a hook that the program calls itself or whose new
name is taken, nor for the outputs of several loaders.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope, dotted, method_call
from torchmod.analysis.torch_api import LIGHTNING_TRAINERS
from torchmod.fixes import (
    HAS_CUDA,
    Code,
    Edit,
    EditCall,
    EditDef,
    Fault,
    Fix,
    Insert,
    Replace,
    Text,
    Torch,
    append,
)
from torchmod.rules.registry import rule
from ._lightning_api import EPOCH_HOOKS, REMOVED, RENAMED, STRATEGIES

_TAKE_MPS = ("auto", "gpu", "mps")
_RETURNED = "Lightning ignores what an epoch hook returns; report such values with self.log()."
_WHOLE_BATCHES = 'With several GPUs, each now gets a whole batch, where "dp" split one among them.'


def _candidates(facts: Facts) -> list[ast.AST]:
    trainers = facts.calls_into(*LIGHTNING_TRAINERS)
    return [*trainers, *facts.index.calls_named("cuda"), *facts.nodes(ast.FunctionDef)]


@rule(among=_candidates)
def lightning(node: ast.Call | ast.FunctionDef, facts: Facts) -> Iterator[Fault]:
    if isinstance(node, ast.FunctionDef):
        hook = facts.file(node).scopes[node]
        if node.name in EPOCH_HOOKS and hook.cls and facts.classes.is_lightning(hook.cls):
            yield _hook(node, hook, facts)
    elif facts.callee(node) in LIGHTNING_TRAINERS:
        yield from _trainer(node, facts)
    elif facts.callee(node).removesuffix(".from_argparse_args") in LIGHTNING_TRAINERS:
        yield Fault(node, "`from_argparse_args` is gone; pass the options to `Trainer` by name")
    elif (layer := method_call(node, "cuda")) and _is_new_layer(node, layer, facts):
        edit = Replace(node, (layer,))
        yield Fault(node, "Lightning moves a module's layers itself", Fix((edit,), covers=(node,)))


def _is_new_layer(move: ast.Call, layer: ast.expr, facts: Facts) -> bool:
    scope, statement = facts.scope(move), facts.parent(move)
    if scope.name != "__init__" or not scope.cls or not facts.moves.is_left_to_lightning(scope.cls):
        return False
    if any(facts.value(call.func).each(Object) for call in scope.file.calls(scope)):
        return False
    owners = [dotted(getattr(target, "value", target)) for target in getattr(statement, "targets", ())]
    layers = [facts.classes.layer(module.cls) for module in facts.value(layer).only(Object)]
    return owners == [scope.positional[0].arg] and bool(layers) and all(layers)


def _trainer(call: ast.Call, facts: Facts) -> Iterator[Fault]:
    given = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    dp = [given.pop(name) for name in STRATEGIES if getattr(given.get(name), "value", None) == "dp"]
    renamed = {old: new for old, new in RENAMED.items() if old in given and new not in given}
    gone = {name: REMOVED[name] for name in given if name in REMOVED}
    if "dp" in facts.value(given.get("strategy")).literals:
        yield from _chosen_strategy(given["strategy"])
    edit = EditCall(call, drop=tuple(dp), rename=tuple(renamed.items()))
    fixed = [*renamed, *map(ast.unparse, dp)]
    if gpus := given.get("gpus"):
        if given.keys().isdisjoint({"accelerator", "devices"}) and (
            keywords := _hardware(gpus, facts.target)
        ):
            edit, fixed = replace(edit, drop=(gpus, *dp), keywords=keywords), ["gpus", *fixed]
        else:
            gone["gpus"] = "use `accelerator` and `devices`"
    if fixed:
        names = ", ".join(f"`{name}`" for name in fixed)
        is_single = getattr(gpus or given.get("devices"), "value", None) in (0, 1)
        fix = Fix((edit,), repairs=True, effect=_WHOLE_BATCHES if dp and not is_single else None)
        yield Fault(call, f"`Trainer` no longer takes {names}", fix)
    accelerator, devices = given.get("accelerator"), given.get("devices")
    is_gpu = getattr(accelerator, "value", None) in ("gpu", "cuda")
    if accelerator and is_gpu and facts.availability.runs_without_gpu(call) is not False:
        edits = [Replace(accelerator, (Text("auto"),))]
        if devices and ast.unparse(devices) != "1":
            edits.append(append(devices, " if ", *HAS_CUDA, " else 1"))
        yield Fault(accelerator, "this accelerator does not exist without a GPU", Fix(tuple(edits)))
    if facts.target != "cuda" and not fixed:
        yield from _on_a_mac(call, given, facts)
    for name, advice in gone.items():
        yield Fault(given[name], f"`Trainer` no longer takes `{name}`; {advice}")


def _on_a_mac(call: ast.Call, given: dict[str, ast.expr], facts: Facts) -> Iterator[Fault]:
    """There `"auto"` and `"gpu"` mean MPS, which takes no strategy for several processes, and no float64."""
    value, accelerator = facts.availability.value_without_cuda, given.get("accelerator")
    if facts.availability.runs_without_cuda(call) is False:
        return
    if accelerator and value(accelerator).is_known and value(accelerator).values.isdisjoint(_TAKE_MPS):
        return
    if (strategy := given.get("strategy")) and _is_parallel(strategy, facts):
        has_mps: Code = (Torch("backends.mps.is_available"), "()")
        edit = Replace(strategy, (Text("auto"), " if ", *has_mps, " else ", strategy))
        yield Fault(strategy, "Lightning refuses this strategy on a Mac's GPU", Fix((edit,)))
    if (precision := given.get("precision")) and str(getattr(precision, "value", "")).startswith("64"):
        yield Fault(precision, 'a Mac\'s GPU has no float64; use `accelerator="cpu"` there')


def _is_parallel(strategy: ast.expr, facts: Facts) -> bool:
    if facts.callee(strategy).endswith(("DDPStrategy", "FSDPStrategy", "DeepSpeedStrategy")):
        return True
    names = facts.availability.value_without_cuda(strategy).values
    return any(str(name).startswith(("ddp", "fsdp", "deepspeed")) for name in names)


def _chosen_strategy(strategy: ast.expr) -> Iterator[Fault]:
    """As in `"dp" if n > 1 else None`. None is refused too."""
    choices = [strategy.body, strategy.orelse] if isinstance(strategy, ast.IfExp) else []
    old = [node for node in choices if isinstance(node, ast.Constant) and node.value in ("dp", None)]
    edits = tuple(Replace(node, (Text("auto"),)) for node in ([strategy] if old == choices else old))
    is_whole = bool(choices) and all(isinstance(node, ast.Constant) for node in choices)
    fix = Fix(edits, repairs=True, effect=_WHOLE_BATCHES) if is_whole else None
    yield Fault(strategy, '`Trainer` no longer has the strategy `"dp"`; use `"auto"`', fix)


def _hardware(gpus: ast.expr, target: str) -> tuple[tuple[str, Code], ...] | None:
    try:
        count = ast.literal_eval(gpus)
    except ValueError:
        if not (path := dotted(gpus) or (isinstance(gpus, ast.IfExp) and f"({ast.unparse(gpus)})")):
            return None
        wanted: Code = (f" if {path} and ", *HAS_CUDA, " else ")
        gpu = (Text("gpu"), *wanted) if target == "cuda" else (Text("auto"), f" if {path} else ")
        return ("accelerator", (*gpu, Text("cpu"))), ("devices", (gpus, *wanted, "1"))
    # Releases disagree on whether "1" is a count or an index.
    if isinstance(count, str) and count.isdigit():
        return None
    if not count:
        return (("accelerator", (Text("cpu"),)),)
    # The CPU accelerator takes a number of processes, and no list.
    devices: Code = (gpus,) if count == 1 else (gpus, " if ", *HAS_CUDA, " else 1")
    return ("accelerator", (Text("auto"),)), ("devices", devices)


def _hook(node: ast.FunctionDef, hook: Scope, facts: Facts) -> Fault:
    stage, step = EPOCH_HOOKS[node.name]
    new, message = f"on_{stage}_epoch_end", f"Lightning refuses a module that has `{node.name}`"
    outputs = hook.positional[1].arg if len(hook.positional) == 2 else None
    is_read = outputs in hook.reads or outputs in hook.captured
    needed = [new, f"on_{stage}_epoch_start", f"on_{stage}_batch_end"] if is_read else [new]
    is_called = bool(facts.index.loads_of(node.name))
    classes = facts.classes.mro(hook.cls) if hook.cls else []
    is_taken = any(
        scope.cls in classes or hook.cls in facts.classes.mro(scope.cls)
        for name in needed
        for scope in facts.index.methods.get(name, ())
        if scope.cls
    )
    has_loaders = any(
        len(scope.positional) > 3 for scope in facts.index.methods.get(step, ()) if scope.cls in classes
    )
    if outputs is None or is_called or is_taken or (is_read and has_loaders):
        return Fault(node, f"{message}; keep what `{step}` returns in a list, and read that in `{new}`")
    edits: list[Edit] = [EditDef(node, name=new, drop_second=True)]
    if is_read:
        own = hook.positional[0].arg
        kept = f"{own}.{step}_outputs"
        lines = (
            f"def on_{stage}_epoch_start({own}):",
            f"\t{kept} = []",
            "",
            f"def on_{stage}_batch_end({own}, outputs, *args, **kwargs):",
            "\tif outputs is not None:",
            f"\t\t{kept}.append(outputs)",
        )
        first = node.body[0] if ast.get_docstring(node) is None else node.body[1]
        edits += [
            Insert(node, tuple((line,) for line in lines), gap=True),
            Insert(first, ((f"{outputs} = {kept}",),)),
        ]
    returns = any(statement.value for statement in hook.file.own(ast.Return, hook))
    fix = Fix(tuple(edits), repairs=True, effect=_RETURNED if returns else None)
    return Fault(node, message, fix, witness=node.body[-1])
