"""Runs of consecutive ids with equal numbers of vertices, whatever their degrees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf


class Range(vf.Partitioner):
    def place_vertices(self, graph: vf.Outline) -> NDArray[Any]:
        return graph.part_at((np.arange(graph.num_vertices) + 0.5) / max(graph.num_vertices, 1))
