import itertools
import math

import networkx as nx
import numpy as np
import pytest
from vertexflow.programs.distance_oracle import LocalBetweenness, distance_oracle

import vertexflow as vf
from tests.graphs import column, load, messy, text_name


@pytest.mark.parametrize("directed", [True, False])
def test_the_bounds_hold_and_the_estimate_is_the_best_way_through_a_landmark(here_and_on_actors, directed):
    twin = messy(edges=70, directed=directed, name=text_name)
    oracle = distance_oracle(load(twin, **here_and_on_actors), landmarks=3)
    pairs, lengths = list(itertools.product(twin, twin)), dict(nx.shortest_path_length(twin))

    def distance(a, b):
        return lengths[a].get(b, math.inf)

    lower, upper = oracle.bounds(*map(list, zip(*pairs, strict=True)))
    assert (lower <= [distance(*pair) for pair in pairs]).all()
    through = [min(distance(a, m) + distance(m, b) for m in oracle.landmarks) if a != b else 0 for a, b in pairs]
    assert upper.tolist() == through
    assert oracle.landmarks[0] == max(twin, key=twin.degree)
    assert oracle.estimate(*pairs[5]) == upper[5]


def test_with_every_vertex_a_landmark_the_bounds_meet():
    twin = messy(vertices=70, name=text_name)
    oracle, (source, *others) = distance_oracle(load(twin, workers=0), list(twin)), twin
    lengths = nx.shortest_path_length(twin, source)
    for bound in oracle.bounds([source] * len(others), others):
        assert bound.tolist() == [lengths.get(other, math.inf) for other in others]


def test_betweenness_finds_the_bridge():
    graph = vf.from_networkx(nx.barbell_graph(5, 1), workers=0)
    chosen = [distance_oracle(graph, 1, by).landmarks for by in ("degree", "betweenness", "local_betweenness")]
    assert chosen == [[4], [5], [5]]


def test_local_betweenness_is_that_of_each_workers_share_and_sends_nothing(here_and_on_actors):
    class Owned(vf.Vertex):
        worker: int = 0

    class Owner(vf.BSP[Owned]):
        def superstep(self, peer, messages):
            peer.fields.worker = peer.index
            peer.vote_to_halt()

    twin = messy(edges=200)
    graph, expected = load(twin, **here_and_on_actors), {}
    for _, share in graph.run(Owner()).to_pandas().groupby("worker"):
        expected |= nx.betweenness_centrality(nx.DiGraph(twin).subgraph(share.index), normalized=False)
    result = graph.run(LocalBetweenness(samples=1000))
    assert column(result) == pytest.approx(expected)
    assert result.stats["bytes_sent"].sum() == 0


def test_bad_arguments():
    graph = vf.from_edges([("a", "b")], workers=0)
    for arguments in [{"landmarks": 0}, {"landmarks": []}, {"landmarks": ["z"]}, {"by": "luck"}, {"samples": 0.5}]:
        with pytest.raises(vf.InputError):
            distance_oracle(graph, **arguments)
    with pytest.raises(vf.InputError, match="same length"):
        distance_oracle(graph).bounds(np.array(["a", "b"]), "b")
