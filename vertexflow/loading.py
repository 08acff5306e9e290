"""Provides the functions that make a graph, or find one that is published."""

import os
from collections.abc import Callable, Sequence
from typing import Unpack

from vertexflow.api import share
from vertexflow.api.handle import Handle
from vertexflow.api.load import (
    InputOptions,
    WorkerOptions,
    load_archive,
    load_files,
    load_hyperedges,
    load_networkx,
    load_table,
    load_tables,
)
from vertexflow.api.tracebacks import short_tracebacks
from vertexflow.display.progress import Progress
from vertexflow.engine.budget.shortage import explaining_shortage
from vertexflow.graph import Graph


@short_tracebacks
def read(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Unpack[InputOptions]) -> Graph:
    """Reads a graph from a file, a folder, a glob or a remote path. Each worker reads its own share."""
    return _load_with_progress(lambda: load_files(path, options), options)


@short_tracebacks
def from_edges(edges: object, **options: Unpack[InputOptions]) -> Graph:
    """Makes a graph from a DataFrame, an Arrow table, arrays, tuples, a sparse matrix or an iterator of batches."""
    return _load_with_progress(lambda: load_table(edges, options), options)


@short_tracebacks
def from_tables(
    vertices: object = None, edges: object = None, directed: bool | None = None, **options: Unpack[WorkerOptions]
) -> Graph:
    """Makes a graph whose vertices and edges have types. Each type has ids of its own, so a vertex is `(type, id)`.

    vertices: a table or a path for each type, as in `{"user": users}`. A type without one has the ends of its edges.
    edges: one for each relation, as in `{("user", "placed", "order"): placed}`.

    Either may instead be one table that has the types as columns, as `Graph.vertices` and `Graph.edges` return.
    """
    return _load_with_progress(lambda: load_tables(vertices, edges, directed, options), options)


@short_tracebacks
def from_networkx(graph: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes a graph from any of NetworkX's, with its attributes as columns."""
    return _load_with_progress(lambda: load_networkx(graph, options), options)


@short_tracebacks
def from_hyperedges(hyperedges: object, **options: Unpack[WorkerOptions]) -> Graph:
    """Makes the bipartite graph of hyperedges, on side 0, and their members, on side 1."""
    return _load_with_progress(lambda: load_hyperedges(hyperedges, options), options)


@short_tracebacks
def load(path: str | os.PathLike[str], **options: Unpack[WorkerOptions]) -> Graph:
    """Opens a graph that `Graph.save` wrote. It opens fastest on as many workers as saved it, with no `partitioner`."""
    return _load_with_progress(lambda: load_archive(path, options), options)


@short_tracebacks
def attach(name: str) -> Graph:
    """Returns the graph that `Graph.publish` has given this name on the Ray cluster, on the workers that it has there.

    It keeps that version until it is closed, whatever is published meanwhile. Attach again to get the latest.
    """
    return _load_with_progress(lambda: share.attach(name), {})


@short_tracebacks
def unpublish(name: str) -> None:
    """Takes a published graph's name away. The graph and its workers are freed once no process has them."""
    share.unpublish(name)


def _load_with_progress(load: Callable[[], Handle], options: WorkerOptions) -> Graph:
    """Returns the graph that `load` makes on workers of its own, which end with it."""
    with explaining_shortage("as the input was read"), Progress("Loading", options.get("progress")):
        return Graph(load(), owns_cluster=True)
