"""A lone worker runs spans of small supersteps in one compiled loop. A callback makes it report each instead."""

import math
import tracemalloc
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, GasShortestPaths, Place, Search, ShortestPaths
from tests.graphs import column, load, messy
from tests.storage.programs import everything
from vertexflow.engine.messages import lane_mailboxes
from vertexflow.runtime.driver import Driver

LENGTH = 150


def ladder():
    """Two rails with rungs, so that a search takes many supersteps and some vertices are reached twice."""
    network = nx.ladder_graph(LENGTH).to_directed()
    for tail, head, data in network.edges(data=True):
        data["weight"] = 1 + (3 * tail + 5 * head) % 7
    return network


@pytest.fixture
def barriers(monkeypatch):
    """Has an item for each superstep that the driver hears of."""
    heard, after_superstep = [], Driver._after_superstep

    def hear(self, attempt, reports):
        heard.append(reports)
        return after_superstep(self, attempt, reports)

    monkeypatch.setattr(Driver, "_after_superstep", hear)
    return heard


class Sighting(NamedTuple):
    id: vf.Id
    superstep: int


class Walker(vf.Vertex):
    seen: int = 0
    luck: float = 0.0
    rests: int = 0


class Busy(vf.Pregel[Walker, int]):
    """Passes a token along, and does all that a span must either settle or stop for."""

    combine = vf.Sum
    last = vf.Aggregator[int](vf.Max)
    total = vf.Aggregator[tuple[int, int]](vf.Sum, persistent=True)
    rare = vf.Aggregator[vf.Array[int]](vf.Sum)
    sightings = vf.Table(Sighting)

    def compute(self, vertex, messages):
        if messages or (self.superstep == 0 and vertex.id == 0):
            vertex.seen += sum(messages) + self.last.value % 5 + self.total.value[1] + len(self.rare.value)
            vertex.luck = vertex.random()
            self.last.add(vertex.id)
            self.total.add((1, vertex.id % 2))
            if vertex.id % 7 == 0:
                self.rare.add([vertex.id, 1])
            if vertex.id % 40 == 39:
                self.sightings.add(Sighting(vertex.id, self.superstep))
            if vertex.id < LENGTH - 1:
                vertex.send(vertex.id + 1, 1)
        elif self.superstep > 0:
            vertex.rests += 1
            vertex.luck += vertex.random()
        if vertex.id % 9 or not vertex.seen or vertex.rests == 3:
            vertex.vote_to_halt()


class Turning(vf.Pregel[Walker, int]):
    """Searches along one channel and then another, and now and then broadcasts twice."""

    combine = vf.Min

    def compute(self, vertex, messages):
        if messages or vertex.id == 0:
            vertex.seen = min(messages, default=0) + 1
            vertex.broadcast(vertex.seen, "out" if self.superstep % 50 < 30 else "in")
            if self.superstep % 23 == 22:
                vertex.broadcast(0)
            vertex.retire()
        else:
            vertex.vote_to_halt()


class Relayed(vf.Pregel[Place, tuple[float, int]]):
    combine = vf.Combiner(lambda a, b: min(a, b), (math.inf, 0))

    def relay(self, message, edge):
        return message[0] + edge.weight, message[1] + 1

    def compute(self, vertex, messages):
        distance, hops = min(messages, default=(0.0 if vertex.id == 0 else math.inf, 0))
        if distance < vertex.distance:
            vertex.distance = distance
            vertex.broadcast((distance, hops))
        vertex.vote_to_halt()


PROGRAMS = [
    Search(source=0),
    ShortestPaths(source=0),
    GasShortestPaths(source=0),
    Components(),
    Busy(),
    Turning(),
    Relayed(),
]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: type(program).__name__)
def test_spans_change_nothing_but_the_barriers(program, barriers):
    graph = load(ladder(), workers=0, threads=2)
    spanned, heard = graph.run(program), len(barriers)
    stepwise = graph.run(program, on_superstep=lambda stats: None)
    np.testing.assert_equal(everything(spanned), everything(stepwise))
    assert spanned.stats[["active", "messages"]].equals(stepwise.stats[["active", "messages"]])
    assert heard < 50 < LENGTH <= stepwise.supersteps <= len(barriers) - heard
    if isinstance(program, ShortestPaths | GasShortestPaths | Relayed):
        assert column(spanned) == nx.single_source_dijkstra_path_length(ladder(), 0)


class Stamped(vf.Pregel[Walker, int]):
    combine = vf.Max
    hops = vf.Aggregator[int](vf.Sum, persistent=True)

    def relay(self, message, edge):
        self.hops.add(1)
        return 1000 * self.superstep + self.hops.value

    def compute(self, vertex, messages):
        if messages or vertex.id == 0:
            vertex.seen = sum(messages)
            vertex.broadcast(0)
        vertex.vote_to_halt()


