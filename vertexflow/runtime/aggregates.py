"""Combines the workers' parts of each aggregator at a barrier, and gives the totals as Python values."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.run import faults
from vertexflow.errors import ProgramError
from vertexflow.model.kinds import Kind, Scalar, Text, with_declared_types
from vertexflow.model.schema import Aggregate

Totals: TypeAlias = dict[str, list[object]]
"""Maps the name of each aggregator without keys to a list of its one total, which is empty if nothing was added."""


class Aggregators:
    """Keeps the totals of a program's aggregators. Those with keys are combined by the workers, and only read here."""

    def __init__(self, declared: Sequence[Aggregate], restored: Totals) -> None:
        self._declared = declared
        self._without_keys = [aggregate for aggregate in declared if aggregate.key is None]
        self.totals: Totals = {aggregate.name: [] for aggregate in self._without_keys}
        self.totals |= restored

    def combine(self, parts: Sequence[Totals], superstep: int) -> None:
        """Replaces each total by that of the workers' parts. A persistent aggregator goes on from its old total."""
        for aggregate in self._without_keys:
            values = [value for part in parts for value in part[aggregate.name]]
            if aggregate.persistent:
                values = self.totals[aggregate.name] + values
            try:
                self.totals[aggregate.name] = [_total_of(aggregate, values)] if values else []
            except Exception as error:
                where = f"the aggregator {aggregate.name} failed in superstep {superstep}"
                raise ProgramError(faults.describe(error, where)) from error

    def values(self, keyed: Mapping[str, pa.Array]) -> dict[str, Any]:
        """Returns each aggregator's value as users see it. `keyed` has the key-value pairs of those with keys."""
        return {aggregate.name: self.value_of(aggregate, keyed) for aggregate in self._declared}

    def value_of(self, aggregate: Aggregate, keyed: Mapping[str, pa.Array]) -> object:
        """Returns one aggregator's value as users see it: a dict if it has keys, and otherwise its total."""
        if aggregate.key is not None:
            keys, values = whole(keyed[aggregate.name]).flatten()
            return dict(zip(_as_declared(aggregate.key, keys), _as_declared(aggregate.kind, values), strict=True))
        total = self.totals[aggregate.name]
        return with_declared_types(
            aggregate.kind, total[0] if total else aggregate.combiner.identity_for(aggregate.kind)
        )


def _as_declared(kind: Kind, column: pa.Array) -> list[object]:
    values = python_values(column)
    return values if isinstance(kind, Scalar | Text) else [with_declared_types(kind, value) for value in values]


def _total_of(aggregate: Aggregate, values: Sequence[object]) -> object:
    """Returns the values combined into one. Raises if that is an integer too large for the aggregator's type."""
    total = functools.reduce(aggregate.combiner.function, values)
    if type(total) is int and isinstance(aggregate.kind, Scalar):
        np.array(total, aggregate.kind.dtype)  # NumPy raises the OverflowError
    return total
