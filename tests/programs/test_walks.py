import math
from collections import Counter, defaultdict

import pytest

from tests.graphs import column, load, messy, text_name
from vertexflow import programs


def paths_of(result):
    return result.tables["walks"].groupby(["start", "walk"])["vertex"].agg(list)


def test_walks_follow_edges_until_there_are_none(here_and_on_actors):
    twin = messy(name=text_name)
    result = programs.random_walks(load(twin, **here_and_on_actors), length=6, walks=3, compile=True)
    paths = paths_of(result)
    assert set(paths.index) == {(vertex, walk) for vertex in twin for walk in range(3)}
    for (start, _), path in paths.items():
        assert path[0] == start and all(map(twin.has_edge, path, path[1:]))
        assert len(path) == 7 or not twin[path[-1]]
    assert column(result) == Counter(result.tables["walks"]["vertex"])


@pytest.mark.parametrize(("p", "q", "weight"), [(1, 1, None), (1, 1, "weight"), (0.5, 3, "weight"), (3, 0.5, None)])
def test_steps_are_as_likely_as_the_definition_says(here_and_slowly_on_two, p, q, weight):
    twin = messy(1, vertices=9, edges=14, name=text_name)
    graph = load(twin, **here_and_slowly_on_two)
    taken = defaultdict(Counter)
    for path in paths_of(programs.node2vec_walks(graph, 5, 1500, p, q, weight, compile=True)):
        for before, last, vertex in zip(path, path[1:], path[2:], strict=False):
            taken[before, last][vertex] += 1
    assert len(taken) > 5
    for (before, last), counts in taken.items():
        odds = Counter()
        for _, vertex, size in twin.out_edges(last, data=weight or "none", default=1):
            odds[vertex] += size / (p if vertex == before else 1 if twin.has_edge(before, vertex) else q)
        for vertex in twin:
            expected = counts.total() * odds[vertex] / odds.total()
            assert abs(counts[vertex] - expected) <= 4 * math.sqrt(expected)
