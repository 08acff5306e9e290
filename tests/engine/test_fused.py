"""Where every vertex broadcasts a number, the next vertex pass does the pull. `fold="push"` keeps the two apart."""

import math

import networkx as nx
import pytest

import vertexflow as vf
from benchmarks.textbook import Page, PageRank
from tests.graphs import column, load, messy
from tests.storage.programs import cut_short, everything
from vertexflow import programs
from vertexflow.engine.messages import fold_runner
from vertexflow.engine.run.fused import FusedPass

pytestmark = pytest.mark.usefixtures("simulated")

LAYOUTS = [{"workers": 0, "threads": 2}, {"workers": 3, "partitioner": "hash"}]


def without_hubs():
    """Has vertices without in-edges and without out-edges, and too many edges for workers to combine before sending."""
    network = nx.gnm_random_graph(40, 400, seed=1, directed=True)
    network.add_edges_from([(0, 41), (1, 42), (43, 2), (3, 3)])
    nx.set_edge_attributes(network, {edge: 1 + sum(edge) % 9 for edge in network.edges}, "weight")
    return network


@pytest.fixture(autouse=True)
def fused(monkeypatch):
    """Lets small graphs be fused, and has an item for each fused pass."""
    passes, run = [], FusedPass.run
    monkeypatch.setattr(fold_runner, "_ROWS_FOR_FUSING", 0)
    monkeypatch.setattr(FusedPass, "run", lambda self: passes.append(self) or run(self))
    return passes


@pytest.mark.parametrize("options", LAYOUTS)
@pytest.mark.parametrize("weight", [None, "weight"])
def test_pagerank(fused, options, weight):
    network = without_hubs()
    result = programs.pagerank(load(network, **options), tolerance=1e-11, weight=weight)
    assert column(result) == pytest.approx(nx.pagerank(network, weight=weight, tol=1e-14, max_iter=500), rel=1e-8)
    assert len(fused) >= result.supersteps - 2


class Cell(vf.Vertex):
    total: int = 0


class Moody(vf.Pregel[Cell, int]):
    """Goes from complete broadcasts to each other kind of superstep, and back."""

    combine = vf.Sum
    heard = vf.Aggregator[tuple[int, int]](vf.Sum, persistent=True)

    def compute(self, vertex, messages):
        step = self.superstep
        vertex.total = (3 * vertex.total + sum(messages) + len(messages) + vertex.id) % 1009
        self.heard.add((1, len(messages)))
        if step < 20 and (step != 4 or vertex.id % 2):
            vertex.broadcast(vertex.total, "in" if step in (7, 8, 9) else "out")
        if step == 12 and vertex.id % 5 == 0:
            vertex.send(1, 5)
        if step == 15 and vertex.id % 4 == 0:
            vertex.broadcast(1)
        if step > 16 and vertex.out_degree == 0:
            vertex.retire()
        elif step > 21 or (vertex.out_degree == 0 and vertex.id % 2) or (step == 20 and vertex.id % 7):
            vertex.vote_to_halt()


@pytest.mark.parametrize("options", LAYOUTS)
def test_any_superstep_may_follow_a_fused_one(fused, options):
    graph = load(without_hubs(), **options)
    pushed = graph.run(Moody(), fold="push")
    assert not fused
    result = graph.run(Moody())
    assert len(fused) >= 10 and everything(result) == everything(pushed)
    assert result.stats[["active", "messages"]].equals(pushed.stats[["active", "messages"]])


def test_a_checkpoint_and_the_end_of_a_run_see_a_postponed_fold(fused, tmp_path):
    graph = load(messy(), workers=0)
    cut_short(graph, PageRank(), 6, tmp_path)
    assert graph.run(PageRank(), checkpoint=tmp_path).to_pandas().equals(graph.run(PageRank()).to_pandas())

    class Echo(vf.Pregel[Page, float]):
        combine = vf.Max

        def compute(self, vertex, messages):
            vertex.broadcast(1.0)
            vertex.vote_to_halt()

    with pytest.warns(vf.ConvergenceWarning):
        vf.datasets.karate_club(workers=0).run(Echo(), max_supersteps=5)


def test_a_nan_still_wins_and_an_overflow_is_still_blamed_on_its_superstep(fused):
    class Poison(vf.Pregel[Page, float]):
        combine = vf.Min

        def compute(self, vertex, messages):
            vertex.score = math.nan if vertex.id == 0 and self.superstep == 4 else sum(messages)
            if self.superstep < 6:
                vertex.broadcast(vertex.score)
            vertex.vote_to_halt()

    class Doubling(vf.Pregel[Cell, int]):
        combine = vf.Sum

        def compute(self, vertex, messages):
            vertex.broadcast(max(messages, default=2**40))

    ring = vf.from_networkx(nx.cycle_graph(10), workers=0)
    assert [id for id, score in column(ring.run(Poison())).items() if math.isnan(score)] == [0, 2, 8]
    with pytest.raises(vf.ProgramError, match="in superstep 22: OverflowError"):
        ring.run(Doubling())
    assert len(fused) > 20


def test_wake_all_outlasts_a_postponed_fold_that_a_checkpoint_finishes_by_a_push(fused, tmp_path):
    class Woken(vf.Pregel[Cell, int]):
        combine = vf.Sum

        def compute(self, vertex, messages):
            vertex.broadcast(1)
            vertex.vote_to_halt()

        def master(self):
            self.wake_all() if self.superstep < 3 else self.halt()

    # The second worker has mostly receivers, and takes the mirrors to have half as many arcs to it as they do.
    edges = [*((number // 3, 400 + number % 30) for number in range(60)), (450, 451)]
    graph = vf.from_edges(edges, vertices=range(800), workers=2, partitioner="range")
    assert graph.run(Woken(), checkpoint=tmp_path, checkpoint_every=1).stats.active.tolist() == [800] * 4
    assert graph.run(Woken()).stats.active.tolist() == [800] * 4 and fused
