import random

from torchmod.analysis.graphs.reachability import Reachable


def test_it_gathers_what_a_plain_search_does_and_expands_each_node_once():
    chance = random.Random(0)
    for _ in range(300):
        nodes = range(chance.randint(1, 9))
        edges = {node: chance.choices(nodes, k=chance.randint(0, 3)) for node in nodes}
        expanded = []
        closure = Reachable(lambda node, e=edges, x=expanded: (x.append(node) or [node], e[node]))
        for start in chance.sample(nodes, len(nodes)):
            reached = [start]
            for node in reached:
                reached += set(edges[node]) - set(reached)
            assert closure(start) == set(reached)
        assert sorted(expanded) == list(nodes)


def test_a_chain_may_be_longer_than_the_stack():
    assert Reachable(lambda node: ([], [node - 1]) if node else (["end"], []))(50_000) == {"end"}
