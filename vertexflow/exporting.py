"""The ways out for a table that lies on the workers."""

import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from vertexflow.engine.columns.objects import in_arrow_types
from vertexflow.engine.partition.edges import concatenate
from vertexflow.engine.tables import export
from vertexflow.errors import InputError
from vertexflow.io import Output
from vertexflow.io.metadata import Metadata
from vertexflow.model.kinds import Kind
from vertexflow.runtime.cluster import Resident
from vertexflow.tables import merged, to_frame

BATCH_ROWS = 2**20


class Rows:
    """A table that stays on the workers until it is asked for. Every way out gives the rows in the same order."""

    def __init__(
        self,
        resident: Resident[Any],
        job: Callable[..., Any],
        *arguments: Any,
        index: Sequence[str] = (),
        kinds: Mapping[str, Kind] = {},
        metadata: Callable[[], Metadata | None] = lambda: None,
    ) -> None:
        self._resident, self._job, self._arguments = resident, job, arguments
        self._index, self._kinds, self._metadata = index, kinds, metadata

    def _gather(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        resident = self._resident
        return resident.use(lambda: resident.cluster.run(job, resident.key, *arguments))

    def _check_ids(self) -> None:
        """Refuses to hand out Arrow columns in which two vertices would become one."""
        resident = self._resident
        if alike := resident.use(lambda: resident.cluster.call(0, export.ids_spelled_alike, resident.key)):
            raise InputError(
                f"the ids {alike[0]} and {alike[1]} would be the same in a file or an Arrow table. "
                "Use to_pandas() or graph.save(), which keep them apart, or rename one of them"
            )

    def _in_order(self) -> closing[Resident[int]]:
        """Each worker gets a run of the rows, which it holds until the block ends."""
        source, cluster = self._resident, self._resident.cluster
        self._check_ids()

        def build(key: int) -> int:
            return cluster.run(export.put_in_order, key, self._job, source.key, *self._arguments)[0]

        return closing(Resident(cluster, build, source))

    def to_pandas(self) -> pd.DataFrame:
        return to_frame(merged(self._gather(self._job, *self._arguments)), self._index, self._kinds)

    def to_arrow(self) -> pa.Table:
        self._check_ids()
        table = in_arrow_types(merged(self._gather(self._job, *self._arguments)))
        return table.replace_schema_metadata(self._metadata())

    def iter_batches(self, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """With one batch at a time on the driver."""
        if not isinstance(rows, numbers.Integral) or rows < 1:
            raise InputError(f"a batch needs at least one row, not {rows!r}")
        metadata = self._metadata()
        with self._in_order() as ordered:
            for start in range(0, max(1, ordered.value), rows):
                fetch = partial(ordered.cluster.run, export.rows_between, ordered.key, start, start + rows)
                yield pa.record_batch(concatenate(ordered.use(fetch)), metadata=metadata)

    def to_ray(self) -> Any:
        """A Ray Dataset, which outlives the graph. The rows of actors do not pass through the driver."""
        from vertexflow.runtime.ray.data import to_dataset

        with self._in_order() as ordered:
            return ordered.use(lambda: to_dataset(ordered.cluster, ordered.key))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes one Parquet, Arrow, CSV or JSON lines file, or a folder of Parquet files, whole or not at all."""
        cluster = self._resident.cluster

        def attempt() -> None:
            output = Output(path, cluster.size)
            try:
                with self._in_order() as ordered:
                    cluster.run(export.write_stretch, ordered.key, output, self._metadata())
                output.commit()
            except BaseException:
                output.abort()
                raise

        self._resident.use(attempt)
