"""Similar vertices: for each vertex, those that share most of its neighbours, in the table `similar`.

The measures are those that Liben-Nowell and Kleinberg compare in "The Link Prediction Problem for Social Networks"
(2003). Every peer has a copy of the arcs (see `whole_graph.py`), and tallies the paths of two edges from its share.
"""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from . import whole_graph
from .arrays import Floats, Integers
from .run_options import RunOptions
from .whole_graph import Copy, neighbors_of


class Compared(vf.Vertex):
    score: float = 0.0  # of the most similar vertex


class Likeness(NamedTuple):
    """A row of the table `similar`."""

    vertex: vf.Id
    other: vf.Id
    score: float


@vf.kernel
def _degrees(graph: Copy) -> Integers:
    """Returns how many neighbours each vertex has, other than itself."""
    degrees = np.zeros(len(graph.offsets) - 1, np.int64)
    for vertex in range(len(degrees)):
        for neighbor in neighbors_of(graph, vertex):
            degrees[vertex] += neighbor != vertex
    return degrees


@vf.kernel
def _most_similar(
    graph: Copy, degrees: Integers, k: int, is_jaccard: bool, tally: Floats, met: Integers, vertices: Integers
) -> tuple[Integers, Integers, Floats]:
    """Returns the columns of the rows for these vertices. `tally` is all 0 before and after, and `met` is room."""
    owners: list[int] = []
    others: list[int] = []
    scores: list[float] = []
    for vertex in vertices:
        count = 0
        for shared in neighbors_of(graph, vertex):
            if shared != vertex and degrees[shared] > 1:
                amount = 1.0 if is_jaccard else 1 / math.log(degrees[shared])
                for other in neighbors_of(graph, shared):
                    if other != vertex and other != shared:
                        met[count] = other
                        count += tally[other] == 0
                        tally[other] += amount
        first = len(others)
        for other in met[:count]:
            score = tally[other] / (degrees[vertex] + degrees[other] - tally[other]) if is_jaccard else tally[other]
            tally[other], place = 0.0, len(others)
            if place - first < k:
                owners.append(int(vertex))
                others.append(int(other))
                scores.append(score)
            while place > first and (score, -other) > (scores[place - 1], -others[place - 1]):  # an insertion sort
                if place < len(others):
                    others[place], scores[place] = others[place - 1], scores[place - 1]
                place -= 1
                others[place], scores[place] = int(other), score
    return np.array(owners, np.int64), np.array(others, np.int64), np.array(scores, np.float64)


class Similarity(vf.BSP[Compared]):
    """Copies the arcs, compares each peer's share of the vertices, and tells their owners the best scores."""

    k: int
    is_jaccard: bool
    similar = vf.Table(Likeness)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        if peer.superstep == 0:
            whole_graph.send_arcs(peer, self.num_edges, "all")
        elif peer.superstep == 1:
            self.compare(peer, whole_graph.take_arcs(peer, messages))
        else:
            peer.fields.score = whole_graph.take_sums(peer, messages, 1)[0]
            peer.vote_to_halt()

    def compare(self, peer: vf.Peer, graph: Copy) -> None:
        """Adds the rows of the peer's share of the vertices."""
        degrees, best = _degrees(graph), np.zeros(peer.num_vertices)

        def prepare() -> Callable[[Integers], tuple[Integers, Integers, Floats]]:
            room = np.zeros(len(degrees)), np.empty(len(degrees) + 1, np.int64)
            return functools.partial(_most_similar, graph, degrees, self.k, self.is_jaccard, *room)

        owners, others, scores = map(np.concatenate, zip(*whole_graph.for_own_share(peer, prepare), strict=True))
        peer.add_rows("similar", owners, peer.local.ids_of(owners), peer.local.ids_of(others), scores)
        np.maximum.at(best, owners, scores)
        whole_graph.send_sums(peer, best)


def similar_vertices(
    graph: vf.Graph, k: int = 10, measure: Literal["jaccard", "adamic_adar"] = "jaccard", **options: Unpack[RunOptions]
) -> vf.Result:
    """Finds the k vertices that are most like each, into `result.tables["similar"]`, and gives each its best `score`.

    A row has a `vertex`, an `other` that shares a neighbour with it, and their `score`. The highest comes first, and
    ties go by id. "jaccard" is the share of their neighbours that both have, and "adamic_adar" counts each of those as
    1 over the logarithm of its degree. Direction, weights, loops and repeats play no part. Each worker holds a copy of
    all the edges.

    >>> graph = vf.from_edges([("ann", "tea"), ("bob", "tea"), ("bob", "jam")], workers=0)
    >>> similar_vertices(graph, k=1).tables["similar"].values.tolist()[0]
    ['ann', 'bob', 0.5]
    """
    if k < 1 or measure not in ("jaccard", "adamic_adar"):
        raise vf.InputError('k must be 1 or more, and measure "jaccard" or "adamic_adar"')
    return graph.run(Similarity(k=k, is_jaccard=measure == "jaccard"), **options)
