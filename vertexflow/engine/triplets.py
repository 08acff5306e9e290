"""Edges together with the columns of both their ends."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.derive import edge_rows
from vertexflow.engine.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.shard import Shard
from vertexflow.engine.worker import Job, exchange
from vertexflow.errors import InputError

BATCH_EDGES = 2**20


def triplet_batches(shard: Shard, edges: EdgeList) -> Job[Iterator[tuple[EdgeList, Columns]]]:
    """Runs of the edges, none of them empty, each with its rows of triplets."""
    ends = yield from _fetch_ends(shard, edges)
    count = len(edges.tails)
    batches = (edges.take(np.arange(first, min(first + BATCH_EDGES, count))) for first in range(0, count, BATCH_EDGES))
    return ((batch, _triplets(shard, batch, *ends)) for batch in batches)


def _fetch_ends(shard: Shard, edges: EdgeList) -> Job[tuple[NDArray[Any], Columns]]:
    """The columns of just those vertices that the edges touch, and by slot the row of each."""
    topology = shard.topology
    touched = np.zeros(topology.size, bool)
    if shard.columns:
        touched[edges.tails] = touched[edges.heads] = True
    slots = np.flatnonzero(touched)
    asked = yield from exchange([slots[rows] for rows in topology.layout.split(slots)])
    answers = yield from exchange([take(shard.columns, wanted - topology.rows.start) for wanted in asked])
    return np.cumsum(touched) - 1, concatenate(answers)


def _triplets(shard: Shard, edges: EdgeList, rows: NDArray[Any], columns: Columns) -> Columns:
    triplets = edge_rows(shard.topology, edges)
    for end, slots in (("source", edges.tails), ("target", edges.heads)):
        for name, column in take(columns, rows[slots]).items():
            if f"{end}_{name}" in triplets:
                raise InputError(f"the edge column '{end}_{name}' has the name that triplets give a vertex column")
            triplets[f"{end}_{name}"] = column
    return triplets
