"""Dense pulls on a graph that is large enough for tiles, against SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import vertexflow as vf
from benchmarks.textbook import ShortestPaths
from vertexflow.engine.messages.tiles import Tiles, tiles_pay
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.memory import Memory
from vertexflow.engine.worker import Worker

SIZE, HUB = 140_000, 77


@pytest.fixture(scope="module")
def edges():
    """Directed, with hubs at both ends, repeats, loops, and vertices that nothing points to."""
    random = np.random.default_rng(0)
    ends = [(SIZE * random.random(12 * SIZE) ** power).astype(int) for power in (3, 4)]
    sources, targets = (np.append(ends[0], np.arange(SIZE)), np.append(ends[1] // 2 * 2 + 1, np.full(SIZE, HUB)))
    return pd.DataFrame({"source": sources, "target": targets, "weight": random.integers(1, 9, len(sources))})


@pytest.fixture(params=["here", "chunk", pytest.param("grid", marks=pytest.mark.slow)])
def graph(request, edges):
    if request.param == "here":
        return vf.from_edges(edges, workers=0, threads=2)
    request.getfixturevalue("warm")
    return vf.from_edges(edges, workers=2, threads=2, labels={"zone": "a"}, partitioner=request.param)


class Valued(vf.Vertex):
    value: float = np.nan


class Scaled(vf.Pregel[Valued, float]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            value = float(vertex.id % 11)
            for edge in vertex.out_edges:
                edge.send(value * edge.weight)
        else:
            vertex.value = sum(messages)
        vertex.vote_to_halt()


class Shifted(vf.Pregel[Valued, float]):
    start: float = 0.0
    silent: int = -1
    combine = vf.Max

    def compute(self, vertex, messages):
        if self.superstep:
            vertex.value = max(messages)
        elif vertex.id != self.silent:
            value = self.start + vertex.id % 11
            for edge in vertex.out_edges:
                edge.send(value + edge.weight)
        vertex.vote_to_halt()


class Heard(vf.Vertex):
    total: int = 0
    mail: int = 0


class Cancelling(vf.Pregel[Heard, int]):
    """Sums that often come to zero, from everyone and then from two vertices in three, some of them retired."""

    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total += sum(messages)
        vertex.mail += len(messages)
        if self.superstep == 0 or (self.superstep == 1 and vertex.id % 3):
            vertex.broadcast(vertex.id % 5 - 2)
        if self.superstep == 1 and vertex.id % 7 == 0:
            vertex.retire()
        elif self.superstep > 0:
            vertex.vote_to_halt()


def test_a_sum_of_zero_is_still_a_message(graph, edges):
    links = scipy.sparse.csr_array((np.ones(len(edges), int), (edges.target, edges.source)), (SIZE, SIZE))
    ids = np.arange(SIZE)
    values, sends, listens = ids % 5 - 2, ids % 3 > 0, ids % 7 > 0
    found = graph.run(Cancelling(), compile=True).to_pandas()
    np.testing.assert_array_equal(found.total, links @ values + listens * (links @ (values * sends)))
    np.testing.assert_array_equal(found.mail, (links.sum(axis=1) > 0).astype(int) + (listens & (links @ sends > 0)))


def test_weights_go_with_their_arcs(graph, edges):
    lightest = edges.groupby(["source", "target"], as_index=False).weight.min()
    weights = scipy.sparse.csr_array((lightest.weight, (lightest.source, lightest.target)), (SIZE, SIZE))
    found = graph.run(ShortestPaths(source=1), fold="pull").to_pandas()
    np.testing.assert_array_equal(found.distance, scipy.sparse.csgraph.dijkstra(weights, indices=1))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float32", "float64"])
def test_weights_of_any_type_are_added_and_multiplied(edges, dtype):
    weights = (edges.weight * 15 if dtype == "uint16" else edges.weight - 4).astype(dtype)
    graph, sent = vf.from_edges(edges.assign(weight=weights), workers=0, threads=2), edges.source % 11
    products, sums = (graph.run(program()).to_pandas().value.dropna() for program in (Scaled, Shifted))
    assert products.to_dict() == (sent * weights).groupby(edges.target).sum().to_dict()
    assert sums.to_dict() == (sent + weights).groupby(edges.target).max().to_dict()


def test_a_message_that_a_weight_makes_infinite_arrives(edges):
    graph = vf.from_edges(edges.assign(weight=-1e308), workers=0)
    found = graph.run(Shifted(start=-1e308, silent=0)).to_pandas().value.dropna()
    assert found.to_dict() == dict.fromkeys(edges.target[edges.source != 0], -np.inf)


@pytest.mark.parametrize(
    ("kind", "combiner"), [(np.int8, vf.Min), (np.uint64, vf.Max), (np.float32, vf.Min), (bool, vf.Max), (int, vf.Max)]
)
def test_any_number_is_compared_as_its_type(edges, kind, combiner):
    values = np.random.default_rng(1).integers(-99, 2 if kind is bool else 99, SIZE)
    values = values > 0 if kind is bool else values.astype(kind)

    class Holding(vf.Vertex):
        value: kind = vf.column()

    class Best(vf.Pregel[Holding, kind]):
        combine = combiner

        def compute(self, vertex, messages):
            if self.superstep == 0:
                vertex.broadcast(vertex.value)
            for message in messages:
                vertex.value = message
            vertex.vote_to_halt()

    graph = vf.from_edges(edges, vertices=pd.DataFrame({"id": np.arange(SIZE), "value": values}), workers=0)
    best = pd.Series(values[edges.source]).groupby(edges.target).agg("min" if combiner is vf.Min else "max")
    np.testing.assert_array_equal(graph.run(Best(), compile=True).to_pandas().value[best.index], best)


class Swelling(vf.Pregel[Heard, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.broadcast(2**61 if vertex.id > SIZE - 9 else 0)


def test_an_overflow_names_the_receiver(edges):
    kept = edges[(edges.source <= SIZE - 9) | (edges.target == HUB)]
    with pytest.raises(vf.ProgramError, match=f"at vertex {HUB} in superstep 0: OverflowError"):
        vf.from_edges(kept, workers=0).run(Swelling(), max_supersteps=2)


class Deaf(vf.Pregel[Heard, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.mail += len(messages)
        if self.superstep == 0:
            vertex.broadcast(2**61 if vertex.id > SIZE - 9 else 0)
        vertex.retire() if vertex.id == HUB else vertex.vote_to_halt()


def test_messages_to_a_retired_vertex_cannot_overflow(edges):
    kept = edges[(edges.source <= SIZE - 9) | (edges.target == HUB)]
    assert vf.from_edges(kept, workers=0).run(Deaf()).to_pandas().mail.sum() == kept.target.nunique() - 1


class Gathering(vf.GAS[Heard, int]):
    """Only the hub's total could overflow, and only in superstep 1, when it may be asleep."""

    asleep: int
    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        return neighbor.total

    def apply(self, vertex, total):
        vertex.total = 2**61 if vertex.id > SIZE - 9 else 1
        vertex.mail = total
        if self.superstep == 0 and vertex.id != self.asleep:
            vertex.stay_active()


