"""Defines `Rows`, which is a table on the workers, and the ways to get it out."""

import os
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from vertexflow.api import export
from vertexflow.api.handle import TableHandle
from vertexflow.api.tracebacks import short_tracebacks_of_members

BATCH_ROWS = 2**20  # trades the driver's memory against the number of calls to the workers


@short_tracebacks_of_members
class Rows:
    """A table that stays on the workers until it is asked for. Every way out gives the rows in the same order."""

    def __init__(self, table: TableHandle) -> None:
        self._table = table

    def to_pandas(self) -> pd.DataFrame:
        """Returns all rows as a DataFrame."""
        return export.to_pandas(self._table)

    def to_arrow(self) -> pa.Table:
        """Returns all rows as an Arrow table."""
        return export.to_arrow(self._table)

    def iter_batches(self, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """Yields Arrow record batches of at most `rows` rows. The driver holds one batch at a time."""
        yield from export.iter_batches(self._table, rows)

    def to_ray(self) -> Any:
        """Returns a Ray Dataset, which outlives the graph. The rows of actors do not pass through the driver."""
        return export.to_ray(self._table)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes one Parquet, Arrow, CSV or JSON lines file, or a folder of Parquet files, whole or not at all."""
        export.write(self._table, path)
