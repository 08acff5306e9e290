"""Loads a graph, derives one graph from another, and lists a worker's vertices and edges as tables.

A job that makes a graph reads the one under `parent`, holds the new one under `key`, and returns its facts.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from uuid import UUID

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Mask
from vertexflow.engine.hidden_columns import HEAD, ORDER, TAIL, without_hidden
from vertexflow.engine.loading.load import Reading, assemble, load
from vertexflow.engine.loading.streamed import load_within_budget
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, take
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.weights import column_fault, widened
from vertexflow.engine.results import ResultPart, keeping_order, rows_of, slots_by_id, vertex_rows
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import decoded
from vertexflow.io.source import Share
from vertexflow.model.facts import Facts


def hold(worker: Worker, key: int, partition: Partition) -> Facts:
    """Keeps a partition on the worker under `key`, and returns what the driver needs to know about its graph."""
    worker.held[key] = partition
    return Facts(
        partition.size,
        partition.topology.num_edges,
        partition.topology.directed,
        partition.ids.bipartite,
        tuple(partition.columns),
        tuple(partition.topology.out_columns),
    )


def loader_for(placement: Placement) -> Callable[[Worker, Share, Reading, Placement], Job[Partition]]:
    """Returns the job that loads a graph: in memory, or within the placement's budget if it has one."""
    return load if placement.memory is None else load_within_budget


def load_graph(worker: Worker, share: Share, key: int, reading: Reading, placement: Placement) -> Job[Facts]:
    """Loads a graph from the workers' shares of an input."""
    return hold(worker, key, (yield from loader_for(placement)(worker, share, reading, placement)))


def rebuild(
    partition: Partition,
    edges: EdgeList,
    kept: Mask | None = None,
    directed: bool | None = None,
    duplicates: Duplicates = "keep",
) -> Job[Partition]:
    """Builds a graph with the partition's vertices and these edges, whose ends are the partition's slots.

    `kept` is a mask over the worker's own vertices. The others are dropped, together with their edges.
    """
    ids, ranks, columns = partition.ids, partition.layout.ranks, partition.columns
    own = partition.own_slots()
    if kept is not None:
        by_rank = np.concatenate((yield from all_gather(partition.worker, kept)))[partition.layout.slots]
        ids = ids.subset(np.flatnonzero(by_rank))
        own = own[kept]
        columns = take(columns, np.flatnonzero(kept))
        # From here on `ranks` holds the new rank of each old slot, or -1 for a vertex that is dropped.
        ranks = np.where(by_rank, np.cumsum(by_rank) - 1, -1).astype(np.int32)[ranks]
        edges = edges.take(np.flatnonzero((ranks[edges.tails] >= 0) & (ranks[edges.heads] >= 0)))
    edges = EdgeList(ranks[edges.tails], ranks[edges.heads], dict(edges.columns))
    directed = partition.topology.directed if directed is None else directed
    return (
        yield from assemble(
            partition.worker, ids, edges, ranks[own], columns, directed, partition.placement, duplicates
        )
    )


def result_graph(worker: Worker, key: int, result: int) -> Job[Facts]:
    """Makes a graph of a result, with its fields as columns and without the vertices that the run removed."""
    part: ResultPart = worker.held[result]
    own = part.partition.own_slots()
    columns = dict(part.partition.columns)
    for name, values in part.columns(own).items():
        columns[name] = yield from keeping_order(worker, values, columns.get(name))
    partition = replace(part.partition, columns=columns)
    if part.gone is not None or part.edge_fields:
        edges, positions = partition.own_edges()
        edges.columns = without_hidden(edges.columns)
        for name, field in part.edge_fields.items():
            values = field.take(positions, outside=True)
            edges.columns[name] = yield from keeping_order(worker, values, edges.columns.get(name))
        partition = yield from rebuild(partition, edges, None if part.gone is None else ~part.gone[own])
    return hold(worker, key, partition)


