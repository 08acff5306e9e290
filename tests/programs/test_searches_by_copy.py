"""Closeness, weighted betweenness, similar vertices and cycles agree with NetworkX."""

import networkx as nx
import pytest
from vertexflow.programs import weighted_searches

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs


@pytest.fixture(params=[True, False], ids=["directed", "undirected"])
def twin(request):
    return messy(5, directed=request.param, name=text_name)


def lightest(twin):
    simple = nx.DiGraph() if twin.is_directed() else nx.Graph()
    simple.add_nodes_from(twin)
    simple.add_weighted_edges_from(sorted(twin.edges(data="weight"), key=lambda edge: -edge[2]))
    return simple


@pytest.mark.parametrize("weight", [None, "weight"])
def test_closeness(twin, weight, here_and_on_actors):
    scores = column(programs.closeness_centrality(load(twin, **here_and_on_actors), weight=weight))
    assert scores == pytest.approx(nx.closeness_centrality(lightest(twin), distance=weight))


def test_weighted_betweenness(twin, here_and_on_actors):
    graph, sources = load(twin, **here_and_on_actors), list(twin)[:5]
    expected = nx.betweenness_centrality(lightest(twin), weight="weight")
    assert column(programs.betweenness_centrality(graph, weight="weight")) == pytest.approx(expected)
    expected = nx.betweenness_centrality_subset(lightest(twin), sources, twin, weight="weight")
    assert column(programs.betweenness_centrality(graph, sources, None, False, "weight")) == pytest.approx(expected)


def test_weighted_searches_go_on_from_a_checkpoint(twin, tmp_path, monkeypatch, simulated):
    monkeypatch.setattr(weighted_searches, "ARCS_PER_SUPERSTEP", 300)
    options = {"weight": "weight", "checkpoint": tmp_path, "checkpoint_every": 3}
    with pytest.warns(vf.ConvergenceWarning):
        programs.betweenness_centrality(load(twin, workers=2, threads=1), max_supersteps=4, **options)
    result = programs.betweenness_centrality(load(twin, workers=3, threads=1), **options)
    assert result.resumed_from == 3
    assert column(result) == pytest.approx(nx.betweenness_centrality(lightest(twin), weight="weight"))


def test_betweenness_refuses_a_weight_of_zero():
    with pytest.raises(vf.InputError, match="above 0, but the edge from 1 to 2"):
        programs.betweenness_centrality(vf.from_edges([(1, 2, 0)], workers=0), weight="weight")


@pytest.mark.parametrize(
    ("measure", "judge"), [("jaccard", nx.jaccard_coefficient), ("adamic_adar", nx.adamic_adar_index)]
)
def test_similar_vertices(twin, measure, judge, here_and_on_actors):
    simple = nx.Graph(twin)
    simple.remove_edges_from(nx.selfloop_edges(simple))
    result = programs.similar_vertices(load(twin, **here_and_on_actors), 3, measure)
    table = result.tables["similar"]
    assert table["vertex"].is_monotonic_increasing
    for vertex, best in column(result).items():
        scores = {
            other: score
            for _, other, score in judge(simple, [(vertex, other) for other in simple if other != vertex])
            if score
        }
        own = table[table["vertex"] == vertex]
        assert own["score"].tolist() == pytest.approx(sorted(scores.values(), reverse=True)[:3])
        assert own["score"].tolist() == pytest.approx([scores[other] for other in own["other"]])
        assert best == pytest.approx(max(scores.values(), default=0))
        if measure == "jaccard":
            assert own["other"].tolist() == sorted(scores, key=lambda other: (-scores[other], other))[:3]


@pytest.mark.parametrize("length", [1, 2, 3, 6])
def test_simple_cycles(twin, length, here_and_on_actors):
    def canonical(cycle):
        turned = cycle[cycle.index(min(cycle)) :] + cycle[: cycle.index(min(cycle))]
        return turned if twin.is_directed() else min(turned, [turned[0], *turned[:0:-1]])

    expected = sorted(map(canonical, nx.simple_cycles(lightest(twin), length)))
    result = programs.simple_cycles(load(twin, **here_and_on_actors), length)
    assert list(map(list, result.tables["cycles"]["vertices"])) == expected
    assert column(result) == {vertex: sum(vertex in cycle for cycle in expected) for vertex in twin}