def test_a_gather_overflows_only_at_a_vertex_that_is_active(edges):
    kept = edges[(edges.source <= SIZE - 9) | (edges.target == HUB)]
    graph, expected = vf.from_edges(kept, workers=0), kept.target.value_counts().drop(HUB)
    np.testing.assert_array_equal(graph.run(Gathering(asleep=HUB)).to_pandas().mail[expected.index], expected)
    with pytest.raises(vf.ProgramError, match=f"at vertex {HUB} in superstep 1: OverflowError"):
        graph.run(Gathering(asleep=-1))


def two_arcs_each(rows, reach):
    """Returns rows whose neighbours are up to `reach` slots above them."""
    neighbors = np.repeat(np.arange(rows), 2) + np.random.default_rng(0).integers(reach, size=2 * rows)
    return Adjacency(2 * np.arange(rows + 1), neighbors.astype(np.int32), range(rows))


@pytest.mark.parametrize("slots", [2**21, 2**30])
def test_sparse_arcs_get_tiles_only_if_they_lack_locality(slots):
    assert tiles_pay(two_arcs_each(SIZE, reach=slots - SIZE), slots)
    assert not tiles_pay(two_arcs_each(SIZE, reach=4000), slots)


def test_empty_tiles_take_no_room():
    arcs, degrees = two_arcs_each(SIZE, reach=4000), np.broadcast_to(np.int32(2), 2**26)
    tiles = Tiles(Worker(0, 1, 1), arcs, degrees, Memory(None))
    assert len(tiles.segments) > 1000
    assert tiles.starts.nbytes < 64 * len(tiles.bands)


@pytest.mark.parametrize("options", [{"workers": 0, "threads": 3}, {"workers": 3}, {"workers": 0, "memory": "110MB"}])
def test_a_sparse_scatter_with_empty_tiles(simulated, options):
    size, random = 400_000, np.random.default_rng(0)
    sources, targets = np.arange(size), random.integers(size, size=size)
    targets[:70_000] //= 8  # so that the first segment reaches only the first bands
    graph = vf.from_edges(pd.DataFrame({"source": sources, "target": targets}), **options)
    links = scipy.sparse.csr_array((np.ones(size, int), (targets, sources)), (size, size))
    values, sends, listens = sources % 5 - 2, sources % 3 > 0, sources % 7 > 0
    found = graph.run(Cancelling(), compile=True).to_pandas()
    np.testing.assert_array_equal(found.total, links @ values + listens * (links @ (values * sends)))
    np.testing.assert_array_equal(found.mail, (links.sum(axis=1) > 0).astype(int) + (listens & (links @ sends > 0)))
