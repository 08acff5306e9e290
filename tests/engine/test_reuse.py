"""A run takes over the last run of the same program on its graph, and nothing of that shows."""

import gc
import weakref
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from benchmarks.textbook import GasPageRank, GasShortestPaths, OrderedPaths, PageRank, Search
from tests.graphs import column, load, messy
from tests.storage.programs import everything
from vertexflow.engine.run.vertex_model import VertexModel

STEP, BONUS = 1, 0


@pytest.fixture
def prepared(monkeypatch):
    """Has a weak reference to each model that was prepared."""
    models, prepare = [], VertexModel.prepare
    monkeypatch.setattr(VertexModel, "prepare", lambda model: models.append(weakref.ref(model)) or prepare(model))
    return models


class Note(NamedTuple):
    number: int

    def worth(self):
        return self.number + BONUS


class Counter(vf.Vertex):
    count: int = 5
    luck: float = 0.0
    trail: vf.Array[int]
    name: str = ""


class Counting(vf.Pregel[Counter, Note]):
    rounds: int
    name: str = "a"
    extra: dict[vf.Id, int] = {}  # noqa: RUF012
    combine = vf.Sum
    total = vf.Aggregator[int](vf.Sum, persistent=True)

    def init(self, vertex):
        vertex.luck, vertex.name = vertex.random(), self.name

    def compute(self, vertex, messages):
        vertex.count += STEP + self.total.value % 7 + self.extra.get(vertex.id, 0) + sum(m.worth() for m in messages)
        vertex.trail = np.append(vertex.trail, self.superstep)
        self.total.add(1)
        vertex.broadcast(Note(1))
        vertex.send(vertex.id, Note(2))
        if vertex.id % 5 == self.superstep:
            vertex.retire()

    def master(self):
        self.rounds -= 1
        if self.rounds == 0:
            self.halt()  # with mail on its way


def afresh(program, **options):
    return everything(load(messy(), workers=0, threads=2).run(program, **options))


@pytest.mark.parametrize(
    "programs",
    [
        [Counting(rounds=3), Counting(rounds=2, name="b", extra={1: 100}), Counting(rounds=4)],
        [Search(source=1), Search(source=4), Search(source=-20)],
        [OrderedPaths(source=1), OrderedPaths(source=4)],
        [GasShortestPaths(source=1), GasShortestPaths(source=4)],
        [GasPageRank(iterations=3), GasPageRank(iterations=5)],
    ],
    ids=lambda programs: type(programs[0]).__name__,
)
def test_later_runs_are_as_if_they_were_the_first(programs, prepared):
    graph = load(messy(), workers=0, threads=2)
    results = [graph.run(program, seed=seed) for seed, program in enumerate(programs)]
    assert len(prepared) == 1
    for seed, program in enumerate(programs):
        np.testing.assert_equal(everything(results[seed]), afresh(program, seed=seed))


def test_fused_passes_and_spans_round_alike_in_each_run(prepared):
    graph = vf.from_edges(vf.datasets.grid_edges(200), directed=False, workers=0, threads=2)
    with pytest.warns(vf.ConvergenceWarning):
        graph.run(PageRank(), max_supersteps=2)
    first, _, again = (graph.run(PageRank(iterations=count)).to_pandas() for count in (40, 1, 40))
    assert len(prepared) == 1 and first.equals(again)
    twin = nx.from_pandas_edgelist(vf.datasets.grid_edges(200))
    assert first["score"].to_dict() == pytest.approx(nx.pagerank(twin, tol=1e-14, max_iter=500), rel=1e-3)


@pytest.mark.parametrize("name", ["STEP", "BONUS"])
def test_a_changed_global_is_seen(name, monkeypatch):
    graph = load(messy(), workers=0, threads=2)
    before = graph.run(Counting(rounds=3))
    monkeypatch.setitem(globals(), name, 9)
    after = graph.run(Counting(rounds=3))
    assert column(before) != column(after) == column(graph.run(Counting(rounds=3), compile=False))


def test_a_run_that_has_left_vertices_waiting_is_not_reused():
    network = nx.from_pandas_edgelist(vf.datasets.grid_edges(40), edge_attr=True)
    graph = load(network, workers=0)
    with pytest.warns(vf.ConvergenceWarning):
        graph.run(OrderedPaths(source=0), max_supersteps=50)
    assert column(graph.run(OrderedPaths(source=1599))) == nx.single_source_dijkstra_path_length(network, 1599)


def test_a_run_that_failed_is_not_reused(prepared):
    graph = load(messy(), workers=0, threads=2)
    graph.run(Counting(rounds=3))
    with pytest.raises(vf.ProgramError, match="OverflowError"):
        graph.run(Counting(rounds=3, extra={1: 2**62}))
    np.testing.assert_equal(everything(graph.run(Counting(rounds=3))), afresh(Counting(rounds=3)))


def test_it_is_kept_only_until_another_run_or_the_graphs_end(prepared):
    gc.disable()
    try:
        graph = load(messy(), workers=0)
        turned = graph.reverse()
        graph.run(Search(source=1))
        assert prepared[0]()
        turned.run(Search(source=1))
        assert [bool(model()) for model in prepared] == [False, True]
        del turned
        graph.run(PageRank())
        graph.close()
        assert not any(model() for model in prepared)
    finally:
        gc.enable()
