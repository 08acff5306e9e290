"""A distance oracle: bounds on the distance between any two vertices, from their distances to a few landmarks.

The landmarks are chosen in the three ways that Shao, Wang and Li compare in "Trinity: A Distributed Graph Engine on
a Memory Cloud" (2013). One run searches from many of them at once, with a bit for each in its messages.
"""

import numbers
from collections.abc import Iterable
from typing import Any, Literal, cast

import numpy as np

import vertexflow as vf

from .betweenness_centrality import betweenness_centrality
from .sources import listed

BITS = 62  # landmarks in a run


class Surveyed(vf.Vertex):
    depths: vf.Array[np.int32]  # by landmark; -1 where there is no path
    _reached: int = 0


def either(bits: int, others: int) -> int:
    return bits | others


class Survey(vf.Pregel[Surveyed, int]):
    bits: dict[vf.Id, int]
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


@vf.kernel
def _dependencies(offsets: Any, neighbors: Any, sources: Any) -> Any:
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
    """Betweenness among a worker's own vertices, which needs no message."""

    samples: int  # over all workers

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        arcs, size = peer.arcs(), peer.stop - peer.start
        tails, heads = np.repeat(np.arange(size), np.diff(arcs.offsets)), arcs.neighbors - peer.start
        kept = (heads >= 0) & (heads < size)
        kept[1:] &= (tails[1:] != tails[:-1]) | (heads[1:] != heads[:-1])
        offsets, heads = np.searchsorted(tails[kept], np.arange(size + 1)), heads[kept]
        sources = np.argsort(peer.random()[peer.start : peer.stop])[: -(-self.samples // peer.count)]
        shares = np.array_split(sources, peer.threads)
        scores = peer.parallel(lambda thread: _dependencies(offsets, heads, shares[thread]))
        peer.fields.score = sum(scores) * size / max(1, len(sources))
        peer.vote_to_halt()


class DistanceOracle:
    """The distances stay on the workers. Each method takes two ids, or two batches of one length."""

    def __init__(self, graph: vf.Graph, landmarks: list[Any], options: dict[str, Any]) -> None:
        self.landmarks = landmarks

        def survey(backwards: bool) -> list[vf.Graph]:
            batches = [landmarks[start : start + BITS] for start in range(0, len(landmarks), BITS)]
            bits = [{id: 1 << bit for bit, id in enumerate(batch)} for batch in batches]
            return [graph.run(Survey(bits=own, count=len(own), backwards=backwards), **options).graph for own in bits]

        self._from = survey(backwards=False)
        self._to = survey(backwards=True) if graph.directed else self._from

    def __repr__(self) -> str:
        return f"<DistanceOracle: {len(self.landmarks)} landmarks>"

    def bounds(self, source: Any, target: Any) -> tuple[Any, Any]:
        """The least and the most that the distance can be. The least is infinite if there is surely no path."""
        batch = _is_batch(source)
        sources, targets = (list(ids) if _is_batch(ids) else [ids] for ids in (source, target))
        if batch != _is_batch(target) or len(sources) != len(targets):
            raise vf.InputError("give two ids, or two batches of ids of the same length")
        if not sources:
            return np.zeros(0), np.zeros(0)
        index, depths = _depths(self._from, sources + targets)
        from_a, from_b = np.split(depths, 2)
        to_a, to_b = np.split(depths if self._to is self._from else _depths(self._to, sources + targets)[1], 2)
        apart = index[: len(sources)] != index[len(sources) :]
        with np.errstate(invalid="ignore"):  # a landmark that reaches neither says nothing
            lower = np.fmax.reduce(np.fmax(from_b - from_a, to_a - to_b), axis=1, initial=1)
        lower, upper = np.where(apart, lower, 0.0), np.where(apart, (to_a + from_b).min(axis=1), 0.0)
        return (lower, upper) if batch else (float(lower[0]), float(upper[0]))

    def estimate(self, source: Any, target: Any) -> Any:
        """The length of the shortest path through a landmark, which is the upper bound."""
        return self.bounds(source, target)[1]


def _is_batch(ids: Any) -> bool:
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes | tuple | frozenset)


def _depths(surveys: list[vf.Graph], ids: list[Any]) -> tuple[Any, Any]:
    """The ids as the graph spells them, and a row of distances for each."""
    frames = [survey.vertex(ids) for survey in surveys]
    depths = np.hstack([np.stack(frame["depths"].tolist()) for frame in frames])
    return frames[0].index, np.where(depths < 0, np.inf, depths)


def distance_oracle(
    graph: vf.Graph,
    landmarks: int | list[vf.Id] = 16,
    by: Literal["degree", "betweenness", "local_betweenness"] = "degree",
    samples: int = 256,
    **options: Any,
) -> DistanceOracle:
    """An oracle that gives `bounds` on the number of edges between two vertices, and an `estimate`.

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
