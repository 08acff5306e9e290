"""The functions that make a graph."""

import os
from collections.abc import Callable, Sequence
from typing import Unpack

from vertexflow.api.handle import Handle
from vertexflow.api.load import (
    InputOptions,
    WorkerOptions,
    load_archive,
    load_files,
    load_hyperedges,
    load_networkx,
    load_table,
)
from vertexflow.engine.budget.shortage import explaining_shortage
from vertexflow.graph import Graph


def read(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Unpack[InputOptions]) -> Graph:
    """Reads a graph from a file, a folder, a glob or a remote path. Each worker reads its own share."""
    return _loaded(lambda: load_files(path, options))


def from_edges(edges: object, **options: Unpack[InputOptions]) -> Graph:
    """Makes a graph from a DataFrame, an Arrow table, arrays, tuples, a sparse matrix or an iterator of batches."""
    return _loaded(lambda: load_table(edges, options))


def from_networkx(graph: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes a graph from any of NetworkX's, with its attributes as columns."""
    return _loaded(lambda: load_networkx(graph, options))


def from_hyperedges(hyperedges: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes the bipartite graph of hyperedges, on side 0, and their members, on side 1."""
    return _loaded(lambda: load_hyperedges(hyperedges, options))


def load(path: str | os.PathLike[str], **options: Unpack[WorkerOptions]) -> Graph:
    """Opens a graph that `Graph.save` wrote. It opens fastest on as many workers as saved it, with no `partitioner`."""
    return _loaded(lambda: load_archive(path, options))


def _loaded(load: Callable[[], Handle]) -> Graph:
    """Returns the graph that `load` makes on workers of its own, which end with it."""
    with explaining_shortage("as the input was read"):
        return Graph(load(), owns_cluster=True)
