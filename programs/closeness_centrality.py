"""Closeness: a vertex's `score` is 1 over its mean distance from the others.

Bavelas, "Communication Patterns in Task-Oriented Groups" (1950). Where only some vertices reach it, the score is scaled
by their share, as in Wasserman and Faust, "Social Network Analysis" (1994). Without weights, the breadth-first searches
run 63 at a time.
"""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers
from .bit_searches import BitSearches, Reached
from .run_options import RunOptions
from .sources import sampling
from .weighted_searches import WeightedSearches, dijkstra, new_search, with_lengths
from .whole_graph import Copy


class Measured(Reached):
    _reachers: int = 0  # the other vertices that have a path to it
    _total: int = 0  # of their distances


class Closeness(BitSearches[Measured]):
    """Counts the searches that arrive, and adds up their depths."""

    def count(self, vertex: Measured, searches: int, depth: int, scale: float) -> None:
        vertex._reachers += searches
        vertex._total += searches * depth
        vertex.score = scale * vertex._reachers * vertex._reachers / vertex._total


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
