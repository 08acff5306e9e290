"""Harmonic closeness: a vertex's `score` is the sum of 1 over its distance from each other vertex.

Boldi and Vigna, "Axioms for Centrality" (2014). A word holds a bit for each of 63 breadth-first searches, as in Then
and others, "The More the Merrier: Efficient Multi-Source Graph Traversal" (2014).
"""

from collections.abc import Sequence
from typing import Unpack

import vertexflow as vf

from .periods import PERIOD
from .run_options import RunOptions
from .sources import sampling

BITS = 63  # the searches in a batch, each of which has a bit of a positive 64-bit integer


class Reached(vf.Vertex):
    score: float = 0.0
    _batch: int = -1  # the last that has reached it
    _seen: int = 0  # a bit for each search of that batch which has


class Harmonic(vf.Pregel[Reached, int]):
    """Searches from one batch of sources after another. Each batch has a period of virtual time to itself."""

    sources: dict[vf.Id, int]  # with the turn of each
    scale: float
    source_scale: float
    combine = vf.Or

    def compute(self, vertex: Reached, messages: vf.Messages[int]) -> None:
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
                scale = self.source_scale if vertex.id in self.sources else self.scale
                vertex.score += scale * arrived.bit_count() / depth
        vertex.vote_to_halt()


def harmonic_centrality(
    graph: vf.Graph,
    sources: Sequence[vf.Id | int | str] | None = None,
    samples: int | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the harmonic closeness `score` of each vertex: the sum of 1 over its distance from each of the others.

    With `sources`, only the distances from those count. With `samples`, it is an estimate of the whole sum from that
    many, and at least two, which `seed` picks. Distances count out-edges. Weights, loops and repeats play no part.

    >>> harmonic_centrality(vf.from_edges([(1, 2), (2, 3)], workers=0)).to_pandas()["score"].tolist()
    [0.0, 1.0, 1.5]
    """
    return graph.run(Harmonic(**sampling(graph, sources, samples, options.get("seed", 0))), **options)
