"""Betweenness: a vertex's `score` is the share of shortest paths through it, summed over all pairs of others.

Brandes, "A faster algorithm for betweenness centrality" (2001): count the paths from a source outwards, level by level,
and then add up the dependencies inwards.
"""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers
from .periods import PERIOD
from .run_options import RunOptions
from .sources import sampling
from .weighted_searches import WeightedSearches, dijkstra, new_search, with_lengths
from .whole_graph import Copy, arcs_of

# One path counts as this much. Only ratios matter, and counts on a large grid need nearly all of a float's range.
ONE_PATH = 2.0**-980


class Junction(vf.Vertex):
    score: float = 0.0
    _paths: float = 0.0  # the number of shortest paths from the source, times `ONE_PATH`
    _due: int = 0  # the time at which the way back from the last search that reached it comes by


class Brandes(vf.Pregel[Junction, float]):
    """Searches from one source after another. Each has a period of virtual time, half for each way.

    The way back mirrors the way out: a vertex that is reached so long after the start is due so long before the end.
    """

    sources: dict[vf.Id, int]  # with the turn of each
    scale: float
    source_scale: float
    combine = vf.Sum

    def compute(self, vertex: Junction, messages: vf.Messages[float]) -> None:
        now = self.virtual_time
        elapsed = (now - 1) % PERIOD
        if now == 0:
            if vertex.id in self.sources:
                vertex.wake_at(1 + self.sources[vertex.id] * PERIOD)
        elif elapsed < PERIOD // 2 and vertex._due < now:
            vertex._paths, vertex._due = sum(messages) if elapsed else ONE_PATH, now + PERIOD - 1 - 2 * elapsed
            if vertex._paths == math.inf:
                raise vf.InputError("two vertices have more shortest paths between them than a float can count")
            vertex.broadcast(vertex._paths, distinct=True)
            if elapsed:
                vertex.wake_at(vertex._due)
        elif vertex._due == now and elapsed < PERIOD - 1:  # and so it is not the source
            shares = sum(messages)  # each is a successor's dependency plus 1, over its paths
            vertex.score += vertex._paths * shares * (self.source_scale if vertex.id in self.sources else self.scale)
            vertex.broadcast(1 / vertex._paths + shares, along="in", distinct=True)
        vertex.vote_to_halt()


@vf.kernel
def _add_dependencies(graph: Copy, sources: Integers, scores: Floats) -> None:
    """Adds to `scores` the dependency of each source on each other vertex."""
    search, reached = new_search(len(scores)), 0
    distances, order, places = search.distances, search.order, search.places
    paths, shares = np.zeros(len(scores)), np.zeros(len(scores))
    tight, stops = np.empty(len(graph.neighbors) + 1, np.int32), np.zeros(len(scores) + 1, np.int64)
    for source in sources:
        reached, count = dijkstra(graph, search, int(source), reached), 0
        paths[source] = ONE_PATH
        for index in range(reached):  # This lists each vertex's successors in `tight`, without a branch.
            vertex = order[index]
            for arc in arcs_of(graph, vertex):
                tight[count] = neighbor = graph.neighbors[arc]
                count += (distances[vertex] + graph.weights[arc] == distances[neighbor]) & (
                    int(places[neighbor]) > index
                )
            stops[index + 1] = count
            for neighbor in tight[stops[index] : count]:
                paths[neighbor] += paths[vertex]
        for index in range(reached - 1, 0, -1):
            vertex, total = order[index], 0.0
            if paths[vertex] == math.inf:
                raise vf.InputError("two vertices have more shortest paths between them than a float can count")
            for neighbor in tight[stops[index] : stops[index + 1]]:
                total += shares[neighbor]
            scores[vertex] += paths[vertex] * total
            shares[vertex], paths[vertex] = 1 / paths[vertex] + total, 0.0
        paths[source] = 0.0


class WeightedBrandes(WeightedSearches):
    """Counts the lightest paths. Two are equally light if their sums are equal as floats."""

    def measure(self, graph: Copy, sources: Integers, sums: Floats) -> None:
        _add_dependencies(graph, sources, sums[0])

    def scores(self, sums: Floats) -> Floats:
        return np.asarray(sums[0])


def betweenness_centrality(
    graph: vf.Graph,
    sources: Sequence[vf.Id | int | str] | None = None,
    samples: int | None = None,
    normalized: bool = True,
    weight: str | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the betweenness `score` of each vertex: its share of the shortest paths between each pair of others.

    It is the mean over the pairs if `normalized`, and otherwise the sum, where an undirected pair counts once. With
    `sources`, only paths from those count. With `samples`, it is an estimate from that many sources, and at least
    two, which `seed` picks. Paths follow out-edges. The column `weight`, if one is named, has their lengths, and each
    worker then holds a copy of all the edges. Loops play no part, and of parallel edges only the lightest.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> betweenness_centrality(graph).to_pandas()["score"].tolist()
    [0.0, 1.0, 0.0]
    """
    size = graph.num_vertices
    if normalized:
        scale = 1 / max((size - 1) * (size - 2), 1)
    elif graph.directed:
        scale = 1.0
    else:
        scale = 0.5  # An undirected pair is found from both its ends.
    parameters = sampling(graph, sources, samples, options.get("seed", 0), scale)
    if weight is None:
        return graph.run(Brandes(**parameters), **options)
    graph = with_lengths(graph, weight, "betweenness_centrality", may_be_zero=False)
    return graph.run(WeightedBrandes(**parameters), **options)
