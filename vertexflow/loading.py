"""The functions that make a graph."""

import os
from collections.abc import Sequence
from typing import Unpack

from vertexflow.api.load import (
    InputOptions,
    WorkerOptions,
    load_archive,
    load_files,
    load_hyperedges,
    load_networkx,
    load_table,
)
from vertexflow.graph import Graph


def read(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Unpack[InputOptions]) -> Graph:
    """Reads a graph from a file, a folder, a glob or a remote path. Each worker reads its own share."""
    return Graph(load_files(path, options), owns_cluster=True)


def from_edges(edges: object, **options: Unpack[InputOptions]) -> Graph:
    """Makes a graph from a DataFrame, an Arrow table, arrays, tuples, a sparse matrix or an iterator of batches."""
    return Graph(load_table(edges, options), owns_cluster=True)


def from_networkx(graph: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes a graph from any of NetworkX's, with its attributes as columns."""
    return Graph(load_networkx(graph, options), owns_cluster=True)


def from_hyperedges(hyperedges: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes the bipartite graph of hyperedges, on side 0, and their members, on side 1."""
    return Graph(load_hyperedges(hyperedges, options), owns_cluster=True)


def load(path: str | os.PathLike[str], **options: Unpack[WorkerOptions]) -> Graph:
    """Opens a graph that `Graph.save` wrote. It opens fastest on as many workers as saved it, with no `partitioner`."""
    return Graph(load_archive(path, options), owns_cluster=True)
