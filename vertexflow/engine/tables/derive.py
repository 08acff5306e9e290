"""Loads a graph, and derives one graph from another.

A job that makes a graph reads the one under `parent`, holds the new one under `key`, and returns its facts.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Mask
from vertexflow.engine.hidden_columns import without_hidden
from vertexflow.engine.loading.load import Contribution, InputSpec, assemble, load
from vertexflow.engine.loading.streamed import load_within_budget
from vertexflow.engine.partition.edges import Duplicates, EdgeList, take
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.results import ResultPart, keeping_order
from vertexflow.engine.worker import Job, Worker
from vertexflow.io.categories import decoded
from vertexflow.io.source import Share
from vertexflow.model.facts import Facts


def hold(worker: Worker, key: int, partition: Partition) -> Facts:
    """Keeps a partition on the worker under `key`, and returns what the driver needs to know about its graph."""
    worker.held[key] = partition
    return Facts(
        partition.ids.count,
        partition.topology.num_edges,
        partition.topology.directed,
        partition.ids.types,
        tuple(without_hidden(partition.columns)),
        tuple(partition.topology.out_columns),
    )


def alias(worker: Worker, key: int, other: int) -> Facts:
    """Holds the very graph that is under another key, which may be another process's."""
    return hold(worker, key, worker.held[other])


def loader_for(placement: Placement) -> Callable[[Worker, Share, InputSpec, Placement], Job[Partition]]:
    """Returns the job that loads a graph: in memory, or within the placement's budget if it has one."""
    return load if placement.memory is None else load_within_budget


def load_graph(worker: Worker, share: Share, key: int, spec: InputSpec, placement: Placement) -> Job[Facts]:
    """Loads a graph from the workers' shares of an input."""
    return hold(worker, key, (yield from loader_for(placement)(worker, share, spec, placement)))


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
    given = Contribution(
        ids=partition.ids,
        edges=EdgeList(edges.tails.copy(), edges.heads.copy(), dict(edges.columns)),
        end_ranks=partition.layout.ranks,
        ranks=partition.layout.ranks[partition.own],
        columns=partition.columns,
    )
    if kept is not None:
        given.ids, given.ranks = yield from partition.ids.subset(partition.worker, given.ranks[kept])
        given.columns = take(partition.columns, np.flatnonzero(kept))
        ranks = np.full(partition.rows, -1, np.int32)
        ranks[kept] = given.ranks
        ranks = yield from partition.layout.by_slot(ranks)
        stays = ranks >= 0
        given.edges, given.end_ranks = edges.take(np.flatnonzero(stays[edges.tails] & stays[edges.heads])), ranks[stays]
        given.edges.recode((np.cumsum(stays, dtype=np.int32) - 1).take)
    directed = partition.topology.directed if directed is None else directed
    return (yield from assemble(partition.worker, given, directed, partition.placement, duplicates))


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
        partition = yield from rebuild(partition, edges, None if part.gone is None else ~part.gone)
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
