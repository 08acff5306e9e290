"""Begins a run from the hidden columns that `tables/starts.py` has put on its graph, if it has any."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Mask
from vertexflow.engine.columns.column import Column, Selection
from vertexflow.engine.hidden_columns import HELD_START_PREFIX, IS_ACTIVE, IS_NEW, START_PREFIX
from vertexflow.engine.partition.partition import Partition
from vertexflow.errors import InputError
from vertexflow.model.kinds import allows_none


class WarmStart:
    """Tells which vertices get `init` and run first, and fills in earlier values. Without a start, all are new."""

    def __init__(self, partition: Partition, fields: Mapping[str, Column]) -> None:
        self._columns, self._fields = partition.columns, fields
        self._is_new = self._mask(IS_NEW)
        self.is_given = IS_NEW in self._columns or IS_ACTIVE in self._columns

    def _mask(self, name: str) -> Mask | None:
        return self._columns[name].to_numpy(zero_copy_only=False) if name in self._columns else None

    def _values(self, field: str) -> pa.Array | None:
        return self._columns.get(START_PREFIX + field, self._columns.get(HELD_START_PREFIX + field))

    @property
    def to_init(self) -> Mask | None:
        """The vertices that `init` runs for, or None for all. It must run for all if the result lacks a field."""
        return None if any(self._values(name) is None for name in self._fields) else self._is_new

    @property
    def to_run(self) -> Mask | None:
        """The vertices that run in superstep 0, or None for all."""
        is_active = self._mask(IS_ACTIVE)
        return is_active if is_active is None or self._is_new is None else is_active | self._is_new

    def fill_fields(self) -> None:
        """Gives the vertices that are not new the values that they had."""
        if self._is_new is None:
            return
        count = len(self._is_new) - int(np.count_nonzero(self._is_new))
        rows: Selection = np.flatnonzero(~self._is_new) if self._is_new[:count].any() else slice(0, count)
        for name, column in self._fields.items():
            if count and (values := self._values(name)) is not None:
                values = values[rows] if isinstance(rows, slice) else values.take(rows)
                try:
                    if values.null_count and not allows_none(column.kind):
                        raise TypeError("it has missing values")
                    column.put(rows, values, outside=START_PREFIX + name in self._columns)
                except (TypeError, pa.ArrowException) as error:
                    raise InputError(f"the column {name!r} of start does not fit {column.label}: {error}") from None
