"""Arrays under the built-in combiners, the bitwise or, tallies and distinct neighbours, against plain Python."""

import collections
import functools
import operator
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

import vertexflow as vf
from benchmarks.vectors import Crossing, ManyPaths
from tests.graphs import column, load, messy, text_name

pytestmark = pytest.mark.usefixtures("simulated")

LAYOUTS = [{"workers": 0, "threads": 2}, {"workers": 3, "partitioner": "hash"}, {"workers": 2, "partitioner": "hdrf"}]
each_layout = pytest.mark.parametrize("options", LAYOUTS, ids=str)


def items_of(id, superstep):
    return np.array([id * 7 % 11, superstep - id, id % 3])


def lists(result, name=None):
    return {id: np.asarray(items).tolist() for id, items in column(result, name).items()}


def with_arrays(item, combiner):
    class Holder(vf.Vertex):
        first: vf.Array[item]
        heard: vf.Array[item]
        _own: vf.Array[item]

    class Exchange(vf.Pregel[Holder, vf.Array[item]]):
        """Sends in each of the ways that there are, and changes what it has sent right afterwards."""

        combine = combiner
        total = vf.Aggregator[vf.Array[item]](combiner, persistent=True)

        def compute(self, vertex, messages):
            for message in messages:
                vertex.first, vertex.heard = vertex.heard, message
            if self.superstep == 2:
                vertex.vote_to_halt()
                return
            vertex._own = items_of(vertex.id, self.superstep)
            self.total.add(vertex._own)
            vertex.broadcast(vertex._own)
            vertex._own[0] = 20
            vertex.broadcast(vertex._own, along="in")
            vertex._own[1] = 30
            vertex.send(vertex.id, vertex._own)
            vertex.send(vertex.id, vertex._own[:0])
            vertex._own[2] = 99

    return Exchange()


ARRAY_PROGRAMS = {
    "sum": (with_arrays(np.int32, vf.Sum), np.add),
    "min": (with_arrays(float, vf.Min), np.minimum),
    "max": (with_arrays(int, vf.Max), np.maximum),
    "or": (with_arrays(int, vf.Or), np.bitwise_or),
    "own": (
        with_arrays(int, vf.Combiner(lambda a, b: a if len(b) == 0 else b if len(a) == 0 else a ^ b, [])),
        operator.xor,
    ),
}


@pytest.mark.parametrize("name", ARRAY_PROGRAMS)
@each_layout
def test_arrays_combine_elementwise_and_are_copied_when_sent(name, options, compile):
    (program, function), network = ARRAY_PROGRAMS[name], messy()

    def heard(id, superstep):
        sent = [items_of(tail, superstep) for tail, _ in network.in_edges(id)]
        sent += [np.array([20, *items_of(head, superstep)[1:]]) for _, head in network.out_edges(id)]
        return functools.reduce(function, sent, np.array([20, 30, id % 3])).tolist()

    graph = load(network, **options)
    for fold in ("push", "pull"):
        result = graph.run(program, compile=compile, fold=fold)
        assert lists(result, "first") == {id: heard(id, 0) for id in network}
        assert lists(result, "heard") == {id: heard(id, 1) for id in network}
        added = [items_of(id, superstep) for id in network for superstep in (0, 1)]
        assert result.aggregates["total"].tolist() == functools.reduce(function, added).tolist()


class OrderedSources(ManyPaths):
    order_width = 50

    def order(self, vertex, message):
        return message.min()


class GatheredSources(vf.GAS[Crossing, vf.Array[float]]):
    sources: vf.Array[int]
    combine = vf.Min

    def init(self, vertex):
        vertex.distances = np.where(self.sources == vertex.id, 0.0, np.inf)

    def gather(self, vertex, edge, neighbor):
        return neighbor.distances + edge.weight

    def apply(self, vertex, total):
        vertex.distances = np.minimum(vertex.distances, total)

    def scatter(self, vertex, edge, neighbor):
        return (vertex.distances + edge.weight < neighbor.distances).any()


