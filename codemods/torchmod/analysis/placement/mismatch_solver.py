"""Decides how each host tensor that meets a device tensor gets there.

A tensor is made on the right device if nothing needs it on the host, and is otherwise moved where it
meets the other. Each fix may leave a neighbour behind, so this repeats until no new one is needed.
"""

import ast
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from torchmod.analysis import torch_api
from torchmod.analysis.conditions.cuda_switches import conditions
from torchmod.analysis.conditions.guards import depends_on_caller
from torchmod.analysis.devices.selection import Devices
from torchmod.analysis.domain.atoms import Object
from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.domain.origins import ON_CPU, Fixed, Given, Made, Moved, Origins
from torchmod.analysis.graphs.union_find import UnionFind
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import File, Scope, bare_calls, dotted, start
from .aliasing import Aliasing
from .buffers import as_buffer
from .constraints import DeviceConstraint, find_constraints
from .device_expressions import DeviceExpression, DeviceFinder
from .locations import Placement, Term, Terms, is_on_gpu


@dataclass
class Mismatches:
    placement: Placement
    constraints: list[DeviceConstraint]
    sites: dict[ast.expr, DeviceExpression] = field(default_factory=dict)
    """Where to make a tensor."""
    casts: set[ast.expr] = field(default_factory=set)
    """Casts to a host type whose result is to stay where their receiver is."""
    operands: dict[ast.expr, DeviceExpression] = field(default_factory=dict)
    """Where to move an operand."""
    buffers: dict[ast.Assign, ast.expr] = field(default_factory=dict)
    """The assignments that are to register a buffer, each with a site that makes the tensor."""
    unfixable: set[ast.expr] = field(default_factory=set)
    """Sites that meet a device tensor, and for which no fix was found."""
    causes: dict[ast.expr, DeviceConstraint] = field(default_factory=dict)
    """For each site and operand above, an operation that needs it on the GPU."""
    rebinds: set[ast.expr] = field(default_factory=set)
    """The discarded moves whose result can be kept without upsetting what follows."""
    groups: UnionFind[ast.AST] = field(default_factory=UnionFind)


@memo
def _is_given(terms: Terms) -> bool:
    return all(isinstance(term, Given) for term in terms)


