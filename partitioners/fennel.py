"""An edge cut that takes one vertex at a time.

After Tsourakakis et al., "FENNEL: Streaming Graph Partitioning for Massive Scale Graphs" (2014), with the exponent
1.5, which makes the penalty grow as the square root of a part's load. A vertex weighs its degree plus one.
"""

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers, Parts

LOAD_PENALTY = 0.75  # A higher one gives more even parts, and more cut edges.
OVERFULL_PENALTY = 1e12  # It outweighs any count of neighbours, so a full part is chosen only if all are full.


class Fennel(vf.Partitioner):
    """Puts each vertex in turn in the part with most of its neighbours, less a penalty for that part's load.

    It goes over the vertices `passes` times, each time from the last answer. `slack` is how far above its share a part
    may grow.
    """

    needs_edges = True

    def __init__(self, passes: int = 3, slack: float = 0.05) -> None:
        if passes < 1 or not slack >= 0:
            raise vf.InputError("Fennel needs 1 pass or more, and a slack of 0 or more")
        self.passes, self.slack = passes, float(slack)

    def place_vertices(self, graph: vf.Outline) -> Parts:
        offsets, neighbors = graph.neighbors()
        fair_loads = graph.shares * max(1, len(neighbors) + graph.num_vertices)
        parts = np.full(graph.num_vertices, -1, np.int32)
        for _ in range(self.passes):
            _place_in_turn(offsets, neighbors, fair_loads, self.slack, np.zeros((2, graph.parts)), parts)
        return parts


@vf.kernel
def _place_in_turn(
    offsets: Integers, neighbors: Integers, fair_loads: Floats, slack: float, tallies: Floats, parts: Parts
) -> None:
    """Makes one pass over the vertices, and updates `parts`, in which -1 marks one that has no part yet.

    `tallies` has two rows of zeros, with an item for each part, as room to count in.
    """
    loads, neighbors_in = tallies[0], tallies[1]
    for vertex in range(len(parts)):
        for position in range(offsets[vertex], offsets[vertex + 1]):
            if parts[neighbors[position]] >= 0:
                neighbors_in[parts[neighbors[position]]] += 1
        weight = offsets[vertex + 1] - offsets[vertex] + 1
        best, best_score = 0, -np.inf
        for part in range(len(fair_loads)):
            fullness = (loads[part] + weight) / fair_loads[part]
            score = neighbors_in[part] - LOAD_PENALTY * weight * fullness**0.5 / len(fair_loads) ** 0.5
            if fullness > 1 + slack:
                score = -OVERFULL_PENALTY * fullness
            if score > best_score:
                best, best_score = part, score
            neighbors_in[part] = 0
        parts[vertex] = best
        loads[best] += weight
