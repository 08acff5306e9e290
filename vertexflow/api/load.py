"""Starts the workers of a new graph, and has them load it from an input or an archive."""

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypedDict

import numpy as np
import pyarrow as pa

from vertexflow import io
from vertexflow.api.handle import Handle, Reading
from vertexflow.api.place import find_partitioner
from vertexflow.api.save import open_saved
from vertexflow.api.tables import make_readable
from vertexflow.display.progress import is_shown, reading_status, set_status
from vertexflow.engine.budget.sizes import parse_size
from vertexflow.engine.loading.load import InputSpec
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.pickled import classes_in, object_column
from vertexflow.engine.tables.derive import load_graph
from vertexflow.engine.tables.saved_graphs import count_parts, open_graph
from vertexflow.errors import ClusterError, InputError, StorageError
from vertexflow.io.metadata import GraphKind, recorded_kind
from vertexflow.io.paths import File, FileRows, are_paths, is_path, total_size
from vertexflow.io.source import RowSource
from vertexflow.model.facts import Facts
from vertexflow.model.partitioner import Partitioner
from vertexflow.options import check_choice, check_input_types, check_names
from vertexflow.runtime.cluster import Cluster, start_cluster
from vertexflow.runtime.nodes import check_labels
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.sharing.publications import Load, Origin
from vertexflow.storage.archive import Archive

# A rough guess at the memory that loading takes, by which nodes with too little are passed over.
MEMORY_PER_FILE_BYTE = 6


class WorkerOptions(TypedDict, total=False):
    """Says where a graph lives. Every function that makes a graph takes these."""

    workers: int | None  # Ray actors, or 0 for this process
    threads: int | None  # per worker
    partitioner: str | Partitioner
    memory: str | int | None  # a budget for each worker, such as "256MB": the edges then stay on disk
    buffer_hubs: bool
    capacities: Sequence[float] | None  # the share of the work that each worker gets
    resources: Mapping[str, float] | None  # what each worker needs of its node
    labels: Mapping[str, str] | None  # what its node must be labelled
    progress: bool | None  # by default, a load shows it on a terminal and in a notebook


class InputOptions(WorkerOptions, total=False):
    """Says also what the input means. `read` and `from_edges` take these."""

    directed: bool | None
    source: str | int | None
    target: str | int | None
    weight: str | int | None
    header: bool | None
    columns: Sequence[str] | None
    vertices: object
    bipartite: bool | None
    duplicates: Literal["keep", "sum", "min", "max"] | None
    format: str | None
    separator: str | None
    comment: str | None
    decimal: str | None
    encoding: str | None


def load_files(path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], options: InputOptions) -> Handle:
    """Loads the edges in files."""
    source = io.file_source(path, _edge_options(options))
    return _load_source(source, options, duplicates=options.get("duplicates"), is_from_files=True)


def load_table(edges: object, options: InputOptions) -> Handle:
    """Loads edges that the user holds in memory."""
    return _load_source(_table_source(edges, _edge_options(options)), options, duplicates=options.get("duplicates"))


def load_tables(vertices: object, edges: object, directed: bool | None, options: WorkerOptions) -> Handle:
    """Loads a graph whose vertices and edges have types."""
    _check_options(options, WorkerOptions.__annotations__)
    check_input_types({"directed": directed})
    if isinstance(vertices, Mapping):
        vertices = {name: make_readable(table) for name, table in vertices.items()}
    source = io.typed_source(make_readable(vertices), edges, io.EdgeOptions(directed=directed), edge_source)
    tables = [
        table for given in (vertices, edges) for table in (given.values() if isinstance(given, Mapping) else [given])
    ]
    return _load_source(source, options, is_from_files=all(table is None or is_path(table) for table in tables))


def edge_source(edges: object, given: io.EdgeOptions) -> io.Source:
    """Returns the source of what `read` or `from_edges` takes."""
    return io.file_source(edges, given) if are_paths(edges) else _table_source(edges, given)


