"""An edge cut that is even on any graph, and blind to its structure."""

import numpy as np

import vertexflow as vf

from .arrays import Parts


class Hash(vf.Partitioner):
    """Gives each vertex a part by a hash of its rank."""

    def place_vertices(self, graph: vf.Outline) -> Parts:
        hashes = np.random.default_rng(0).random(graph.num_vertices)  # Each depends only on the rank.
        return graph.part_at(hashes)
