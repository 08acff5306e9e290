"""Core numbers: a vertex's `core` is the greatest k for which it is in a subgraph whose degrees are all k or more.

Peeling, level by level, as in Kabir and Madduri, "Parallel k-Core Decomposition on Multicore Platforms" (2017).
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .run_options import RunOptions

NONE_LEFT = 2**31  # This is above any degree, and stands for the least degree once every vertex is removed.


class Shell(vf.Vertex):
    core: int = -1


# Writes to `degrees` how many distinct other vertices each one from `first` up to `stop` is adjacent to.
@vf.kernel
def _count_neighbors(arcs: vf.Arcs, start: int, first: int, stop: int, degrees: Integers) -> None:
    for vertex in range(first, stop):
        row = arcs.neighbors[arcs.offsets[vertex - start] : arcs.offsets[vertex - start + 1]]
        count, last = 0, -1
        for neighbor in row:
            count += (int(neighbor) != last) & (int(neighbor) != vertex)
            last = int(neighbor)
        degrees[vertex] = count


@vf.kernel
def _peel(arcs: vf.Arcs, start: int, level: int, left: Integers, degrees: Integers, cores: Integers) -> tuple[int, int]:
    """Removes all it can at this level. Returns how many stay, at the front of `left`, and their least degree.

    Other peers' vertices have degrees from 0 down, which count their losses.
    """
    queue, head, tail = np.empty(len(left), np.int32), 0, 0
    for vertex in left:
        if degrees[vertex] <= level:
            queue[tail] = vertex
            tail += 1
    while head < tail:
        row, last = int(queue[head]) - start, -1
        cores[row] = level
        head += 1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            if int(neighbor) != last:
                last = int(neighbor)
                degree = int(degrees[neighbor]) - 1
                degrees[neighbor] = degree
                if degree == level:  # never again for a removed vertex, which is at or below it
                    queue[tail] = neighbor
                    tail += 1
    count, least = 0, NONE_LEFT
    for vertex in left:
        if degrees[vertex] > level:
            left[count] = vertex
            count, least = count + 1, min(least, int(degrees[vertex]))
    return count, least


class Peeling(vf.BSP[Shell]):
    """Removes the vertices whose degree is at most `level`, and tells other peers of the degrees that this lowers.

    When no peer has more to remove or to tell, `master` raises the level to the least degree that is left.
    """

    level: int = 0
    least = vf.Aggregator[int](vf.Min)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, arcs = peer.state, peer.arcs("all")
        if peer.superstep == 0:
            state.update(degrees=np.zeros(len(peer.ids), np.int32), left=np.arange(peer.start, peer.stop))
            peer.sweep(lambda _, first, stop: _count_neighbors(arcs, peer.start, first, stop, state["degrees"]))
        degrees = state["degrees"]
        for vertices, losses in (message.arrays for message in messages):
            degrees[vertices] += losses
        count, least = _peel(arcs, peer.start, self.level, state["left"], degrees, peer.fields.core)
        state["left"] = state["left"][:count]
        # These are the other peers' vertices. If any has lost a neighbour, the level is not over.
        for first, stop in ((0, peer.start), (peer.stop, len(degrees))):
            losers = first + np.flatnonzero(degrees[first:stop])
            if len(losers):
                peer.send_to_owners(losers, degrees[losers])
                degrees[losers], least = 0, self.level
        self.least.add(least)

    def master(self) -> None:
        self.level = self.least.value
        if self.level == NONE_LEFT:
            self.halt()


def core_number(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `core` number of each vertex, in the simple undirected graph.

    Direction and weights play no part, loops are left out, and repeats count once.

    >>> core_number(vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], workers=0)).to_pandas()["core"].tolist()
    [2, 2, 2, 1]
    """
    return graph.run(Peeling(), **options)
