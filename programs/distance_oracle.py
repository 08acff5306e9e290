"""A distance oracle: bounds on the distance between any two vertices, from their distances to a few landmarks.

The landmarks are chosen in the three ways that Shao, Wang and Li compare in "Trinity: A Distributed Graph Engine on
a Memory Cloud" (2013). One run searches from many of them at once, with a bit for each in its messages.
"""

import numbers
from collections.abc import Iterable
from typing import Any, Literal, TypeGuard, Unpack, cast

import numpy as np
import pandas as pd

import vertexflow as vf

from .arrays import Floats, Integers
from .betweenness_centrality import betweenness_centrality
from .run_options import RunOptions
from .sources import listed

BITS = 62  # the landmarks in one run, each of which has a bit of a positive 64-bit integer


class Surveyed(vf.Vertex):
    depths: vf.Array[np.int32]  # by landmark; -1 where there is no path
    _reached: int = 0  # a bit for each landmark whose search has come here


def either(bits: int, others: int) -> int:
    return bits | others


class Survey(vf.Pregel[Surveyed, int]):
    """Searches breadth first from up to `BITS` landmarks at once, along in-edges if `backwards`."""

    bits: dict[vf.Id, int]  # each landmark's bit
    count: int
    backwards: bool
    combine = vf.Combiner(either, 0)

    def compute(self, vertex: Surveyed, messages: vf.Messages[int]) -> None:
        fresh = sum(messages) & ~vertex._reached
        if self.superstep == 0:
            vertex.depths = np.full(self.count, -1, np.int32)
            fresh = self.bits.get(vertex.id, 0)
        if fresh:
            vertex._reached |= fresh
            for landmark in range(self.count):
                if fresh >> landmark & 1:
                    vertex.depths[landmark] = self.superstep
            if self.backwards:
                vertex.broadcast(fresh, along="in")
            else:
                vertex.broadcast(fresh)
        vertex.vote_to_halt()


class Candidate(vf.Vertex):
    score: float = 0.0


class Degree(vf.Pregel[Candidate, bool]):
    """Scores each vertex by its degree."""

    def compute(self, vertex: Candidate, messages: vf.Messages[bool]) -> None:
        vertex.score = vertex.degree
        vertex.vote_to_halt()


class Scored(vf.Vertex):
    score: float = vf.column()


class RoundScores(vf.BSP[Scored]):
    """Drops the last digits, which depend on the order of a sum, so that equal scores tie on any layout."""

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        peer.fields.score = peer.fields.score.astype(np.float32)
        peer.vote_to_halt()


# Returns each vertex's betweenness on the paths from `sources`, in a graph that is given as compressed rows.
@vf.kernel
def _dependencies(offsets: Integers, neighbors: Integers, sources: Integers) -> Floats:
    """Brandes's sums over these sources."""
    size = len(offsets) - 1
    scores, order = np.zeros(size), np.empty(size, np.int64)
    for source in sources:
        depths, paths, shares = np.full(size, -1), np.zeros(size), np.zeros(size)
        order[0], depths[source], paths[source], done, count = source, 0, 1.0, 0, 1
        while done < count:
            vertex, done = order[done], done + 1
            for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                if depths[neighbor] < 0:
                    order[count], depths[neighbor], count = neighbor, depths[vertex] + 1, count + 1
                if depths[neighbor] == depths[vertex] + 1:
                    paths[neighbor] = min(paths[neighbor] + paths[vertex], 1e300)  # large grids would overflow
        for position in range(count - 1, 0, -1):
            vertex, total = order[position], 0.0
            for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                if depths[neighbor] == depths[vertex] + 1:
                    total += shares[neighbor]
            shares[vertex] = 1 / paths[vertex] + total
            scores[vertex] += paths[vertex] * total
    return scores