def _table_source(edges: object, given: io.EdgeOptions) -> io.Source:
    """Returns the source of edges in memory. An Arrow table may record what kind of graph they are."""
    kind = recorded_kind([edges.schema] if isinstance(edges, pa.Table | pa.RecordBatch) else [], given, "The table")
    if kind != GraphKind():
        given = dataclasses.replace(given, directed=kind.directed, bipartite=kind.bipartite or given.bipartite)
    return dataclasses.replace(io.table_source(make_readable(edges), given), source_side=kind.source_side)


def load_networkx(network: object, options: WorkerOptions) -> Handle:
    """Loads a NetworkX graph. Attributes that Arrow cannot hold are pickled, and their classes go to the workers."""
    _check_options(options, WorkerOptions.__annotations__)
    classes: set[type] = set()

    def pickle_column(values: Sequence[object]) -> pa.Array:
        column = object_column(values)
        classes.update(classes_in(column))
        return column

    return _load_source(io.networkx_source(network, objects=pickle_column), options, classes=classes)


def load_hyperedges(hyperedges: object, options: WorkerOptions) -> Handle:
    """Loads the bipartite graph of hyperedges and their members."""
    _check_options(options, WorkerOptions.__annotations__)
    return _load_source(io.hyperedge_source(make_readable(hyperedges)), options)


def load_archive(path: str | os.PathLike[str], options: WorkerOptions) -> Handle:
    """Loads a saved graph. Where the options allow, each worker takes one saved partition as it is."""
    _check_options(options, WorkerOptions.__annotations__)
    archive = open_saved(path)
    asks_for_layout = (
        "partitioner" in options or options.get("memory") is not None or options.get("capacities") is not None
    )

    origin = origin_of_archive(archive, path, may_keep_layout=not asks_for_layout)
    graph = _build_on_new_workers(origin.load, options)
    graph.origin = origin
    if not asks_for_layout and count_parts(archive) == graph.cluster.size:
        graph.resident.use(lambda: graph.resident.note_saved(archive))
    return graph


def origin_of_archive(archive: Archive, path: str | os.PathLike[str], may_keep_layout: bool) -> Origin:
    """Returns how to load the graph that an archive at this path holds."""
    return Origin(
        partial(_open_archive, archive, os.fspath(path), may_keep_layout), archive.folder.path, is_checked=True
    )


def _open_archive(
    archive: Archive, path: str, may_keep_layout: bool, cluster: Cluster, key: int, placement: Placement
) -> Facts:
    _check_unchanged(archive, path)
    return cluster.run(open_graph, key, archive, placement, may_keep_layout)[0]


def _check_unchanged(archive: Archive, path: str | os.PathLike[str]) -> None:
    """Raises a `ClusterError` if the folder no longer holds this archive, as a replay may find."""
    # The folder's own path holds after a change of directory, but only a URI says which store it is in.
    is_uri = "://" in os.fspath(path)
    try:
        unchanged = open_saved(path if is_uri else archive.folder.path) == archive
    except StorageError:
        unchanged = False
    if not unchanged:
        raise ClusterError(f"{archive.folder.path} has changed or gone since the graph was made from it")


def _check_options(options: WorkerOptions, known: Collection[str]) -> None:
    """Refuses unknown options and invalid labels, before any input is read."""
    check_names(options, known)
    check_labels(options.get("labels"))


def _edge_options(options: InputOptions) -> io.EdgeOptions:
    """Checks the options of `read` or `from_edges`, and returns those that the readers take."""
    _check_options(options, InputOptions.__annotations__)
    check_choice("duplicates", options.get("duplicates"), (None, "keep", "sum", "min", "max"))
    check_input_types(options)
    wanted = {field.name for field in dataclasses.fields(io.EdgeOptions)}
    given: dict[str, Any] = {
        name: bool(value) if isinstance(value, np.bool) else value for name, value in options.items() if name in wanted
    }
    given["vertices"] = make_readable(given.get("vertices"))
    return io.EdgeOptions(**given)


