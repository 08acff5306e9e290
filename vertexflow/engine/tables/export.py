"""Sorts a table's rows across the workers, which then write them to files or hand them to the driver."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Integers
from vertexflow.engine.columns.objects import in_agreed_type
from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.pickled import holds_pickles
from vertexflow.engine.results import partition_of
from vertexflow.engine.worker import Job, Worker, all_gather, exchange
from vertexflow.io import Output
from vertexflow.io.categories import is_ordered
from vertexflow.io.metadata import Metadata
from vertexflow.io.notation import json_text, scalar_text
from vertexflow.io.values import simplified, stand_in

_SAMPLES = 256  # of each worker's rows, to find even cuts


class Stretch(NamedTuple):
    """Holds one worker's range of the sorted rows, in Arrow's own types."""

    first: int  # the number of rows on the workers before it
    table: pa.Table


def put_in_order(worker: Worker, key: int, rows: Callable[..., Columns], source: int, *arguments: object) -> Job[int]:
    """Sorts the table `rows(worker, source, *arguments)` by its `ORDER`, and holds a `Stretch` of it under `key`.

    Returns the number of rows on all workers.
    """
    release_after(partition_of(worker.held[source]).rows)
    columns = _ordered(rows(worker, source, *arguments))
    # The exchange also brings a column's ordered categories to a worker that has only nulls.
    has_categories = bool(worker.peers) and any(is_ordered(column.type) for column in columns.values())
    if has_categories or not (yield from _follow_each_other(worker, columns[ORDER].to_numpy())):
        columns = yield from _exchange_ranges(worker, columns)
    counts = yield from all_gather(worker, len(columns.pop(ORDER)))
    for name, column in columns.items():
        if holds_pickles(column.type):
            columns[name] = yield from in_agreed_type(worker, column)
    worker.held[key] = Stretch(sum(counts[: worker.index]), pa.table(columns))
    return sum(counts)


def _follow_each_other(worker: Worker, order: Integers) -> Job[bool]:
    """Tells whether each worker's sorted rows come after those of the one before, as where it owns a run of ids."""
    ends = yield from all_gather(worker, [int(order[0]), int(order[-1])] if len(order) else [])
    bounds = [end for of_worker in ends for end in of_worker]
    return bounds == sorted(bounds)


def _exchange_ranges(worker: Worker, columns: Columns) -> Job[Columns]:
    """Gives each worker one range of all the sorted rows, between splitters from a sample. It empties `columns`."""
    order = columns[ORDER].to_numpy()
    step = max((yield from all_gather(worker, len(order)))) // _SAMPLES + 1
    sample = np.sort(np.concatenate((yield from all_gather(worker, order[::step].copy()))))
    splitters = sample[len(sample) * np.arange(1, worker.count) // worker.count] if len(sample) else None
    cuts = [0] * (worker.count - 1) if splitters is None else np.searchsorted(order, splitters)
    parts = [take(columns, part) for part in np.split(np.arange(len(order)), cuts)]
    del order
    columns.clear()
    received = yield from exchange(parts)
    del parts
    return _ordered(concatenate(received))


def _ordered(columns: Columns) -> Columns:
    order = columns[ORDER].to_numpy()
    return columns if (order[1:] >= order[:-1]).all() else take(columns, np.argsort(order, kind="stable"))


def ids_spelled_alike(worker: Worker, key: int) -> tuple[str, str] | None:
    """Returns two ids that a column of one type can't tell apart, such as 1 and "1", if the graph has any."""
    ids = partition_of(worker.held[key]).ids
    if ids.labels is None:
        return None
    for side in ids.sides:
        first_by_text: dict[str, object] = {}
        for label in (ids.labels[position] for position in side.array.whole().to_pylist()):
            value = simplified(label, stand_in)
            text = json_text(value) if isinstance(value, list | tuple | dict) else scalar_text(value)
            if first_by_text.setdefault(text, label) is not label:
                return repr(first_by_text[text]), repr(label)
    return None


def write_stretch(worker: Worker, key: int, output: Output, metadata: Metadata | None) -> None:
    """Writes the worker's rows as its part of the output."""
    output.write_part(worker.index, worker.held[key].table.replace_schema_metadata(metadata))


def rows_between(worker: Worker, key: int, start: int, stop: int) -> Columns:
    """Returns those of the sorted table's rows from `start` to `stop` that this worker holds."""
    first, table = worker.held[key]
    part = table[max(start - first, 0) : max(stop - first, 0)]
    # They are copied, since a pickled slice would take along all that it points into.
    return {name: pa.concat_arrays(part[name].chunks or [pa.nulls(0, part[name].type)]) for name in part.column_names}
