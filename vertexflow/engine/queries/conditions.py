"""Tests vertices against a query's `where`, which gives the values that their columns must have."""

import datetime as dt
import weakref
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Integers, Mask, Slots
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import Topology
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.values import Shape

Where = Mapping[str, list[Any]]  # by column: any of these values will do
_FEW_VALUES = 10_000  # testing this many distinct values takes about as long as the smallest query


class _Encoding(NamedTuple):
    """Holds a text column as codes, which are much faster to compare. The first query to test all of it makes this."""

    column: pa.Array
    dictionary: pa.Array  # its distinct values, by code
    codes: Integers  # by row


# By the column's name. Graphs that share a topology may have different columns of one name.
_encodings: "weakref.WeakKeyDictionary[Topology, dict[str, _Encoding]]" = weakref.WeakKeyDictionary()


class _Coded(NamedTuple):
    """Says which codes of an encoded column meet a condition."""

    codes: Integers  # by row
    wanted: Mask  # by code

    def hold(self, codes: Integers) -> Mask:
        """Returns whether the condition holds for each of these codes."""
        only_one = np.count_nonzero(self.wanted) == 1
        return np.asarray(codes == int(self.wanted.argmax()) if only_one else self.wanted[codes])


class Conditions:
    """Tests one worker's own vertices against a `where`."""

    def __init__(self, partition: Partition, where: Where) -> None:
        types = partition.ids.types
        self._partition = partition
        self._where = {name: values for name, values in where.items() if not types or name != types.column}
        self._codings: dict[str, _Coded] = {}
        self._sides: Mask | None = None  # by side, whether its type will do, if `where` names any
        if types and types.column in where:
            if unknown := [name for name in where[types.column] if name not in types.names]:
                known = ", ".join(map(str, types.names))
                raise InputError(f"the graph has no vertices of the {types.column} {unknown[0]!r}; it has: {known}")
            self._sides = np.array([name in where[types.column] for name in types.names])
        for name in self._where:
            if name not in partition.columns:
                known = ", ".join(partition.columns) or "none"
                raise InputError(f"the graph has no vertex column {name!r}; it has: {known}")
            if not self._coded(name, make=False):
                # Testing no rows makes a value of the wrong type an error even if the query reaches no vertex.
                self._test(name, partition.columns[name][:0])

    def hold_for(self, slots: Slots) -> Mask:
        """Returns whether each of these slots, which are the worker's own, meets all conditions."""
        kept = np.ones(len(slots), np.bool_)
        if not len(slots):
            return kept
        if self._sides is not None:
            kept = self._are_of_types(slots)
        for name in self._where:
            if coded := self._coded(name, make=False):
                kept &= coded.hold(coded.codes.take(slots))
            else:
                kept &= self._test(name, self._partition.columns[name].take(slots))
        return kept

    def narrow(self, mask: Mask) -> Mask:
        """Returns a mask over the worker's own vertices, of those in `mask` that meet all conditions."""
        if self._sides is not None:
            mask = mask & self._are_of_types(self._partition.own)
        for name in self._where:
            coded = self._coded(name, make=True)
            holds = coded.hold(coded.codes) if coded else self._test(name, self._partition.columns[name])
            mask = np.logical_and(mask, holds, out=holds)
        return mask

    def _are_of_types(self, slots: Slots | slice) -> Mask:
        assert self._sides is not None
        return self._sides[self._partition.ids.sides_of(self._partition.layout.ranks[slots])]

    def _coded(self, name: str, make: bool) -> _Coded | None:
        """Returns a text column's condition on its codes, or None where testing the values themselves is quicker.

        A column that has no codes yet is encoded only if `make` is true.
        """
        column, known = self._partition.columns[name], _encodings.setdefault(self._partition.topology, {})
        if name not in known or known[name].column is not column:
            if not make or column.type not in (pa.string(), pa.large_string()):
                return None
            encoded = column.dictionary_encode(null_encoding="encode")
            codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(encoded.dictionary)))
            known[name] = _Encoding(column, encoded.dictionary, codes)
        _, dictionary, codes = known[name]
        if name not in self._codings and (make or len(dictionary) <= _FEW_VALUES):
            self._codings[name] = _Coded(codes, self._test(name, dictionary))
        return self._codings.get(name)

    def _test(self, name: str, values: pa.Array) -> Mask:
        """Returns whether each of these values of the column `name` is one that is wanted."""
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


def _like(values: pa.Array, value: object) -> pa.Scalar:
    """Returns a value to compare with a column, in the column's type where that is what the user means.

    For example, 0.1 is another number in 32 bits than in 64.
    """
    if isinstance(value, dt.datetime | dt.timedelta):  # whose nanoseconds Arrow would cut
        return pa.scalar(value, Shape([value]).column_type())
    if pa.types.is_decimal(values.type) and isinstance(value, float):
        return pa.scalar(Decimal(str(value)))
    rounds = pa.types.is_floating(values.type) and isinstance(value, float)
    unsigned = values.type == pa.uint64() and type(value) is int and value >= 0
    return pa.scalar(value, values.type if rounds or unsigned else None)
