"""Messages that lanes address to single slots, where a graph has more slots than a lane's mailbox."""

import tracemalloc
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, GasShortestPaths
from tests.graphs import column
from vertexflow.engine.messages import lane_mailboxes

SIZE = 30_000


@pytest.fixture
def small_mailboxes(monkeypatch):
    """Makes the graphs here large: most slots are not direct, and a buffer fills many times in a superstep."""
    sizes = {
        "_DIRECT_SLOTS_OF_ALL_LANES": 0,
        "_LEAST_DIRECT_SLOTS": 700,
        "_CAPACITY": 999,
        "_CAPACITY_UNDER_BUDGET": 99,
    }
    for name, value in sizes.items():
        monkeypatch.setattr(lane_mailboxes, name, value)


def scatter(size, degree):
    random, sources = np.random.default_rng(0), np.repeat(np.arange(size), degree)
    ends = {"source": sources, "target": random.integers(size, size=len(sources))}
    return pd.DataFrame({**ends, "weight": random.integers(1, 9, len(sources))})


EDGES = scatter(SIZE, 8)
LAYOUTS = {
    "threads": {"workers": 0, "threads": 5},
    "workers": {"workers": 2, "threads": 3},
    "cut": {"workers": 2, "threads": 3, "partitioner": "random_cut"},
    "budget": {"workers": 0, "threads": 3, "memory": "53MB"},
}


@pytest.fixture(params=LAYOUTS)
def graph(request, simulated, small_mailboxes):
    return vf.from_edges(EDGES, **LAYOUTS[request.param])


class Heard(vf.Vertex):
    total: float = 0.0


class Fractions(vf.Pregel[Heard, float]):
    """Sends fractions, whose sums round differently in each order: first from all vertices, and then from a few."""

    repeats: int = 1
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total += sum(messages)
        if self.superstep == 0 or (self.superstep == 1 and vertex.id % 1000 == 0):
            for _ in range(self.repeats):
                for edge in vertex.out_edges:
                    edge.send(1 / (1 + vertex.id + edge.neighbor))
        if self.superstep:
            vertex.vote_to_halt()


class Broadcasting(vf.Pregel[Heard, float]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total = sum(messages)
        if self.superstep == 0:
            vertex.broadcast(1 / (1 + vertex.id))
        vertex.vote_to_halt()


def test_sends_and_pushes_arrive_and_round_alike_in_every_run(graph):
    sent = (1 + (EDGES.source % 1000 == 0)) / (1 + EDGES.source + EDGES.target)
    for program, messages in ((Fractions(), sent), (Broadcasting(), 1 / (1 + EDGES.source))):
        first, *others = (graph.run(program, fold="push", adaptive=False).to_pandas().total for _ in range(3))
        np.testing.assert_allclose(first, np.bincount(EDGES.target, messages, SIZE), rtol=1e-12)
        assert all(first.equals(other) for other in others)


def test_wake_ups_arrive(graph):
    twin = nx.from_pandas_edgelist(EDGES, edge_attr=True, create_using=nx.MultiDiGraph)
    distances = dict.fromkeys(twin, np.inf) | nx.single_source_dijkstra_path_length(twin, 0)
    assert column(graph.run(GasShortestPaths(source=0))) == distances


@pytest.mark.parametrize("options", [{"compile": False}, {"mode": "async"}])
def test_a_run_on_one_of_several_threads(simulated, small_mailboxes, options):
    edges = scatter(2000, 1)
    components = nx.connected_components(nx.from_pandas_edgelist(edges))
    found = vf.from_edges(edges, workers=2, threads=3).run(Components(), **options)
    assert column(found) == {id: min(members) for members in components for id in members}


class Tally(NamedTuple):
    highest: int
    sums: vf.Array[int]


class Tallied(vf.Vertex):
    highest: int = -1
    total: int = 0


def merge_tallies(a, b):
    return Tally(max(a.highest, b.highest), a.sums + b.sums)


class Tallying(vf.Pregel[Tallied, Tally]):
    combine = vf.Combiner(merge_tallies, Tally(-1, np.zeros(2, int)))

    def compute(self, vertex, messages):
        for highest, sums in messages:
            vertex.highest, vertex.total = highest, sums[1]
        if self.superstep == 0:
            vertex.send(vertex.id * vertex.id % SIZE, Tally(vertex.id, np.array([1, vertex.id])))
        vertex.vote_to_halt()


def test_a_users_combiner_of_records_with_arrays(small_mailboxes):
    found = vf.from_edges(EDGES, workers=0, threads=4).run(Tallying(), compile=True).to_pandas()
    ids = pd.Series(np.arange(SIZE))
    expected = ids.groupby(ids * ids % SIZE).agg(["max", "sum"])
    np.testing.assert_array_equal(found[found.highest >= 0].reset_index(), expected.reset_index())


class Failing(vf.Pregel[Tallied, int]):
    message: int
    divides_by_zero: int = -1
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total = 1 // (vertex.id - self.divides_by_zero)
        vertex.send(SIZE - 1, self.message)


def test_a_failure_in_one_lane_stops_those_that_wait_for_it(small_mailboxes):
    graph = vf.from_edges(EDGES, workers=0, threads=4)
    with pytest.raises(vf.ProgramError, match=f"at vertex {SIZE - 1} in superstep 0: OverflowError"):
        graph.run(Failing(message=2**60), compile=True)
    with pytest.raises(vf.ProgramError, match="at vertex 20000 in superstep 0: ZeroDivisionError"):
        graph.run(Failing(message=1, divides_by_zero=20_000), compile=True)


def peak_bytes(edges, threads, program):
    """Returns the most that a run allocates at once, after one on a small graph has loaded its code."""
    vf.from_edges(EDGES, workers=0, threads=threads).run(program, fold="push")
    graph = vf.from_edges(edges, workers=0, threads=threads, directed=False)
    tracemalloc.start()
    try:
        graph.run(program, fold="push")
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("program", [Fractions(), Broadcasting()], ids=["send", "push"])
def test_memory_does_not_grow_with_the_threads(small_mailboxes, program):
    edges = scatter(400_000, 1)
    few, many = (peak_bytes(edges, threads, program) for threads in (2, 16))
    assert many < 1.25 * few  # where a mailbox for each thread would take four times as much


def test_memory_does_not_grow_with_the_messages(small_mailboxes):
    few, many = (peak_bytes(EDGES, 4, Fractions(repeats=repeats)) for repeats in (1, 8))
    assert many < 1.05 * few


def test_a_lanes_mailbox_is_bounded():
    slots = 2**30
    lone = lane_mailboxes.mailbox_bytes(slots, 1, message_bytes=8)
    assert lane_mailboxes.mailbox_bytes(slots, 64, message_bytes=8) < lone + 64 * 5 * 10**6
