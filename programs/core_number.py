"""Core numbers: a vertex's `core` is the greatest k for which it is in a subgraph whose degrees are all k or more.

Peeling, level by level, as in Kabir and Madduri, "Parallel k-Core Decomposition on Multicore Platforms" (2017).
"""

from typing import Unpack

import vertexflow as vf

from .periods import PERIOD
from .run_options import RunOptions

NEAR = 16  # A degree that is further above the level gets an early alarm, which then serves until it has halved.


class Shell(vf.Vertex):
    core: int = 0  # until the vertex is removed, the number of its neighbours that are left
    _alarm: int = 0  # a level at which it will wake, and which is no higher than its degree


class Peeling(vf.Pregel[Shell, int]):
    """Removes the vertices whose degree is at most the level. A message is a change in the receiver's degree.

    Each level has a period of virtual time, and the run skips to the next at which a vertex wakes.
    """

    combine = vf.Sum

    def compute(self, vertex: Shell, messages: vf.Messages[int]) -> None:
        if self.superstep == 0:
            vertex.broadcast(1, along="all", distinct=True)
            return
        level = self.virtual_time // PERIOD
        vertex.core += sum(messages)
        if vertex.core <= level:
            vertex.core = level
            vertex.broadcast(-1, along="all", distinct=True)
            vertex.retire()
            return
        if not level < vertex._alarm <= vertex.core:
            vertex._alarm = min(vertex.core, max(level + NEAR, vertex.core // 2))
            vertex.wake_at(vertex._alarm * PERIOD)
        vertex.vote_to_halt()


def core_number(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `core` number of each vertex, in the simple undirected graph.

    Direction and weights play no part, loops are left out, and repeats count once.

    >>> core_number(vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], workers=0)).to_pandas()["core"].tolist()
    [2, 2, 2, 1]
    """
    return graph.run(Peeling(), **options)
