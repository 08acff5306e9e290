"""Runs of consecutive ids with equal work, which keeps the locality that the ids have.

A vertex weighs its degree plus 8 for each other part, after Zhu et al., "Gemini: A Computation-Centric
Distributed Graph Processing System" (2016).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Chunk(vf.Partitioner):
    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        weights = graph.degrees + 8.0 * (graph.parts - 1)
        return graph.part_at((np.cumsum(weights) - weights / 2) / max(weights.sum(), 1))
