"""An edge cut into runs of consecutive ids that counts only vertices."""

import numpy as np

import vertexflow as vf

from .arrays import Parts


class Range(vf.Partitioner):
    """Gives each part a run of consecutive ids, with its share of the vertices, whatever their degrees."""

    def place_vertices(self, graph: vf.Outline) -> Parts:
        return graph.part_at((np.arange(graph.num_vertices) + 0.5) / max(graph.num_vertices, 1))
