"""Brings a table from the workers to pandas, Arrow, Ray or a file."""

import numbers
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from vertexflow.api.handle import TableHandle
from vertexflow.api.tables import merge_parts, to_frame
from vertexflow.engine.columns.objects import in_arrow_types
from vertexflow.engine.partition.edges import concatenate
from vertexflow.engine.tables import export
from vertexflow.errors import InputError
from vertexflow.io import Output
from vertexflow.runtime.resident import Resident


def to_pandas(table: TableHandle) -> pd.DataFrame:
    """Returns all rows as a DataFrame."""
    return to_frame(merge_parts(table.gather()), table.index, table.kinds)


def to_arrow(table: TableHandle) -> pa.Table:
    """Returns all rows as an Arrow table."""
    _check_ids_stay_apart(table)
    rows = in_arrow_types(merge_parts(table.gather()))
    return rows.replace_schema_metadata(table.find_metadata())


def iter_batches(table: TableHandle, rows: int) -> Iterator[pa.RecordBatch]:
    """Yields batches of at most `rows` rows. An empty table yields one empty batch, which has the schema."""
    if not isinstance(rows, numbers.Integral) or rows < 1:
        raise InputError(f"a batch needs at least one row, not {rows!r}")
    metadata = table.find_metadata()
    with _sort_on_workers(table) as ordered:
        for start in range(0, max(1, ordered.value), rows):
            fetch = partial(ordered.cluster.run, export.rows_between, ordered.key, start, start + rows)
            yield pa.record_batch(concatenate(ordered.use(fetch)), metadata=metadata)


def to_ray(table: TableHandle) -> Any:
    """Returns all rows as a Ray Dataset."""
    from vertexflow.runtime.ray.data import to_dataset

    with _sort_on_workers(table) as ordered:
        return ordered.use(lambda: to_dataset(ordered.cluster.run, ordered.key, ordered.cluster.in_process))


def write(table: TableHandle, path: str | os.PathLike[str]) -> None:
    """Has each worker write its share of the rows, and commits the output once all have."""
    cluster = table.resident.cluster

    def attempt() -> None:
        output = Output(path, cluster.size)
        try:
            with _sort_on_workers(table) as ordered:
                cluster.run(export.write_stretch, ordered.key, output, table.find_metadata())
            output.commit()
        except BaseException:
            output.abort()
            raise

    table.resident.use(attempt)


def _sort_on_workers(table: TableHandle) -> closing[Resident[int]]:
    """Gives each worker a range of the ordered rows, which it holds until the `with` block ends.

    The resident's value is the number of rows on all workers.
    """
    source, cluster = table.resident, table.resident.cluster
    _check_ids_stay_apart(table)

    def build(key: int) -> int:
        return cluster.run(export.put_in_order, key, table.job, source.key, *table.arguments)[0]

    return closing(Resident(cluster, build, source))


def _check_ids_stay_apart(table: TableHandle) -> None:
    """Refuses to hand out Arrow columns in which two vertices, such as 1 and "1", would become one."""
    resident = table.resident
    if alike := resident.use(lambda: resident.cluster.call(0, export.ids_spelled_alike, resident.key)):
        raise InputError(
            f"the ids {alike[0]} and {alike[1]} would be the same in a file or an Arrow table. "
            "Use to_pandas() or graph.save(), which keep them apart, or rename one of them"
        )
