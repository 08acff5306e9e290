from collections import Counter

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import load, messy, text_name
from vertexflow import programs


@pytest.fixture(params=[True, False], ids=["directed", "undirected"])
def twin(request):
    graph = messy(directed=request.param, name=text_name)
    for number, vertex in enumerate(graph):
        graph.nodes[vertex].update(age=number * 5 % 17, team="xyz"[number % 3])
    return graph


@pytest.fixture
def graph(twin, here_and_on_actors):
    table = pd.DataFrame.from_dict(dict(twin.nodes), orient="index").rename_axis("id")
    return load(twin, **here_and_on_actors).with_vertices(table)


def assert_same(graph, twin):
    ends = tuple if twin.is_directed() else sorted
    assert (graph.directed, graph.num_edges) == (twin.is_directed(), twin.number_of_edges())
    assert graph.vertices().to_dict("index") == dict(twin.nodes(data=True))
    expected = Counter((*ends([a, b]), *data.values()) for a, b, data in twin.edges(data=True))
    assert Counter(graph.edges().itertuples(index=False, name=None)) == expected


def test_reverse(graph, twin):
    assert_same(graph.reverse(), twin.reverse() if twin.is_directed() else twin)


@pytest.mark.parametrize("merge", [None, sum, max])
def test_simple(graph, twin, merge):
    expected, weights = nx.Graph(nx.create_empty_copy(twin)), {}
    for a, b, weight in twin.edges(data="weight"):
        weights.setdefault(frozenset([a, b]), []).append(weight)
    for pair in (pair for pair in weights if len(pair) == 2):
        expected.add_edge(*pair, **{"weight": merge(weights[pair])} if merge else {})
    assert_same(graph.simple(merge and merge.__name__), expected)


def test_subgraph_by_vertices(graph, twin):
    old = [vertex for vertex, age in twin.nodes(data="age") if age > 4]
    frame = graph.vertices()
    for choice in ("age > 4", lambda v: v.age.sort_values() > 4, old, frame.age > 4, frame[frame.age > 4]):
        assert_same(graph.subgraph(choice), twin.subgraph(old))
    assert_same(graph.subgraph([]), twin.subgraph([]))


def test_subgraph_by_triplets(graph, twin):
    def wanted(a, b, key):
        return twin[a][b][key]["weight"] > 2 and twin.nodes[a]["team"] != twin.nodes[b]["team"]

    chosen = graph.subgraph("id != 'v7'", edges=lambda t: (t.weight > 2) & (t.source_team != t.target_team))
    assert_same(chosen, nx.subgraph_view(twin, filter_node=lambda vertex: vertex != "v7", filter_edge=wanted))


@pytest.mark.parametrize("by", ["age", "team"])
def test_contract(graph, twin, by):
    group, expected = dict(twin.nodes(data=by)), nx.DiGraph() if twin.is_directed() else nx.Graph()
    expected.add_nodes_from((value, {"size": size}) for value, size in Counter(group.values()).items())
    for a, b, weight in twin.edges(data="weight"):
        before = expected.get_edge_data(group[a], group[b], {"weight": 0})["weight"]
        expected.add_edge(group[a], group[b], weight=before + weight)
    assert_same(graph.contract(by), expected)


def test_contract_by_ids_that_are_objects(here_and_on_actors):
    twin = nx.disjoint_union(nx.path_graph(3), nx.path_graph(2))
    graph = vf.from_networkx(nx.relabel_nodes(twin, lambda i: (i, "a")), **here_and_on_actors)
    parts = programs.connected_components(graph).graph.contract("component")
    assert parts.vertices()["size"].to_dict() == {(0, "a"): 3, (3, "a"): 2}
    assert parts.edges().weight.tolist() == [2, 1]


def test_mistakes_are_named(here_and_on_actors):
    graph = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors).with_vertices({"id": [1, 2], "age": [5, 6]})
    for mistake, message in [
        (lambda: graph.subgraph("aeg > 1"), "aeg.*columns: age"),
        (lambda: graph.subgraph(lambda v: v.age), "true or false"),
        (lambda: graph.subgraph(edges=lambda t: [True] * 7), "7 values"),
        (lambda: graph.subgraph([1, 9]), "9, but the graph has no such vertex"),
        (lambda: graph.subgraph(edges=5), "function"),
        (lambda: graph.contract("aeg"), "it has: age"),
        (lambda: graph.contract("age"), "vertex 3 has no age"),
        (lambda: graph.simple("mean"), "'sum'"),
    ]:
        with pytest.raises(vf.InputError, match=message):
            mistake()
    assert graph.subgraph("age > 5").vertices().index.tolist() == [2]
