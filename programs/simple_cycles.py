"""Simple cycles up to a length, in the table `cycles`.

A cycle is found from its least vertex, by a depth-first search among the greater ones. That vertex is its *home*. A
backward search to half the length first tells how far each vertex is from home, so that the depth-first search gives up
a path that can't get back within the length. Every peer has a copy of the arcs (see `whole_graph.py`), and searches
from its share of the vertices.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from . import whole_graph
from .arrays import Integers
from .batches import offsets_of
from .run_options import RunOptions
from .whole_graph import Copy, neighbors_of


class OnCycles(vf.Vertex):
    count: int = 0


class Cycle(NamedTuple):
    """A row of the table `cycles`."""

    length: int
    vertices: vf.Array[vf.Id]


@vf.kernel
def _mark_way_home(back: Copy, home: int, depth: int, steps: Integers, marked: Integers) -> int:
    """Notes in `steps` how far from home the greater vertices within a depth are, lists them, and returns how many."""
    marked[0], first, count = home, 0, 1
    for step in range(1, depth + 1):
        stop = count
        for vertex in marked[first:stop]:
            for other in neighbors_of(back, vertex):
                if other > home and not steps[other]:
                    steps[other], marked[count] = step, other
                    count += 1
        first = stop
    return count


@vf.kernel
def _cycles_from(
    graph: Copy, back: Copy, most: int, directed: bool, steps: Integers, marked: Integers, homes: Integers
) -> tuple[Integers, Integers]:
    """Returns the lengths of the cycles whose least vertex is one of `homes`, and their vertices end to end.

    `steps` is all 0 before and after. While a vertex is on the path, it has `most` more.
    """
    offsets, neighbors, _ = graph
    path, cursors, depth = np.empty(most, np.int64), np.empty(most, np.int64), (most + 1) // 2
    lengths, vertices = [], []
    for home in homes:
        count, length, arrival = _mark_way_home(back, int(home), depth, steps, marked), 0, int(home)
        while True:
            if arrival >= 0:  # It is the vertex that the path steps onto, or -1 after a step back.
                path[length] = arrival
                cursors[length] = int(offsets[arrival]) + np.searchsorted(neighbors_of(graph, arrival), home)
                closes = cursors[length] < offsets[arrival + 1] and neighbors[cursors[length]] == home
                if closes and (directed or length == 0 or path[1] < arrival):  # Otherwise it is one edge, or mirrored.
                    lengths.append(length + 1)
                    for vertex in path[: length + 1]:
                        vertices.append(vertex)
                cursors[length] += closes
                steps[arrival] += most
                length += 1
            last, left, arrival = path[length - 1], most - length, -1
            while arrival < 0 < left and cursors[length - 1] < offsets[last + 1]:
                other = neighbors[cursors[length - 1]]
                cursors[length - 1] += 1
                if (steps[other] if steps[other] else depth + 1) <= left:
                    arrival = int(other)
            if arrival < 0:
                steps[last] -= most
                length -= 1
                if not length:
                    break
        for vertex in marked[:count]:
            steps[vertex] = 0
    return np.array(lengths, np.int64), np.array(vertices, np.int64)


class Cycles(vf.BSP[OnCycles]):
    """Copies the arcs in both directions, lists each peer's share of the cycles, and counts them by vertex."""

    max_length: int
    cycles = vf.Table(Cycle)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        if peer.superstep == 0:
            whole_graph.send_arcs(peer, self.num_edges, "out")
            whole_graph.send_arcs(peer, self.num_edges, "in")
        elif peer.superstep == 1:
            self.search(peer, whole_graph.take_arcs(peer, messages[::2]), whole_graph.take_arcs(peer, messages[1::2]))
        else:
            peer.fields.count = whole_graph.take_sums(peer, messages, 1)[0].astype(np.int64)
            peer.vote_to_halt()

    def search(self, peer: vf.Peer, graph: Copy, back: Copy) -> None:
        """Adds the cycles whose least vertex is in the peer's share."""
        size = peer.num_vertices

        def prepare() -> Callable[[Integers], tuple[Integers, Integers]]:
            room = np.zeros(size, np.int64), np.empty(size, np.int32)
            return functools.partial(
                _cycles_from, graph, back, max(1, min(self.max_length, size)), peer.directed, *room
            )

        lengths, vertices = map(np.concatenate, zip(*whole_graph.for_own_share(peer, prepare), strict=True))
        offsets = np.asarray(offsets_of(lengths), np.int64)
        peer.add_rows("cycles", vertices[offsets[:-1]], lengths, vf.Arcs(offsets, peer.local.ids_of(vertices)))
        whole_graph.send_sums(peer, np.bincount(vertices, minlength=size))


def simple_cycles(graph: vf.Graph, max_length: int, **options: Unpack[RunOptions]) -> vf.Result:
    """Lists the cycles of up to `max_length` edges in `result.tables["cycles"]`, and gives each vertex its `count`.

    A row has a cycle's `length` and its `vertices`, none twice, from the smallest id on. Cycles follow out-edges. An
    undirected one is listed once, and has no length of 2. A loop has length 1. Weights and repeats play no part. Each
    worker holds a copy of all the edges.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (2, 1)], workers=0)
    >>> simple_cycles(graph, 3).tables["cycles"]["vertices"].tolist()
    [[1, 2], [1, 2, 3]]
    """
    if max_length < 1:
        raise vf.InputError(f"max_length must be 1 or more, not {max_length}")
    return graph.run(Cycles(max_length=max_length), **options)
