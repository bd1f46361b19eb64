"""Pairs of values that must share a device, followed from each function up to its callers.

    def add(a, b):
        return a + b                   # a must be where b is
    add(torch.ones(3), gpu_tensor)     # so here torch.ones(3) must be where gpu_tensor is

Each pair is listed twice, with either value as the `subject`.
"""

import ast
from collections.abc import Iterator
from itertools import permutations
from operator import attrgetter

from torchmod.analysis.conditions.guards import depends_on_caller
from torchmod.analysis.domain.atoms import Unknown
from torchmod.analysis.domain.evidence import Invocation, Operand
from torchmod.analysis.domain.fast_records import record, replace
from torchmod.analysis.domain.origins import Fixed, Given, Moved
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import Scope
from .locations import Placement, Terms


@record
class DeviceConstraint:
    """The operation at `node` uses `subject`, which is at `own`, with `partner`, which is at `other`."""

    node: ast.AST
    scope: Scope
    subject: Operand
    own: Terms
    partner: Operand
    other: Terms
    root: "DeviceConstraint | None" = None
    """For a call, the operation inside the callee that really uses the two."""

    @property
    def is_strict(self) -> bool:
        """Neither side is an index or a 0-dim tensor, which may stay on the CPU."""
        return not (self.subject.lenient or self.partner.lenient)


def find_constraints(program: Program, placement: Placement) -> list[DeviceConstraint]:
    pending: list[DeviceConstraint] = []
    for combination in program.evidence.combinations.values():
        node, scope = combination.node, combination.scope
        placed = [(operand, placement.of(operand, scope)) for operand in combination.operands]
        for (subject, own), (partner, other) in permutations(dict.fromkeys(placed), 2):
            if own and other and not (combination.fallback and _may_be_on_gpu(other)):
                pending.append(DeviceConstraint(node, scope, subject, own, partner, other))
    lifted: set[object] = set()
    for constraint in pending:
        parameters = [term.parameter for term in constraint.own if isinstance(term, Given)]
        for parameter in sorted(parameters, key=attrgetter("arg")):
            subject, partner = constraint.subject, constraint.partner
            key = (parameter, constraint.other, subject.lenient, subject.written, partner.lenient)
            if key not in lifted:
                lifted.add(key)
                pending += _in_callers(program, placement, constraint, parameter)
    return pending


def _may_be_on_gpu(terms: Terms) -> bool:
    """In a branch that runs instead of CUDA, such a value is still on the CPU."""
    return any(isinstance(term, Moved | Given) for term in terms)


def _in_callers(
    program: Program, placement: Placement, constraint: DeviceConstraint, parameter: ast.arg
) -> Iterator[DeviceConstraint]:
    # What a function moves, or keeps, for some of its callers says nothing about the others.
    is_mixed = not constraint.other.isdisjoint({Fixed.FOLLOWS, Fixed.UNKNOWN})
    moves = [term for term in constraint.other if isinstance(term, Moved) and not is_mixed]
    settled = (constraint.other & {Fixed.CPU, Fixed.BUILT}).union(
        term for term in moves if not depends_on_caller(program, term.node)
    )
    others = [
        term.parameter
        for term in constraint.other
        if isinstance(term, Given) and term.parameter is not parameter
    ]
    for call in program.calls_of(constraint.scope) if settled or others else ():
        passed = [_argument(program, call, other, constraint.partner) for other in others]
        other = settled.union(*(placement.of(operand, call.caller) for operand in passed))
        if not other or (call.fallback and _may_be_on_gpu(other)):
            continue
        subject = _argument(program, call, parameter, constraint.subject)
        if own := placement.of(subject, call.caller):
            is_one_argument = len(passed) == len(constraint.other) == 1
            partner = passed[0] if is_one_argument else replace(constraint.partner, node=None)
            root = constraint.root or constraint
            yield DeviceConstraint(call.node, call.caller, subject, own, partner, other, root)


def _argument(program: Program, call: Invocation, parameter: ast.arg, role: Operand) -> Operand:
    node, given = call.arguments[parameter]
    proved = parameter in program.evidence.tensor_parameters and not given.without(*given.each(Unknown)).atoms
    kind = "tensor" if given.is_tensor or proved else role.kind
    return replace(role, node=node if given.is_tensor or proved else None, origins=given.origins, kind=kind)
