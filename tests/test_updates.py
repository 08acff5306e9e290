"""A graph that is updated equals one that is built from scratch, and so do the runs that start from an old result."""

import gc
import os
import random
import signal
import time
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs
from vertexflow.graph import graph_handle
from vertexflow.runtime import resident

COLUMNS = ["source", "target", "weight", "note"]


class Listing(vf.Vertex):
    seen: int = 0


class ListEdges(vf.Pregel[Listing, int]):
    """Mixes into one number what a vertex sees of its edges in both directions, in their order, and of its mail."""

    combine = vf.Sum

    def compute(self, vertex, messages):
        for edge in vertex.edges:
            vertex.seen = (31 * vertex.seen + int(4 * edge.weight)) % 1_000_003
        vertex.seen += sum(messages) + 7 * vertex.in_degree
        if self.superstep == 0:
            vertex.broadcast(vertex.seen)
        vertex.vote_to_halt()


def updates(seed, directed, name, steps=5):
    """Yields batches to add and to remove, each with the rows and the ids that are left after it."""
    rng, rows, ids = random.Random(seed), [], set()

    def pair(row):
        return row[:2] if directed else tuple(sorted(row[:2]))

    for step in range(steps):
        removed = rng.sample(rows, len(rows) // 4) if step in (2, 4) else []
        ends = [[name(rng.randrange(8 + 9 * step)) for _ in "ab"] for _ in range(25 if step < 4 else 0)]
        added = [
            (*pair(both), rng.randrange(4) if step < 3 else rng.randrange(9) / 4, rng.choice("xy"))
            for both in map(tuple, ends)
        ]
        rows = [row for row in rows if pair(row) not in set(map(pair, removed))] + added
        ids |= {end for both in ends for end in both}
        yield pd.DataFrame(added, columns=COLUMNS) if added else None, [row[:2] for row in removed] or None, rows, ids


def check_sequence(seed, directed, name, **layout):
    graph = results = None
    for add, remove, rows, ids in updates(seed, directed, name):
        graph = graph.with_edges(add, remove) if graph else vf.from_edges(add, directed=directed, **layout)
        fresh = vf.from_edges(pd.DataFrame(rows, columns=COLUMNS), vertices=list(ids), directed=directed, workers=0)
        assert (graph.num_vertices, graph.num_edges) == (len(ids), len(rows))
        pd.testing.assert_frame_equal(graph.edges(), fresh.edges(), check_dtype=False)
        pd.testing.assert_frame_equal(graph.degrees(), fresh.degrees())
        assert column(graph.run(ListEdges())) == column(fresh.run(ListEdges()))
        source = rows[0][0]
        calls = [programs.connected_components, programs.pagerank, partial(programs.shortest_paths, source=source)]
        results = [call(graph, start=old) for call, old in zip(calls, results or [None] * 3, strict=True)]
        for call, result in zip(calls, results, strict=True):
            expected = column(call(fresh))
            assert column(result) == (pytest.approx(expected, rel=1e-5) if call is programs.pagerank else expected)
    return graph


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", [lambda i: 50 - 3 * i, lambda i: f"v{i * 7 % 101}"], ids=["integers", "text"])
@pytest.mark.slow
def test_a_random_sequence_equals_the_graph_from_scratch(here_and_on_actors, directed, name):
    check_sequence(0, directed, name, **here_and_on_actors)


@pytest.mark.parametrize(
    "options", [{"workers": 7}, {"workers": 4, "partitioner": "hdrf"}, {"workers": 2, "memory": "64MB"}], ids=str
)
def test_so_it_does_on_other_layouts_and_with_no_mirror_too_many(simulated, options, tmp_path):
    for seed in (1, 2):
        graph = check_sequence(seed, seed == 1, lambda i: f"v{i * 7 % 101}", threads=1, **options)
        graph.save(tmp_path)
        opened = vf.load(tmp_path, workers=options["workers"], threads=1)
        pd.testing.assert_frame_equal(opened.edges(), graph.edges())
        if "partitioner" not in options:
            assert opened.layout["mirrors"].tolist() == graph.layout["mirrors"].tolist()


def test_the_old_graph_stays_and_a_failed_update_changes_nothing(here_and_on_actors):
    graph = vf.from_edges([(1, 2), (1, 2), (2, 3)], **here_and_on_actors)
    assert graph.with_edges(add=[(1, 2), (9, 9)], remove=[(1, 2)]).edges().values.tolist() == [[1, 2], [2, 3], [9, 9]]
    for absent in [(2, 1), (1, 7)]:
        with pytest.raises(vf.InputError, match=f"no such edge from {absent[0]} to {absent[1]}"):
            graph.with_edges(add=[(5, 6)], remove=[(2, 3), absent])
    assert graph.edges().values.tolist() == [[1, 2], [1, 2], [2, 3]]


def test_a_batch_may_be_a_file_with_other_columns_and_spellings(tmp_path):
    graph = vf.from_edges(pd.DataFrame({"a": ["x"], "b": ["7"], "amount": [2]}), weight="amount", workers=0)
    (path := tmp_path / "day.csv").write_text("a;b;amount;at\n7;8;0.5;noon\n")
    with pytest.raises(vf.InputError, match="'amount' but no weight"):
        vf.from_edges([("x", "7", 2)], workers=0).with_edges(path)
    edges = graph.with_edges(path).edges()
    assert edges.fillna("").values.tolist() == [["7", "8", 0.5, "noon"], ["x", "7", 2.0, ""]]
    with pytest.raises(vf.InputError, match="'x' cannot join the graph's ids, which are integers"):
        vf.from_edges([(1, 2)], workers=0).with_edges([("3", "4"), ("x", "1")])


def test_weights_that_are_missing_are_noticed_and_forgotten_with_their_edge():
    plain = vf.from_edges([(1, 2)], workers=0)
    weighted = plain.with_edges([(2, 3, 5)])
    assert column(programs.shortest_paths(weighted, 1)) == {1: 0, 2: 1, 3: 6}
    faulty = weighted.with_edges([(3, 4)])
    with pytest.raises(vf.InputError, match="from 3 to 4 has a missing"):
        programs.shortest_paths(faulty, 1)
    assert column(programs.shortest_paths(faulty.with_edges(remove=[(3, 4)]), 1))[3] == 6


def test_other_kinds_of_graph_take_edges():
    empty = vf.from_edges([], workers=0).with_edges([("b", "a")])
    assert empty.edges().values.tolist() == [["b", "a"]]
    both_ways = vf.from_edges([(1, 2)], directed=False, workers=0).with_edges([(2, 3), (3, 2)], remove=[(2, 1)])
    assert both_ways.edges().values.tolist() == [[2, 3]]
    ratings = vf.from_edges([(1, "tea")], bipartite=True, workers=0).with_edges([(0, "jam")])
    assert ratings.vertices().index.tolist() == [(0, 0), (0, 1), (1, "jam"), (1, "tea")]
    mixed = vf.from_networkx(nx.DiGraph([((0, 1), 5)]), workers=0).with_edges([(5, 6)])
    assert set(mixed.to_networkx().edges) == {((0, 1), 5), (5, 6)}
    levels = pd.Categorical(["low"], ["low", "high"], ordered=True)
    ordered = vf.from_edges(pd.DataFrame({"source": [1], "target": [2], "level": levels}), workers=0)
    assert ordered.with_edges({"source": [2], "target": [3], "level": ["high"]}).edges()["level"].max() == "high"
    with pytest.raises(vf.InputError, match="'top' is none of the ordered categories"):
        ordered.with_edges({"source": [2], "target": [3], "level": ["top"]})


def test_rows_without_a_vertex_become_vertices(here_and_on_actors):
    graph = vf.from_edges([("b", "d")], vertices={"id": ["b", "d"], "age": [1, 2]}, **here_and_on_actors)
    grown = graph.with_vertices({"id": ["a", "d", "c"], "age": [10, 20, 30]}, unknown="add")
    assert grown.vertices()["age"].to_dict() == {"a": 10, "b": 1, "c": 30, "d": 20}
    assert grown.with_vertices(["e"], unknown="add").neighbors(["b", "e"]) == {"b": ["d"], "e": []}
    assert grown.grew_from(graph) and not graph.grew_from(grown)
    grid = vf.from_networkx(nx.grid_2d_graph(2, 2), **here_and_on_actors)
    grown = grid.with_vertices({"id": [(0, 2)], "x": [1]}, unknown="add")
    assert grown.vertices().index.tolist() == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]


