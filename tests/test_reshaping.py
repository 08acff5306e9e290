from collections import Counter

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import load, messy, text_name
from vertexflow import programs
from vertexflow.engine.tables import triplets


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
        (lambda: graph.subgraph(lambda v: v.age.reset_index(drop=True) > 5), "labels that are not"),
        (lambda: graph.subgraph([1, 9]), "9, but the graph has no such vertex"),
        (lambda: graph.subgraph(edges=5), "function"),
        (lambda: graph.contract("aeg"), "it has: age"),
        (lambda: graph.contract("age"), "vertex 3 has no age"),
        (lambda: graph.simple("mean"), '"sum"'),
    ]:
        with pytest.raises(vf.InputError, match=message):
            mistake()
    assert graph.subgraph("age > 5").vertices().index.tolist() == [2]


def test_triplets_and_degrees(graph, twin):
    expected = graph.edges()
    for end in ("source", "target"):
        expected = expected.join(graph.vertices().add_prefix(f"{end}_"), on=end)
    pd.testing.assert_frame_equal(graph.triplets(), expected)
    degrees = graph.degrees()
    if twin.is_directed():
        assert degrees.to_dict() == {name: dict(getattr(twin, name)) for name in ("degree", "in_degree", "out_degree")}
    else:
        assert degrees.in_degree.to_dict() == {vertex: len(twin.edges(vertex)) for vertex in twin}


@pytest.mark.parametrize("combine", ["sum", "min", "max", "mean"])
def test_aggregate_messages(graph, combine, monkeypatch):
    monkeypatch.setattr(triplets, "BATCH_EDGES", 25)
    rows = graph.triplets()
    heavy = rows[rows.weight > 4]
    sent = [(rows.target_age * rows.weight).set_axis(rows.source), heavy.source_age.set_axis(heavy.target)]
    expected = pd.concat(sent).groupby(level=0).agg(combine)
    found = graph.aggregate_messages("target_age * weight", lambda t: t.source_age[t.weight > 4], combine)
    assert found.vertices().message.dropna().to_dict() == pytest.approx(expected.to_dict())
    assert found.vertices().message.isna().sum() == graph.num_vertices - len(expected) > 0


def test_messages_keep_their_values(here_and_on_actors):
    graph = vf.from_edges([(2**62 + 1, 1), (2**62 + 3, 1), (1, 2)], **here_and_on_actors)

    def received(*arguments):
        return graph.aggregate_messages(None, *arguments).vertices().message.dropna().to_dict()

    assert received(lambda t: t.source[t.source > 1], "min") == {1: 2**62 + 1}
    assert received(lambda t: "v" + t.source.astype(str).str[-1], "max") == {1: "v7", 2: "v1"}
    assert received("source > 1") == {1: 2, 2: 0}
    assert received(lambda t: 1) == {1: 2, 2: 1}
    assert received(lambda t: t.source[:0]) == {}
    for message in ("source", lambda t: t.source.astype(str)):
        with pytest.raises(vf.InputError, match="cannot take the sum"):
            received(message)


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: vf.from_networkx(nx.grid_2d_graph(3, 3), **options),
        lambda **options: vf.from_networkx(nx.path_graph([1, "1", (2, "b"), 2.5]), **options),
        lambda **options: vf.from_edges([(1, 1), (1, 2), (3, 2)], bipartite=True, **options),
        lambda **options: vf.from_hyperedges({1: ["1", "b"], 2: ["b"]}, **options),
    ],
    ids=["tuples", "mixed", "bipartite", "bipartite-mixed"],
)
def test_with_vertices_takes_any_ids(make, here_and_on_actors):
    graph = make(**here_and_on_actors)
    table = graph.degrees().assign(number=range(graph.num_vertices))
    for given in (table[::-1], table.reset_index(), table.number, table.reset_index().to_dict("list")):
        assert graph.with_vertices(given).vertices().number.tolist() == table.number.tolist()
    part = graph.subgraph(table.index[1:])
    assert part.with_vertices(table, unknown="ignore").vertices().equals(table[1:])
    with pytest.raises(vf.InputError, match="no such vertex"):
        part.with_vertices(table)
    with pytest.raises(vf.InputError, match="more than once"):
        graph.with_vertices(pd.concat([table, table[:1]]))


def test_with_vertices_finds_each_side_in_a_file(here_and_on_actors, tmp_path):
    graph = vf.from_hyperedges({1: ["1", "b"], 2: ["b"]}, **here_and_on_actors)
    (tmp_path / "n.csv").write_text("side,id,n\n1,b,4\n0,1,1\n1,1,3\n0,2,2\n")
    assert graph.with_vertices(tmp_path / "n.csv").vertices().n.tolist() == [1, 2, 3, 4]
    assert graph.with_vertices({"id": ["b"], "n": [7]}).vertices().n.dropna().to_dict() == {(1, "b"): 7}


def test_an_empty_graph_takes_every_shape(here_and_on_actors):
    graph = vf.from_edges([(1, 2)], vertices={"id": [1, 2], "n": [1, 1]}, **here_and_on_actors).subgraph("n > 1")
    for derived in (graph.simple(), graph.reverse(), graph.contract("n"), graph.aggregate_messages("source_n")):
        assert derived.triplets().empty and derived.to_scipy().shape == (0, 0)
        assert [len(batch) for batch in derived.edge_rows.iter_batches()] == [0]


def test_closing_a_loaded_graph_ends_what_came_of_it():
    graph = vf.from_edges([(1, 2)], workers=0)
    turned = graph.reverse()
    back = turned.reverse()
    turned.close()
    assert back.edges().equals(graph.edges())
    graph.close()
    with pytest.raises(vf.InputError, match="closed"):
        back.edges()
