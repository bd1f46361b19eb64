"""Finds the CPU tensors that are used with GPU tensors, and decides how each gets to the GPU.

    def forward(self, x):            # x is wherever the module is
        a = torch.zeros(3)
        b = torch.ones(3)
        print(a + b)                 # fine today: both are on the CPU
        return x * a

In the first round `x * a` is a mismatch, so `a` is to be made with `device=x.device`. Placement is then
worked out again as if that fix were made. Now `a + b` is a mismatch, and the second round fixes `b`. The
third finds nothing, which ends the search. The two fixes form a group, since one alone
would break `a + b`.

For each tensor, the first of these that is possible is chosen:

1. Make it on the GPU, if nothing needs it on the CPU (`Mismatches.sites` and `casts`).
2. Register it as a buffer, if `__init__` keeps it for other methods (`buffers`).
3. Move it with `.to()` where it is used (`operands`).
4. Bring the index that it is used with to the CPU (`to_cpu`).

A result of `.cpu()` is on the CPU on purpose, so the order is reversed: its partner is brought there, and
only for a layer is it moved back.

A *site* is an expression that makes a CPU tensor. `locations` explains *terms* and *ground*.
"""

import ast
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from torchmod.analysis import torch_api
from torchmod.analysis.conditions.cuda_switches import conditions
from torchmod.analysis.devices.selection import Devices
from torchmod.analysis.domain.atoms import ANY_RANK, Object, Unknown
from torchmod.analysis.domain.evidence import Operand
from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.domain.origins import ON_CPU, Fixed, Given, Made, Moved, Origins
from torchmod.analysis.graphs.union_find import UnionFind
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import File, Scope, bare_calls, dotted, last_name, start
from .aliasing import Aliasing
from .buffers import as_buffer
from .constraints import DeviceConstraint, find_constraints
from .device_expressions import DeviceExpression, DeviceFinder
from .locations import Placement, Term, Terms, is_cpu, is_on_gpu, sites_in
from .twins import Twin, find_twins


@dataclass
class Mismatches:
    placement: Placement
    constraints: list[DeviceConstraint]
    """Both are those of the program once all the fixes below are made."""
    sites: dict[ast.expr, DeviceExpression] = field(default_factory=dict)
    """The tensors to make on another device."""
    casts: set[ast.expr] = field(default_factory=set)
    """Casts such as `x.type(torch.FloatTensor)` whose result is to stay where `x` is."""
    operands: dict[ast.expr, DeviceExpression] = field(default_factory=dict)
    """The operands to move."""
    to_cpu: set[ast.expr] = field(default_factory=set)
    """The operands to bring to the CPU."""
    buffers: dict[ast.Assign, ast.expr] = field(default_factory=dict)
    """The assignments that are to register a buffer, each with a site that makes the tensor."""
    twins: dict[ast.expr, Twin] = field(default_factory=dict)
    """The buffers that are also put in a plain container, by the item that is put there."""
    unfixable: set[ast.expr] = field(default_factory=set)
    """Sites whose tensor is used with a GPU tensor, and for which no fix was found."""
    causes: dict[ast.expr, DeviceConstraint] = field(default_factory=dict)
    """For each site and operand above, an operation that needs it on the GPU."""
    rebinds: set[ast.expr] = field(default_factory=set)
    """The discarded moves whose result can be kept without upsetting what follows."""
    groups: UnionFind[ast.AST] = field(default_factory=UnionFind)
    """Which of these fixes depend on each other."""


@memo
def _is_given(terms: Terms) -> bool:
    return all(isinstance(term, Given) for term in terms)


