"""Each vertex goes to a part chosen by a hash: even on any graph, and blind to its structure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Hash(vf.Partitioner):
    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        # Multiples of the golden ratio spread evenly over [0, 1), whatever stride the ids have.
        spread = np.arange(graph.num_vertices) * 0.6180339887498949 % 1
        return np.searchsorted(np.cumsum(graph.shares)[:-1], spread, side="right")
