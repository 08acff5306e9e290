"""Jobs that read a worker's share of a graph, or make a new graph from it."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.loading.load import Reading, assemble, load
from vertexflow.engine.loading.streamed import load_within_budget
from vertexflow.engine.partition.census import column_fault
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, take, widened
from vertexflow.engine.partition.partition import Partition, Placement, Topology
from vertexflow.engine.results import ORDER, ResultPart, keeping_order, rows_of, slots_by_id, vertex_rows
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import decoded
from vertexflow.io.source import Share
from vertexflow.model.facts import Facts


def hold(worker: Worker, key: int, partition: Partition) -> Facts:
    worker.held[key] = partition
    topology = partition.topology
    return Facts(
        topology.size,
        topology.num_edges,
        topology.directed,
        topology.ids.bipartite,
        tuple(partition.columns),
        tuple(topology.out_columns),
    )


def loader_for(placement: Placement) -> Callable[[Worker, Share, Reading, Placement], Job[Partition]]:
    return load if placement.memory is None else load_within_budget


def load_graph(worker: Worker, share: Share, key: int, reading: Reading, placement: Placement) -> Job[Facts]:
    return hold(worker, key, (yield from loader_for(placement)(worker, share, reading, placement)))


def rebuild(
    partition: Partition,
    edges: EdgeList,
    kept: NDArray[Any] | None = None,
    directed: bool | None = None,
    duplicates: Duplicates = "keep",
) -> Job[Partition]:
    """A graph of these edges between the partition's slots, and of the worker's own vertices where `kept` is true."""
    topology = partition.topology
    ids, ranks, columns = topology.ids, topology.layout.ranks, partition.columns
    own = np.arange(topology.rows.start, topology.rows.stop)
    if kept is not None:
        by_rank = np.concatenate((yield from all_gather(topology.worker, kept)))[topology.layout.slots]
        ids, own, columns = (ids.subset(np.flatnonzero(by_rank)), own[kept], take(columns, np.flatnonzero(kept)))
        ranks = np.where(by_rank, np.cumsum(by_rank) - 1, -1).astype(np.int32)[ranks]
        edges = edges.take(np.flatnonzero((ranks[edges.tails] >= 0) & (ranks[edges.heads] >= 0)))
    edges = EdgeList(ranks[edges.tails], ranks[edges.heads], dict(edges.columns))
    directed = topology.directed if directed is None else directed
    return (
        yield from assemble(topology.worker, ids, edges, ranks[own], columns, directed, topology.placement, duplicates)
    )


def result_graph(worker: Worker, key: int, result: int) -> Job[Facts]:
    outcome: ResultPart = worker.held[result]
    topology = outcome.partition.topology
    own = np.arange(topology.rows.start, topology.rows.stop)
    columns = dict(outcome.partition.columns)
    for name, values in outcome.columns(own).items():
        columns[name] = yield from keeping_order(worker, values, columns.get(name))
    partition = replace(outcome.partition, columns=columns)
    if outcome.gone is not None or outcome.edge_fields:
        edges, positions = topology.own_edges()
        edges.columns = {name: column for name, column in edges.columns.items() if not name.startswith("\0")}
        for name, field in outcome.edge_fields.items():
            values = field.take(positions, outside=True)
            edges.columns[name] = yield from keeping_order(worker, values, edges.columns.get(name))
        partition = yield from rebuild(partition, edges, None if outcome.gone is None else ~outcome.gone[own])
    return hold(worker, key, partition)


def with_weight(worker: Worker, key: int, parent: int, name: str) -> Job[Facts]:
    partition: Partition = worker.held[parent]
    edges, _ = partition.topology.own_edges()
    weights = decoded(edges.columns[name])
    if pa.types.is_decimal(weights.type):  # as `weight=` does
        weights = weights.cast(pa.float64())
    edges.columns = {**edges.columns, "weight": weights}
    return hold(worker, key, (yield from rebuild(partition, edges)))


def vertex_table(worker: Worker, key: int) -> Columns:
    partition: Partition = worker.held[key]
    return rows_of(partition, slots_by_id(partition.topology))


def edge_rows(topology: Topology, edges: EdgeList) -> Columns:
    ranks = topology.layout.ranks
    ends = {
        name: topology.ids.columns(ranks[slots], name)[name]
        for name, slots in (("source", edges.tails), ("target", edges.heads))
    }
    return {**ends, **widened(edges.columns)}


def edge_table(worker: Worker, key: int) -> Columns:
    topology: Topology = worker.held[key].topology
    edges, _ = topology.own_edges()
    return {**edge_rows(topology, edges), ORDER: pa.array(topology.layout.ranks[edges.tails])}


def end_sides(worker: Worker, key: int) -> set[tuple[int, int]]:
    """Returns each pair of sides that one of the worker's edges goes from and to."""
    topology: Topology = worker.held[key].topology
    edges, _ = topology.own_edges()
    tails, heads = (topology.layout.ranks[slots] >= topology.ids.split for slots in (edges.tails, edges.heads))
    return {(tail, head) for tail in (0, 1) for head in (0, 1) if ((tails == tail) & (heads == head)).any()}


def ranked_edges(worker: Worker, key: int, names: Sequence[str]) -> Columns:
    """The ranks of the two ends, and then these columns."""
    topology: Topology = worker.held[key].topology
    edges, _ = topology.own_edges()
    tails, heads = (pa.array(topology.layout.ranks[slots]) for slots in (edges.tails, edges.heads))
    return {"\0tail": tails, "\0head": heads, **widened({name: edges.columns[name] for name in names}), ORDER: tails}


def weight_fault(worker: Worker, key: int, name: str) -> str | None:
    topology: Topology = worker.held[key].topology
    edges, _ = topology.own_edges()
    return column_fault(name, edges.columns[name], edges, topology.ids, topology.layout)


def degree_table(worker: Worker, key: int) -> Columns:
    topology: Topology = worker.held[key].topology
    slots, names = slots_by_id(topology), {"degree": "all", "in_degree": "in", "out_degree": "out"}
    degrees = {name: pa.array(topology.degrees_along(along)[slots], pa.int64()) for name, along in names.items()}
    return vertex_rows(topology, slots, degrees)


def layout_row(worker: Worker, key: int) -> dict[str, int]:
    partition: Partition = worker.held[key]
    topology = partition.topology
    mirrors = np.unique(np.concatenate([np.zeros(0), *(plan.mirrors for plan in topology.plans.values())]))
    return {
        "pid": os.getpid(),
        "vertices": len(topology.rows),
        "edges": topology.count_own_edges(),
        "mirrors": len(mirrors),
        "bytes": partition.nbytes,
    }


def parse_id(worker: Worker, key: int, text: str) -> Any:
    ids = worker.held[key].topology.ids
    candidates: list[object] = [text, int(text)] if text.lstrip("-").isdecimal() else [text]
    stranger = candidates[-1]
    for parse in UUID, bytes.fromhex:
        with suppress(ValueError):
            candidates.append(parse(text))
    return next((candidate for candidate in candidates if ids.rank_of(candidate) >= 0), stranger)