class Solver:
    def __init__(
        self, program: Program, devices: Devices, aliasing: Aliasing, editable: Collection[File]
    ) -> None:
        self.program, self.evidence = program, program.evidence
        self.devices, self.aliasing, self.editable = devices, aliasing, editable
        self.settled: dict[ast.expr, Origins] = {}
        """Where the tensor of each site will be once it has its fix."""
        self.moved: dict[ast.expr, Origins] = {}
        """The same for each operand."""
        self._by_site: defaultdict[ast.expr, list[DeviceConstraint]] = defaultdict(list)
        self._with_arguments: defaultdict[tuple[Scope, Term], set[tuple[Terms, Terms]]] = defaultdict(set)
        """Both sides of each strict constraint with an argument, by its scope and one term of the first."""
        placement = Placement(program)
        self._moved_conditionally: set[Term] = set()
        for move, source in self.evidence.move_sources.items():
            if any(conditions(program, move)):
                self._moved_conditionally |= placement.terms(source, program.scope(move))
        self.result = Mismatches(placement, find_constraints(program, placement))

    def solve(self) -> Mismatches:
        result = self.result
        original = result.constraints
        for move, destination in self.evidence.discarded.items():
            if self._can_rebind(move):
                result.rebinds.add(move)
            self.settled[move] = destination if move in result.rebinds else self.evidence.move_sources[move]
            result.groups.join(*bare_calls(self.program.file(move).statement(move)))
        for twin in find_twins(self.program, result.placement):
            result.twins[twin.item] = twin
            self.settled |= dict.fromkeys(twin.sites if twin.reads else (), twin.places)
        changed = bool(self.settled) or self._fix_one_round()
        while changed:
            result.placement.assume(self.settled, self.moved)
            result.constraints = find_constraints(self.program, result.placement)
            changed = self._fix_one_round()
        self._group(original)
        return result

    def _group(self, constraints: list[DeviceConstraint]) -> None:
        """Tensors that the original program uses together must go to the GPU together."""
        result = self.result
        fixed = {*result.sites, *result.casts, *result.rebinds, *result.unfixable, *result.buffers.values()}
        for constraint in constraints:
            sites = (site for site in sites_in(constraint.own | constraint.other) if site in fixed)
            members = sorted(sites, key=self.program.position)
            if members and constraint.subject.node in result.operands:
                members.append(constraint.subject.node)
            if members and constraint.partner.kind != "module":
                # A bare move of an unknown value has moved a tensor only once its result is assigned.
                moves = (term.node for term in constraint.other if isinstance(term, Moved))
                members += sorted(filter(self._is_bare, moves), key=self.program.position)
            if members:
                result.groups.join(*members)

    def _is_bare(self, move: ast.expr) -> bool:
        is_unknown = self.program.value(move).each(Unknown)
        return bool(is_unknown) and move in bare_calls(self.program.file(move).statement(move))

    def _can_rebind(self, move: ast.expr) -> bool:
        """Whether the code after a bare `x.cuda()` or `x.cpu()` still works if that becomes an assignment."""
        placement = self.result.placement
        uses = [use for use in self.result.constraints if Made(move) in use.own and not use.partner.lenient]
        partners = placement.sources(term for use in uses for term in use.other)
        if self.evidence.discarded[move] == ON_CPU:
            return all(map(is_cpu, partners))
        if placement.only_moves(placement.terms(self.evidence.move_sources[move], self.program.scope(move))):
            return True
        can_follow = all(isinstance(term, Made | Moved) for term in partners)
        return can_follow and not any(self._stays_on_cpu(use.other) for use in uses)

    def _stays_on_cpu(self, terms: Terms) -> bool:
        """Whether a value there is one that stays on the CPU, or may."""
        if Fixed.CPU in self.result.placement.ground(terms) or terms == {Fixed.UNKNOWN}:
            return True
        return not self._may_leave_cpu(terms) and not all(isinstance(term, Made) for term in terms)

    def _may_leave_cpu(self, terms: Terms) -> bool:
        """Whether a value there may be on the GPU, or is an argument from an unknown caller."""
        placement = self.result.placement
        given = placement.ground(term for term in terms if isinstance(term, Given))
        return Fixed.CPU not in terms and (placement.may_be_on_gpu(terms) or Fixed.UNKNOWN in given)

    def _is_gpu_argument(self, terms: Terms) -> bool:
        return _is_given(terms) and self._may_leave_cpu(terms)

    def _fix_one_round(self) -> bool:
        """Fixes the mismatches that there are now, and says whether it fixed any."""
        finder = DeviceFinder(self.program, self.devices, self.result.placement)
        mismatches = self._find_mismatches()
        before = len(self.settled) + len(self.moved)
        for site, conflicts in mismatches.items():
            if self._can_make_elsewhere(site, conflicts):
                self._make_elsewhere(finder, site, conflicts)
            else:
                self._make_buffer(site, conflicts)
        # Operands come last: a site that has no device to name yet may get one from a neighbour's fix.
        if len(self.settled) + len(self.moved) == before:
            self.result.unfixable.clear()
            for site, conflicts in mismatches.items():
                self._move_operands(finder, site, conflicts)
            for use in filter(self._is_left_on_cpu, self.result.constraints):
                self._reunite(finder, use)
        return len(self.settled) + len(self.moved) > before

    def _find_mismatches(self) -> dict[ast.expr, list[DeviceConstraint]]:
        """For each site, in the order of the source, the constraints that its tensor breaks."""
        self._with_arguments.clear()
        self._by_site.clear()
        for use in self.result.constraints:
            if use.is_strict and _is_given(use.other):
                self._with_arguments[use.scope, next(iter(use.own))].add((use.own, use.other))
            for site in sites_in(use.own):
                self._by_site[site].append(use)
        found = {}
        for site in sorted(self._by_site, key=lambda site: (start(site), self.program.position(site))):
            if conflicts := [use for use in self._by_site[site] if self._is_mismatch(site, use)]:
                found[site] = conflicts
        return found

    def _is_mismatch(self, site: ast.expr, use: DeviceConstraint) -> bool:
        if (
            use.subject.lenient
            or Fixed.UNKNOWN in use.own
            or (use.root and use.root.subject.node in self.moved)
        ):
            return False
        if self._compares_numbers(use) or self._is_for_cpu(use):
            return False
        if Made(site) in use.other and is_on_gpu(use.own):
            return False
        # `if x.is_cuda: h = h.to(x.device)` has already seen to it.
        if Made(site) in self._moved_conditionally and len(use.own) > len(sites_in(use.own)):
            return False
        if self.devices.order.is_within(self.program.scope(site), use.scope):
            return self._may_leave_cpu(use.other)
        # It came in from a caller inside a container, and its partner may be from another caller.
        placement = self.result.placement
        return placement.is_always_moved(use.other) and any(
            self.devices.order.may_share_a_run(site, move) for move in placement.only_moves(use.other)
        )

    def _is_for_cpu(self, use: DeviceConstraint) -> bool:
        """Whether it is in the `else` of `if x.is_cuda:`, and nothing that it uses is moved there."""
        around = conditions(self.program, use.node)
        for_cpu = {(test, holds) for test, holds in around if not holds and last_name(test) == "is_cuda"}
        moves = (term.node for term in use.other if isinstance(term, Moved))
        return bool(for_cpu) and all(for_cpu.isdisjoint(conditions(self.program, move)) for move in moves)

    def _compares_numbers(self, use: DeviceConstraint) -> bool:
        """`if guess[i] == label[i]:` needs one element, so an item of unknown rank is taken to be 0-dim."""
        if not isinstance(use.node, ast.Compare):
            return False
        sides = [use.node.left, *use.node.comparators]
        tensors = [self.program.value(side).as_tensor() for side in sides]
        is_test = getattr(self.program.parent(use.node), "test", None) is use.node
        return is_test and all(not tensor or {0, ANY_RANK} & tensor.ranks for tensor in tensors)

    def _can_make_elsewhere(self, site: ast.expr, conflicts: list[DeviceConstraint]) -> bool:
        scope, classes = self.program.scope(site), self.program.classes
        if self.evidence.sites[site] in ("other", "discarded") or scope.file not in self.editable:
            return False
        if any(outer.cls and classes.is_dataset(outer.cls) for outer in scope.outward()):
            return False
        # A module has not been moved yet when its `__init__` runs.
        is_used_later = any(use.scope is not scope for use in conflicts)
        if scope.name == "__init__" and scope.cls and classes.layer(scope.cls) and is_used_later:
            return False
        return not self.aliasing.writes_through(site)

    def _make_elsewhere(
        self, finder: DeviceFinder, site: ast.expr, conflicts: list[DeviceConstraint]
    ) -> None:
        scope, uses = self.program.scope(site), self._by_site[site]
        cpu_uses = [use for use in uses if not use.partner.lenient and self._stays_on_cpu(use.other)]
        if cpu_uses:
            # A caller that needs the result on the CPU passes CPU arguments, so the tensor can follow those.
            conflicts = [use for use in conflicts if use.scope is scope and _is_given(use.other)]
            if not conflicts or any(use.scope is scope for use in cpu_uses):
                return
        targets: Terms = frozenset(
            term for use in conflicts for term in use.other if not isinstance(term, Made)
        )
        # What fills the tensor is where it should be, and so is an argument that a target is used with.
        related = [use.other for use in uses if use.scope is scope and use.subject.lenient]
        for term in targets:
            related += [other for own, other in self._with_arguments[scope, term] if own <= targets]
        targets = targets.union(*filter(self._is_gpu_argument, related))
        if self.evidence.sites[site] == "cast" and (source := self._source_in_place(site, targets)):
            self.result.casts.add(site)
            self.settled[site] = frozenset(source)
        elif destination := finder.nearby(site, targets) if cpu_uses else finder.find(site, targets):
            self.result.sites[site], self.settled[site] = destination, destination.origins
            self.result.causes[site] = conflicts[0]

    def _make_buffer(self, site: ast.expr, conflicts: list[DeviceConstraint]) -> None:
        scope = self.program.scope(site)
        later = [use for use in self._by_site[site] if use.scope is not scope and not use.partner.lenient]
        if scope.file not in self.editable or any(self._stays_on_cpu(use.other) for use in later):
            return
        if found := as_buffer(self.program, self.result.placement, self.aliasing, site, conflicts):
            statement, self.settled[site] = found
            self.result.buffers[statement] = site

    def _source_in_place(self, cast: ast.expr, targets: Terms) -> Terms | None:
        """Where the receiver of a cast to a CPU type is, if the result can simply stay there."""
        placement = self.result.placement
        source = placement.terms(self.evidence.move_sources[cast], self.program.scope(cast))
        is_placed = all(isinstance(term, Given | Moved) for term in source)
        follows = placement.may_be_on_gpu(source) and not any(map(is_cpu, placement.ground(source)))
        return source if is_placed and (follows or not source.isdisjoint(targets)) else None

    def _move_operands(self, finder: DeviceFinder, site: ast.expr, conflicts: list[DeviceConstraint]) -> None:
        placement = self.result.placement
        for use in conflicts:
            if not placement.may_be_on_gpu(use.other):
                continue
            place = self._place_to_move(site, use)
            if place and self._move_operand(finder, place):
                continue
            is_index = isinstance(use.node, ast.Subscript) and use.partner.lenient and not use.root
            if placement.is_always_moved(use.other) and not (is_index and self._bring_to_cpu(use.partner)):
                self.result.unfixable.add(site)
                self.result.causes.setdefault(site, use)

    def _is_left_on_cpu(self, use: DeviceConstraint) -> bool:
        """Whether a result of `.cpu()` is used with a GPU tensor."""
        if use.own != ON_CPU or use.subject.lenient or use.subject.kind == "module":
            return False
        operation = use.root or use
        # `x.data = y` may change the device of `x`, and code that needs the CPU has no operand.
        is_real = not isinstance(operation.node, ast.Attribute) or not operation.partner.lenient
        is_real &= bool(operation.subject.node or operation.partner.node)
        # An index that need not be a tensor comes out of a container, in which all places are merged.
        is_real &= bool(operation.partner.node) or not operation.partner.lenient
        is_fixed = operation.subject.node in self.moved or operation.partner.node in self.moved
        if not is_real or is_fixed or self._compares_numbers(use):
            return False
        return self.result.placement.is_surely_on_gpu(use.other, use.node)

    def _reunite(self, finder: DeviceFinder, use: DeviceConstraint) -> None:
        operation = use.root or use
        subject = self.program.value(operation.subject.node).as_tensor()
        # With a 0-dim tensor, such arithmetic works today, and its result has to stay on the GPU.
        may_work = isinstance(operation.node, ast.BinOp) and (not subject or ANY_RANK in subject.ranks)
        is_always = self.result.placement.ground(operation.own) == ON_CPU
        if is_always and not may_work and self._bring_to_cpu(operation.partner):
            return
        node = use.subject.node
        if node and use.subject.kind == "tensor" and not self._move_operand(finder, use):
            self.result.unfixable.add(node)
            self.result.causes.setdefault(node, use)

    def _bring_to_cpu(self, operand: Operand) -> bool:
        node = operand.node
        if not node or operand.written or operand.kind == "module":
            return False
        if not self.program.value(node).is_tensor or self.program.file(node) not in self.editable:
            return False
        if node not in self.moved:
            self.result.to_cpu.add(node)
            self.moved[node] = ON_CPU
        return True

    def _place_to_move(self, site: ast.expr, use: DeviceConstraint) -> DeviceConstraint | None:
        """At the call if the callee has no use for the CPU tensor, and otherwise inside the callee."""
        if len(sites_in(use.own)) < len(use.own) or sites_in(use.other):
            return None
        here = (other for other in self._by_site[site] if other.node is use.node)
        partners = (other.other for other in here if other.subject.node is use.subject.node)
        if not use.root or not any(map(self._stays_on_cpu, partners)):
            return use
        is_plain = len(use.root.own) == 1 and use.root.own.isdisjoint(use.root.other)
        return use.root if is_plain and self.result.placement.is_always_moved(use.other) else None

    def _move_operand(self, finder: DeviceFinder, use: DeviceConstraint) -> bool:
        node = use.subject.node
        if node in self.moved:
            return True
        if (
            not node
            or use.subject.written
            or use.subject.kind != "tensor"
            or use.scope.file not in self.editable
        ):
            return False
        partner = use.partner.node if use.partner.kind == "tensor" else None
        if destination := finder.find(node, use.other, partner) or self._model_device(use):
            self.result.operands[node], self.moved[node] = destination, destination.origins
            self.result.causes[node] = use
        return destination is not None

    def _model_device(self, use: DeviceConstraint) -> DeviceExpression | None:
        """The device of the model that is being called."""
        callee = use.node.func if isinstance(use.node, ast.Call) else None
        if use.partner.kind != "module" or not callee or not (path := dotted(callee)):
            return None
        layers = {self.program.classes.layer(model.cls) for model in self.program.value(callee).only(Object)}
        if not layers or not layers.isdisjoint({None, *torch_api.LOSSES}):
            return None
        return DeviceExpression(f"next({path}.parameters()).device", frozenset(use.other))
