"""Takes sums, minima and maxima of groups of values, for parallel edges and messages. Missing values are skipped."""

import datetime as dt
import functools
import numbers
import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.pickled import Pickled, holds_pickles, pickled, python_values, whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import is_ordered
from vertexflow.io.values import is_marked_as_dicts

Merge = Literal["sum", "min", "max"]

_DIGITS_128, _DIGITS_256 = 38, 76  # the most that Arrow's decimals of so many bits have


def is_merge(how: str) -> TypeGuard[Merge]:
    """Tells whether a value of `duplicates` makes one edge of each group of parallel ones."""
    return how in ("sum", "min", "max")


def can_merge(typ: pa.DataType, how: Merge) -> bool:
    """Tells whether values of this type have a sum, or an order. Python objects may: see `objects_can_merge`."""
    if how != "sum":
        unordered = pa.types.is_map(typ) or isinstance(typ, pa.JsonType) or is_marked_as_dicts(typ)
        return not unordered and all(can_merge(typ.field(i).type, how) for i in range(typ.num_fields))
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration, pa.types.is_boolean)
    return isinstance(typ, Pickled) or typ == pa.null() or any(test(typ) for test in tests)


def objects_can_merge(worker: Worker, objects: pa.Array, how: Merge) -> Job[bool]:
    """Tells whether the objects of all workers have a sum, or an order."""
    own = _trial_merge(python_values(objects), how)
    parts = yield from all_gather(worker, None if own is None else pickled(own))
    if any(part is None for part in parts):
        return False
    return _trial_merge([value for part in parts for value in python_values(part)], how) is not None


def _trial_merge(values: Sequence[object], how: Merge) -> list[object] | None:
    """Returns a list of the one merged value, an empty list if all are missing, or None if they can't be merged."""
    present = [value for value in values if value is not None]
    if not present:
        return []
    if how == "sum" and not all(isinstance(value, numbers.Number | dt.timedelta) for value in present):
        return None
    if how != "sum" and any(isinstance(value, set | frozenset | dict) for value in present):
        return None
    try:
        return [_reduce([present[0], *present], how)]  # which tries even a lone value on itself
    except (TypeError, ValueError):
        return None


def _reduce(values: Sequence[Any], how: Merge) -> object:
    if how == "sum":
        return functools.reduce(operator.add, values)
    return min(values) if how == "min" else max(values)


def with_room_for_sums(values: pa.Array) -> pa.Array:
    """Widens a column to the type that its sums have. Booleans are counted."""
    typ = values.type
    if pa.types.is_boolean(typ) or (pa.types.is_integer(typ) and typ != pa.uint64()):
        return values.cast(pa.int64())
    if pa.types.is_decimal(typ):
        if typ.precision > _DIGITS_128:
            return values.cast(pa.decimal256(_DIGITS_256, typ.scale))
        return values.cast(pa.decimal128(_DIGITS_128, typ.scale))
    return values.cast(pa.float32()) if typ == pa.float16() else values


def merge_groups(values: pa.Array, groups: NDArray[np.integer], how: Merge) -> pa.Array:
    """Returns a value for each group, in the type of `values`. `groups` numbers them from 0, without gaps.

    A sum that the type can't hold raises `OverflowError`, and objects that don't compare raise `TypeError`.
    """
    typ = values.type
    if not len(values) or typ == pa.null():
        return values[: len(np.unique(groups))]
    if how == "sum" and not isinstance(typ, Pickled):
        return _sums(values, groups)
    if holds_pickles(typ) or pa.types.is_nested(typ) or isinstance(typ, pa.BaseExtensionType):
        return _merge_objects(values, groups, how)
    if is_ordered(typ):
        return pa.DictionaryArray.from_arrays(_aggregate(values.indices, groups, how), values.dictionary, ordered=True)
    # Arrow has no minimum of durations or of half floats.
    stored = typ
    if pa.types.is_duration(typ):
        stored = pa.int64()
    elif typ == pa.float16():
        stored = pa.float32()
    return _aggregate(values.cast(stored), groups, how).cast(typ)


def _aggregate(values: pa.Array, groups: NDArray[np.integer], how: Merge) -> pa.Array:
    table = pa.table({"group": groups, "value": values}).group_by("group", use_threads=False)
    return whole(table.aggregate([("value", how)]).sort_by("group")[f"value_{how}"])


def _sums(values: pa.Array, groups: NDArray[np.integer]) -> pa.Array:
    """Returns each group's sum in the type of `values`, or raises `OverflowError` if an exact one does not fit."""
    typ = values.type
    addends = values.cast(pa.int64()) if pa.types.is_duration(typ) else values
    sums = _aggregate(addends, groups, "sum")
    if pa.types.is_floating(typ):
        return sums.cast(typ)
    limit = 10.0 ** (typ.precision - typ.scale) if pa.types.is_decimal(typ) else 2.0**63
    largest = max(abs(float(end or 0)) for end in pc.min_max(addends).as_py().values())
    if largest * len(addends) >= limit:
        # Arrow's exact sums wrap round, which sums in floats reveal.
        rough = np.bincount(groups, _as_floats(addends))
        if pa.types.is_decimal(typ) and np.abs(rough).max() >= limit:
            raise OverflowError(f"a sum has more than {typ.precision} digits")
        if np.abs(rough - _as_floats(sums)).max() > limit:
            raise OverflowError("a sum does not fit 64 bits")
    return sums.cast(typ)


def _as_floats(values: pa.Array) -> NDArray[np.float64]:
    return np.asarray(pc.fill_null(values.cast(pa.float64(), safe=False), 0.0))


def _merge_objects(values: pa.Array, groups: NDArray[np.integer], how: Merge) -> pa.Array:
    """Merges the groups in Python, for the types that Arrow cannot."""
    is_foreign = isinstance(values.type, pa.BaseExtensionType) and not isinstance(values.type, Pickled)
    objects: list[Any] = python_values(values.storage if is_foreign else values)
    members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    present = [[row for row in rows.tolist() if objects[row] is not None] or [rows[0]] for rows in members]
    if how == "sum":
        return pickled(_reduce([objects[row] for row in rows], how) for rows in present)
    return values.take([(min if how == "min" else max)(rows, key=objects.__getitem__) for rows in present])
