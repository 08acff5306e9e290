"""Makes a source from edges that the user holds in memory. This is the work of `vf.from_edges`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from vertexflow.errors import InputError
from vertexflow.io.conversion import is_a
from vertexflow.io.memory.edges import edges_source
from vertexflow.io.memory.matrices import dataframe_matrix_source
from vertexflow.io.memory.rows import numbered_vertices
from vertexflow.io.source import EdgeOptions, RowSource, Source
from vertexflow.io.vertices import with_vertices

if TYPE_CHECKING:
    from scipy import sparse


def table_source(data: object, options: EdgeOptions) -> Source:
    """Reads a matrix, sparse or in a DataFrame, or edges in any form that `edges_source` takes."""
    if is_a(data, "networkx", "Graph"):
        raise InputError("For a NetworkX graph use from_networkx")
    if isinstance(data, pd.DataFrame) and (matrix := dataframe_matrix_source(data, options)):
        return with_vertices(matrix, options)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        source = _sparse_source(data, options)
    else:
        source = edges_source(data, options)
    return with_vertices(source, options)


def _sparse_source(matrix: "sparse.sparray", options: EdgeOptions) -> RowSource:
    """Makes an edge of each stored entry, and a vertex of each row and column, even of an empty one."""
    if matrix.ndim != 2 or (matrix.shape[0] != matrix.shape[1] and options.bipartite is False):
        raise InputError(f"A matrix of shape {matrix.shape} is not square. Pass bipartite=True")
    bipartite = bool(options.bipartite) or matrix.shape[0] != matrix.shape[1]
    vertices = numbered_vertices(matrix.shape if bipartite else matrix.shape[:1], 0, "The matrix")
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    columns = (entries.row, entries.col) if entries.dtype == bool else (entries.row, entries.col, entries.data)
    return replace(edges_source(columns, options), bipartite=bipartite, vertex_rows=vertices)
