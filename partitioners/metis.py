"""An edge cut by METIS's multilevel method.

Karypis and Kumar, "A Fast and High Quality Multilevel Scheme for Partitioning Irregular Graphs" (1998).
"""

import importlib.util

import numpy as np

import vertexflow as vf

from .arrays import Parts
from .chunk import Chunk


class Metis(vf.Partitioner):
    """Cuts the fewest edges of the built-in partitioners, and takes the longest. It needs the package `pymetis`."""

    needs_edges = True

    def __init__(self) -> None:
        if not importlib.util.find_spec("pymetis"):
            raise vf.InputError("the partitioner metis needs pymetis: pip install 'vertexflow[metis]'")

    def place_vertices(self, graph: vf.Outline) -> Parts:
        import pymetis

        offsets, neighbors = graph.neighbors()
        if graph.num_vertices < 2 * graph.parts or not len(neighbors):  # METIS prints complaints about these
            return Chunk().place_vertices(graph)
        shares = graph.shares.tolist()
        shares[-1] = 1 - sum(shares[:-1])  # so that rounding leaves their sum at 1
        adjacency = pymetis.CSRAdjacency(offsets, neighbors.astype(np.int64))
        cut = pymetis.part_graph(graph.parts, adjacency, vweights=np.diff(offsets) + 1, tpwgts=shares)
        return np.asarray(cut.vertex_part)
