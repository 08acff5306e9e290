"""A vertex cut that bounds the copies of each vertex.

After Jain et al., "GraphBuilder: Scalable Graph ETL Framework" (2013).
"""

import math

import numpy as np

import vertexflow as vf

from .arrays import Integers, Parts
from .hash import Hash
from .random_cut import edge_hashes


class Grid(Hash):
    """Lays the parts out in a grid, and puts an edge where the row of one end's home meets the column of the other's.

    So a vertex has copies in one row and one column at most. A prime number of parts makes a single row.
    """

    def place_edges(self, graph: vf.Outline, homes: Integers, sources: Integers, targets: Integers) -> Parts:
        height = max(rows for rows in range(1, math.isqrt(graph.parts) + 1) if graph.parts % rows == 0)
        width = graph.parts // height
        is_turned = edge_hashes(sources, targets) < 0.5  # For half of the edges, the target gives the row.
        row = homes[np.where(is_turned, targets, sources)] // width
        column = homes[np.where(is_turned, sources, targets)] % width
        return np.asarray(row * width + column)
