"""A device that a test chooses in place of the CPU, and whose name is not in the source.

device = config["device"] if torch.cuda.is_available() else "cpu"

If the test held on a Mac, the `cuda` of a settings file would get through.
"""

import ast
from collections.abc import Iterable, Set

from torchmod.analysis.domain.atoms import DeviceOf, Unknown
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.inference import Program
from torchmod.analysis.without_gpu.stores import member
from .assignments import assigned
from .cuda_tests import member_reads


def unseen_name(
    program: Program, choice: ast.AST, cpus: Set[ast.expr], arguments: Set[ast.expr]
) -> ast.expr | None:
    """`arguments` are those that take a device, and `cpus` the names of the CPU that reach them."""

    def is_cpu(node: ast.expr) -> bool:
        return not cpus.isdisjoint([node, *getattr(node, "args", ())])

    chosen: list[ast.expr] = []
    if isinstance(choice, ast.IfExp) and (is_cpu(choice.body) or is_cpu(choice.orelse)):
        chosen = [choice]
    elif isinstance(choice, ast.If):
        lines = [line for line in (*choice.body, *choice.orelse) if isinstance(line, ast.Assign)]
        for line in lines:
            target, named = line.targets[0], member(line.targets[0])
            reads = member_reads(program).get(named[1], ()) if named else ()
            is_setting = getattr(line.value, "value", None) == "cpu" and not arguments.isdisjoint(reads)
            if not (is_setting or is_cpu(line.value)):
                continue
            same = [other.value for other in lines if ast.unparse(other.targets[0]) == ast.unparse(target)]
            # With no other branch, the target keeps the value that it had.
            if len(same) == 1 and _is_of_unknown(program, target):
                return target
            chosen += same if len(same) > 1 else assigned(program, target)
    sources = reached_from(chosen, lambda node: _sources(program, node))
    return next((node for node in sources if _is_unseen(program, node)), None)


def _sources(program: Program, node: ast.expr) -> Iterable[ast.expr]:
    if isinstance(node, ast.IfExp):
        return node.body, node.orelse
    if isinstance(node, ast.Call) and program.callee(node) == "torch.device":
        return node.args[:1]
    return assigned(program, node) if isinstance(node, ast.Name) else ()


def _is_of_unknown(program: Program, node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and bool(program.value(node.value).each(Unknown))


def _is_unseen(program: Program, node: ast.expr) -> bool:
    held = program.value(node)
    # Elsewhere, `config.device` is taken for the device of a tensor.
    is_setting = held.each(DeviceOf) and _is_of_unknown(program, node)
    return bool(is_setting or held.each(Unknown)) and not any(_sources(program, node))
