"""Random walks from every vertex, in the table `walks`. Each walker is a message.

With `p` and `q` they are those of Grover and Leskovec, "node2vec: Scalable Feature Learning for Networks" (2016).
A step is drawn by weight alone and then accepted or sent back, so nothing is stored per pair of edges.
"""

import math
from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from .run_options import RunOptions
from .weights import check_proportions


class Crossing(vf.Vertex):
    visits: int = 0
    _running_weights: vf.Array[float]  # the cumulative sums of the out-edges' weights


class Step(NamedTuple):
    """A row of the table `walks`."""

    start: vf.Id
    walk: int
    step: int
    vertex: vf.Id


class Walker(NamedTuple):
    """A walk on its way from the vertex `last` to the next."""

    start: vf.Id
    walk: int
    step: int
    before: vf.Id  # where it was two steps ago
    last: vf.Id
    refused: bool  # it has come back to `last`, to draw that step again


# Tells whether an in-edge comes from `id`, by binary search, as edges are in order of id.
def _comes_from(vertex: Crossing, id: vf.Id) -> bool:
    edges = vertex.in_edges
    first, stop = 0, len(edges)
    while first < stop:
        middle = (first + stop) // 2
        if edges[middle].neighbor < id:
            first = middle + 1
        else:
            stop = middle
    return first < len(edges) and edges[first].neighbor == id


class Walks(vf.Pregel[Crossing, Walker]):
    """Starts `count` walkers at each vertex, and moves each along one edge in each superstep."""

    length: int
    count: int
    weighted: bool
    walks = vf.Table(Step)

    def init(self, vertex: Crossing) -> None:
        if self.weighted:
            weights = np.array([float(edge.weight) for edge in vertex.out_edges])
            vertex._running_weights = np.cumsum(weights)

    def compute(self, vertex: Crossing, messages: vf.Messages[Walker]) -> None:
        if self.superstep == 0:
            for walk in range(self.count):
                self.arrive(vertex, Walker(vertex.id, walk, 0, vertex.id, vertex.id, False))
        for walker in messages:
            start, walk, step, before, last, refused = walker
            if refused:
                vertex.send(self.draw(vertex), Walker(start, walk, step, before, last, False))
            elif self.accepts(vertex, walker):
                self.arrive(vertex, walker)
            else:
                vertex.send(last, Walker(start, walk, step, before, last, True))
        vertex.vote_to_halt()

    # Records the walker's step, and sends it on unless its walk is over.
    def arrive(self, vertex: Crossing, walker: Walker) -> None:
        vertex.visits += 1
        self.walks.add(Step(walker.start, walker.walk, walker.step, vertex.id))
        stuck = vertex.out_degree == 0 or (self.weighted and vertex._running_weights[-1] == 0)
        if walker.step < self.length and not stuck:
            onward = Walker(walker.start, walker.walk, walker.step + 1, walker.last, vertex.id, False)
            vertex.send(self.draw(vertex), onward)

    # Returns a random out-neighbour, in proportion to the weights if `weighted`.
    def draw(self, vertex: Crossing) -> vf.Id:
        position = int(vertex.random() * vertex.out_degree)
        if self.weighted:
            sums = vertex._running_weights
            position = int(np.searchsorted(sums, (1 - vertex.random()) * sums[-1]))
        return vertex.out_edges[position].neighbor

    # Tells whether the walker may step onto this vertex. One that may not is sent back to draw again.
    def accepts(self, vertex: Crossing, walker: Walker) -> bool:
        return True


class BiasedWalks(Walks):
    """Accepts a step with a chance in proportion to node2vec's bias."""

    p: float
    q: float

    def accepts(self, vertex: Crossing, walker: Walker) -> bool:
        bias = 1 / self.p if vertex.id == walker.before else 1.0 if _comes_from(vertex, walker.before) else 1 / self.q
        return walker.step == 1 or vertex.random() * max(1 / self.p, 1.0, 1 / self.q) < bias


def random_walks(
    graph: vf.Graph, length: int = 10, walks: int = 1, weight: str | None = None, **options: Unpack[RunOptions]
) -> vf.Result:
    """Walks `length` random steps from every vertex, into `result.tables["walks"]`, and counts each one's `visits`.

    A row has the walk's `start`, its number `walk` there, the `step` from 0, and the `vertex` reached. A walk follows
    out-edges, in proportion to the column `weight` if one is named, and ends early where there is no way out. Each
    loop and parallel edge counts.

    >>> table = random_walks(vf.from_edges([("a", "b"), ("b", "c")], workers=0)).tables["walks"]
    >>> table[table["start"] == "a"]["vertex"].tolist()
    ['a', 'b', 'c']
    """
    return node2vec_walks(graph, length, walks, 1.0, 1.0, weight, **options)


def node2vec_walks(
    graph: vf.Graph,
    length: int = 10,
    walks: int = 1,
    p: float = 1.0,
    q: float = 1.0,
    weight: str | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Walks as `random_walks` does, with node2vec's bias: a low `p` favours turning back, and a low `q` moving away.

    An edge's weight is divided by `p` if it leads back to the previous vertex, and by `q` if the previous vertex has
    no edge to its end. Direction, loops and repeats count as in `random_walks`. A walk's rows are in order of step.

    >>> result = node2vec_walks(vf.from_edges([(1, 2)], directed=False, workers=0), length=3, p=2, q=0.5)
    >>> result.tables["walks"].groupby("start")["vertex"].agg(list).to_dict()
    {1: [1, 2, 1, 2], 2: [2, 1, 2, 1]}
    """
    if length < 0 or walks < 0 or not (0 < p < math.inf and 0 < q < math.inf):
        raise vf.InputError("length and walks must be 0 or more, and p and q finite and above 0")
    if p == q == 1:
        program = Walks(length=length, count=walks, weighted=weight is not None)
    else:
        program = BiasedWalks(length=length, count=walks, weighted=weight is not None, p=p, q=q)
    if weight is not None:
        graph = graph.with_weight(weight)
        check_proportions(graph, "a random walk")
    return graph.run(program, **options)
