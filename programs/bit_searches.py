"""Runs 63 breadth-first searches at once, with a bit of one word for each.

The method is from Manuel Then and others, "The More the Merrier: Efficient Multi-Source Graph Traversal" (2014).
"""

from typing import TypeVar

import vertexflow as vf

from .periods import PERIOD

BITS = 63  # the searches in a batch, each of which has a bit of a positive 64-bit integer


class Reached(vf.Vertex):
    score: float = 0.0
    _batch: int = -1  # the last that has reached it
    _seen: int = 0  # a bit for each search of that batch which has


V = TypeVar("V", bound=Reached)


class BitSearches(vf.Pregel[V, int]):
    """Searches from one batch of sources after another. Each batch has a period of virtual time to itself."""

    sources: dict[vf.Id, int]  # with the turn of each
    scale: float
    source_scale: float
    combine = vf.Or

    def compute(self, vertex: V, messages: vf.Messages[int]) -> None:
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
                self.count(vertex, arrived.bit_count(), depth, scale)
        vertex.vote_to_halt()

    def count(self, vertex: V, searches: int, depth: int, scale: float) -> None:
        """Updates the score of a vertex that so many searches have just reached, at that depth."""
        raise NotImplementedError
