import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from vertexflow import programs
from vertexflow.api import query
from vertexflow.engine.queries import pattern_matches

NAMES = ["David", "Ada", None, "Kim"]
SHAPES = pytest.mark.parametrize(
    "shape", [{"directed": True, "name": text_name}, {"directed": False}], ids=["directed-text", "undirected"]
)


def named(twin, **options):
    for number, (_, data) in enumerate(twin.nodes(data=True)):
        data.update(name=NAMES[number % 4], age=number % 3)
    rows = pd.DataFrame([{"id": id, **data} for id, data in twin.nodes(data=True)])
    return load(twin, **options).with_vertices(rows)


def seen_along(twin, along):
    if along == "out" or not twin.is_directed():
        return twin
    return twin.reverse() if along == "in" else twin.to_undirected()


def depths(twin, source, hops):
    found = nx.single_source_shortest_path_length(twin, source, hops)
    return sorted(found.items(), key=lambda pair: pair[::-1])


@SHAPES
def test_vertices_and_neighbors(here_and_on_actors, shape):
    twin = messy(**shape)
    graph, ids = named(twin, **here_and_on_actors), list(twin)
    assert [graph.vertex(id) for id in ids[:5]] == [twin.nodes[id] for id in ids[:5]]
    for batch in (ids[::-1] + ids[:2], np.array(ids[3:6]), pd.Series(ids), []):
        pd.testing.assert_frame_equal(graph.vertex(batch), graph.vertices().loc[list(batch)])
    for along in ("out", "in", "all"):
        expected = {id: sorted(neighbors) for id, neighbors in seen_along(twin, along).adjacency()}
        assert graph.neighbors(ids, along) == expected
        assert graph.neighbors(ids[0], along) == expected[ids[0]]


@SHAPES
def test_neighborhoods(here_and_on_actors, shape):
    twin = messy(edges=60, **shape)
    graph, ids = named(twin, **here_and_on_actors), list(twin)
    for source, hops, along in [(0, 0, "out"), (0, 2, "out"), (3, None, "in"), (5, 3, "all"), (39, 3, "out")]:
        source = ids[source]
        expected = depths(seen_along(twin, along), source, hops)
        frame = graph.neighborhood(source, hops, along=along)
        assert list(frame["depth"].items()) == expected
        pd.testing.assert_frame_equal(frame.drop(columns="depth"), graph.vertices().loc[frame.index])
        kept = [pair for pair in expected if twin.nodes[pair[0]]["name"] in ("David", None)]
        found = graph.neighborhood(source, hops, {"name": ["David", None]}, along, limit=4)
        assert list(found["depth"].items()) == kept[:4]
    from_two = nx.multi_source_dijkstra_path_length(twin, ids[1:3], 2, weight=lambda *edge: 1)
    assert graph.neighborhood(ids[1:3], 2)["depth"].to_dict() == from_two


def test_searches_that_reach_much_of_the_graph(here_and_on_actors):
    twin = nx.gnm_random_graph(3000, 40_000, seed=1, directed=True)
    nx.set_edge_attributes(twin, 1, "weight")
    graph = named(twin, **here_and_on_actors)
    expected = depths(twin, 7, 4)
    for where in ({}, {"name": ["David"]}, {"name": ["Ada", None], "age": [1.0]}, {"name": ["Nobody"]}):
        kept = [pair for pair in expected if all(twin.nodes[pair[0]][name] in where[name] for name in where)]
        assert list(graph.neighborhood(7, 4, where)["depth"].items()) == kept
    assert list(graph.neighborhood(7, None, along="all")["depth"].items()) == depths(twin.to_undirected(), 7, None)
    renamed = graph.with_vertices(pd.DataFrame({"id": [expected[-1][0]], "name": ["David"]}))
    assert list(renamed.neighborhood(7, 4, {"name": "David"})["depth"].items()) == expected[-1:]
    cycles = graph.match("(a)->(b)->(c)->(a)")
    assert len(cycles) == sum(len(twin.succ[b].keys() & twin.pred[a].keys()) for a, b in twin.edges)


@SHAPES
def test_paths(here_and_on_actors, shape):
    twin = messy(edges=55, **shape)
    graph, alone, ids = load(twin, **here_and_on_actors), load(twin, workers=0), list(twin)
    for number, target in enumerate(ids[::2]):
        source, along = ids[number % 7], ("out", "in", "all")[number % 3]
        view, path = seen_along(twin, along), graph.path(source, target, along)
        assert path == alone.path(source, target, along)
        if nx.has_path(view, source, target):
            assert (path[0], path[-1], len(path) - 1) == (source, target, nx.shortest_path_length(view, source, target))
            assert nx.is_path(view, path)
        else:
            assert path is None


