"""The ways to make a graph."""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from vertexflow import io
from vertexflow.comparing import find_partitioner
from vertexflow.engine.loading.load import Reading
from vertexflow.engine.partition.budget import parse_size
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.pickled import classes_in, object_column
from vertexflow.engine.tables.derive import load_graph
from vertexflow.engine.tables.saved import open_anew, open_as_saved
from vertexflow.errors import ClusterError, InputError, StorageError
from vertexflow.graph import Graph
from vertexflow.io.metadata import GraphKind, recorded_kind
from vertexflow.io.paths import FileRows
from vertexflow.io.source import RowSource
from vertexflow.model.facts import Facts
from vertexflow.model.partitioner import Partitioner
from vertexflow.options import check_choice
from vertexflow.runtime.cluster import Cluster, Resident, start_cluster
from vertexflow.saving import open_saved
from vertexflow.tables import readable


class WorkerOptions(TypedDict, total=False):
    """Where a graph lives. Every constructor takes these."""

    workers: int | None  # Ray actors, or 0 for this process
    threads: int | None  # per worker
    partitioner: str | Partitioner
    memory: str | int | None  # a budget for each worker, such as "256MB": the edges then stay on disk
    buffer_hubs: bool
    capacities: Sequence[float] | None  # the share of the work that each worker gets
    resources: Mapping[str, float] | None  # what each worker needs of its node
    labels: Mapping[str, str] | None  # what its node must be labelled


class InputOptions(WorkerOptions, total=False):
    """What the input means. `read` and `from_edges` take these."""

    directed: bool | None
    source: str | int | None
    target: str | int | None
    weight: str | int | None
    header: bool | None
    columns: Sequence[str] | None
    vertices: Any
    bipartite: bool | None
    duplicates: Literal["keep", "sum", "min", "max"] | None
    format: str | None
    separator: str | None
    comment: str | None
    decimal: str | None
    encoding: str | None


def read(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Unpack[InputOptions]) -> Graph:
    """A graph from a file, a folder, a glob or a remote path. Each worker reads its own share."""
    return _load(io.file_source(path, _edge_options(options)), options)


def from_edges(edges: Any, **options: Unpack[InputOptions]) -> Graph:
    """A graph from a DataFrame, an Arrow table, arrays, tuples, a sparse matrix or an iterator of batches."""
    given = _edge_options(options)
    kind = recorded_kind([edges.schema] if isinstance(edges, pa.Table | pa.RecordBatch) else [], given, "The table")
    if kind != GraphKind():
        given = dataclasses.replace(given, directed=kind.directed, bipartite=kind.bipartite or given.bipartite)
    return _load(dataclasses.replace(io.table_source(readable(edges), given), source_side=kind.source_side), options)


def from_networkx(graph: Any, **options: Unpack[WorkerOptions]) -> Graph:
    """A graph from any of NetworkX's, with its attributes as columns."""
    _check_names(options, WorkerOptions)
    classes: set[type] = set()

    def objects(values: Sequence[object]) -> pa.Array:
        column = object_column(values)
        classes.update(classes_in(column))
        return column

    return _load(io.networkx_source(graph, objects=objects), options, classes)


def from_hyperedges(hyperedges: Any, **options: Unpack[WorkerOptions]) -> Graph:
    """The bipartite graph of hyperedges, on side 0, and their members, on side 1."""
    _check_names(options, WorkerOptions)
    return _load(io.hyperedge_source(readable(hyperedges)), options)


def load(path: str | os.PathLike[str], **options: Unpack[WorkerOptions]) -> Graph:
    """A graph that `Graph.save` wrote. It opens fastest on as many workers as saved it, with no `partitioner`."""
    _check_names(options, WorkerOptions)
    archive = open_saved(path)

    def build(cluster: Cluster, key: int, placement: Placement) -> Facts:
        try:
            unchanged = open_saved(path if "://" in os.fspath(path) else archive.folder.path) == archive
        except StorageError:
            unchanged = False
        if not unchanged:
            raise ClusterError(f"{archive.folder.path} has changed or gone since the graph was made from it")
        as_saved = (
            cluster.size == len(archive.about["starts"]) - 1
            and "partitioner" not in options
            and options.get("memory") is None
            and options.get("capacities") is None
        )
        return cluster.run(open_as_saved if as_saved else open_anew, key, archive, placement)[0]  # type: ignore[return-value]

    return _on_new_workers(build, options)


