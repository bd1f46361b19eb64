"""What has run before what, as far as the calls between functions tell."""

import ast
from functools import cache

from .flow.world import World
from .scopes import Scope, dotted, end, start


class Order:
    def __init__(self, world: World) -> None:
        self._world = world
        self._entries = cache(self._find_entries)

    def precedes(self, statement: ast.stmt, node: ast.AST) -> bool:
        """Whether the statement has run whenever the node runs."""
        owner = self._world.scope_of(statement)
        file = owner.file
        block = file.parents[statement]
        entries, is_open = self._entries(node, owner)
        if is_open and block is not owner.node:
            return False
        return all(
            start(entry) >= end(statement)
            and (
                block is owner.node
                or not set(file.block(statement)).isdisjoint([entry, *file.ancestors(entry)])
            )
            for entry in entries
        )

    def entries(self, node: ast.AST, scope: Scope) -> list[ast.AST]:
        """The node itself if it is in this scope, and otherwise the calls there that lead to it."""
        return self._entries(node, scope)[0]

    def is_within(self, maker: Scope, user: Scope) -> bool:
        """Whether what `maker` makes is the user's own: its, its class's, its file's or a callee's."""
        if maker in user.outward() or (
            maker.cls
            and user.cls
            and (maker.cls in self._world.order(user.cls) or user.cls in self._world.order(maker.cls))
        ):
            return True
        return any(self.entries(call, user) for call in self._calls(maker))

    def _calls(self, function: Scope) -> list[ast.AST]:
        return [each.node for each in self._world.calls_of(function)]

    def _find_entries(self, node: ast.AST, owner: Scope) -> tuple[list[ast.AST], bool]:
        """The nodes in `owner` that lead to this one, and whether it can also be reached otherwise."""
        entries: list[ast.AST] = []
        pending, seen, is_open = [node], set(), False
        while pending:
            scope = self._world.scope_of(each := pending.pop())
            if scope is owner:
                entries.append(each)
            elif scope not in seen:
                seen.add(scope)
                is_open |= scope in self._world.evidence.open_functions or scope.parent is None
                pending += [scope.node] if isinstance(scope.node, ast.ClassDef) else self._calls(scope)
        return entries, is_open

    def during_construction(self, method: Scope) -> bool:
        """Whether `__init__` is or calls this method, so that it may run before its module is moved."""
        pending, seen = [method], {method}
        while pending:
            if (scope := pending.pop()).name == "__init__":
                return True
            callers = {
                self._world.scope_of(call)
                for call in self._calls(scope)
                if _is_on_self(self._world.scope_of(call), call)
            }
            pending += callers - seen
            seen |= callers
        return False

    def only_after(self, statement: ast.stmt, node: ast.AST) -> bool:
        """Whether everything that is known to reach the node comes after the statement."""
        entries, _ = self._entries(node, self._world.scope_of(statement))
        return all(start(entry) >= end(statement) for entry in entries)


def _is_on_self(scope: Scope, call: ast.AST) -> bool:
    receiver = (
        call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None
    )
    is_super = isinstance(receiver, ast.Call) and dotted(receiver.func) == "super"
    return bool(scope.cls and scope.positional) and (
        is_super or (receiver is not None and dotted(receiver) == scope.positional[0].arg)
    )
