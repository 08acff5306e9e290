"""Each vertex in turn joins the part with most of its neighbours, less a penalty for that part's load.

After Tsourakakis et al., "FENNEL: Streaming Graph Partitioning for Massive Scale Graphs" (2014), with the exponent
1.5. A vertex weighs its degree plus one, and later passes start from the one before.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Fennel(vf.Partitioner):
    needs_edges = True

    def __init__(self, passes: int = 3, slack: float = 0.05) -> None:
        """`slack` is how far above its share a part may grow."""
        if passes < 1 or not slack >= 0:
            raise vf.InputError("Fennel needs 1 pass or more, and a slack of 0 or more")
        self.passes, self.slack = passes, float(slack)

    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        offsets, neighbors = graph.neighbors()
        fair = graph.shares * max(1, len(neighbors) + graph.num_vertices)
        parts = np.full(graph.num_vertices, -1, np.int32)
        for _ in range(self.passes):
            _stream(offsets, neighbors, fair, self.slack, np.zeros((2, graph.parts)), parts)
        return parts


@vf.kernel
def _stream(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    fair: NDArray[Any],
    slack: float,
    tallies: NDArray[Any],
    parts: NDArray[Any],
) -> None:
    loads, friends = tallies[0], tallies[1]
    for vertex in range(len(parts)):
        for position in range(offsets[vertex], offsets[vertex + 1]):
            if parts[neighbors[position]] >= 0:
                friends[parts[neighbors[position]]] += 1
        weight = offsets[vertex + 1] - offsets[vertex] + 1
        best, best_score = 0, -np.inf
        for part in range(len(fair)):
            fullness = (loads[part] + weight) / fair[part]
            score = friends[part] - 0.75 * weight * fullness**0.5 / len(fair) ** 0.5
            if fullness > 1 + slack:
                score = -1e12 * fullness
            if score > best_score:
                best, best_score = part, score
            friends[part] = 0
        parts[vertex] = best
        loads[best] += weight
