"""Lists triplets, which are edges with the columns of both their ends, and aggregates messages made from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.loading.load import agree_on_columns, send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate, rows_to_owners, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.reductions import Merge, can_merge, merge_groups, with_room_for_sums
from vertexflow.engine.pickled import whole
from vertexflow.engine.rowwise import RowFunction, RowwiseFunction
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.tables.listings import edge_rows
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import InputError
from vertexflow.io.columns import plain
from vertexflow.model.facts import Facts

BATCH_EDGES = 2**20  # that a user's function gets at once, which bounds the memory that their triplets take
_SUM_DIGITS = 38  # the most that a decimal of 128 bits has

Combine = Merge | Literal["mean"]


def triplet_batches(partition: Partition, edges: EdgeList) -> Job[Iterator[tuple[EdgeList, Columns]]]:
    """Returns an iterator over batches of the edges, each with its triplets. No batch is empty."""
    ends = yield from _fetch_ends(partition)
    count = len(edges.tails)
    batches = (edges.take(np.arange(first, min(first + BATCH_EDGES, count))) for first in range(0, count, BATCH_EDGES))
    return ((batch, _triplets(partition, batch, ends)) for batch in batches)


def _fetch_ends(partition: Partition) -> Job[Columns]:
    """Returns the vertex columns by slot, with the mirrors' from their owners."""
    if not partition.columns:
        return {}
    mirrors = yield from partition.layout.ask_owners(lambda slots: take(partition.columns, slots))
    return concatenate([partition.columns, *mirrors])


def _triplets(partition: Partition, edges: EdgeList, columns: Columns) -> Columns:
    """Returns the edges' triplets, given the vertex columns by slot."""
    triplets = edge_rows(partition, edges)
    for end, slots in (("source", edges.tails), ("target", edges.heads)):
        for name, column in take(columns, slots).items():
            if f"{end}_{name}" in triplets:
                raise InputError(f"the edge column '{end}_{name}' has the name that triplets give a vertex column")
            triplets[f"{end}_{name}"] = column
    return triplets


def triplet_table(worker: Worker, key: int) -> Job[Columns]:
    """Returns the triplets of the worker's edges, to be merged in order of their sources."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    ends = yield from _fetch_ends(partition)
    return {**_triplets(partition, edges, ends), ORDER: pa.array(partition.layout.ranks[edges.tails])}


def aggregate_messages(
    worker: Worker, key: int, parent: int, senders: Sequence[RowFunction | None], combine: Combine, name: str
) -> Job[Facts]:
    """Adds a vertex column of combined messages. `senders` make those to the sources and to the targets."""
    partition: Partition = worker.held[parent]
    layout = partition.layout
    slots, messages = yield from _messages(partition, senders, name)
    merge: Merge = "sum" if combine == "mean" else combine
    is_mean_time = combine == "mean" and pa.types.is_timestamp(messages.type)
    if not (is_mean_time or can_merge(messages.type, merge)):
        raise InputError(f"cannot take the {combine} of these messages: they are {messages.type}")
    values = _exact_addends(messages) if merge == "sum" else messages
    own = {"number": pa.array(layout.numbers(slots)), "value": values, "count": pa.repeat(1, len(values))}
    try:
        own = _reduce(own, merge)  # so that only one message for each vertex is sent
        _, received = yield from rows_to_owners(partition.numbering, own["number"].to_numpy(), own)
        own = _reduce(received, merge)
        values = _from_sums(own, messages.type, combine == "mean") if merge == "sum" else own["value"]
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"cannot take the {combine} of these messages: {error}") from None
    ranks = layout.ranks[layout.slots(own["number"].to_numpy())]
    columns = yield from send_columns_to_owners(partition.numbering, ranks, {name: values})
    return hold(worker, key, replace(partition, columns=partition.columns | columns))


def _messages(
    partition: Partition, senders: Sequence[RowFunction | None], name: str
) -> Job[tuple[NDArray[np.int32], pa.Array]]:
    """Returns the slots that the worker's edges send to, and a message for each. A missing value is no message."""
    worker = partition.worker
    options = zip(("to_source", "to_target"), senders, strict=True)
    functions = [RowwiseFunction(option, sender) if sender else None for option, sender in options]
    slots, pieces = [np.zeros(0, np.int32)], [pa.array([], pa.float64())]
    for edges, rows in (yield from triplet_batches(partition, partition.own_edges()[0])):
        for function, receivers in zip(functions, (edges.tails, edges.heads), strict=True):
            if function and (messages := function(rows)).null_count < len(messages):
                slots.append(receivers[np.asarray(messages.is_valid())])
                pieces.append(whole(plain(pa.chunked_array([messages.drop_null()]), name)))
    for function in filter(None, functions):
        yield from function.check(worker)
    return np.concatenate(slots), (yield from agree_on_columns(worker, {name: pieces}, "the messages"))[name]


def _is_time(typ: pa.DataType) -> bool:
    return bool(pa.types.is_duration(typ) or pa.types.is_timestamp(typ))


def _exact_addends(messages: pa.Array) -> pa.Array:
    """Makes decimals of integers and times, so that one worker's part of a sum can't overflow where the whole fits."""
    if pa.types.is_floating(messages.type):
        return messages.cast(pa.float64())
    values = messages.cast(pa.int64()) if _is_time(messages.type) else with_room_for_sums(messages)
    return values.cast(pa.decimal128(_SUM_DIGITS)) if pa.types.is_integer(values.type) else values


def _from_sums(reduced: Columns, typ: pa.DataType, mean: bool) -> pa.Array:
    """Returns the sums, or the means, of messages of the type `typ`. The mean of numbers is a float."""
    sums, counts = reduced["value"], reduced["count"]
    if _is_time(typ):
        ticks = pc.divide(sums.cast(pa.decimal256(_SUM_DIGITS)), counts) if mean else sums
        return ticks.cast(options=pc.CastOptions(pa.int64(), allow_decimal_truncate=True)).cast(typ)
    if mean:
        return pc.divide(sums.cast(pa.float64()), counts)
    return sums.cast(pa.int64()) if pa.types.is_integer(typ) or pa.types.is_boolean(typ) else sums


def _reduce(messages: Columns, merge: Merge) -> Columns:
    """Merges the messages of each vertex, and adds up their counts."""
    encoded = messages["number"].dictionary_encode()
    groups = encoded.indices.to_numpy()
    return {
        "number": encoded.dictionary,
        "value": merge_groups(messages["value"], groups, merge),
        "count": pa.array(np.bincount(groups, messages["count"].to_numpy()).astype(np.int64)),
    }