@SHAPES
def test_ego(here_and_on_actors, shape):
    twin = messy(**shape)
    graph, centre = named(twin, **here_and_on_actors), next(iter(twin))
    ego, expected = graph.ego(centre, 2), nx.ego_graph(twin, centre, 2)

    def edges(graph):
        return sorted((ends if graph.is_directed() else sorted(ends), w) for *ends, w in graph.edges(data="weight"))

    assert type(ego) is type(twin) and edges(ego) == edges(expected)
    assert dict(ego.nodes(data="name")) == dict(expected.nodes(data="name"))
    assert set(graph.ego(centre, 2, limit=5)) == {id for id, _ in depths(twin, centre, 2)[:5]}
    assert list(graph.ego(list(twin)[-1])) == list(twin)[-1:]
    assert len(graph.ego([])) == 0


@SHAPES
def test_patterns(here_and_on_actors, shape):
    twin = messy(**shape)
    graph, alone = named(twin, **here_and_on_actors), load(twin, workers=0)
    simple = (nx.DiGraph if twin.is_directed() else nx.Graph)(twin)

    def embeddings(edges, host=simple):
        wanted = type(host)([tuple(edge) for edge in edges.split()])
        matcher = (nx.isomorphism.DiGraphMatcher if host.is_directed() else nx.isomorphism.GraphMatcher)(host, wanted)
        return sorted(tuple(sorted(found, key=found.get)) for found in matcher.subgraph_monomorphisms_iter())

    def rows(*arguments, on=graph, **options):
        return list(on.match(*arguments, **options).itertuples(index=False, name=None))

    assert rows("(a)->(b); (b)->(c); (c)->(a)") == embeddings("ab bc ca") != []
    assert rows("(a)->(b)<-(c), (a)->(d)<-(c)") == embeddings("ab cb ad cd") != []
    assert rows("(a)-(b)-(c)-(a)") == embeddings("ab bc ca", simple.to_undirected())
    assert rows("(a)->(a)->(b)") == embeddings("aa ab") != []
    chains, hub = embeddings("ab bc"), next(iter(twin))
    where = {"c": {"id": hub}, "a": {"name": ["Ada", "Kim"]}}
    kept = [row for row in chains if row[2] == hub and twin.nodes[row[0]]["name"] in ("Ada", "Kim")]
    assert rows("(a)->(b)->(c)", where) == kept != []
    some = rows("(a)->(b)->(c)", limit=7)
    assert len(set(some) & set(chains)) == 7 and some == rows("(a)->(b)->(c)", limit=7, on=alone)


def test_a_limit_ends_a_search_that_could_never_finish(monkeypatch):
    star = vf.from_edges([(0, leaf) for leaf in range(1, 5000)], workers=0)
    pattern = "(a)->(b); (a)->(c); (a)->(d); (a)->(e)"
    assert len(star.match(pattern, limit=10)) == 10
    monkeypatch.setattr(query, "MOST_MATCHES", 100)
    with pytest.raises(vf.InputError, match="more than 100 matches"):
        star.match(pattern)


def test_ids_of_other_kinds(here_and_on_actors):
    grid = vf.from_networkx(nx.grid_2d_graph(3, 3), **here_and_on_actors)
    assert grid.neighbors((0, 0)) == [(0, 1), (1, 0)]
    assert grid.path((0, 0), (0, 2)) == [(0, 0), (0, 1), (0, 2)]
    assert nx.utils.graphs_equal(grid.ego((0, 0), 4), nx.grid_2d_graph(3, 3))
    ratings = vf.from_edges([(1, 1), (2, 1), (2, 5)], bipartite=True, **here_and_on_actors)
    assert ratings.path((0, 1), 5, "all") == [(0, 1), (1, 1), (0, 2), (1, 5)]
    assert ratings.neighborhood((0, 2))["depth"].to_dict() == {(0, 2): 0, (1, 1): 1, (1, 5): 1}
    assert list(ratings.ego(2).edges) == [((0, 2), (1, 1)), ((0, 2), (1, 5))]
    assert ratings.match("(a)->(b)", {"b": {"id": 5}}).to_numpy().tolist() == [[(0, 2), (1, 5)]]


def test_columns_of_other_kinds():
    columns = {"id": [1, 2], "depth": [7, 8], "share": np.float32([0.1, np.nan]), "kind": pd.Categorical(["x", "y"])}
    graph = vf.from_edges([(1, 2)], vertices=pd.DataFrame(columns), workers=0)
    assert graph.neighborhood(1)[["depth", "vertex_depth"]].to_numpy().tolist() == [[0, 7], [1, 8]]
    for where, ids in [({"share": 0.1}, [1]), ({"share": None}, [2]), ({"kind": "y"}, [2]), ({"depth": 7.5}, [])]:
        assert graph.neighborhood(1, where=where).index.tolist() == ids


