"""The parts form a grid, and an edge goes where the row of one end's home meets the column of the other's.

So a vertex has copies in one row and one column at most. After Jain et al., "GraphBuilder: Scalable Graph ETL
Framework" (2013). A prime number of parts makes a single row.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .hash import Hash
from .random_cut import edge_hashes


class Grid(Hash):
    def place_edges(
        self, graph: vf.Outline, homes: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]
    ) -> NDArray[Any]:
        rows = max(rows for rows in range(1, math.isqrt(graph.parts) + 1) if graph.parts % rows == 0)
        width, turned = graph.parts // rows, edge_hashes(sources, targets) < 0.5
        across, down = homes[np.where(turned, targets, sources)], homes[np.where(turned, sources, targets)]
        return np.asarray(across // width * width + down % width)
