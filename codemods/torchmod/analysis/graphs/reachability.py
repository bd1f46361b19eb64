"""Gathers facts over everything that a node of a graph reaches, visiting each node only once."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)
T = TypeVar("T", bound=Hashable)


class Reachable(Generic[N, T]):
    def __init__(self, expand: Callable[[N], tuple[Iterable[T], Iterable[N]]]) -> None:
        """`expand` gives a node's own facts, and the nodes that it leads to."""
        self._expand = expand
        self._known: dict[N, frozenset[T]] = {}

    def __call__(self, node: N) -> frozenset[T]:
        if node not in self._known:
            self._search(node)
        return self._known[node]

    def _search(self, root: N) -> None:
        """Depth first, without recursion. The nodes of a cycle form one group, and share one result."""
        places: dict[N, int] = {}
        waiting: list[N] = []
        groups: list[tuple[int, set[T]]] = []
        path: list[tuple[N, Iterator[N]]] = []

        def enter(node: N) -> None:
            own, following = self._expand(node)
            places[node] = len(waiting)
            groups.append((len(waiting), set(own)))
            waiting.append(node)
            path.append((node, iter(following)))

        enter(root)
        while path:
            node, following = path[-1]
            for successor in following:
                if successor in self._known:
                    groups[-1][1].update(self._known[successor])
                elif successor not in places:
                    enter(successor)
                    break
                else:
                    while groups[-1][0] > places[successor]:
                        inner = groups.pop()[1]
                        groups[-1][1].update(inner)
            else:
                path.pop()
                if groups[-1][0] == places[node]:
                    first, found = groups.pop()
                    self._known.update(dict.fromkeys(waiting[first:], frozenset(found)))
                    del waiting[first:]
                    if groups:
                        groups[-1][1].update(found)
