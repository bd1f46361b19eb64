"""Code that names no GPU can still count on there being one.

```python
rank % torch.cuda.device_count()              # rank % max(1, torch.cuda.device_count())
mp.spawn(work, nprocs=torch.cuda.device_count())   # nprocs=max(1, torch.cuda.device_count())
net.module.save()                             # getattr(net, "module", net).save()
```

Without a GPU the count is 0. So a division by it raises, a batch size or a learning rate that is multiplied
by it is 0, and one worker for each GPU is no worker. The fix for workers is unsafe, since they may need a
GPU for more than their number; not so the ranks of a [distributed program](distributed.md).

`.module` is reported where `DataParallel` is applied only with a GPU. There is no fix for what exists only
with a GPU and is used without one: a variable, an attribute, a function's result, or the first of a list
of GPUs. Nor is there one for a script that starts its work only if it finds a GPU.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis import torch_api
from torchmod.analysis.domain.atoms import Object, Plain
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.branching import Choice, branch, is_main_guard
from torchmod.analysis.program.scopes import argument, dotted, last_name
from torchmod.fixes import Change, Fault, Fix, Replace, Text
from torchmod.rules.registry import rule
from ._unset import conditional_names, no_result, unbound, unset_attributes

_WRAPPERS = {f"torch.nn.{name}" for name in torch_api.WRAPPERS}
_POOLS = {
    "spawn": (2, "nprocs"),
    "start_processes": (2, "nprocs"),
    "Pool": (0, "processes"),
    "ProcessPoolExecutor": (0, "max_workers"),
    "ThreadPoolExecutor": (0, "max_workers"),
}
"""What starts several workers, and the argument that says how many."""
_LIBRARIES = ("torch.multiprocessing.", "multiprocessing.", "concurrent.futures.", "threading.")
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)
_COUNTS = ("torch.cuda.device_count", "torch.accelerator.device_count")


def _candidates(facts: Facts) -> Iterator[ast.AST]:
    yield from facts.index.loads_of("module")
    if facts.calls_into(*_COUNTS):
        yield from facts.nodes(ast.BinOp, ast.AugAssign, ast.Subscript)
        yield from facts.calls_into(*_LIBRARIES)
    for file in facts.files:
        if file in facts.editable and "cuda" in file.source.text:
            for scope in file.scopes.values():
                yield from conditional_names(scope)
            yield from (*file.all(ast.FunctionDef), *file.all(ast.ClassDef), *file.source.tree.body[-1:])


@rule(among=_candidates)
def assumed_gpu(node: ast.AST, facts: Facts) -> Iterator[Fault]:
    match node:
        case ast.Attribute():
            yield from _unwrapped(node, facts)
        case ast.BinOp(left, op, count) | ast.AugAssign(left, op, count) if isinstance(op, _DIVISIONS):
            # `cuda-runtime` puts such a call under a check, and its argument with it.
            is_selection = facts.callee(facts.parent(node)) == "torch.cuda.set_device"
            if not is_selection and not facts.value(left).is_a(Plain.TEXT) and _is_no_gpus(count, facts):
                yield _at_least_one(
                    count, "this divides by the number of GPUs, which may be 0", facts, safe=True
                )
        case ast.BinOp(left, ast.Mult(), right) | ast.AugAssign(left, ast.Mult(), right):
            yield from _scaled(node, left, right, facts)
        case ast.Subscript(ids, ast.Constant(int()), ast.Load()) if _is_always(ids, (), facts):
            yield Fault(node, "this list of GPUs is empty where there is none; use the CPU then")
        case ast.FunctionDef():
            yield from no_result(node, facts)
        case ast.If():
            yield from _idle(node, facts)
        case ast.ClassDef():
            yield from unset_attributes(node, facts)
        case ast.Call() if (workers := _workers(node, facts)) and _is_no_gpus(workers, facts):
            yield _one_worker(workers, facts)
        case ast.Name():
            yield from unbound(node, facts)


def _is_no_gpus(count: ast.expr, facts: Facts) -> bool:
    if not (facts.value(count).present.is_a(Plain.INT) or isinstance(count, ast.Attribute)):
        return False
    return _is_always(count, 0, facts)


def _is_always(node: ast.expr, empty: int | tuple[()], facts: Facts) -> bool:
    """Whether it has this value for want of a GPU, at a place that runs without one."""
    availability = facts.availability
    held = availability.value_without_cuda(node) if availability.is_opened(node) else availability.value(node)
    is_empty = held.is_hardware and held.values == {empty}
    return is_empty and availability.runs_without_cuda(node) is not False


def _scaled(product: ast.AST, left: ast.expr, right: ast.expr, facts: Facts) -> Iterator[Fault]:
    """No workers for a loader are fine, and a product that is tested may be how the program asks for GPUs."""
    count = _count_in(right, left, facts) or _count_in(left, right, facts)
    if not count or facts.availability.is_optional(product):
        return
    uses = [facts.parent(product)]
    for target in [product.target] if isinstance(product, ast.AugAssign) else getattr(uses[0], "targets", ()):
        if dotted(target):
            uses += map(facts.parent, facts.final_readers(target))
    uses = [use for use in uses if not isinstance(use, ast.Assign)] or uses
    if not all(getattr(use, "arg", None) == "num_workers" for use in uses):
        is_tested = any(isinstance(use, ast.Compare | ast.BoolOp | Choice) for use in uses)
        yield _at_least_one(
            count, "this multiplies by the number of GPUs, which may be 0", facts, safe=not is_tested
        )


def _count_in(factor: ast.expr, other: ast.expr, facts: Facts) -> ast.expr | None:
    """The factor, if it is the number of GPUs and scales a number."""
    is_repeated = facts.value(other).sequences or facts.value(other).is_a(Plain.TEXT)
    is_written = isinstance(getattr(factor, "ctx", None), ast.Store)
    is_plain = not (is_repeated or is_written or isinstance(factor, ast.BinOp))
    return factor if is_plain and _is_no_gpus(factor, facts) else None


def _at_least_one(count: ast.expr, message: str, facts: Facts, *, safe: bool) -> Fault:
    edit = Replace(count, ("max(1, ", count, ")"))
    fix = Fix((edit,), safe=safe, may_change=Change.CPU_FALLBACK)
    return Fault(count, message, fix, widens=facts.availability.is_opened(count))


def _workers(call: ast.Call, facts: Facts) -> ast.expr | None:
    """How many workers a call starts: its argument, or the `n` of a loop over `range(n)` around it."""
    name = facts.callee(call).rpartition(".")[2]
    if name in _POOLS:
        return argument(call, *_POOLS[name])
    if name in ("Process", "Thread"):
        for parent, _ in facts.file(call).enclosing(call):
            for loop in [parent] if isinstance(parent, ast.For) else getattr(parent, "generators", ()):
                match loop.iter:
                    case ast.Call(args=[count]) if facts.callee(loop.iter) == "builtins.range":
                        return count
    return None


def _one_worker(workers: ast.expr, facts: Facts) -> Fault:
    """`size = device_count()` is fixed where it is counted, since the workers are told that `size` too.

    Not if the program asks the variable whether there is a GPU.
    """
    count, reads = workers, []
    match facts.assigned(workers):
        case [call] if facts.callee(call) in _COUNTS and facts.file(call) is facts.file(workers):
            targets = getattr(facts.parent(call), "targets", ())
            found = [read for target in targets for read in facts.final_readers(target)]
            if found and not any(_asks_for_any(facts.parent(read)) for read in found):
                count, reads = call, found
    # The ranks of a group need no GPU, unless the number also says which GPUs there are.
    uses = (facts.parent(read) for read in reads if read is not workers)
    is_group = bool(facts.calls_into("torch.distributed.init_process_group"))
    safe = is_group and bool(reads) and all(facts.callee(use) != "builtins.range" for use in uses)
    edit = Replace(count, ("max(1, ", count, ")"))
    others = tuple(read for read in reads if read is not workers)
    fix = Fix((edit,), safe=safe, covers=others, may_change=Change.CPU_FALLBACK)
    return Fault(workers, "with one worker for each GPU, none runs on the CPU", fix, witness=count)


def _asks_for_any(use: ast.AST) -> bool:
    """`n > 1` and `n >= 2` have the same outcome for no GPU and for one."""
    match use:
        case ast.Compare(_, [ast.Gt() | ast.LtE()], [ast.Constant(1)]):
            return False
        case ast.Compare(_, [ast.GtE() | ast.Lt()], [ast.Constant(2)]):
            return False
    return isinstance(use, ast.Compare | ast.BoolOp | ast.UnaryOp | ast.Assert | Choice)


def _idle(ending: ast.If, facts: Facts) -> Iterator[Fault]:
    """A script's last statement, as `if torch.cuda.is_available(): main()`, may be all that it does."""
    held = facts.availability.value(ending.test)
    if is_main_guard(ending) and isinstance(inner := ending.body[-1], ast.If):
        yield from _idle(inner, facts)
    elif held.is_hardware and held.truth is False:
        only_says_so = all(facts.is_message(getattr(line, "value", line)) for line in ending.orelse)
        file = facts.file(ending)
        work = [call for call in file.own(ast.Call, file.scope) if facts.callees(call)]
        starts = [call for call in work if isinstance(facts.parent(call), ast.Expr)]
        if (
            only_says_so
            and starts
            and all(facts.availability.runs_without_gpu(call) is False for call in starts)
        ):
            yield Fault(
                ending.test, "without a GPU this script ends here, having done nothing; let it use the CPU"
            )


