"""With `--target accelerator`, a comparison with CUDA that decides where tensors go must hold for any GPU.

```python
if device == "cuda":                # if device != "cpu":
    bias = bias.to(device)
if args.device.startswith("cuda"):  # if args.device.startswith(("cuda", "mps", "xpu")):
    model.cuda()
if x.is_cuda:                       # if x.device.type != "cpu":
    x = x.cpu()
```

It changes together with the check and the name that chose the device; see [Any accelerator](accelerator.md).
A comparison that guards only what CUDA alone has, such as pinned memory or a custom kernel, stays. The
`choices` of an option for the device gain `"mps"` and `"xpu"`.

There is no fix for `case "cuda":`, `isinstance(x, torch.cuda.FloatTensor)`, a comparison with a later GPU
than the first, or a table that has an entry for `"cuda"` and none for `"mps"`.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.domain.atoms import Container, Device
from torchmod.analysis.domain.cuda_test import CudaTest
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument, last_name
from torchmod.fixes import Code, Edit, Fault, Replace, Text
from torchmod.rules.registry import rule
from ._tests import is_widened, widened

_KINDS = ("cuda", "mps", "xpu")
_MESSAGE = "this holds for CUDA, and for no other GPU"


def _candidates(facts: Facts) -> list[ast.AST]:
    if facts.target == "cuda":
        return []
    widening = facts.availability.widening
    return [*widening.tests, *widening.assertions, *facts.nodes(ast.Subscript), *facts.derived(_choices)]


@rule(among=_candidates)
def cuda_comparison(node: ast.expr, facts: Facts) -> Iterator[Fault]:
    widening = facts.availability.widening
    test = widening.tests[node].test if is_widened(node, facts) else None
    if node in widening.assertions and facts.availability.is_opened(node):
        test = widening.assertions[node]
    if test and test.kind not in ("check", "count"):
        edit = _edit(test, facts)
        yield widened(node, _MESSAGE if edit else f'{_MESSAGE}; compare with "cpu" instead', edit, facts)
    elif isinstance(node, ast.Tuple | ast.List | ast.Set):
        yield widened(node, "these choices leave out the other GPUs", _extended(node, facts), facts)
    elif isinstance(node, ast.Subscript) and _lacks_entry(node, facts):
        yield Fault(node, 'this table has an entry for "cuda" only; add "mps" and "xpu"', widens=True)


def _edit(test: CudaTest, facts: Facts) -> Edit | None:
    node, subject, name = test.node, test.subject, test.name
    # `name[:4]` would be "mps:".
    if not subject or test.kind == "other" or isinstance(getattr(subject, "slice", None), ast.Slice):
        return None
    if test.kind == "tensor":
        user = facts.parent(node)
        is_negated = isinstance(user, ast.UnaryOp) and isinstance(user.op, ast.Not)
        code = (subject, ".device.type", *_against_cpu(test.on_cuda is not is_negated))
        return Replace(user if isinstance(user, ast.UnaryOp) and is_negated else node, code)
    if isinstance(name, ast.Tuple | ast.List | ast.Set):
        return _extended(name, facts)
    if test.kind == "part":
        return Replace(node, (Text("cpu"), " not in " if test.on_cuda else " in ", subject))
    named = facts.value(name).only(Device)[0]
    suffix = str(getattr(named.node, "value", "")).removeprefix("cuda")
    if not name or suffix not in ("", ":", ":0"):
        return None
    names: Code = ("(", *[part for kind in _KINDS for part in (", ", Text(kind + suffix))][1:], ")")
    if test.kind == "prefix":
        return Replace(name, names)
    if named.text and not suffix and _is_type(subject, facts):
        return Replace(node, (subject, *_against_cpu(test.on_cuda)))
    compared: Code = (subject,) if named.text else ("str(", subject, ")")
    return Replace(node, (*compared, " in " if test.on_cuda else " not in ", *names))


def _extended(names: ast.Tuple | ast.List | ast.Set, facts: Facts) -> Edit | None:
    code = facts.file(names).source.code(names)
    items = [part for item in names.elts for part in (item, ", ")]
    edit = Replace(names, (code[0], *items, Text("mps"), ", ", Text("xpu"), code[-1]))
    return edit if code[0] in "([{" else None


def _choices(facts: Facts) -> list[ast.expr]:
    """The lists of what an option may be, where its default is to be any GPU."""
    found: list[ast.expr] = []
    for name in sorted(facts.availability.widening.names, key=facts.position):
        around = (parent for parent, _ in facts.file(name).enclosing(name) if isinstance(parent, ast.Call))
        for option in (call for call in around if argument(call, None, "default")):
            kind = argument(option, None, "type")
            is_click = isinstance(kind, ast.Call) and last_name(kind.func) == "Choice"
            listed = (
                argument(kind, 0, "choices")
                if isinstance(kind, ast.Call) and is_click
                else argument(option, None, "choices")
            )
            names = [getattr(item, "value", None) for item in getattr(listed, "elts", ())]
            found += [listed] if listed and "cuda" in names and "mps" not in names else []
    return found


def _against_cpu(on_gpu: bool) -> Code:
    return (" != " if on_gpu else " == ", Text("cpu"))


def _is_type(subject: ast.expr, facts: Facts) -> bool:
    """Whether it is a device's type alone, and never such as `"cuda:1"`, `"auto"` or None."""
    devices = facts.value(subject).only(Device)
    if isinstance(subject, ast.Attribute) and subject.attr == "type":
        return facts.availability.value_without_cuda(subject).is_hardware
    return bool(devices) and all(getattr(atom.node, "value", None) in ("cpu", "cuda") for atom in devices)


def _lacks_entry(node: ast.Subscript, facts: Facts) -> bool:
    """Whether it looks the device up in a dict that is written out, and has none of the other GPUs."""
    tables = [table.site for table in facts.value(node.value).only(Container)]
    keys = {getattr(key, "value", None) for table in tables for key in getattr(table, "keys", ())}
    if "cuda" not in keys or "mps" in keys or not isinstance(node.ctx, ast.Load):
        return False
    return "mps" in facts.availability.value_without_cuda(node.slice).values