class _Solver:
    def __init__(
        self, program: Program, devices: Devices, aliasing: Aliasing, editable: Collection[File]
    ) -> None:
        self.program, self.devices, self.aliasing, self.editable = (
            program,
            devices,
            aliasing,
            editable,
        )
        self.evidence = self.program.evidence
        self.settled: dict[ast.expr, Origins] = {}
        self.moved: dict[ast.expr, Origins] = {}
        self._beside: defaultdict[tuple[Scope, Term], set[tuple[Terms, Terms]]] = defaultdict(set)
        """Both sides of each strict meeting with an argument, by its scope and one place of the first."""
        self._by_site: defaultdict[ast.expr, list[DeviceConstraint]] = defaultdict(list)
        placement = Placement(self.program, {}, {})
        moves = (move for move in self.evidence.move_sources if any(conditions(self.program, move)))
        sources = (
            placement.terms(self.evidence.move_sources[move], self.program.scope(move)) for move in moves
        )
        self._guarded = {term.node for terms in sources for term in terms if isinstance(term, Made)}
        self.result = Mismatches(placement, find_constraints(self.program, placement))

    def solve(self) -> Mismatches:
        result = self.result
        original = result.constraints
        for node in self.evidence.discarded:
            if self._can_rebind(node):
                result.rebinds.add(node)
            self.settled[node] = (
                self.evidence.discarded if node in result.rebinds else self.evidence.move_sources
            )[node]
            result.groups.join(*bare_calls(self.program.file(node).statement(node)))
        changed = bool(self.settled) or self._settle_round()
        while changed:
            result.placement = Placement(self.program, self.settled, self.moved)
            result.constraints = find_constraints(self.program, result.placement)
            changed = self._settle_round()
        fixed = result.sites.keys() | result.casts | result.rebinds | result.unfixable
        fixed |= set(result.buffers.values())
        for constraint in original:
            both = [
                term.node
                for term in constraint.own | constraint.other
                if isinstance(term, Made) and term.node in fixed
            ]
            if both:
                both.sort(key=self.program.position)
                result.groups.join(
                    *both, *([constraint.subject.node] if constraint.subject.node in result.operands else [])
                )
        return result

    def _can_rebind(self, move: ast.expr) -> bool:
        placement = self.result.placement
        scope = self.program.scope(move)
        to_cpu = self.evidence.discarded[move] == ON_CPU
        source = placement.ground(placement.terms(self.evidence.move_sources[move], scope)) - {Fixed.FOLLOWS}
        if not to_cpu and source and all(isinstance(term, Moved) for term in source):
            return True
        partners = [c for c in self.result.constraints if Made(move) in c.own and not c.partner.lenient]
        places = placement.ground(term for constraint in partners for term in constraint.other) - {
            Fixed.FOLLOWS
        }
        welcome = (
            (lambda term: isinstance(term, Made) or term is Fixed.CPU)
            if to_cpu
            else (lambda term: isinstance(term, Made | Moved))
        )
        return all(map(welcome, places)) and not any(
            self._stays_on_cpu(c.other) for c in partners if not to_cpu
        )

    def _stays_on_cpu(self, terms: Terms) -> bool:
        """Whether a value there is one that stays on the host, or may."""
        ground = self.result.placement.ground(terms)
        if Fixed.CPU in ground or terms == {Fixed.UNKNOWN}:
            return True
        return not self._is_off_cpu(terms) and not all(isinstance(term, Made) for term in terms)

    def _is_off_cpu(self, terms: Terms) -> bool:
        placement = self.result.placement
        ground = placement.ground(terms)
        given = placement.ground(term for term in terms if isinstance(term, Given))
        return Fixed.CPU not in terms and (is_on_gpu(ground) or Fixed.UNKNOWN in given)

    def _is_near(self, terms: Terms) -> bool:
        return _is_given(terms) and self._is_off_cpu(terms)

    def _settle_round(self) -> bool:
        """Fixes the tensors that are stray now, and says whether there were any to fix."""
        result = self.result
        finder = DeviceFinder(self.program, self.devices, result.placement)
        self._beside.clear()
        self._by_site.clear()
        for constraint in result.constraints:
            if not (constraint.partner.lenient or constraint.subject.lenient) and _is_given(constraint.other):
                self._beside[constraint.scope, next(iter(constraint.own))].add(
                    (constraint.own, constraint.other)
                )
            for site in constraint.sites:
                self._by_site[site].append(constraint)
        found = (
            (site, [c for c in self._by_site[site] if self._is_mismatch(site, c)])
            for site in sorted(self._by_site, key=lambda site: (start(site), self.program.position(site)))
        )
        mismatches = {site: conflicts for site, conflicts in found if conflicts}
        before = len(self.settled) + len(self.moved)
        for site, conflicts in mismatches.items():
            if self._can_make_elsewhere(site, conflicts):
                self._make_elsewhere(finder, site, conflicts)
            else:
                self._make_buffer(site, conflicts)
        # Operands come last: a site that has no anchor yet may get one from a neighbour's fix.
        if len(self.settled) + len(self.moved) == before:
            result.unfixable.clear()
            for site, constraint in (
                (site, constraint) for site, conflicts in mismatches.items() for constraint in conflicts
            ):
                is_needed = is_on_gpu(result.placement.ground(constraint.other))
                if (
                    is_needed
                    and not self._move_operand(finder, site, constraint)
                    and self._is_sure(constraint.other)
                ):
                    result.unfixable.add(site)
                    result.causes[site] = constraint
        return len(self.settled) + len(self.moved) > before

    def _is_mismatch(self, site: ast.expr, constraint: DeviceConstraint) -> bool:
        inside = constraint.root.subject.node if constraint.root else None
        shared = Made(site) in constraint.other and is_on_gpu(constraint.own)
        # `if x.is_cuda: h = h.to(x.device)` has already seen to it.
        shared |= site in self._guarded and len(constraint.own) > len(constraint.sites)
        if constraint.subject.lenient or shared or Fixed.UNKNOWN in constraint.own or inside in self.moved:
            return False
        if self.devices.order.is_within(self.program.scope(site), constraint.scope):
            return self._is_off_cpu(constraint.other)
        # It came in from a caller inside a container, and may meet there what another caller passed.
        return self._is_sure(constraint.other)

    def _can_make_elsewhere(self, site: ast.expr, conflicts: list[DeviceConstraint]) -> bool:
        scope = self.program.scope(site)
        if self.evidence.sites[site] in ("other", "discarded") or scope.file not in self.editable:
            return False
        if any(outer.cls and self.program.classes.is_dataset(outer.cls) for outer in scope.outward()):
            return False
        elsewhere = [constraint for constraint in conflicts if constraint.scope is not scope]
        if scope.name == "__init__" and scope.cls and self.program.classes.layer(scope.cls) and elsewhere:
            return False
        return not self.aliasing.writes_through(site)

    def _make_elsewhere(
        self, finder: DeviceFinder, site: ast.expr, conflicts: list[DeviceConstraint]
    ) -> None:
        scope = self.program.scope(site)
        cpu_uses = [
            constraint
            for constraint in self._by_site[site]
            if not constraint.partner.lenient and self._stays_on_cpu(constraint.other)
        ]
        # Callers that need the result on the host pass host arguments, or the meeting would fail for them.
        relative = [
            constraint
            for constraint in conflicts
            if constraint.scope is scope and _is_given(constraint.other)
        ]
        if cpu_uses and (not relative or any(constraint.scope is scope for constraint in cpu_uses)):
            return
        targets: Terms = frozenset(
            t
            for constraint in (relative if cpu_uses else conflicts)
            for t in constraint.other
            if not isinstance(t, Made)
        )
        # What fills the tensor is where it should be, and so is a parameter that a target was moved to meet.
        filled = (
            constraint
            for constraint in self._by_site[site]
            if constraint.scope is scope and constraint.subject.lenient
        )
        fills = (constraint.other for constraint in filled if self._is_near(constraint.other))
        beside = (other for term in targets for own, other in self._beside[scope, term] if own <= targets)
        targets = targets.union(*fills, *filter(self._is_near, beside))
        if self.evidence.sites[site] == "cast" and (source := self._source_in_place(site, targets)):
            self.result.casts.add(site)
            self.settled[site] = frozenset(source)
        elif destination := finder.nearby(site, targets) if cpu_uses else finder.find(site, targets):
            self.result.sites[site], self.settled[site] = destination, destination.origins
            self.result.causes[site] = conflicts[0]

    def _make_buffer(self, site: ast.expr, conflicts: list[DeviceConstraint]) -> None:
        scope = self.program.scope(site)
        later = [
            constraint
            for constraint in self._by_site[site]
            if constraint.scope is not scope and not constraint.partner.lenient
        ]
        if scope.file not in self.editable or any(
            self._stays_on_cpu(constraint.other) for constraint in later
        ):
            return
        if found := as_buffer(self.program, self.result.placement, self.aliasing, site, conflicts):
            self.result.buffers[found[0]], self.settled[site] = site, found[1]

    def _source_in_place(self, cast: ast.expr, targets: Terms) -> Terms | None:
        """Where the receiver of a host cast is, if the result can simply stay there."""
        placement = self.result.placement
        source = placement.terms(self.evidence.move_sources[cast], self.program.scope(cast))
        ground = placement.ground(source)
        is_placed = all(isinstance(term, Given | Moved) for term in source)
        follows = is_on_gpu(ground) and not any(
            isinstance(term, Made) or term is Fixed.CPU for term in ground
        )
        return source if is_placed and (follows or not source.isdisjoint(targets)) else None

    def _move_operand(self, finder: DeviceFinder, site: ast.expr, constraint: DeviceConstraint) -> bool:
        """At the call if the callee has no use for the host tensor, and otherwise inside it."""
        if len(constraint.sites) < len(constraint.own) or any(
            isinstance(term, Made) for term in constraint.other
        ):
            return False
        same = (
            c
            for c in self._by_site[site]
            if c.node is constraint.node and c.subject.node is constraint.subject.node
        )
        places = [constraint]
        if (root := constraint.root) and any(self._stays_on_cpu(other.other) for other in same):
            is_plain = len(root.own) == 1 and root.own.isdisjoint(root.other)
            places = [root] if is_plain and self._is_sure(constraint.other) else []
        for place in places:
            node, subject = place.subject.node, place.subject
            if node in self.moved:
                return True
            if (
                not node
                or subject.written
                or subject.kind != "tensor"
                or place.scope.file not in self.editable
            ):
                continue
            partner = place.partner.node if place.partner.kind == "tensor" else None
            if destination := finder.find(node, place.other, partner) or self._model_device(place):
                self.result.operands[node], self.moved[node] = destination, destination.origins
                self.result.causes[node] = place
                return True
        return False

    def _is_sure(self, terms: Terms) -> bool:
        """Whether a value there is on the chosen device in every call that the program makes."""
        ground = self.result.placement.ground(terms) - {Fixed.FOLLOWS}
        moves = [term.node for term in ground if isinstance(term, Moved)]
        return 0 < len(moves) == len(ground) and not any(
            depends_on_caller(self.program, move) for move in moves
        )

    def _model_device(self, constraint: DeviceConstraint) -> DeviceExpression | None:
        """The device of the model that is being called."""
        callee = constraint.node.func if isinstance(constraint.node, ast.Call) else None
        if constraint.partner.kind != "module" or not callee or not (path := dotted(callee)):
            return None
        models = self.evidence.value(callee).only(Object)
        has_weights = models and all(
            self.program.classes.layer(instance.cls) not in (None, *torch_api.LOSSES) for instance in models
        )
        return (
            DeviceExpression(f"next({path}.parameters()).device", frozenset(constraint.other))
            if has_weights
            else None
        )


def solve_mismatches(
    program: Program, devices: Devices, aliasing: Aliasing, editable: Collection[File]
) -> Mismatches:
    return _Solver(program, devices, aliasing, editable).solve()
