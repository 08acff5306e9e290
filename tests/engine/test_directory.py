"""No worker has all ids or a slot for every vertex, and yet each finds any vertex that it is asked about."""

import bisect
import inspect
import math
import uuid

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import partitioners
from vertexflow.engine.directory.layout import NO_SLOT, Layout
from vertexflow.engine.directory.searching import count_below, factorized

pytestmark = pytest.mark.usefixtures("simulated")

VERTICES = 5000  # so that each of a few workers has several pages of ids


def path_of(ids):
    return pd.DataFrame({"source": ids[:-1], "target": ids[1:]})


def with_gaps():
    return [3 * number - 700 for number in range(VERTICES)]


def texts():
    return [f"user{number:05}" for number in range(VERTICES)]


@pytest.mark.parametrize("seed", range(3))
def test_searches_agree_with_python(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abé\U0001f600"), rng.integers(5))) for _ in range(400)]
    ordered = sorted(set(words[:200]))
    for values in (words, sorted(words), sorted(words, reverse=True)):
        found = count_below(pa.array(["", *ordered], pa.large_string())[1:], pa.array(values, pa.large_string()))
        assert found.tolist() == [bisect.bisect_left(ordered, value) for value in values]
    for span in (50, 10**6):
        numbers = rng.integers(7, span, 300).astype(np.int32)
        distinct, indices = factorized(numbers)
        assert distinct.tolist() == sorted(set(numbers.tolist())) and (distinct[indices] == numbers).all()


@pytest.mark.parametrize("mirror_count", [0, 1, 40, 850])
def test_a_layout_translates_every_number(mirror_count):
    rng, starts = np.random.default_rng(mirror_count), np.array([0, 300, 300, 450, 1000])
    mirrors = np.sort(rng.choice(np.r_[0:300, 450:1000], mirror_count, replace=False)).astype(np.int32)
    numbers = [*range(300, 450), *mirrors.tolist()]
    layout, slot_of = (
        Layout(starts, 2, mirrors, np.array(numbers)),
        {number: slot for slot, number in enumerate(numbers)},
    )
    assert layout.numbers(np.arange(layout.size)).tolist() == numbers
    assert layout.slots(np.arange(1000)).tolist() == [slot_of.get(number, NO_SLOT) for number in range(1000)]
    owners = [bisect.bisect_right(starts, number) - 1 for number in numbers]
    assert layout.owners().tolist() == owners
    assert [rows.tolist() for rows in layout.split(np.arange(layout.size))] == [
        [slot for slot, owner in enumerate(owners) if owner == worker] for worker in range(4)
    ]


def what_is_held(worker, key):
    partition = worker.held[key]
    ids = partition.ids.decode(partition.layout.ranks).to_pylist()
    return ids[: partition.rows], ids[partition.rows :], partition.ids.sides[0].shard.items.to_pylist()


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("options", [{}, {"partitioner": "hash"}, {"memory": "60MB"}])
def test_a_worker_has_slots_for_its_vertices_and_their_neighbours_alone(directed, options):
    ids = texts()
    neighbors = {id: set(ids[max(0, index - 1) : index + 2]) for index, id in enumerate(ids)}
    graph = vf.from_edges(path_of(ids), directed=directed, workers=9, **options)
    held = graph._handle.gather(what_is_held)
    assert graph.layout.mirrors.tolist() == [len(mirrors) for _, mirrors, _ in held]
    for own, mirrors, shard in held:
        assert sorted(mirrors) == sorted(set().union(*map(neighbors.get, own)) - set(own))
        assert len(shard) == len(own) < 1.2 * VERTICES / 9
    assert [id for _, _, shard in held for id in shard] == ids == sorted(id for own, _, _ in held for id in own)


ID_KINDS = {
    "unbroken": lambda number: 2**62 + number,
    "gaps": lambda number: -(2**63) + number * 2**55,
    "unsigned": lambda number: 2**63 - 50 + 3 * number,
    "text": lambda number: "é" * (number % 3) + str(number),
    "bytes": lambda number: number.to_bytes(2, "little"),
    "uuid": lambda number: uuid.UUID(int=number * 2**120 + 5),
    "tuples": lambda number: (number % 7, number),
    "mixed": lambda number: number if number % 2 else f"n{number}",
}


class Named(vf.Vertex):
    partner: vf.Id = vf.column()
    named_by: vf.Id


class Introduce(vf.Pregel[Named, vf.Id]):
    combine = vf.Min

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.send(vertex.partner, vertex.id)
        for sender in messages:
            vertex.named_by = sender
        vertex.vote_to_halt()


@pytest.mark.parametrize(("count", "workers"), [(200, 7), (3, 7)])
@pytest.mark.parametrize("kind", ID_KINDS)
def test_ids_of_every_kind_are_found_from_any_worker(kind, count, workers):
    ids = list(map(ID_KINDS[kind], range(count)))
    partners = dict(zip(ids, ids[::-1], strict=True))
    twin = nx.path_graph(ids, nx.DiGraph)
    nx.set_node_attributes(twin, partners, "partner")
    graph = vf.from_networkx(twin, workers=workers, partitioner="hash")
    assert column(graph.run(Introduce()), "named_by") == partners
    assert all(graph.neighbors(id) == [after] for id, after in zip(ids[:-1:20], ids[1::20], strict=False))
    assert set(graph.subgraph(vertices=ids[1::2]).to_networkx()) == set(ids[1::2])
    with pytest.raises(vf.InputError, match="no such vertex"):
        graph.vertex(ID_KINDS[kind](count + 1))


class Link(vf.Vertex):
    last: vf.Id
    asked: int = 0


class Jump(vf.Pregel[Link, tuple[bool, vf.Id]]):
    """Finds the end of a path by pointer jumping, so nearly every message goes to a vertex far from its sender."""

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                vertex.last = edge.neighbor
            vertex.send(vertex.last, (True, vertex.id))
        for is_question, id in messages:
            if is_question:
                vertex.send(id, (False, vertex.last))
            elif id != vertex.last:
                vertex.last = id
                vertex.send(id, (True, vertex.id))
        vertex.vote_to_halt()


@pytest.mark.parametrize(("ids", "compile"), [(with_gaps(), True), (texts(), True), (texts()[:1500], False)])
def test_messages_reach_vertices_that_have_no_slot(ids, compile):
    result = vf.from_edges(path_of(ids), workers=4).run(Jump(), compile=compile)
    assert set(column(result, "last").values()) == {ids[-1]}
    assert len(result.stats) < 40


class Report(vf.Pregel[Link, int]):
    office: vf.Id
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.send(self.office, 1)
        vertex.asked += sum(messages)
        vertex.vote_to_halt()


def test_messages_for_a_distant_vertex_are_combined_before_they_leave():
    ids = with_gaps()
    result = vf.from_edges(path_of(ids), workers=6).run(Report(office=ids[0]))
    assert column(result, "asked") == {id: VERTICES * (id == ids[0]) for id in ids}
    assert result.stats.records_sent[0] == 5


class Misdirected(vf.Pregel[Link, int]):
    def compute(self, vertex, messages):
        if self.superstep == 1 and vertex.id == -697:
            vertex.send(vertex.id + 9001, 1)


class Misjoined(vf.Pregel[Link, int]):
    def compute(self, vertex, messages):
        if self.superstep == 1 and vertex.id == -697:
            vertex.add_edge(vertex.id + 9001)


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("program", [Misdirected, Misjoined])
def test_an_id_in_a_gap_gets_the_same_error_as_on_one_worker(program, compile):
    messages = []
    for workers in (0, 4):
        with pytest.raises(vf.ProgramError) as caught:
            vf.from_edges(path_of(with_gaps()), workers=workers).run(program(), compile=compile, max_supersteps=3)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
    assert "at vertex -697 in superstep 1: the graph has no vertex 8304" in messages[1]
    assert f"line {inspect.getsourcelines(program)[1] + 3}," in messages[1]


class Card(vf.Vertex):
    heard: str = ""
    from_first: bool = False
    friend: vf.Id


class Gossip(vf.Pregel[Card, tuple[vf.Id, frozenset]]):
    """Writes to the vertex at the other end of the ids, by a text that it has made up."""

    def compute(self, vertex, messages):
        if self.superstep == 0:
            opposite = f"user{VERTICES - 1 - int(str(vertex.id)[4:]):05}"
            vertex.send(opposite, (vertex.id, frozenset([vertex.id])))
        for sender, (same,) in messages:
            vertex.heard, vertex.from_first, vertex.friend = str(sender), sender == "user00000", same
        vertex.vote_to_halt()


@pytest.mark.parametrize("partitioner", ["chunk", "hash"])
def test_an_interpreted_program_knows_the_text_of_any_id(partitioner):
    ids = texts()
    rows = vf.from_edges(path_of(ids), workers=4, partitioner=partitioner).run(Gossip(), compile=False).to_pandas()
    assert rows.heard.tolist() == rows.friend.tolist() == ids[::-1]
    assert rows.index[rows.from_first].tolist() == [ids[-1]]


class Tagged(vf.Vertex):
    far: vf.Id = vf.column()
    tags: vf.Array[int]
    total: int = 0


class Befriend(vf.GAS[Tagged, int]):
    """Adds an edge to a distant vertex, and then reads that vertex's fields along it."""

    combine = vf.Sum
    gather_edges = "out"

    def gather(self, vertex, edge, neighbor):
        return neighbor.tags.sum() + neighbor.in_degree

    def apply(self, vertex, total):
        vertex.total = total
        if self.superstep == 0:
            vertex.tags = [vertex.id, 1]
            vertex.add_edge(vertex.far)
            vertex.stay_active()


@pytest.mark.parametrize("partitioner", ["chunk", "grid"])
def test_a_new_edge_brings_a_new_mirror(partitioner):
    ids = with_gaps()[:600]
    graph = vf.from_edges(path_of(ids), workers=4, partitioner=partitioner)
    result = graph.with_vertices(pd.DataFrame({"id": ids, "far": ids[::-1]})).run(Befriend())
    worth = {id: id + 1 + (1 if id == ids[0] else 2) for id in ids}
    expected = {id: worth[far] + worth.get(id + 3, 0) for id, far in zip(ids, ids[::-1], strict=True)}
    assert column(result, "total") == expected


class Place(vf.Vertex):
    distance: float = math.inf


class OpenRoads(vf.Pregel[Place, float]):
    """Removes the edges of infinite weight, and then finds the distances from vertex 0."""

    combine = vf.Min

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                if edge.weight == math.inf:
                    edge.remove()
            return
        best = 0.0 if vertex.id == 0 else min(messages, default=math.inf)
        if best < vertex.distance:
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


def test_workers_go_on_alike_when_only_some_lose_a_mirror():
    edges = [(0, 15, math.inf), *((id, id + 1, 2.0) for id in range(39))]
    assert column(vf.from_edges(edges, workers=4).run(OpenRoads())) == {id: 2.0 * id for id in range(40)}


class Census(vf.Pregel[Link, int]):
    degrees = vf.KeyedAggregator[vf.Id, int](vf.Sum)

    def compute(self, vertex, messages):
        self.degrees.add(vertex.id, vertex.degree)
        vertex.vote_to_halt()


def test_a_keyed_aggregator_that_no_vertex_reads_goes_to_one_worker():
    ids = texts()
    result = vf.from_edges(path_of(ids), workers=8).run(Census())
    assert result.aggregates["degrees"] == {id: 1 if id in (ids[0], ids[-1]) else 2 for id in ids}
    assert result.stats.records_sent[0] < VERTICES


class Stripes(vf.ShardedPartitioner):
    def place_span(self, span):
        assert len(span.degrees) < span.num_vertices / 2
        return (span.first + np.arange(len(span.degrees))) // 100 % span.parts


class Backwards(partitioners.Chunk):
    def place_vertices(self, graph):
        return graph.parts - 1 - super().place_vertices(graph)


@pytest.mark.parametrize(
    "partitioner", [partitioners.Chunk(), partitioners.Range(), partitioners.Hash(), Backwards(), Stripes()]
)
def test_spans_are_placed_as_the_whole_graph_would_be(partitioner):
    edges = pd.DataFrame({"source": np.arange(VERTICES), "target": np.arange(VERTICES) ** 2 % 97})
    if isinstance(partitioner, Stripes):
        expected = np.arange(VERTICES) // 100 % 5
    else:
        expected = partitioner.place_vertices(vf.Outline(np.bincount(edges.to_numpy().ravel()), np.full(5, 1 / 5)))
    held = vf.from_edges(edges, workers=5, partitioner=partitioner)._handle.gather(what_is_held)
    assert [sorted(own) for own, _, _ in held] == [np.flatnonzero(expected == part).tolist() for part in range(5)]
