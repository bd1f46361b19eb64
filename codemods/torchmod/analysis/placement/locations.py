"""Works out, from the origins that the interpreter recorded, where each value is.

    def scale(x):
        return x * 2
    a = scale(torch.ones(3))
    b = scale(torch.ones(3).cuda())

A value's *terms* are its origins with operations and calls worked out. Those of `x * 2` are `Given(x)`,
those of `a` are `Made(<torch.ones(3)>)`, and those of `b` are `Moved(<...cuda()>)`. So one helper can
serve CPU and GPU callers. *Ground* terms have no `Given`: each is replaced by what all callers pass, which
for `x * 2` is both the `Made` and the `Moved`.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchmod.analysis.conditions.guards import depends_on_caller
from torchmod.analysis.domain.atoms import Unknown
from torchmod.analysis.domain.evidence import Combination, Invocation, Operand
from torchmod.analysis.domain.fast_records import memo
from torchmod.analysis.domain.origins import (
    NOWHERE,
    ON_CPU,
    Combined,
    Fixed,
    Given,
    Made,
    Moved,
    Origin,
    Origins,
    Returned,
)
from torchmod.analysis.domain.values import Value
from torchmod.analysis.graphs.reachability import Reachable
from torchmod.analysis.graphs.search import reached_from
from torchmod.analysis.inference import Program
from torchmod.analysis.program.scopes import Scope, end, start
from .optional_moves import is_always_skipped, is_skipped, may_be_skipped

Term = Fixed | Made | Moved | Given
Terms = frozenset[Term]
_EMPTY: Terms = frozenset()
_FIXED: Terms = frozenset(Fixed)
_STRENGTHS: dict[type, int] = {Made: 0, Given: 3, Moved: 4}


def _strength(term: Term) -> int:
    """The result of an operation is where its strongest operand is: fixes move the others there."""
    return _STRENGTHS.get(type(term), 2 if term is Fixed.UNKNOWN else 1)


@memo
def _weakest(terms: Terms) -> int:
    one_of_each_kind = dict(zip(map(type, terms), terms, strict=True)).values()
    return min(map(_strength, [*one_of_each_kind, *terms.intersection(_FIXED)]))


@memo
def _at_least(terms: Terms, least_strength: int) -> Terms:
    if not terms or _weakest(terms) >= least_strength:
        return terms
    return frozenset(term for term in terms if _strength(term) >= least_strength)


@memo
def is_on_gpu(ground: Terms) -> bool:
    return Fixed.FOLLOWS in ground or any(isinstance(term, Moved) for term in ground)


def is_cpu(term: Term) -> bool:
    return isinstance(term, Made) or term is Fixed.CPU


@memo
def sites_in(terms: Terms) -> list[ast.expr]:
    """The expressions that made those of the tensors that are on the CPU by default."""
    return [term.node for term in terms if type(term) is Made]


def _unmoved(terms: Terms) -> tuple[list[Term], list[ast.arg]]:
    """The terms that no move gave, and the parameters among them."""
    found: list[Term] = [term for term in terms if not isinstance(term, Moved) and term is not Fixed.CPU]
    return found, [term.parameter for term in found if isinstance(term, Given)]


@memo
def _untraced(held: Value) -> Origins:
    origins = (unknown.origin for unknown in held.each(Unknown))
    return frozenset(origin for origin in origins if origin is Fixed.UNKNOWN or isinstance(origin, Given))


@memo
def _is_moved_later(program: Program, name: ast.Name) -> bool:
    """What its owner has yet to move to the GPU is on the CPU, wherever it came from."""
    scope = program.scope(name)
    later = (program.parent(read) for read in scope.reads[name.id] if start(read) > start(name))
    calls = (program.parent(method) for method in later if isinstance(method, ast.Attribute))
    return any(isinstance(call, ast.Call) and Moved(call) in program.value(call).origins for call in calls)


class Placement:
    """Placement in the program as it is written, or as it will be with the fixes that `assume` was given."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._evidence = evidence = program.evidence
        self._settled: Mapping[ast.expr, Origins] = {}
        self._moved: Mapping[ast.expr, Origins] = {}
        self._table: dict[Origin, Terms] = dict.fromkeys([*evidence.combinations, *evidence.results], _EMPTY)
        self._readers: defaultdict[Origin, dict[Origin, None]] = defaultdict(dict)
        self._solve(list(self._table))

    def assume(self, settled: Mapping[ast.expr, Origins], moved: Mapping[ast.expr, Origins]) -> None:
        """Takes these sites and operands to have their fixes, and works out again what follows from them."""
        self._settled, self._moved = settled, moved
        self._table |= dict.fromkeys(map(Made, settled), _EMPTY)
        changed: list[Origin] = [*map(Made, settled)]
        for origin in self._table if moved else ():
            if not moved.keys().isdisjoint(self._operands(origin)):
                changed.append(origin)
        affected = set(reached_from(changed, lambda origin: self._readers.get(origin, ())))
        self._solve([origin for origin in self._table if origin in affected])

    def _forget_answers(self) -> None:
        evidence = self._evidence
        self._sources: dict[Moved, Terms] = {}
        self._unmoved = Reachable(self._unmoved_in_calls)
        self._argument = Reachable(self._from_callers)
        self._passed: dict[ast.arg, list[Terms]] = {}
        self._terms: dict[tuple[Origins, Scope], Terms] = {}
        self._grounds: dict[Terms, Terms] = {}
        # A module that a helper takes back to the CPU is no longer where its caller put it.
        self._moved_to_cpu: Terms = _EMPTY
        modules = _EMPTY.union(*map(self._resolve, evidence.moved_to_cpu.values()))
        given = self.ground(term for term in modules if isinstance(term, Given))
        self._moved_to_cpu = frozenset(term for term in given if isinstance(term, Moved))
        self._argument = Reachable(self._from_callers)
        self._passed.clear()
        self._grounds.clear()

    def terms(self, origins: Origins, scope: Scope) -> Terms:
        """Where a value in this scope may be, in terms of the scope's own parameters where possible."""
        if (known := self._terms.get((origins, scope))) is None:
            known = self._terms[origins, scope] = self._find_terms(origins, scope)
        return known

    def _find_terms(self, origins: Origins, scope: Scope) -> Terms:
        found = self._after_moves(self._resolve(origins))
        given = (term for term in found if isinstance(term, Given))
        foreign = [term for term in given if self._program.scope(term.parameter) is not scope]
        if not foreign:
            return found
        passed = self._after_moves(self.ground(foreign))
        # What other callers passed there need not be what reaches this scope on any one run.
        if any(isinstance(term, Made) for term in passed) and is_on_gpu(passed):
            passed |= {Fixed.UNKNOWN}
        return self._after_moves(found.difference(foreign) | passed)

    def of(self, operand: Operand, scope: Scope) -> Terms:
        origins = self._moved.get(operand.node, operand.origins) if operand.node else operand.origins
        found = self.terms(origins, scope)
        if operand.node and (ahead := self._moves_ahead(operand.node, origins, found)):
            found = self.terms(self._resolve(origins) - ahead, scope)
        return frozenset(filter(self._is_tensor, found)) if operand.kind == "maybe" else found

    def _moves_ahead(self, node: ast.expr, origins: Origins, found: Terms) -> Terms:
        """Those further down a loop's body. The first round comes here before them, with the CPU tensor."""
        if not (sites := sites_in(self._resolve(origins))):
            return _EMPTY
        scope = self._program.scope(node)
        return frozenset(
            move
            for move in found
            if isinstance(move, Moved)
            and start(move.node) > end(node)
            and self._program.scope(move.node) is scope
            and not self._moved_from(move).isdisjoint(map(Made, sites))
        )

    def ground(self, terms: Iterable[Term]) -> Terms:
        """The same places, with every parameter replaced by what its callers pass."""
        if (known := self._grounds.get(terms := frozenset(terms))) is None:
            parts = (self._argument(term.parameter) if isinstance(term, Given) else {term} for term in terms)
            known = self._grounds[terms] = _EMPTY.union(*parts)
        return known

    def sources(self, terms: Iterable[Term]) -> Terms:
        """The ground terms, leaving out that a module's input is wherever the module is run."""
        return self.ground(terms) - {Fixed.FOLLOWS}

    def only_moves(self, terms: Iterable[Term]) -> list[ast.expr]:
        """The moves that put a value there, in the order of the source; none if anything else may have."""
        sources = self.sources(terms)
        moves = [term.node for term in sources if isinstance(term, Moved)]
        return sorted(moves, key=start) if len(moves) == len(sources) else []

    def is_always_moved(self, terms: Iterable[Term]) -> bool:
        """Whether a value there is on the chosen device in every call that the program makes."""
        moves = self.only_moves(terms)
        return bool(moves) and not any(depends_on_caller(self._program, move) for move in moves)

    def is_surely_on_gpu(self, terms: Terms, user: ast.AST) -> bool:
        """Whether a value there is on the GPU whenever `user` gets it, if the program runs on one."""
        sources = self.sources(terms)
        return self.may_be_on_gpu(terms) and all(
            isinstance(term, Moved) and not may_be_skipped(self._program, term.node, user) for term in sources
        )

    def is_surely_on_cpu(self, terms: Terms) -> bool:
        return bool(ground := self.ground(terms)) and all(map(is_cpu, ground))

    def may_be_on_gpu(self, terms: Terms) -> bool:
        return is_on_gpu(self.ground(terms))

    def passed(self, parameter: ast.arg) -> list[Terms]:
        """Where the argument is in each call."""
        if parameter not in self._passed:
            calls = self._program.calls_of(self._program.scope(parameter))
            self._passed[parameter] = [
                self._after_moves(self._resolve(self._given(call, parameter))) for call in calls
            ]
        return self._passed[parameter]

    def _given(self, invocation: Invocation, parameter: ast.arg) -> Origins:
        node, argument = invocation.arguments[parameter]
        origins = argument.origins
        if (
            isinstance(node, ast.Name)
            and (untraced := _untraced(argument))
            and _is_moved_later(self._program, node)
        ):
            origins = origins - untraced | {Fixed.BUILT}
        return self._moved.get(node, origins) if node else origins

    def _from_callers(self, parameter: ast.arg) -> tuple[list[Term], list[ast.arg]]:
        """Where an argument is, as far as the callers say, and their own parameters that they pass on."""
        function, passed = self._program.scope(parameter), _EMPTY.union(*self.passed(parameter))
        found: list[Term] = [term for term in passed if not isinstance(term, Given)]
        if function.name == "forward" and function.cls and self._program.classes.layer(function.cls):
            found.append(Fixed.FOLLOWS)
        elif function in self._evidence.open_functions:
            # A new module is on the CPU, and so is what a loader hands to a transform.
            on_cpu = function.name == "__init__" and parameter in function.positional[:1]
            on_cpu |= function.name == "__call__" and not (
                function.cls and self._program.classes.layer(function.cls)
            )
            found.append(Fixed.BUILT if on_cpu else Fixed.UNKNOWN)
        return found, [term.parameter for term in passed if isinstance(term, Given)]

    def _after_moves(self, terms: Terms) -> Terms:
        """`if cuda: x = x.cuda()` leaves `x` on the chosen device, not on either of two."""
        moves = [term for term in terms if isinstance(term, Moved)]
        skipped = {move for move in moves if is_always_skipped(self._program, move.node)}
        if skipped and len(skipped) < len(terms):
            return self._after_moves(terms - skipped)
        if not moves:
            return terms
        left = (
            terms.difference({Fixed.BUILT}, *map(self._moved_from, moves))
            if len(terms) > len(moves)
            else terms
        )
        return left if self._moved_to_cpu.isdisjoint(moves) else left | {Fixed.CPU}

    def _moved_from(self, move: Moved) -> Terms:
        """Where its value was before any move, in this function and in all that lead to it."""
        if move not in self._sources:
            own, parameters = _unmoved(self._resolve(self._evidence.move_sources.get(move.node, NOWHERE)))
            self._sources[move] = _EMPTY.union(own, *map(self._unmoved, parameters))
        return self._sources[move]

    def _unmoved_in_calls(self, parameter: ast.arg) -> tuple[list[Term], list[ast.arg]]:
        calls = self._program.calls_of(self._program.scope(parameter))
        return _unmoved(_EMPTY.union(*(self._resolve(self._given(call, parameter)) for call in calls)))

    def _is_tensor(self, term: Term) -> bool:
        """Whether an unknown value from there is a tensor rather than, say, a number."""
        if isinstance(term, Given):
            return term.parameter in self._evidence.tensor_parameters
        return isinstance(term, Moved) or is_cpu(term)

    def _resolve(self, origins: Origins) -> Terms:
        parts: list[Terms] = []
        for origin in origins:
            if (terms := self._table.get(origin)) is not None:
                parts.append(terms)
            elif not isinstance(origin, Combined | Returned):
                parts.append(frozenset({origin}))
        return parts[0] if len(parts) == 1 else _EMPTY.union(*parts)

    def _solve(self, origins: list[Origin]) -> None:
        for origin in origins:
            self._table[origin] = _EMPTY
            for source in self._inputs(origin):
                self._readers[source][origin] = None
        pending = dict.fromkeys(origins)
        while pending:
            batch, pending = pending, {}
            for origin in batch:
                if not (found := self._compute(origin)) <= (known := self._table[origin]):
                    self._table[origin] = known | found if known else found
                    pending |= self._readers.get(origin, {})
        self._forget_answers()

    def _operands(self, origin: Origin) -> list[ast.expr | None]:
        if isinstance(origin, Combined):
            return [operand.node for operand in self._evidence.combinations[origin].operands]
        if isinstance(origin, Returned):
            return [
                node
                for node, _ in self._evidence.invocations[origin.call, origin.function].arguments.values()
            ]
        return []

    def _inputs(self, origin: Origin) -> Origins:
        parts: list[Origins] = []
        if isinstance(origin, Combined):
            parts = [operand.origins for operand in self._evidence.combinations[origin].operands]
        elif isinstance(origin, Returned):
            invocation = self._evidence.invocations[origin.call, origin.function]
            parts = [
                self._evidence.results[origin],
                *(self._given(invocation, parameter) for parameter in invocation.arguments),
            ]
        elif isinstance(origin, Made):
            parts = [self._settled[origin.node]]
        return frozenset().union(*parts)

    def _compute(self, origin: Origin) -> Terms:
        if isinstance(origin, Combined):
            return self._outcome(self._evidence.combinations[origin])
        if not isinstance(origin, Returned):
            return self._resolve(self._inputs(origin))
        invocation = self._evidence.invocations[origin.call, origin.function]
        found: set[Term] = set()
        for term in self._resolve(self._evidence.results[origin]):
            if isinstance(term, Given) and term.parameter in invocation.arguments:
                found |= self._resolve(self._given(invocation, term.parameter))
            elif not (isinstance(term, Moved) and is_skipped(self._program, term.node, invocation)):
                found.add(term)
        return frozenset(found)

    def _outcome(self, combination: Combination) -> Terms:
        """Where the result of an operation is, once its operands have been brought together.

        If one operand is surely at least as strong as `Moved`, then a `Made` of another is left out, as that
        tensor will be moved. An index has no say beside a tensor, nor has a value that may be a number.
        """
        operands = [operand for operand in combination.operands if operand.origins]
        has_tensor = any(not operand.lenient and operand.kind != "maybe" for operand in operands)
        least_strength, found = 0, []
        for operand in operands:
            is_brought_back = operand.node and self._moved.get(operand.node) == ON_CPU
            counted = terms = self._resolve(ON_CPU if is_brought_back else operand.origins)
            if not terms:
                return _EMPTY
            if not (operand.lenient and has_tensor):
                if operand.kind == "maybe":
                    counted = frozenset(filter(self._is_tensor, terms))
                found.append(counted)
                if len(counted) == len(terms):
                    least_strength = max(least_strength, _weakest(terms))
        return _EMPTY.union(*[_at_least(terms, least_strength) for terms in found])