def _check_names(options: Mapping[str, Any], known: Any) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise InputError(f"there is no option {name!r}; there are: {', '.join(known.__annotations__)}")


def _edge_options(options: Mapping[str, Any]) -> io.EdgeOptions:
    _check_names(options, InputOptions)
    check_choice("duplicates", options.get("duplicates"), (None, "keep", "sum", "min", "max"))
    kinds: list[tuple[Any, str, list[str]]] = [
        (bool | np.bool, "True or False", ["directed", "header", "bipartite"]),
        (str, "a string", ["separator", "comment", "encoding"]),
        (Collection, "a list of names", ["columns"]),
    ]
    for kind, words, names in kinds:
        for name in names:
            if not isinstance(options.get(name), kind | None):
                raise InputError(f"{name} is {words}, not {options[name]!r}")
    options = {name: bool(value) if isinstance(value, np.bool) else value for name, value in options.items()}
    options = {**options, "vertices": readable(options.get("vertices"))}
    return io.EdgeOptions(**{f.name: options[f.name] for f in dataclasses.fields(io.EdgeOptions) if f.name in options})


def _capacities(given: Any) -> tuple[float, ...] | None:
    if given is None:
        return None
    values = list(given) if isinstance(given, Iterable) else []
    if not values or not all(isinstance(value, numbers.Real) and 0 < float(value) < math.inf for value in values):
        raise InputError(f"capacities is a list of positive numbers, one for each worker, not {given!r}")
    return tuple(map(float, values))


def _load(source: io.Source, options: Mapping[str, Any], classes: Collection[type] = ()) -> Graph:
    reading = Reading(
        source.name,
        source.directed,
        source.bipartite,
        source.labels,
        options.get("duplicates") or "mirror",
        source.untyped,
        classes,
        source.source_side,
    )

    def build(cluster: Cluster, key: int, placement: Placement) -> Facts:
        return cluster.run(load_graph, key, cluster.ship(reading), placement, each=source.split(cluster.size))[0]

    return _on_new_workers(build, options, _needed_bytes(source))


def _needed_bytes(source: io.Source) -> int:
    """A rough guess from the sizes of the files, by which nodes with too little memory are passed over."""
    rows = source.edge_rows if isinstance(source, RowSource) else None
    return 6 * sum(reader.file.size for reader in rows.readers) if isinstance(rows, FileRows) else 0


def _on_new_workers(
    build: Callable[[Cluster, int, Placement], Facts], options: Mapping[str, Any], needed_bytes: int = 0
) -> Graph:
    memory = None if options.get("memory") is None else parse_size(options["memory"])
    partitioner = find_partitioner(options.get("partitioner", "chunk"))
    placement = Placement(partitioner, bool(options.get("buffer_hubs", True)), memory)
    if memory is not None and (partitioner.needs_edges or partitioner.cuts_vertices):
        raise InputError(f"memory= cannot be combined with {type(partitioner).__name__}, which holds all edges at once")
    if capacities := _capacities(options.get("capacities")):
        if options.get("workers") not in (None, len(capacities)) and (options["workers"], len(capacities)) != (0, 1):
            raise InputError(f"there are {len(capacities)} capacities for {options['workers']} workers")
        placement = dataclasses.replace(placement, capacities=capacities)
        options = {**options, "workers": len(capacities)} if options.get("workers") is None else options
    cluster = start_cluster(
        options.get("workers"), options.get("threads"), options.get("resources"), options.get("labels"), needed_bytes
    )
    try:
        frozen = cluster.ship(placement)  # and shipped again in each build, which may be the first on actors
        resident = Resident(cluster, lambda key: build(cluster, key, cluster.ship(frozen)), placement=placement)
        return Graph(cluster, resident, owns_cluster=True)
    except BaseException:
        cluster.close()
        raise
