"""A resize carries graphs and results from worker to worker. The workers are simulated, so there can be dozens."""

import collections
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.engine.test_many_workers import LAYOUTS, Shortcuts, Tolls, edges_of, load
from vertexflow.engine.results import partition_of
from vertexflow.engine.tables import copies, derive
from vertexflow.runtime import recipes, resident

pytestmark = [
    pytest.mark.usefixtures("simulated"),
    pytest.mark.filterwarnings("ignore::vertexflow.errors.CompileWarning"),
]


class Visit(NamedTuple):
    id: vf.Id
    turn: int


class Dice(vf.Vertex):
    throws: vf.Array[float]
    friend: vf.Id | None = None


class Unrepeatable(vf.Pregel[Dice, float]):
    """Gives another answer each time, and has many rows in a table for each vertex."""

    visits = vf.Table(Visit)

    def compute(self, vertex, messages):
        vertex.throws = np.random.default_rng().random(vertex.degree)
        for turn, edge in enumerate(vertex.out_edges):
            vertex.friend = edge.neighbor
            self.visits.add(Visit(vertex.id, turn))
        vertex.vote_to_halt()


@pytest.fixture
def nothing_is_copied(monkeypatch):
    monkeypatch.setattr(resident, "COPIED_BYTES", 1)


@pytest.fixture
def small_portions(monkeypatch):
    monkeypatch.setattr(copies, "PORTION_BYTES", 9000)
    monkeypatch.setattr(copies, "PORTION_BYTES_UNDER_BUDGET", 9000)


def lose_workers(graph):
    graph._handle.cluster.recovering(lambda crew: crew.close())


def edge_sharing(*owners):
    """Returns for each graph or result the index of the first that has the same edges."""
    keys = [owner._handle.resident.key for owner in owners]

    def firsts(worker):
        topologies = [partition_of(worker.held[key]).topology for key in keys]
        return [topologies.index(topology) for topology in topologies]

    return owners[0]._handle.resident.cluster.run(firsts)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_changes_and_nothing_is_made_again(nothing_is_copied, small_portions, monkeypatch, layout):
    graph = load(layout, 4, **({"memory": "51MB"} if "budget" in layout else {}))
    results = [graph.run(program, compile=False) for program in (Unrepeatable(), Tolls(), Shortcuts())]
    graphs = [graph, results[0].graph, graph.subgraph(edges="weight > 4"), graph.subgraph([])]

    def contents():
        frames = [results[0].table("visits").to_pandas(), results[0].top(9, by="friend")]
        frames += [result.to_pandas() for result in results]
        return [*frames, *(each.edges() for each in graphs), *(each.vertices() for each in graphs)]

    before = contents()
    changed = [graph.run(program, compile=False).graph.edges() for program in (Tolls(), Shortcuts())]
    with monkeypatch.context() as patch:
        patch.setattr(recipes.Recipe, "_build", lambda *_: pytest.fail("a recipe was replayed"))
        for workers in (23, 3, 0, 5):
            assert len(graph.resize(workers).layout) == max(1, workers)
            for now, then in zip(contents(), before, strict=True):
                assert_frame_equal(now, then, check_exact=True)
    for result, edges in zip(results[1:], changed, strict=True):
        assert_frame_equal(result.graph.edges(), edges, check_exact=True)


def test_edges_and_columns_that_were_shared_still_are(nothing_is_copied):
    first = vf.from_edges(edges_of("band"), workers=3)
    second = first.with_vertices(first.degrees())
    result, other = second.run(PageRank(iterations=2)), first.reverse()
    third, ranked = result.graph, other.run(PageRank(iterations=2))
    owners = [second, result, third, other, ranked]
    before = third.vertices()
    first._handle.resident.close()
    second.resize(5)
    assert edge_sharing(*owners) == [0, 0, 0, 3, 3]
    keys = second._handle.resident.key, third._handle.resident.key
    assert all(
        second._handle.cluster.run(lambda w: w.held[keys[0]].columns["degree"] is w.held[keys[1]].columns["degree"])
    )
    assert_frame_equal(third.vertices(), before, check_exact=True)
    assert second._handle.cluster.run(lambda worker: len(worker.held)) == [len(owners)] * 5


@pytest.mark.parametrize(("old", "new"), [(1, 32), (32, 3), (4, 5)])
def test_each_worker_gets_its_share_a_portion_at_a_time(nothing_is_copied, small_portions, monkeypatch, old, new):
    graph = vf.from_edges(edges_of("scatter", text=True), workers=old)
    sizes, receive = collections.defaultdict(list), recipes.receive

    def receive_and_count(worker, portion, *arguments):
        if portion:
            sizes[worker.index].append(len(portion.fetch()))
        return receive(worker, portion, *arguments)

    monkeypatch.setattr(recipes, "receive", receive_and_count)
    graph.resize(new)
    shares = list(map(sum, sizes.values()))
    assert len(shares) == new and max(shares) < 1.3 * np.mean(shares)
    assert max(map(max, sizes.values())) < 1.3 * copies.PORTION_BYTES
    assert graph._handle.resident._recipe.copy is None


@pytest.mark.parametrize("memory", [None, "51MB"])
def test_what_this_process_made_survives_a_loss_after_a_resize(nothing_is_copied, small_portions, memory):
    graph = vf.from_edges(edges_of("band", text=True), workers=0, memory=memory)
    part = graph.subgraph(edges="weight > 4")
    result = part.run(Unrepeatable(), compile=False)
    before = part.edges(), result.to_pandas(), result.table("visits").to_pandas()
    graph.resize(6)
    lose_workers(graph)
    for now, then in zip((part.edges(), result.to_pandas(), result.table("visits").to_pandas()), before, strict=True):
        assert_frame_equal(now, then, check_exact=True)


def test_a_budget_that_fewer_workers_would_exceed_leaves_the_graph_where_it_is():
    graph = vf.from_edges(vf.datasets.grid_edges(200), workers=8, memory="50MB")
    before = graph.degrees()
    with pytest.raises(vf.InputError, match="too small"):
        graph.resize(1)
    assert graph._handle.cluster.run(lambda worker: len(worker.held)) == [1] * 8
    assert_frame_equal(graph.degrees(), before)


def test_weights_keep_their_type():
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3], "big": np.array([2**64 - 1, 5], np.uint64)})
    graph = vf.Graph(vf.from_edges(edges, workers=2)._handle.derive(derive.with_weight, "big"))
    assert graph.resize(3).edges().weight.tolist() == [2**64 - 1, 5]