def _unwrapped(node: ast.Attribute, facts: Facts) -> Iterator[Fault]:
    availability, held = facts.availability, facts.value(node.value).present
    wrappers = [found for found in held.each(Object) if found.cls in _WRAPPERS]
    sites = [found.site for found in wrappers if found.site and not availability.is_optional(found.site)]
    if not sites or not held.without(*wrappers) or any(map(availability.runs_without_gpu, sites)):
        return
    if not availability.runs_without_gpu(node) or _expects_both(node, facts):
        return
    message = "without a GPU this is not wrapped in `DataParallel`, and so has no `.module`"
    if path := dotted(node.value):
        yield Fault(node, message, Fix((Replace(node, (f"getattr({path}, ", Text("module"), f", {path})")),)))
    else:
        yield Fault(node, f"{message}; wrap it on every machine")


def _expects_both(node: ast.Attribute, facts: Facts) -> bool:
    """As `net.module if is_wrapped else net` does, and code that looks at `net` first or is ready to fail."""
    path = ast.unparse(node.value)
    for parent, child in facts.file(node).enclosing(node):
        if isinstance(parent, Choice):
            is_body = child in branch(parent, True)
            own = ast.unparse(child).replace(f"{path}.module", path)
            if own in map(ast.unparse, branch(parent, not is_body)):
                return True
        elif isinstance(parent, ast.Try) and any(
            handler.type is None or last_name(handler.type) == "AttributeError" for handler in parent.handlers
        ):
            return True
    tests = (test for test in facts.availability.tests_before(node) if isinstance(test, ast.expr))
    parts = (part for test in tests for part in ast.walk(test))
    return any(dotted(part) == path and isinstance(facts.parent(part), ast.Call) for part in parts)