def test_a_relay_sees_each_superstep():
    graph = vf.from_networkx(nx.path_graph(101, nx.DiGraph), workers=0)
    assert everything(graph.run(Stamped())) == everything(graph.run(Stamped(), compile=False))


class Crossing(NamedTuple):
    sender: vf.Id
    is_own: int


class Tallying(vf.Pregel[Walker, int]):
    combine = vf.AnyOne
    hops = vf.Aggregator[int](vf.Sum)
    crossings = vf.Table(Crossing)

    def relay(self, message, edge):
        self.hops.add(1)
        self.crossings.add(Crossing(message, 0))
        return message

    def compute(self, vertex, messages):
        vertex.seen += self.hops.value
        self.crossings.add(Crossing(vertex.id, 1))
        if self.superstep == 0:
            vertex.broadcast(vertex.id)
        else:
            vertex.vote_to_halt()


@pytest.mark.parametrize("options", [{"workers": 0, "threads": 2}, {"workers": 3, "partitioner": "hash"}], ids=str)
def test_what_a_relay_adds_counts_for_every_edge_in_the_senders_superstep(simulated, options):
    network = messy()
    graph, rows = load(network, **options), [[[id, 1], *[[id, 0]] * network.out_degree(id)] for id in sorted(network)]
    for fold in ("push", "pull"):
        result = graph.run(Tallying(), fold=fold)
        assert set(column(result).values()) == {network.number_of_edges()}
        assert result.tables["crossings"].values.tolist()[: -len(network)] == [row for own in rows for row in own]


def test_a_span_empties_the_buffer_of_a_lane_mailbox(monkeypatch, barriers):
    monkeypatch.setattr(lane_mailboxes, "_DIRECT_SLOTS_OF_ALL_LANES", 0)
    monkeypatch.setattr(lane_mailboxes, "_LEAST_DIRECT_SLOTS", 60)
    result = load(ladder(), workers=0, threads=2).run(GasShortestPaths(source=0))
    assert column(result) == nx.single_source_dijkstra_path_length(ladder(), 0) and len(barriers) < 50


def test_a_span_gives_way_to_a_large_superstep_and_goes_on_after_it(barriers):
    network = nx.path_graph(100, nx.DiGraph)
    for first, count in ((1000, 6000), (10_000, 30_000)):  # too many vertices for a span, and then too many messages
        end = max(vertex for vertex in network if vertex < 1000)
        network.add_edges_from(edge for leaf in range(first, first + count) for edge in [(end, leaf), (leaf, end + 1)])
        nx.add_path(network, range(end + 1, end + 100))
    result = vf.from_networkx(network, workers=0, threads=2).run(Search(source=0))
    assert column(result) == nx.single_source_shortest_path_length(network, 0) and len(barriers) < 50


@pytest.mark.parametrize("limit", [33, 34, 35, 90])
def test_a_span_keeps_to_the_limit(limit):
    with pytest.warns(vf.ConvergenceWarning):
        result = load(ladder(), workers=0).run(Search(source=0), max_supersteps=limit)
    assert result.supersteps == limit and max(column(result).values()) == limit - 1


class Stumble(vf.Pregel[Walker, int]):
    size: int
    combine = vf.Sum
    total = vf.Aggregator[int](vf.Sum, persistent=True)

    def compute(self, vertex, messages):
        if messages or vertex.id == 0:
            self.total.add(self.size)
            vertex.seen = 1 // (vertex.id - 120)
            vertex.send(vertex.id + 1, 1)
        vertex.vote_to_halt()


def test_a_failure_in_a_span_names_its_vertex_superstep_and_line():
    graph = load(ladder(), workers=0)
    with pytest.raises(vf.ProgramError, match=r"(?s)at vertex 120 in superstep 120: ZeroDivision.*1 // \(vertex"):
        graph.run(Stumble(size=1))
    with pytest.raises(vf.ProgramError, match="the aggregator total failed in superstep 63: OverflowError"):
        graph.run(Stumble(size=2**57))


def test_a_million_supersteps_take_a_few_bytes_each():
    graph = vf.from_edges({"source": np.arange(10**6), "target": np.arange(1, 10**6 + 1)}, workers=0)
    graph.run(Search(source=10**6 - 100))
    tracemalloc.start()
    result = graph.run(Search(source=0))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 16 * result.supersteps  # of which the depths take 8
    assert result.stats.index.tolist() == list(range(10**6 + 1)) and result.stats.messages.sum() == 10**6


def test_the_progress_line_does_not_keep_a_run_from_spans(barriers, statuses, capsys):
    result = load(ladder(), workers=0).run(Search(source=0), progress=True)
    assert 1 < len(statuses) <= len(barriers) < 50 < result.supersteps
    assert all(status.startswith("superstep ") for status in statuses)
    assert "\rSearch: " in capsys.readouterr().err
    assert (result.stats.seconds > 0).all()