def test_a_thousand_updates_keep_nothing_but_their_batches():
    ends = np.random.default_rng(0).integers(20_000, size=(2, 50_000))
    graph = vf.from_edges(tuple(ends), workers=0)
    worker = graph_handle(graph).cluster._crew._worker
    for step in range(1000):
        graph = graph.with_edges(pa.table({"source": [step], "target": [-step]}))
    gc.collect()
    assert len(worker.held) == 1 and graph.num_edges == 51_000
    assert graph.neighbors(-999, along="in") == [999]


@pytest.mark.slow
def test_updates_survive_a_lost_worker_without_their_files(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(resident, "COPIED_BYTES", 0)  # as for a large graph
    with vf.from_edges([("a", "b")], workers=2, threads=1) as graph:
        result = programs.connected_components(graph)
        for step in range(1000):
            (path := tmp_path / "today.csv").write_text(f"source,target\nn{step},n{step // 2}\n")
            graph = graph.with_edges(path, remove=[("a", "b")] if step == 900 else None)
            result = programs.connected_components(graph, start=result) if step % 333 == 0 else result
        edges, components = graph.edges(), column(result)
        os.kill(int(graph.layout["pid"][1]), signal.SIGKILL)
        time.sleep(0.5)
        with pytest.warns(vf.RecoveryWarning):
            pd.testing.assert_frame_equal(graph.edges(), edges)
        assert column(result) == components and set(components.values()) == {"a", "b", "n0"}
        graph.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(vf.load(tmp_path / "saved", workers=0).edges(), edges)


class Visited(vf.Vertex):
    runs: int = 0
    began: int = -1
    friend: vf.Id | None = None
    names: list[vf.Id]


class Counting(vf.Pregel[Visited, bool]):
    turn: int

    def init(self, vertex):
        vertex.began = self.turn

    def compute(self, vertex, messages):
        vertex.runs += 1
        for edge in vertex.out_edges:
            vertex.friend = edge.neighbor
            vertex.names.append(edge.neighbor)
        vertex.vote_to_halt()


@pytest.mark.parametrize("way", ["updated", "reshaped", "loaded again"])
def test_a_run_starts_from_a_result_by_id(here_and_on_actors, way):
    graph = vf.from_edges([("m", "x"), ("x", "z")], **here_and_on_actors)
    first = graph.run(Counting(turn=1))
    graph = graph.with_edges([("a", "m")])
    if way != "updated":
        graph = graph.subgraph(["a", "m", "x", "z"]) if way == "reshaped" else vf.from_edges(graph.edges(), workers=0)
    second = graph.run(Counting(turn=2), start=first, active=["x"])
    assert second.to_pandas().fillna("").values.tolist() == [
        [1, 2, "m", ["m"]],
        [1, 1, "x", ["x"]],
        [2, 1, "z", ["z", "z"]],
        [1, 1, "", []],
    ]
    assert list(second.graph.vertices().columns) == second.columns
    assert column(graph.run(Counting(turn=2), start=first)) == {"a": 1, "m": 2, "x": 2, "z": 2}


@pytest.mark.parametrize("id", [frozenset({1, 2}), (1, 2)])
def test_an_active_id_that_is_a_container_is_one_id(id):
    graph = vf.from_networkx(nx.DiGraph([(id, 3), (1, 3), (2, 3)]), workers=0)
    assert graph.run(Counting(turn=1), active=id).stats.active.iloc[0] == 1


def test_a_start_that_does_not_fit_is_refused(tmp_path):
    graph = vf.from_edges([(1, 2), (2, 3)], workers=0)
    ranks, depths = programs.pagerank(graph), programs.bfs(graph, 1)
    for call, message in [
        (lambda: programs.bfs(graph, 1, start=depths), "bfs takes no start="),
        (lambda: programs.connected_components(graph, start=ranks), "not of pagerank"),
        (lambda: programs.shortest_paths(graph, 1, start=depths), "not of bfs"),
        (lambda: graph.run(ListEdges(), start=depths), "none of the fields"),
        (lambda: programs.pagerank(vf.from_edges([("a", "b")], workers=0), start=ranks), "none of this graph's ids"),
        (lambda: graph.run(ListEdges(), active=[4]), "an active id is 4"),
    ]:
        with pytest.raises(vf.InputError, match=message):
            call()
    programs.pagerank(graph, start=ranks, checkpoint=tmp_path, checkpoint_every=1)
    with pytest.raises(vf.StorageError, match="another graph"):
        programs.pagerank(graph, start=programs.pagerank(graph, 0.5), checkpoint=tmp_path)


def test_a_warm_start_saves_work():
    ends = np.random.default_rng(0).integers(3000, size=(2, 9000))
    old = vf.from_edges(tuple(ends), workers=0)
    new = old.with_edges([(int(ends[0, 0]), 5000)])
    warm, cold = programs.pagerank(new, start=programs.pagerank(old)), programs.pagerank(new)
    assert warm.supersteps < cold.supersteps
    merged = programs.connected_components(new, start=programs.connected_components(old))
    assert merged.program.__name__ == "Merging"


def ends_of(graph):
    return graph.edges().values.tolist()


def test_a_batch_with_the_columns_of_the_load_is_read_as_that_was(tmp_path):
    old, new = pd.DataFrame({"a": [1], "b": [2], "km": [5]}), pd.DataFrame({"km": [6], "a": [3], "b": [4]})
    old.to_csv(tmp_path / "old.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    options = {"source": "b", "target": "a", "weight": "km", "workers": 0}
    for graph in (vf.from_edges(old, **options), vf.read(tmp_path / "old.csv", **options).subgraph([1, 2])):
        for batch in (new, iter([new]), tmp_path / "new.csv", [(4, 3, 6)], iter([(4, 3, 6)])):
            assert ends_of(graph.with_edges(batch)) == [[2, 1, 5], [4, 3, 6]]
        assert ends_of(graph.with_edges(new, remove=old[["a", "b"]])) == [[4, 3, 6]]
        assert ends_of(graph.with_edges(new, remove=[(2, 1)], source="a", target="b", weight="km")) == [[3, 4, 6]]
    (path := tmp_path / "bare.txt").write_text("1 2\n")
    with pytest.raises(vf.InputError, match="give source= and target="):
        vf.read(path, source=1, target=0, workers=0).with_edges(path)


def test_edges_between_tuples_come_and_go(here_and_on_actors):
    graph = vf.from_networkx(nx.DiGraph([((0, 0), (0, 1)), ((0, 1), (1, 1))]), **here_and_on_actors)
    graph = graph.with_edges([((1, 1), (0, 2))], remove=graph.edges().head(1))
    assert ends_of(graph) == [[(0, 1), (1, 1)], [(1, 1), (0, 2)]]
    assert graph.match("(a)->(b)", "a == (1, 1)").values.tolist() == [[(1, 1), (0, 2)]]
    for batch in ({(1, "b"), ("b", frozenset([2]))}, iter([(1, "b"), ("b", (2,))]), [(1, "b"), ("b", 2)]):
        assert graph.with_edges(batch, remove=[]).num_vertices == 7