@pytest.mark.parametrize("cls", [ManyPaths, OrderedSources, GatheredSources])
@each_layout
def test_shortest_paths_from_many_sources(cls, options):
    graph, sources = vf.from_edges(vf.datasets.grid_edges(45), directed=False, **options), np.arange(0, 2000, 111)
    found = np.stack(graph.run(cls(sources=sources)).to_pandas()["distances"])
    np.testing.assert_array_equal(found.T, csgraph.dijkstra(graph.to_scipy(), indices=sources))


class Mean(vf.Vertex):
    mean: vf.Array[float]


class WeightedSum(vf.Pregel[Mean, vf.Array[float]]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            items = np.arange(40.0) + vertex.id
            for edge in vertex.out_edges:
                edge.send(edge.weight * items)
        for total in messages:
            vertex.mean = total / vertex.in_degree
        vertex.vote_to_halt()


class CountedSum(vf.Pregel[Mean, tuple[vf.Array[float], int]]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast((np.arange(40.0) + vertex.id, 1))
        for total, count in messages:
            vertex.mean = total / count
        vertex.vote_to_halt()


def test_means_of_long_arrays_on_threads():
    graph = vf.from_edges(vf.datasets.rmat_edges(13), directed=False, workers=0, threads=2)
    items = np.arange(40.0) + np.arange(graph.num_vertices)[:, None]
    for program, matrix in ((WeightedSum(), graph.to_scipy()), (CountedSum(), graph.to_scipy(None))):
        for fold in ("push", "pull"):
            found = np.stack(graph.run(program, fold=fold).to_pandas()["mean"])
            np.testing.assert_allclose(found, matrix @ items / np.diff(matrix.indptr)[:, None])


class Pair(vf.Vertex):
    best: vf.Array[int]
    second: vf.Array[int]


def best_two(a, b):
    high, low = (a, b) if a[0][0] >= b[0][0] else (b, a)
    return high[0], high[1] if high[1][0] >= low[0][0] else low[0]


class BestTwo(vf.Pregel[Pair, tuple[vf.Array[int], vf.Array[int]]]):
    combine = vf.Combiner(best_two, ([-1], [-1]))

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast((np.array([vertex.id]), np.array([-1])))
        for vertex.best, vertex.second in messages:
            pass
        vertex.vote_to_halt()


def test_a_combiner_may_move_an_array_to_another_member():
    result = vf.from_edges([(tail, 0) for tail in range(1, 6)], workers=0).run(BestTwo(), fold="push")
    assert (lists(result, "best")[0], lists(result, "second")[0]) == ([5], [4])


class Uneven(vf.Pregel[Crossing, vf.Array[float]]):
    combine = vf.Max

    def compute(self, vertex, messages):
        vertex.broadcast(np.zeros(vertex.id))


class Narrow(vf.Pregel[Crossing, vf.Array[np.int8]]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.broadcast(np.full(3, 100, np.int8))


@pytest.mark.parametrize(("program", "words"), [(Uneven(), "different lengths"), (Narrow(), "OverflowError")])
def test_arrays_that_do_not_combine_are_an_error(program, words, compile):
    with pytest.raises(vf.ProgramError, match=f"at vertex 0 .*{words}"):
        vf.from_edges([(1, 0), (2, 0)], workers=0).run(program, compile=compile)


def with_bits(item):
    class Bits(vf.Vertex):
        bits: item

    class Spreading(vf.Pregel[Bits, item]):
        combine = vf.Or
        most: int

        def compute(self, vertex, messages):
            if self.superstep == 0 and vertex.id % 5:
                vertex.broadcast(1 << vertex.id % self.most)
            for vertex.bits in messages:
                pass
            vertex.vote_to_halt()

    return Spreading


@pytest.mark.parametrize(("item", "most"), [(int, 63), (np.uint8, 8)])
def test_or_through_pushes_pulls_and_tiles(item, most):
    edges = vf.datasets.rmat_edges(17)
    sent = edges[edges.source % 5 > 0]
    graph, program = vf.from_edges(edges, workers=0, threads=2), with_bits(item)(most=most)
    expected = np.zeros(graph.num_vertices, np.int64)
    np.bitwise_or.at(expected, sent.target, 1 << sent.source.to_numpy(np.int64) % most)
    for fold in ("push", "pull"):
        np.testing.assert_array_equal(graph.run(program, fold=fold).to_pandas()["bits"], expected)


class Voter(vf.Vertex):
    choice: vf.Id
    winner: vf.Id | None = None


class Ballot(NamedTuple):
    kind: int
    candidate: vf.Id


class Election(vf.Pregel[Voter, Ballot]):
    combine = vf.Commonest

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(Ballot(vertex.degree % 2, vertex.id), along="all")
        for ballot in messages:
            vertex.winner = ballot.candidate
        vertex.vote_to_halt()


class Poll(vf.GAS[Voter, Ballot]):
    gather_edges, combine = "all", vf.Commonest

    def gather(self, vertex, edge, neighbor):
        return Ballot(neighbor.degree % 2, neighbor.id)

    def apply(self, vertex, total):
        vertex.winner = total.candidate if vertex.degree else None


@pytest.mark.parametrize("program", [Election(), Poll()], ids=["pregel", "gas"])
@each_layout
def test_the_commonest_value_wins_and_then_the_least(program, options, compile):
    network, expected = messy(edges=200, name=text_name), {}
    for id in network:
        voters = [tail for tail, _ in network.in_edges(id)] + [head for _, head in network.out_edges(id)]
        if votes := collections.Counter((network.degree(voter) % 2, voter) for voter in voters):
            expected[id] = min(votes, key=lambda ballot: (-votes[ballot], ballot))[1]
    assert load(network, **options).run(program, compile=compile).to_pandas()["winner"].dropna().to_dict() == expected


class Heard(vf.Vertex):
    total: int = 0
    count: int = 0


class Greeting(vf.Pregel[Heard, int]):
    along: str

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(vertex.id, self.along, distinct=True)
        vertex.total, vertex.count = sum(messages), len(messages)
        vertex.vote_to_halt()


class SummedGreeting(Greeting):
    combine = vf.Sum


@pytest.mark.parametrize("directed", [True, False])
@each_layout
def test_a_distinct_broadcast_reaches_each_other_neighbour_once(directed, options, compile):
    network = messy(directed=directed)
    graph, plain = load(network, **options), nx.DiGraph(network)
    for along, senders in (("out", plain.pred), ("in", plain.succ), ("all", plain.to_undirected().adj)):
        others = {id: set(senders[id]) - {id} for id in network}
        listed, summed = (graph.run(cls(along=along), compile=compile) for cls in (Greeting, SummedGreeting))
        assert column(listed, "count") == {id: len(found) for id, found in others.items()}
        assert column(listed) == column(summed) == {id: sum(found) for id, found in others.items()}


class RelayedGreeting(SummedGreeting):
    def relay(self, message, edge):
        return message


class OrderedElection(Election):
    def order(self, vertex, message):
        return 0


class CommonestTotal(SummedGreeting):
    total = vf.Aggregator[int](vf.Commonest)


class OrOfFloats(vf.Pregel[Heard, float]):
    combine, compute = vf.Or, Greeting.compute


class LeastOfTuples(vf.Pregel[Heard, tuple[int, vf.Array[int]]]):
    combine, compute = vf.Min, Greeting.compute


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (RelayedGreeting(along="out"), "a relay cannot broadcast to distinct"),
        (OrderedElection(), "a combiner other than vf.Commonest"),
        (CommonestTotal(along="out"), "cannot use vf.Commonest"),
        (OrOfFloats(), "vf.Or cannot combine values of type float"),
        (LeastOfTuples(), r"vf.Min cannot combine values of type vf.Array\[int\]"),
    ],
)
def test_what_cannot_be_combined_is_refused(program, words):
    with pytest.raises(vf.ProgramError, match=words):
        vf.from_edges([(1, 0), (2, 0)], workers=0).run(program)
