"""Edges together with the columns of both their ends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.graph.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.graph.partition import Partition
from vertexflow.engine.loading.load import agree_on_columns, place_columns
from vertexflow.engine.pickled import whole
from vertexflow.engine.tables.derive import edge_rows, hold
from vertexflow.engine.values.outcome import ORDER
from vertexflow.engine.worker import Job, Worker, exchange
from vertexflow.errors import InputError
from vertexflow.model.facts import Facts

BATCH_EDGES = 2**20

Sender = Callable[[Columns], pa.Array]  # a message for each triplet, or a null for none


def triplet_batches(partition: Partition, edges: EdgeList) -> Job[Iterator[tuple[EdgeList, Columns]]]:
    """Runs of the edges, none of them empty, each with its rows of triplets."""
    ends = yield from _fetch_ends(partition, edges)
    count = len(edges.tails)
    batches = (edges.take(np.arange(first, min(first + BATCH_EDGES, count))) for first in range(0, count, BATCH_EDGES))
    return ((batch, _triplets(partition, batch, *ends)) for batch in batches)


def _fetch_ends(partition: Partition, edges: EdgeList) -> Job[tuple[NDArray[Any], Columns]]:
    """The columns of just those vertices that the edges touch, and by slot the row of each."""
    topology = partition.topology
    touched = np.zeros(topology.size, bool)
    if partition.columns:
        touched[edges.tails] = touched[edges.heads] = True
    slots = np.flatnonzero(touched)
    asked = yield from exchange([slots[rows] for rows in topology.layout.split(slots)])
    answers = yield from exchange([take(partition.columns, wanted - topology.rows.start) for wanted in asked])
    return np.cumsum(touched) - 1, concatenate(answers)


def _triplets(partition: Partition, edges: EdgeList, rows: NDArray[Any], columns: Columns) -> Columns:
    triplets = edge_rows(partition.topology, edges)
    for end, slots in (("source", edges.tails), ("target", edges.heads)):
        for name, column in take(columns, rows[slots]).items():
            if f"{end}_{name}" in triplets:
                raise InputError(f"the edge column '{end}_{name}' has the name that triplets give a vertex column")
            triplets[f"{end}_{name}"] = column
    return triplets


def triplet_table(worker: Worker, key: int) -> Job[Columns]:
    partition: Partition = worker.held[key]
    edges, _ = partition.topology.own_edges()
    ends = yield from _fetch_ends(partition, edges)
    return {**_triplets(partition, edges, *ends), ORDER: pa.array(partition.topology.layout.ranks[edges.tails])}


def aggregate_messages(
    worker: Worker, key: int, parent: int, senders: Sequence[Sender | None], combine: str, name: str
) -> Job[Facts]:
    """`senders` make the messages to the sources and to the targets. They are combined before they leave."""
    partition: Partition = worker.held[parent]
    layout = partition.topology.layout
    slots, pieces = [np.zeros(0, np.int32)], [pa.array([], pa.float64())]
    for edges, rows in (yield from triplet_batches(partition, partition.topology.own_edges()[0])):
        for sender, receivers in zip(senders, (edges.tails, edges.heads), strict=True):
            if sender and (messages := sender(rows)).null_count < len(messages):
                slots.append(receivers[np.asarray(messages.is_valid())])
                pieces.append(messages.drop_null())
    values = (yield from agree_on_columns(worker, {name: pieces}, "the messages"))[name]
    merge = "sum" if combine == "mean" else combine
    if merge == "sum" and (pa.types.is_boolean(values.type) or pa.types.is_integer(values.type)):
        # Arrow's sums of integers wrap, and those of decimals have room.
        values = values.cast(pa.int64() if values.type == pa.bool_() else values.type).cast(pa.decimal128(38))
    own = {"slot": pa.array(np.concatenate(slots)), "value": values, "count": pa.repeat(1, len(values))}
    try:
        own = _reduce(own, merge)
        received = yield from exchange([take(own, rows) for rows in layout.split(own["slot"].to_numpy())])
        own = _reduce(concatenate(received), merge)
        values = own["value"]
        if combine == "mean":
            values = pc.divide(values.cast(pa.float64()), own["count"])
        elif values.type == pa.decimal128(38):
            values = values.cast(pa.int64())
    except pa.ArrowException as error:
        raise InputError(f"cannot take the {combine} of these messages: {error}") from None
    columns = yield from place_columns(worker, layout, layout.ranks[own["slot"].to_numpy()], {name: values})
    return hold(worker, key, replace(partition, columns=partition.columns | columns))


def _reduce(messages: Columns, merge: str) -> Columns:
    table = pa.table(messages).group_by("slot", use_threads=False).aggregate([("value", merge), ("count", "sum")])
    return {"slot": whole(table["slot"]), "value": whole(table[f"value_{merge}"]), "count": whole(table["count_sum"])}
