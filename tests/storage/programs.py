"""Programs that between them have every kind of state that a checkpoint must hold.

The checkpoints in version-1/ are of the programs in `RUNS` on `stored_graph`, so none of them may change.
"""

from typing import NamedTuple

import numpy as np
import pytest

import vertexflow as vf


def described(graph):
    ids = graph.vertices().index
    return graph.with_vertices({"id": ids[1:], "name": [f"é{id}" for id in ids[1:]], "size": range(len(ids) - 1)})


def stored_graph(**options):
    edges = [(f"v{i}", f"v{(i * i + k) % 23}", 1 + i % 4) for i in range(23) for k in (1, 1, 5)]
    return described(vf.from_edges(edges, **options))


class Rumour(NamedTuple):
    source: vf.Id
    strength: int


class Tie(vf.Edge):
    uses: int = 0


class Gossiper(vf.Vertex[Tie]):
    heard: vf.Array[int]
    last: vf.Id | None = None
    _total: int = 0


class Gossip(vf.Pregel[Gossiper, Rumour]):
    steps: int = 9
    boost: int = 0
    said = vf.Aggregator[int](vf.Sum, persistent=True)
    loudest = vf.KeyedAggregator[vf.Id, int](vf.Max)
    diary = vf.Table(Rumour)

    def compute(self, vertex, messages):
        for rumour in messages:
            vertex._total = (vertex._total * 3 + rumour.strength + max(0, self.loudest.get(rumour.source))) % 1009
            vertex.last = rumour.source
        vertex.heard = [rumour.strength for rumour in messages]
        strength = (vertex._total + self.boost + self.said.value + self.num_edges + int(100 * vertex.random())) % 97
        for edge in vertex.in_edges:
            edge.uses += strength
        self.said.add(strength)
        self.loudest.add(vertex.id, strength)
        self.diary.add(Rumour(vertex.id, strength))
        if self.superstep == 2 and strength % 9 == 0:
            vertex.remove()
        if self.superstep == 4 and vertex.out_degree:
            vertex.add_edge(vertex.out_edges[0].neighbor, 7, uses=strength)
        if self.superstep < self.steps:
            vertex.broadcast(Rumour(vertex.id, strength + sum(edge.uses for edge in vertex.out_edges)))
        if strength % 2 or self.superstep >= self.steps:
            vertex.vote_to_halt()

    def master(self):
        self.history = [*getattr(self, "history", []), self.said.value]
        self.boost = sum(self.history) % 11


class Level(vf.Vertex):
    level: int = 0
    _rose: bool = False


class Rise(vf.GAS[Level, int]):
    """Monotone, with a fixed point that takes many supersteps in either mode."""

    top: int = 400
    gather_edges = scatter_edges = "all"
    combine = vf.Min

    def gather(self, vertex, edge, neighbor):
        return neighbor.level + edge.weight

    def apply(self, vertex, total):
        level = min(total, self.top + vertex.degree)
        vertex._rose, vertex.level = level > vertex.level, level

    def scatter(self, vertex, edge, neighbor):
        return vertex._rose


class Spread(vf.BSP[Level]):
    def superstep(self, peer, messages):
        totals = peer.state.setdefault("totals", peer.ranks[peer.start : peer.stop].astype(np.int64))
        for message in messages:
            numbers, values = message.arrays
            np.add.at(totals, numbers - peer.start, values)
        totals %= 1009
        if peer.superstep < 9:
            offsets, neighbors = peer.arcs("all")
            peer.send_to_owners(neighbors, np.repeat(totals, np.diff(offsets)) * peer.edge_column(along="all"))
        else:
            peer.fields.level = totals
            peer.vote_to_halt()


class Bag(vf.Vertex):
    seen: frozenset = frozenset()


class Collect(vf.Pregel[Bag, frozenset]):
    combine = vf.Combiner(frozenset.union, frozenset())

    def compute(self, vertex, messages):
        seen = vertex.seen.union({vertex.id}, *messages)
        if seen != vertex.seen:
            vertex.seen = seen
            vertex.broadcast(seen)
        vertex.vote_to_halt()


RUNS = {
    "pregel": (Gossip(), {}),
    "gas": (Rise(top=20), {}),
    "async": (Rise(top=250), {"mode": "async"}),
    "bsp": (Spread(), {}),
    "objects": (Collect(), {"compile": False}),
}


def everything(result):
    """All that a user can see of a result, in a form that compares."""
    frames = [result.to_pandas(), result.graph.edges(), *result.tables.values()]
    plain = [frame.map(lambda value: sorted(value) if isinstance(value, frozenset) else value) for frame in frames]
    return [frame.to_csv() for frame in plain], result.aggregates, result.converged


class Cut(Exception):
    pass


def cut_short(graph, program, after, folder, **options):
    def stop(stats):
        if stats.superstep == after:
            raise Cut

    with pytest.raises(Cut):
        graph.run(program, checkpoint=folder, checkpoint_every=1, on_superstep=stop, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
