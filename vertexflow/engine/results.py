"""What a run leaves on a worker, and the jobs that read it.

Rows go to the driver as dicts of arrays, since Ray would strip a table of its column types of ours.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.columns.column import Column, Selection, indices
from vertexflow.engine.partition.edges import Columns, take
from vertexflow.engine.partition.partition import Partition, Topology
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import from_codes, is_ordered
from vertexflow.io.encoding import TEXT
from vertexflow.model.kinds import is_native

ORDER = "\0order"  # a column by which the driver merges the workers' tables
KEY = "\0key"


@dataclass(frozen=True)
class StoredField:
    """A field of a finished run, as Arrow values for a range of rows."""

    values: pa.Array
    sort_keys: pa.Array  # the same, with ranks in the place of opaque ids
    first_row: int

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        """Returns those rows, as `Column.take` does."""
        return (self.values if outside else self.sort_keys).take(indices(rows) - self.first_row)


@dataclass(frozen=True)
class ResultPart:
    partition: Partition  # as mutations left it
    fields: Mapping[str, Column | StoredField]
    tables: dict[str, pa.Table]
    edge_fields: Mapping[str, Column | StoredField] = field(default_factory=dict)  # by out-arc
    gone: NDArray[Any] | None = None  # true for the slots of removed vertices, if the graph was mutated

    def columns(self, slots: NDArray[Any]) -> Columns:
        return {name: column.take(slots, outside=True) for name, column in self.fields.items()}

    def frozen(self) -> "ResultPart":
        """Returns it with Python objects pickled, as the user may still hold and change those that fields refer to."""
        rows, fields = self.partition.topology.rows, dict(self.fields)
        for name, column in self.fields.items():
            if isinstance(column, Column) and not is_native(column.kind):
                with suppress(Exception):  # what cannot be pickled is an error only for those who read the field
                    values = column.take(slice(rows.start, rows.stop), outside=True)
                    fields[name] = StoredField(values, values, rows.start)
        return replace(self, fields=fields)


def partition_of(held: Partition | ResultPart) -> Partition:
    """Returns a graph itself, or the graph that a result lies on."""
    return held.partition if isinstance(held, ResultPart) else held


def slots_by_id(topology: Topology) -> NDArray[Any]:
    if topology.budget:
        topology.budget.tidy()
    slots, rows = topology.layout.slots, topology.rows
    return slots if len(rows) == len(slots) else slots[(slots >= rows.start) & (slots < rows.stop)]


def vertex_rows(topology: Topology, slots: NDArray[Any], columns: Columns) -> Columns:
    ranks = topology.layout.ranks[slots]
    rows = {**topology.ids.columns(ranks), **columns, ORDER: pa.array(ranks)}
    if topology.budget:
        topology.budget.tidy()
    return rows


def rows_of(partition: Partition, slots: NDArray[Any]) -> Columns:
    return vertex_rows(partition.topology, slots, take(partition.columns, slots - partition.topology.rows.start))


def result_rows(worker: Worker, key: int) -> Columns:
    outcome: ResultPart = worker.held[key]
    slots = slots_by_id(outcome.partition.topology)
    return vertex_rows(outcome.partition.topology, slots, outcome.columns(slots))


def top_rows(worker: Worker, key: int, count: int, by: str, ascending: bool) -> Job[Columns]:
    outcome: ResultPart = worker.held[key]
    topology = outcome.partition.topology
    slots = np.arange(topology.rows.start, topology.rows.stop)
    keys = outcome.fields[by].take(slots)  # ranks stand for opaque ids, and have their order
    keys = yield from keeping_order(worker, keys, outcome.partition.columns.get(by))
    keys = keys.indices if is_ordered(keys.type) else keys
    best = best_first(pa.table({KEY: keys, ORDER: topology.layout.ranks[slots]}), ascending)[:count].to_numpy()
    return vertex_rows(topology, slots[best], {**outcome.columns(slots[best]), KEY: keys.take(best)})


def keeping_order(worker: Worker, values: pa.Array, replaced: pa.Array | None) -> Job[pa.Array]:
    """Gives a text field the ordered categories of the column that it replaces, if those include all its values."""
    if replaced is None or not is_ordered(replaced.type) or not values.type == replaced.type.value_type == TEXT:
        return values
    codes = pc.index_in(values, value_set=replaced.dictionary)
    all_known = all((yield from all_gather(worker, codes.null_count == values.null_count)))
    return from_codes(codes, replaced.dictionary) if all_known else values


def best_first(table: pa.Table, ascending: bool) -> pa.Array:
    """Ties go by id, and NaN and missing values last."""
    return pc.sort_indices(table, [(KEY, "ascending" if ascending else "descending"), (ORDER, "ascending")])


def table_rows(worker: Worker, key: int, name: str) -> Columns:
    table = worker.held[key].tables[name]
    return {column: whole(table[column]) for column in table.column_names}