def test_a_small_query_allocates_nothing_the_size_of_the_graph():
    graph = vf.datasets.grid(600, workers=0)

    def ask():
        graph.vertex(5), graph.neighbors(5), graph.neighborhood(5), graph.path(5, 9), graph.ego(5)
        return graph.match("(a)-(b)-(c)-(d)-(a)", {"a": {"id": 5}})

    ask()
    tracemalloc.start()
    squares, (_, peak) = ask(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(squares) == 4 and peak < graph.num_vertices / 2


def test_queries_from_several_threads_during_a_run(here_and_on_actors):
    twin = messy()
    graph, ids = load(twin, **here_and_on_actors), list(twin)
    running, asked = threading.Event(), []

    def ask(source):
        assert running.wait(60)
        return list(graph.neighborhood(source, 3, along="all")["depth"].items())

    def let_one_finish(stats):
        running.set()
        asked[stats.superstep].result(60)

    with ThreadPoolExecutor(4) as pool:
        asked += [pool.submit(ask, source) for source in ids]
        result = programs.bfs(graph, ids[0], on_superstep=let_one_finish)
    assert [answer.result() for answer in asked] == [depths(twin.to_undirected(), source, 3) for source in ids]
    assert {id: depth for id, depth in column(result).items() if pd.notna(depth)} == dict(depths(twin, ids[0], None))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda g: g.vertex("1"), "no such vertex"),
        (lambda g: g.vertex([*range(20)]), "is 0, but"),
        (lambda g: g.path(1, [2]), "no such vertex"),
        (lambda g: g.neighbors(1, "up"), "along is"),
        (lambda g: g.neighborhood(1, -1), "hops must be"),
        (lambda g: g.neighborhood(1, limit=1.5), "limit must be"),
        (lambda g: g.neighborhood(1, where="name == 'x'"), "where gives values"),
        (lambda g: g.neighborhood(1, where={"nome": "x"}), "no vertex column 'nome'; it has: name"),
        (lambda g: g.neighborhood(1, where={"name": 3}), "cannot equal 3"),
        (lambda g: g.neighborhood(1, where={"name": len}), "cannot equal"),
        (lambda g: g.match("(a)=>(b)"), "cannot read"),
        (lambda g: g.match(""), "cannot read"),
        (lambda g: g.match("(a)->(b); (c)->(d)"), "one piece"),
        (lambda g: g.match("(a)->(b)", {"name": "x"}), "by variable"),
        (lambda g: g.match("(a)->(b)", {"z": {}}), "variables are: a, b"),
    ],
)
def test_bad_questions(ask, message):
    graph = vf.from_edges([(1, 2)], vertices=pd.DataFrame({"id": [1, 2], "name": ["x", "y"]}), workers=0)
    with pytest.raises(vf.InputError, match=message):
        ask(graph)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(
    ("pattern", "where", "matches"),
    [
        ("(a)-(b)-(c)-(a)", None, 6),
        ("(a)-(b)-(c)-(d)-(a)", None, 0),
        ("(a)-(b)-(c)", {"a": {"kind": 0}, "c": {"kind": 1}}, 20_000),
    ],
)
def test_a_hubs_row_is_not_read_for_each_partial_match(simulated, monkeypatch, workers, pattern, where, matches):
    """The graph is a star of 20,000 leaves, and one edge between the last two. Only the last is of kind 1."""
    leaves, admit, tested = 20_000, pattern_matches._Explorer._admit, []
    monkeypatch.setattr(pattern_matches._Explorer, "_admit", lambda *call: tested.append(len(call[2])) or admit(*call))
    edges = [*((0, leaf) for leaf in range(1, leaves + 1)), (leaves - 1, leaves)]
    kinds = {"id": range(leaves + 1), "kind": [0] * leaves + [1]}
    graph = vf.from_edges(edges, directed=False, workers=workers).with_vertices(kinds)
    assert len(graph.match(pattern, where=where, limit=50_000)) == matches
    assert sum(tested) < 10 * leaves


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("pattern", ["(a)->(b)->(c)->(a)", "(a)-(b)<-(c)", "(a)->(b)->(a); (b)-(c)-(d)-(a)"])
def test_matches_are_the_same_where_most_vertices_count_as_hubs(simulated, monkeypatch, workers, pattern):
    network = messy(edges=200)
    graph = load(network, workers=workers).with_vertices({"id": list(network), "kind": [id % 4 for id in network]})
    expected = graph.match(pattern, where={"a": {"kind": [0, 1]}, "c": {"kind": 2}})
    monkeypatch.setattr(pattern_matches, "FIRST_BATCH", 2)
    assert len(expected) and graph.match(pattern, where={"a": {"kind": [0, 1]}, "c": {"kind": 2}}).equals(expected)
