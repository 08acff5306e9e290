"""Holds what a run leaves on a worker, and has the jobs that read it.

Rows go to the driver as dicts of arrays, since Ray would strip our own column types from a `pa.Table`.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Indices, Mask, Slots
from vertexflow.engine.columns.column import Column, Selection, indices
from vertexflow.engine.hidden_columns import KEY, ORDER
from vertexflow.engine.partition.edges import Columns, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import from_codes, is_ordered
from vertexflow.io.values import TEXT
from vertexflow.model.kinds import is_native, is_shaped


@dataclass(frozen=True)
class StoredField:
    """Holds a field of a finished run as Arrow values."""

    values: pa.Array
    sort_keys: pa.Array  # the same, with ranks instead of opaque ids

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        """Returns those rows, as `Column.take` does."""
        return (self.values if outside else self.sort_keys).take(indices(rows))


@dataclass(frozen=True)
class ResultPart:
    """This is one worker's share of a result."""

    partition: Partition  # as mutations left it
    fields: Mapping[str, Column | StoredField]
    tables: dict[str, pa.Table]
    edge_fields: Mapping[str, Column | StoredField] = field(default_factory=dict)  # by out-arc
    gone: Mask | None = None  # true for the own vertices that were removed, if the graph was mutated

    def columns(self, slots: Slots) -> Columns:
        """Returns the fields of these slots, as the user sees them."""
        return {name: column.take(slots, outside=True) for name, column in self.fields.items()}

    def frozen(self) -> "ResultPart":
        """Returns a copy with its Python objects pickled, since the user may still hold and change the originals."""
        fields = dict(self.fields)
        for name, column in self.fields.items():
            if isinstance(column, Column) and column.codec.compiled and is_shaped(column.kind):
                column.finish()
            elif isinstance(column, Column) and not is_native(column.kind):
                with suppress(Exception):  # what cannot be pickled is an error only for those who read the field
                    values = column.take(self.partition.own, outside=True)
                    fields[name] = StoredField(values, values)
        return replace(self, fields=fields)


def partition_of(held: Partition | ResultPart) -> Partition:
    """Returns a graph itself, or the graph that a result lies on."""
    return held.partition if isinstance(held, ResultPart) else held


def slots_by_id(partition: Partition) -> Slots:
    """Returns the slots of the worker's own vertices, in the order of their ids."""
    partition.memory.tidy()
    return partition.directory.own_by_rank()


def vertex_rows(partition: Partition, slots: Slots, columns: Columns) -> Columns:
    """Returns a table of these slots: their ids, then `columns`, and their ranks as `ORDER`."""
    ranks = partition.layout.ranks[slots]
    rows = {**partition.ids.columns(ranks), **columns, ORDER: pa.array(ranks)}
    partition.memory.tidy()
    return rows


def rows_of(partition: Partition, slots: Slots) -> Columns:
    """Returns the ids and the graph's vertex columns for these slots, which are the worker's own."""
    return vertex_rows(partition, slots, take(partition.columns, slots))


def result_rows(worker: Worker, key: int) -> Columns:
    """Returns the ids and the fields of the worker's own vertices."""
    result: ResultPart = worker.held[key]
    slots = slots_by_id(result.partition)
    return vertex_rows(result.partition, slots, result.columns(slots))


def top_rows(worker: Worker, key: int, count: int, by: str, ascending: bool) -> Job[Columns]:
    """Returns the worker's first `count` rows by the field `by`, with the `KEY` by which the driver merges them."""
    result: ResultPart = worker.held[key]
    partition = result.partition
    slots = partition.own_slots()
    keys = result.fields[by].take(slots)  # ranks stand for opaque ids, and have their order
    keys = yield from keeping_order(worker, keys, result.partition.columns.get(by))
    keys = keys.indices if is_ordered(keys.type) else keys
    contenders = _contenders(keys, count, ascending)
    table = pa.table({KEY: keys.take(contenders), ORDER: partition.layout.ranks[slots[contenders]]})
    best = contenders[best_first(table, ascending)[:count].to_numpy()]
    return vertex_rows(partition, slots[best], {**result.columns(slots[best]), KEY: keys.take(best)})


def _contenders(keys: pa.Array, count: int, ascending: bool) -> Indices:
    """Returns the positions of all keys that may be among the first `count`, so that the others need not be sorted."""
    if (pa.types.is_integer(keys.type) or pa.types.is_floating(keys.type)) and not keys.null_count:
        numbers = keys.to_numpy()
        if 0 < count < len(numbers) and not np.isnan(numbers).any():
            position = count - 1 if ascending else len(numbers) - count
            last = np.partition(numbers, position)[position]
            return np.flatnonzero(numbers <= last if ascending else numbers >= last)
    return np.arange(len(keys))


def keeping_order(worker: Worker, values: pa.Array, replaced: pa.Array | None) -> Job[pa.Array]:
    """Gives a text field the ordered categories of the column that it replaces, if those include all its values."""
    if replaced is None or not is_ordered(replaced.type) or not values.type == replaced.type.value_type == TEXT:
        return values
    codes = pc.index_in(values, value_set=replaced.dictionary)
    all_known = all((yield from all_gather(worker, codes.null_count == values.null_count)))
    return from_codes(codes, replaced.dictionary) if all_known else values


def best_first(table: pa.Table, ascending: bool) -> pa.Array:
    """Returns the indices that sort a table by its `KEY`. Ties go by id, and NaN and missing values come last."""
    return pc.sort_indices(table, [(KEY, "ascending" if ascending else "descending"), (ORDER, "ascending")])


def table_rows(worker: Worker, key: int, name: str) -> Columns:
    """Returns the worker's rows of one of the tables that the program wrote."""
    table = worker.held[key].tables[name]
    return {column: whole(table[column]) for column in table.column_names}
