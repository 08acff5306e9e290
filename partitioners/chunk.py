"""An edge cut into runs of consecutive ids, which keeps the locality that the ids have.

After Zhu et al., "Gemini: A Computation-Centric Distributed Graph Processing System" (2016).
"""

import numpy as np

import vertexflow as vf

from .arrays import Parts

# Beside its arcs, a vertex counts as this many arcs of work for each other part. The figure is Gemini's.
WORK_PER_OTHER_PART = 8.0


class Chunk(vf.Partitioner):
    """Gives each part a run of consecutive ids, with its share of the work."""

    def place_vertices(self, graph: vf.Outline) -> Parts:
        weights = graph.degrees + WORK_PER_OTHER_PART * (graph.parts - 1)
        middles = np.cumsum(weights) - weights / 2
        return graph.part_at(middles / max(weights.sum(), 1))
