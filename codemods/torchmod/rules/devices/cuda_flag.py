"""A switch that turns CUDA on by default has to ask whether there is a GPU.

```python
use_cuda = True                   # use_cuda = torch.cuda.is_available()
args.cuda = not args.no_cuda      # args.cuda = not args.no_cuda and torch.cuda.is_available()
args = parser.parse_args()        # then: args.cuda = args.cuda and torch.cuda.is_available()
```

A switch is known by what it does, not by its name: every test of it chooses between CUDA and the
CPU and nothing else, or an `assert` demands a GPU for it. One that also decides other things, or holds a
GPU index, keeps its value, and the test gets the check instead. A switch that is off by default is left
alone. A list of GPU ids is emptied where there is no GPU, if all that reads it can do with none.

Code that stops when there is no GPU, such as `assert x.is_cuda`, goes as an unsafe fix: its author may
know that the CPU is too slow. There is no fix where it guards one feature, or a function that the program
does not call.

With `--target accelerator`, a `torch.cuda.is_available()` or `device_count()` that decides where tensors go
becomes that of `torch.accelerator`; see [Any accelerator](accelerator.md).
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Available, Change, Code, Edit, Fault, Fix, Insert, Remove, Replace, Unguard
from torchmod.rules.accelerator._tests import widened_check
from torchmod.rules.registry import rule

_MESSAGE = "this turns CUDA on even on a machine without a GPU"


def _candidates(facts: Facts) -> Iterator[ast.AST]:
    yield from (*facts.flags.checks, *facts.flags.lists)
    yield from facts.nodes(ast.If, ast.IfExp, ast.Assert)
    yield from facts.calls_into("torch.cuda.is_available", "torch.cuda.device_count")
    yield from facts.index.loads_of("is_available")


@rule(among=_candidates)
def cuda_flag(node: ast.expr | ast.If | ast.Assert, facts: Facts) -> Iterator[Fault]:
    if isinstance(node, ast.expr) and (check := facts.flags.checks.get(node)):
        edit: Edit = Replace(
            node, (Available(),) if isinstance(node, ast.Constant) else (node, " and ", Available())
        )
        if check.parsed:
            edit = Insert(check.parsed, ((f"{check.path} = {check.path} and ", Available()),), after=True)
        if not check.parsed or facts.file(check.parsed) is facts.file(node):
            yield Fault(node, _MESSAGE, Fix((edit,), may_change=Change.CPU_FALLBACK))
    elif isinstance(node, ast.expr) and (ids := facts.flags.lists.get(node)):
        edit = Insert(ids.after, (("if not ", Available(), ":"), (f"\t{ids.path} = []",)), after=True)
        yield Fault(node, "this lists a GPU even on a machine without one", Fix((edit,)), witness=ids.after)
    elif isinstance(node, ast.If | ast.IfExp) and (side := facts.flags.own_check(node)) is not None:
        code: Code = (node.test, " and " if side else " or not ", Available())
        yield Fault(node.test, _MESSAGE, Fix((Replace(node.test, code),), may_change=Change.CPU_FALLBACK))
    elif isinstance(node, ast.Attribute) and _is_never_called(node, facts):
        # A test that decides anything but the device would take another branch on the CPU.
        around = facts.file(node).ancestors(node)
        choice = next((parent for parent in around if isinstance(parent, ast.If | ast.IfExp)), None)
        safe = choice is not None and facts.availability.cuda_side(choice) is not None
        fix = Fix((Replace(node, (Available(),)),), safe=safe, may_change=Change.TRUTH)
        yield Fault(node, "`is_available` is not called, so this is always true", fix)
    elif fault := widened_check(node, facts) if isinstance(node, ast.expr) else _refusal(node, facts):
        yield fault


def _is_never_called(node: ast.Attribute, facts: Facts) -> bool:
    user = facts.parent(node)
    is_tested = isinstance(user, ast.BoolOp | ast.UnaryOp) or node is getattr(user, "test", None)
    return is_tested and facts.value(node).is_foreign("torch.cuda.is_available")


def _refusal(statement: ast.If | ast.Assert, facts: Facts) -> Fault | None:
    if not (exit := facts.availability.demands_gpu(statement)):
        return None
    if any(
        isinstance(part, ast.Attribute) and _is_never_called(part, facts) for part in ast.walk(statement.test)
    ):
        return None
    if not facts.availability.is_refusal(exit):
        return Fault(statement, "this code stops here when there is no GPU; give it a path for the CPU")
    if facts.availability.value(statement.test).truth is None:
        return Fault(statement, "the program may stop here when there is no GPU; let it go on with the CPU")
    message = "the program stops here when there is no GPU"
    if edit := _going_on(statement, exit, facts):
        return Fault(statement, message, Fix((edit,), safe=False), witness=statement.test)
    return Fault(statement, f"{message}; let it go on with the CPU")


def _going_on(statement: ast.If | ast.Assert, exit: ast.stmt, facts: Facts) -> Edit | None:
    """Takes the refusal out, if the test asks for nothing but a GPU and the branch does nothing but stop."""
    if isinstance(statement, ast.Assert):
        asks_more = isinstance(statement.test, ast.BoolOp) and isinstance(statement.test.op, ast.And)
        return None if asks_more else Remove(statement)
    before = facts.file(exit).block(exit)[:-1]
    if not all(facts.is_message(getattr(other, "value", other)) for other in before):
        return None
    if exit in statement.orelse:
        return Unguard(statement)
    asks_more = isinstance(statement.test, ast.BoolOp) and isinstance(statement.test.op, ast.Or)
    return None if statement.orelse or asks_more else Remove(statement)
