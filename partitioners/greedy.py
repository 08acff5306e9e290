"""A vertex cut that puts each edge where its ends already are.

After Gonzalez et al., "PowerGraph: Distributed Graph-Parallel Computation on Natural Graphs" (2012), with a limit
on a part's load.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .streaming import Stream, Streaming

FULL = 1.05  # A part with this many times its fair number of edges attracts no more.
# What a part scores for having a copy of the end with more edges still to place, and of the other end. These are far
# enough apart that a part's fullness, which is taken off its score, only breaks ties.
HAS_BUSIER_END, HAS_OTHER_END = 4, 2


class Greedy(Streaming):
    """Puts each edge in the emptiest part that has both its ends, or else the end with more edges still to place."""

    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        _choose(stream, graph.degrees.astype(np.int64))


@vf.kernel
def _choose(stream: Stream, left: Integers) -> None:
    """Fills in `stream.parts`. `left` counts, by vertex, the edges that are still to be placed."""
    sources, targets, has_copy, fullness, steps, parts = stream
    for edge in range(len(parts)):
        busier, other = sources[edge], targets[edge]
        if left[busier] < left[other]:
            busier, other = other, busier
        best, best_score = 0, -np.inf
        for part in range(len(steps)):
            score = -fullness[part]
            if fullness[part] < FULL:
                score += HAS_BUSIER_END * int(has_copy[busier, part]) + HAS_OTHER_END * int(has_copy[other, part])
            if score > best_score:
                best, best_score = part, score
        parts[edge] = best
        has_copy[busier, best] = has_copy[other, best] = 1
        fullness[best] += steps[best]
        left[busier] -= 1
        left[other] -= 1
