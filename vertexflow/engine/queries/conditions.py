"""A query's `where`: the values that vertex columns must have."""

import datetime as dt
import weakref
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.partition.partition import Partition, Topology
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.encoding import Shape

Where = Mapping[str, list[Any]]  # by column: any of these values will do
FEW_VALUES = 10_000  # that are tested in about the time of any query

# By name: a text column, its distinct values and its codes, made by the first query that tests much of it.
_encodings: "weakref.WeakKeyDictionary[Topology, dict[str, tuple[Any, ...]]]" = weakref.WeakKeyDictionary()


class _Coded(NamedTuple):
    codes: NDArray[Any]  # by row
    wanted: NDArray[Any]  # by code

    def hold(self, codes: NDArray[Any]) -> NDArray[Any]:
        one = np.count_nonzero(self.wanted) == 1
        return np.asarray(codes == int(self.wanted.argmax()) if one else self.wanted[codes])


class Conditions:
    def __init__(self, partition: Partition, where: Where) -> None:
        self._partition, self._where = partition, where
        self._codings: dict[str, _Coded] = {}
        for name in where:
            if name not in partition.columns:
                known = ", ".join(partition.columns) or "none"
                raise InputError(f"the graph has no vertex column {name!r}; it has: {known}")
            if not self._coded(name, make=False):
                self._test(
                    name, partition.columns[name][:0]
                )  # a value of the wrong type is an error, whatever is reached

    def hold_for(self, slots: NDArray[Any]) -> NDArray[Any]:
        """For each of these slots, which are the worker's own."""
        kept, rows = np.ones(len(slots), np.bool_), slots - self._partition.topology.rows.start
        for name in self._where if len(slots) else ():
            if coded := self._coded(name, make=False):
                kept &= coded.hold(coded.codes.take(rows))
            else:
                kept &= self._test(name, self._partition.columns[name].take(rows))
        return kept

    def narrow(self, mask: NDArray[Any]) -> NDArray[Any]:
        """The same, for a mask over all of the worker's own vertices."""
        for name in self._where:
            coded = self._coded(name, make=True)
            holds = coded.hold(coded.codes) if coded else self._test(name, self._partition.columns[name])
            mask = np.logical_and(mask, holds, out=holds)
        return mask

    def _coded(self, name: str, make: bool) -> _Coded | None:
        """A text column in its dictionary encoding, where it has one and that is the quicker way."""
        column, known = self._partition.columns[name], _encodings.setdefault(self._partition.topology, {})
        if name not in known or known[name][0] is not column:
            if not make or column.type not in (pa.string(), pa.large_string()):
                return None
            encoded = column.dictionary_encode(null_encoding="encode")
            codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
            known[name] = column, encoded.dictionary, codes
        _, dictionary, codes = known[name]
        if name not in self._codings and (make or len(dictionary) <= FEW_VALUES):
            self._codings[name] = _Coded(codes, self._test(name, dictionary))
        return self._codings.get(name)

    def _test(self, name: str, values: pa.Array) -> NDArray[Any]:
        wanted, values = self._where[name], decoded(values)
        if isinstance(values.type, pa.BaseExtensionType) or pa.types.is_nested(values.type) or values.type == pa.null():
            return np.array([value in wanted for value in user_values(values)], np.bool_)
        kept = np.zeros(len(values), np.bool_)
        for value in wanted:
            try:
                equal = values.is_null(nan_is_null=True) if value is None else pc.equal(values, _like(values, value))
            except (pa.ArrowException, TypeError, OverflowError):
                raise InputError(f"the column {name!r} holds {values.type}, which cannot equal {value!r}") from None
            kept |= (equal.fill_null(False) if equal.null_count else equal).to_numpy(zero_copy_only=False)
        return kept


def _like(values: pa.Array, value: Any) -> pa.Scalar:
    """In the column's own type where that is what the user means: 0.1 is not the same number in 32 bits."""
    if isinstance(value, dt.datetime | dt.timedelta):  # whose nanoseconds Arrow would cut
        return pa.scalar(value, Shape([value]).column_type())
    if pa.types.is_decimal(values.type) and isinstance(value, float):
        return pa.scalar(Decimal(str(value)))
    rounds = pa.types.is_floating(values.type) and isinstance(value, float)
    unsigned = values.type == pa.uint64() and type(value) is int and value >= 0
    return pa.scalar(value, values.type if rounds or unsigned else None)
