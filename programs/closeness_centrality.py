"""Closeness: a vertex's `score` is 1 over its mean distance from the others.

Bavelas, "Communication Patterns in Task-Oriented Groups" (1950). Where only some vertices reach it, the score is scaled
by their share, as in Wasserman and Faust, "Social Network Analysis" (1994). Without weights, a word holds a bit for
each of 63 searches, as for harmonic closeness.
"""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers
from .harmonic_centrality import BITS, Reached
from .periods import PERIOD
from .run_options import RunOptions
from .sources import sampling
from .weighted_searches import WeightedSearches, dijkstra, new_search, with_lengths
from .whole_graph import Copy


class Measured(Reached):
    _reachers: int = 0  # the other vertices that have a path to it
    _total: int = 0  # of their distances


class Closeness(vf.Pregel[Measured, int]):
    """Searches from one batch of sources after another. Each batch has a period of virtual time to itself."""

    sources: dict[vf.Id, int]  # with the turn of each
    scale: float
    source_scale: float
    combine = vf.Or

    def compute(self, vertex: Measured, messages: vf.Messages[int]) -> None:
        batch, depth = divmod(self.virtual_time - 1, PERIOD)
        if self.superstep == 0:
            if vertex.id in self.sources:
                vertex.wake_at(1 + self.sources[vertex.id] // BITS * PERIOD)
        else:
            seen = vertex._seen if vertex._batch == batch else 0
            arrived = messages[0] & ~seen if depth else 1 << self.sources[vertex.id] % BITS
            if arrived:
                vertex._batch, vertex._seen = batch, seen | arrived
                vertex.broadcast(arrived)
            if arrived and depth:
                vertex._reachers += arrived.bit_count()
                vertex._total += arrived.bit_count() * depth
                scale = self.source_scale if vertex.id in self.sources else self.scale
                vertex.score = scale * vertex._reachers * vertex._reachers / vertex._total
        vertex.vote_to_halt()


@vf.kernel
def _add_distances(graph: Copy, sources: Integers, reachers: Floats, totals: Floats) -> None:
    """Counts each source at the other vertices that it reaches, and adds up its distances to them."""
    search, reached = new_search(len(totals)), 0
    for source in sources:
        reached = dijkstra(graph, search, int(source), reached)
        for vertex in search.order[1:reached]:
            reachers[vertex] += 1
            totals[vertex] += search.distances[vertex]


class WeightedCloseness(WeightedSearches):
    """Takes the weights for the lengths of the edges."""

    def measure(self, graph: Copy, sources: Integers, sums: Floats) -> None:
        _add_distances(graph, sources, sums[0], sums[1])

    def scores(self, sums: Floats) -> Floats:
        reachers, totals = sums[:2]
        return np.asarray(np.divide(reachers * reachers, totals, out=np.zeros(len(totals)), where=totals > 0))


def closeness_centrality(
    graph: vf.Graph,
    sources: Sequence[vf.Id | int | str] | None = None,
    samples: int | None = None,
    weight: str | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the closeness `score` of each vertex: 1 over its mean distance from the others that reach it.

    That is multiplied by their share of all the others. With `sources`, only the distances from those count. With
    `samples`, it is an estimate from that many, and at least two, which `seed` picks. Distances follow out-edges. The
    column `weight`, if one is named, has their lengths, and each worker then holds a copy of all the edges. Loops play
    no part, and of parallel edges only the lightest.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> closeness_centrality(graph).to_pandas()["score"].round(3).tolist()
    [0.667, 1.0, 0.667]
    """
    parameters = sampling(graph, sources, samples, options.get("seed", 0), 1 / max(graph.num_vertices - 1, 1))
    if weight is None:
        return graph.run(Closeness(**parameters), **options)
    graph = with_lengths(graph, weight, "closeness_centrality", may_be_zero=True)
    return graph.run(WeightedCloseness(**parameters), **options)