def with_weight(worker: Worker, key: int, parent: int, name: str) -> Job[Facts]:
    """Makes a graph whose weights are the edge column `name`."""
    partition: Partition = worker.held[parent]
    edges, _ = partition.own_edges()
    weights = decoded(edges.columns[name])
    if pa.types.is_decimal(weights.type):  # as `weight=` does
        weights = weights.cast(pa.float64())
    edges.columns = {**edges.columns, "weight": weights}
    return hold(worker, key, (yield from rebuild(partition, edges)))


def vertex_table(worker: Worker, key: int) -> Columns:
    """Returns the ids and the columns of the worker's own vertices, in order of id."""
    partition: Partition = worker.held[key]
    return rows_of(partition, slots_by_id(partition))


def edge_rows(partition: Partition, edges: EdgeList) -> Columns:
    """Returns edges between slots as the user sees them: the ids of their sources and targets, and their columns."""
    ranks = partition.layout.ranks
    ends = {
        name: partition.ids.columns(ranks[slots], name)[name]
        for name, slots in (("source", edges.tails), ("target", edges.heads))
    }
    return {**ends, **widened(edges.columns)}


def edge_table(worker: Worker, key: int) -> Columns:
    """Returns the worker's edges, to be merged in order of their sources."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    return {**edge_rows(partition, edges), ORDER: pa.array(partition.layout.ranks[edges.tails])}


def end_sides(worker: Worker, key: int) -> set[tuple[int, int]]:
    """Returns each pair of sides that one of the worker's edges goes from and to."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    tails, heads = (partition.layout.ranks[slots] >= partition.ids.split for slots in (edges.tails, edges.heads))
    return {(tail, head) for tail in (0, 1) for head in (0, 1) if ((tails == tail) & (heads == head)).any()}


def ranked_edges(worker: Worker, key: int, names: Sequence[str]) -> Columns:
    """Returns the worker's edges as the ranks of their two ends, followed by the columns `names`."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    tails, heads = (pa.array(partition.layout.ranks[slots]) for slots in (edges.tails, edges.heads))
    return {TAIL: tails, HEAD: heads, **widened({name: edges.columns[name] for name in names}), ORDER: tails}


def weight_fault(worker: Worker, key: int, name: str) -> str | None:
    """Returns why the edge column `name` cannot serve as weights, or None if it can."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    return column_fault(name, edges.columns[name], edges, partition.ids, partition.layout)


def degree_table(worker: Worker, key: int) -> Columns:
    """Returns the degree, the in-degree and the out-degree of each of the worker's own vertices."""
    partition: Partition = worker.held[key]
    slots, names = slots_by_id(partition), {"degree": "all", "in_degree": "in", "out_degree": "out"}
    degrees = {
        name: pa.array(partition.topology.degrees_along(along)[slots], pa.int64()) for name, along in names.items()
    }
    return vertex_rows(partition, slots, degrees)


def layout_row(worker: Worker, key: int) -> dict[str, int]:
    """Returns the worker's row in the table that shows how a graph is spread."""
    partition: Partition = worker.held[key]
    return {
        "pid": os.getpid(),
        "vertices": len(partition.rows),
        "edges": partition.count_own_edges(),
        "mirrors": partition.plans.count_mirrors(),
        "bytes": partition.nbytes,
    }


def parse_id(worker: Worker, key: int, text: str) -> object:
    """Returns the graph's id that a text spells, be it a string, an integer, a UUID or bytes in hexadecimal.

    If the graph has none, it returns the integer or the text, for the caller to report.
    """
    ids = worker.held[key].ids
    candidates: list[object] = [text, int(text)] if text.lstrip("-").isdecimal() else [text]
    unknown = candidates[-1]
    for parse in UUID, bytes.fromhex:
        with suppress(ValueError):
            candidates.append(parse(text))
    return next((candidate for candidate in candidates if ids.rank_of(candidate) >= 0), unknown)