def _load_source(
    source: io.Source,
    options: WorkerOptions,
    *,
    duplicates: Literal["keep", "sum", "min", "max"] | None = None,
    classes: Collection[type] = (),
    is_from_files: bool = False,
) -> Handle:
    """Has each of the new workers read its share of the source."""
    spec = InputSpec(
        name=source.name,
        directed=source.directed,
        types=source.types,
        labels=source.labels,
        duplicates=duplicates or "mirror",
        untyped=source.untyped,
        classes=classes,
        source_side=source.source_side,
    )
    load = partial(_read_source, source, spec)
    graph = _build_on_new_workers(load, options, _files_of(source))
    positions = [options.get(end) for end in ("source", "target")]
    # By default the source is column 0, and the target column 1.
    is_by_position = any(isinstance(given, int) and given != default for default, given in enumerate(positions))
    graph.reading = Reading(source.renamed, is_by_position or options.get("columns") is not None)
    graph.origin = Origin(load, source.name, is_checked=False) if is_from_files else None
    return graph


def _read_source(source: io.Source, spec: InputSpec, cluster: Cluster, key: int, placement: Placement) -> Facts:
    return cluster.run(load_graph, key, cluster.ship(spec), placement, each=source.split(cluster.size))[0]


def _files_of(source: io.Source) -> list[File]:
    """Returns the files that hold the edges, if the source tells."""
    if isinstance(source, RowSource) and isinstance(source.edge_rows, FileRows):
        return [reader.file for reader in source.edge_rows.readers]
    return []


def _follow_reading(cluster: Cluster, files: Sequence[File]) -> Callable[[], str]:
    """Returns a function that says how much the workers have read of the files from now on."""
    read_before = cluster.bytes_read()
    total = None if any(file.codec for file in files) else total_size(files)
    return lambda: reading_status(cluster.bytes_read() - read_before, total)


def _build_on_new_workers(build: Load, options: WorkerOptions, files: Sequence[File] = ()) -> Handle:
    """Starts a cluster, and makes the graph on it with `build(cluster, key, placement)`, which replays call too."""
    placement = _placement(options)
    workers = _worker_count(options.get("workers"), placement.capacities)
    set_status(lambda: "starting the workers")
    cluster = start_cluster(
        workers,
        options.get("threads"),
        options.get("resources"),
        options.get("labels"),
        MEMORY_PER_FILE_BYTE * total_size(files),
    )
    try:
        set_status(_follow_reading(cluster, files) if files and is_shown() else lambda: "building the graph")
        # On actors, shipping freezes a user's partitioner as it is now. In this process it does nothing, so each build
        # ships it again: after a resize, that build may be the first on actors.
        frozen = cluster.ship(placement)
        resident = Resident(
            cluster,
            lambda key: build(cluster, key, cluster.ship(frozen)),
            placement=frozen,
            has_budget=placement.memory is not None,
        )
        return Handle(resident)
    except BaseException:
        cluster.close()
        raise


def _placement(options: WorkerOptions) -> Placement:
    """Checks the options that say how the graph is spread, and returns them as the workers take them."""
    size = options.get("memory")
    memory = None if size is None else parse_size(size)
    partitioner = find_partitioner(options.get("partitioner", "chunk"))
    if memory is not None and (partitioner.needs_edges or partitioner.cuts_vertices):
        raise InputError(f"memory= cannot be combined with {type(partitioner).__name__}, which holds all edges at once")
    return Placement(
        partitioner=partitioner,
        buffer_hubs=bool(options.get("buffer_hubs", True)),
        memory=memory,
        capacities=_check_capacities(options.get("capacities")),
    )


def _check_capacities(given: object) -> tuple[float, ...] | None:
    if given is None:
        return None
    values = list(given) if isinstance(given, Iterable) else []
    if not values or not all(isinstance(value, numbers.Real) and 0 < float(value) < math.inf for value in values):
        raise InputError(f"capacities is a list of positive numbers, one for each worker, not {given!r}")
    return tuple(map(float, values))


def _worker_count(workers: int | None, capacities: Sequence[float] | None) -> int | None:
    """Returns the number of workers to start, which is one for each capacity if there are any."""
    if capacities is None:
        return workers
    if workers is None:
        return len(capacities)
    is_this_process = workers == 0 and len(capacities) == 1
    if workers != len(capacities) and not is_this_process:
        raise InputError(f"there are {len(capacities)} capacities for {workers} workers")
    return workers
