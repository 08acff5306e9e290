"""Prepares a graph for a run that starts from an earlier result, or with only some vertices active.

Both become hidden vertex columns. So they move and recover with the graph, and a checkpoint knows its run by them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Ranks
from vertexflow.engine.hidden_columns import HELD_START_PREFIX, IS_ACTIVE, IS_NEW, START_PREFIX
from vertexflow.engine.loading.load import send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, take, with_nulls
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.results import ResultPart
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.model.facts import Facts

_ID = "id"  # of a row that has come from other workers


def with_active(worker: Worker, key: int, parent: int, active: "pa.Array | Sequence[object]") -> Job[Facts]:
    """Makes the graph in which only these ids run in superstep 0."""
    yield from ()  # makes this a generator, as a `Job` is, though it has no round
    partition: Partition = worker.held[parent]
    slots = partition.numbering.numbers.take(partition.ids.require_all(active, "an active id")) - partition.layout.first
    is_active = np.zeros(partition.rows, bool)
    is_active[slots[(slots >= 0) & (slots < partition.rows)]] = True
    return hold(worker, key, replace(partition, columns=partition.columns | {IS_ACTIVE: pa.array(is_active)}))


def with_start(worker: Worker, key: int, parent: int, result: int, fields: Mapping[str, bool]) -> Job[Facts]:
    """Makes the graph that has some fields of a result on the same workers. `fields` says which of them hold ids."""
    partition: Partition = worker.held[parent]
    part: ResultPart = worker.held[result]
    shift = partition.ids.lineage.shift_since(part.partition.ids.lineage, part.partition.ids.count)
    if shift is None or part.gone is not None:
        return (yield from with_start_rows(worker, start_rows(worker, result, list(fields)), key, parent))
    own, columns = part.partition.own, {}
    for name, holds_ids in fields.items():
        values = part.fields[name].take(own, outside=not holds_ids)
        if holds_ids and partition.ids.opaque:
            values = shift.of_column(values)
        columns[(HELD_START_PREFIX if holds_ids else START_PREFIX) + name] = values
    return hold(worker, key, (yield from _joined(partition, shift(part.partition.layout.ranks[own]), columns)))


def start_rows(worker: Worker, result: int, names: Sequence[str]) -> Columns:
    """Returns the ids and some fields of the worker's part of a result, without the vertices that its run removed."""
    part: ResultPart = worker.held[result]
    slots = part.partition.own_slots() if part.gone is None else np.flatnonzero(~part.gone)
    columns = {START_PREFIX + name: part.fields[name].take(slots, outside=True) for name in names}
    return {_ID: part.partition.ids.decode(part.partition.layout.ranks[slots]), **columns}


def with_start_rows(worker: Worker, rows: Columns, key: int, parent: int, needed_classes: object = None) -> Job[Facts]:
    """Makes the graph that has what `start_rows` has returned, by id. Rows of other ids are left out.

    Unpickling its arguments has given the worker the user's classes that the rows need.
    """
    partition: Partition = worker.held[parent]
    columns = dict(rows)
    ranks = partition.ids.encode(columns.pop(_ID))
    known = np.flatnonzero(ranks >= 0)
    given, found = map(sum, zip(*(yield from all_gather(worker, (len(ranks), len(known)))), strict=True))
    if given and partition.ids.count and not found:
        raise InputError(f"start has none of this graph's ids, which are like {partition.ids.original(0)!r}")
    return hold(worker, key, (yield from _joined(partition, ranks[known], take(columns, known))))


def _joined(partition: Partition, ranks: Ranks, columns: Columns) -> Job[Partition]:
    """Returns the partition with these columns for the vertices of these ranks, and the others marked as new.

    After an update the ranks are those of its first slots, and then no row needs to be sent.
    """
    is_prefix = len(ranks) <= partition.rows and np.array_equal(partition.layout.ranks[: len(ranks)], ranks)
    if all((yield from all_gather(partition.worker, is_prefix))):
        columns = with_nulls(columns, partition.rows - len(ranks))
        columns[IS_NEW] = pa.array(np.repeat([False, True], [len(ranks), partition.rows - len(ranks)]))
    else:
        columns[IS_NEW] = pa.repeat(False, len(ranks))
        columns = yield from send_columns_to_owners(partition.numbering, ranks, columns)
        columns[IS_NEW] = columns[IS_NEW].fill_null(True)
    return replace(partition, columns=partition.columns | columns)