class LocalBetweenness(vf.BSP[Candidate]):
    """Estimates betweenness among a worker's own vertices, which needs no message."""

    samples: int  # over all workers

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        arcs, size = peer.arcs(), peer.stop - peer.start
        tails, heads = np.repeat(np.arange(size), np.diff(arcs.offsets)), arcs.neighbors - peer.start
        # Keep the arcs between the peer's own vertices, without repeats.
        kept = (heads >= 0) & (heads < size)
        kept[1:] &= (tails[1:] != tails[:-1]) | (heads[1:] != heads[:-1])
        offsets, heads = np.searchsorted(tails[kept], np.arange(size + 1)), heads[kept]
        # Each peer draws its share of the samples, rounded up.
        sources = np.argsort(peer.random()[peer.start : peer.stop])[: -(-self.samples // peer.count)]
        shares = np.array_split(sources, peer.threads)
        scores = peer.parallel(lambda thread: _dependencies(offsets, heads, shares[thread]))
        peer.fields.score = sum(scores) * size / max(1, len(sources))
        peer.vote_to_halt()


class DistanceOracle:
    """Bounds the distance between two vertices by their distances to and from the `landmarks`.

    The distances stay on the workers. Each method takes two ids, or two batches of ids of one length.
    """

    def __init__(self, graph: vf.Graph, landmarks: list[Any], options: RunOptions) -> None:
        self.landmarks = landmarks
        self._from = _survey(graph, landmarks, options, backwards=False)
        self._to = _survey(graph, landmarks, options, backwards=True) if graph.directed else self._from

    def __repr__(self) -> str:
        return f"<DistanceOracle: {len(self.landmarks)} landmarks>"

    def bounds(self, source: object, target: object) -> tuple[Any, Any]:
        """Returns the least and the most that the distance can be, as floats, or for batches as arrays.

        The least is infinite if there is surely no path.
        """
        batch = _is_batch(source)
        sources, targets = (list(ids) if _is_batch(ids) else [ids] for ids in (source, target))
        if batch != _is_batch(target) or len(sources) != len(targets):
            raise vf.InputError("give two ids, or two batches of ids of the same length")
        if not sources:
            return np.zeros(0), np.zeros(0)
        # `from_a` has a row for each source, with its distance from each landmark. The targets are `b`.
        index, depths = _depths(self._from, sources + targets)
        from_a, from_b = np.split(depths, 2)
        if self._to is not self._from:
            _, depths = _depths(self._to, sources + targets)
        to_a, to_b = np.split(depths, 2)
        apart = index[: len(sources)] != index[len(sources) :]
        # Both bounds are the triangle inequality. A landmark that reaches neither end gives a NaN, which `fmax` skips.
        with np.errstate(invalid="ignore"):
            lower = np.fmax.reduce(np.fmax(from_b - from_a, to_a - to_b), axis=1, initial=1)
        lower = np.where(apart, lower, 0.0)
        upper = np.where(apart, (to_a + from_b).min(axis=1), 0.0)
        return (lower, upper) if batch else (float(lower[0]), float(upper[0]))

    def estimate(self, source: object, target: object) -> Any:
        """Returns the length of the shortest path through a landmark, which is the upper bound."""
        return self.bounds(source, target)[1]


def _survey(graph: vf.Graph, landmarks: list[vf.Id], options: RunOptions, backwards: bool) -> list[vf.Graph]:
    """Returns a graph for each `BITS` landmarks, whose column `depths` has the distances from them, or to them."""
    surveys = []
    for start in range(0, len(landmarks), BITS):
        bits = {id: 1 << bit for bit, id in enumerate(landmarks[start : start + BITS])}
        surveys.append(graph.run(Survey(bits=bits, count=len(bits), backwards=backwards), **options).graph)
    return surveys


def _is_batch(ids: object) -> TypeGuard[Iterable[object]]:
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes | tuple | frozenset)


def _depths(surveys: list[vf.Graph], ids: list[object]) -> tuple[pd.Index, Floats]:
    """Returns the ids as the graph spells them, and for each a row with a distance for each landmark."""
    frames = [survey.vertex(ids) for survey in surveys]
    depths = np.hstack([np.stack(frame["depths"].tolist()) for frame in frames])
    return frames[0].index, np.where(depths < 0, np.inf, depths)


def distance_oracle(
    graph: vf.Graph,
    landmarks: int | list[vf.Id] = 16,
    by: Literal["degree", "betweenness", "local_betweenness"] = "degree",
    samples: int = 256,
    **options: Unpack[RunOptions],
) -> DistanceOracle:
    """Builds an oracle that gives `bounds` on the number of edges between two vertices, and an `estimate`.

    `landmarks` lists them, or says how many to choose `by` the highest degree, betweenness, or betweenness inside
    each worker's share. Betweenness is estimated from `samples` sources. Paths follow out-edges. Weights, loops and
    repeats play no part in distances, though loops and repeats count towards a degree.

    >>> oracle = distance_oracle(vf.from_edges([(1, 2), (2, 3), (2, 4)], directed=False, workers=0), landmarks=1)
    >>> oracle.landmarks, oracle.bounds(1, 3)
    ([2], (1.0, 2.0))
    """
    if by not in ("degree", "betweenness", "local_betweenness"):
        raise vf.InputError(f'by is "degree", "betweenness" or "local_betweenness", not {by!r}')
    if not graph.num_vertices:
        raise vf.InputError("a graph without vertices has no landmarks")
    if _is_batch(landmarks):
        return DistanceOracle(graph, graph.vertex(listed(landmarks)).index.unique().tolist(), options)
    if not all(isinstance(count, numbers.Integral) and int(count) >= 1 for count in (landmarks, samples)):
        raise vf.InputError(
            f"landmarks is a list of ids or a count, and samples a count, of 1 or more: not {landmarks!r}, {samples!r}"
        )
    if by == "betweenness":
        scores = betweenness_centrality(graph, samples=samples, **options).graph.run(RoundScores(), progress=False)
    else:
        scores = graph.run(Degree() if by == "degree" else LocalBetweenness(samples=samples), **options)
    return DistanceOracle(graph, scores.top(cast(int, landmarks)).index.tolist(), options)
