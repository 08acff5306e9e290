"""Each vertex goes to a part chosen by a hash: even on any graph, and blind to its structure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Hash(vf.Partitioner):
    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        return graph.part_at(np.random.default_rng(0).random(graph.num_vertices))  # a fixed function of the rank
