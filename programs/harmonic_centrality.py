"""Harmonic closeness: a vertex's `score` is the sum of 1 over its distance from each other vertex.

Boldi and Vigna, "Axioms for Centrality" (2014). The breadth-first searches run 63 at a time.
"""

from collections.abc import Sequence
from typing import Unpack

import vertexflow as vf

from .bit_searches import BitSearches, Reached
from .run_options import RunOptions
from .sources import sampling


class Harmonic(BitSearches[Reached]):
    """Adds up 1 over the depth at which each search arrives."""

    def count(self, vertex: Reached, searches: int, depth: int, scale: float) -> None:
        vertex.score += scale * searches / depth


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
