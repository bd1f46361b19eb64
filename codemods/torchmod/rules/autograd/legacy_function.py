"""An `autograd.Function` in the old style raises as soon as it is called.

```python
class Sign(Function):             # class Sign(Function):
    def forward(self, x):         #     @staticmethod
        ...                       #     def forward(ctx, x):
y = Sign()(x)                     # y = Sign.apply(x)
```

`forward` and `backward` become static methods, and each instance becomes `.apply`, in all files.

There is no fix for a class with constructor arguments, other members or no `backward`, nor where an
instance is used for anything but calling it.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Class
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import Scope
from torchmod.fixes import Edit, EditDef, Fault, Fix, Insert, Remove, Replace
from torchmod.rules.registry import rule
from ._old_functions import old_functions

_MESSAGE = "an autograd function in the old style raises when it is called"


@rule(among=lambda facts: facts.nodes(ast.ClassDef, ast.Call) if facts.derived(old_functions) else ())
def legacy_function(node: ast.ClassDef | ast.Call, facts: Facts) -> Iterator[Fault]:
    old = facts.derived(old_functions)
    if isinstance(node, ast.Call):
        classes = facts.value(node.func).only(Class)
        if len(classes) == 1 and (found := old.get(classes[0].scope)) and not found.obstacle:
            edit = Replace(node, (node.func, ".apply"))
            yield Fault(node, _MESSAGE, Fix((edit,), group=classes[0].scope.node, repairs=True))
    elif found := old.get(facts.file(node).scopes[node]):
        if found.obstacle:
            yield Fault(node, f"{_MESSAGE}; {found.obstacle}")
        elif found.methods:
            edits = [edit for method in found.methods for edit in _static(method)]
            if found.initialiser:
                edits.append(Remove(found.initialiser))
            witness = found.methods[0].node.body[-1]  # type: ignore[index]
            yield Fault(node, _MESSAGE, Fix(tuple(edits), group=node, repairs=True), witness=witness)


def _static(method: Scope) -> Iterator[Edit]:
    assert isinstance(method.node, ast.FunctionDef)
    yield Insert(method.node, (("@staticmethod",),))
    own = method.positional[0].arg
    inner = [scope for scope in method.file.scopes.values() if method in scope.outward()]
    if not any("ctx" in scope.bindings or "ctx" in scope.reads for scope in inner):
        yield EditDef(method.node, first="ctx")
        reads = (read for scope in inner if scope.owner(own) is method for read in scope.reads.get(own, ()))
        yield from (Replace(read, ("ctx",)) for read in reads)
