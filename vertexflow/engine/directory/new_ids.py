"""Adds ids to a graph's. The old ones are copied, but neither hashed nor sorted again."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Indices
from vertexflow.engine.directory.ids import Ids, id_class
from vertexflow.engine.directory.insertion import NOWHERE, Lineage, Shift, spliced_column
from vertexflow.engine.directory.searching import count_below
from vertexflow.engine.directory.sorted_ids import IdShard, SortedIds, comparable, share_ids
from vertexflow.engine.pickled import Pickled, pickled, python_values
from vertexflow.engine.worker import Job, Worker, all_gather, exchange
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS
from vertexflow.io.values import TEXT
from vertexflow.model.facts import VertexTypes

_TYPES_BY_CLASS = {int: pa.int64(), str: TEXT} | {cls: typ for typ, cls in BINARY_IDS.items()}


def with_types(worker: Worker, ids: Ids, names: Sequence[str]) -> Job[Ids]:
    """Returns the same ids, with an empty side for each of these types that they lack."""
    if not ids.types or set(names) <= set(ids.types.names):
        return ids
    sides = dict(zip(map(str, ids.types.names), ids.sides, strict=True))
    for name in sorted(set(names) - set(sides)):
        sides[name] = yield from share_ids(worker, IdShard(pa.array([], pa.int64())))
    return Ids([sides[name] for name in sorted(sides)], ids.labels, VertexTypes(tuple(sorted(sides))), ids.lineage)


def with_new_ids(worker: Worker, ids: Ids, originals: Mapping[int, pa.Array]) -> Job[tuple[Ids, Shift]]:
    """Returns the ids with those that any worker gives, by side, and the shift of the old ranks."""
    given = [originals.get(side, pa.array([], pa.int64())) for side in range(len(ids.sides))]
    if ids.labels is not None:
        ids, given = yield from _with_labels(worker, ids, list(map(python_values, given)))
    sides, before = [], []
    for side, values, first in zip(ids.sides, given, ids.firsts, strict=False):
        longer, positions = yield from _with_values(worker, side, values)
        sides.append(longer)
        before.append(first + positions)
    shift = Shift(ids.count, np.concatenate(before))
    return Ids(sides, ids.labels, ids.types, Lineage(ids.lineage, shift) if len(shift.before) else ids.lineage), shift


def in_type_of(ids: Ids, side: int, values: pa.Array) -> pa.Array:
    """Returns values as `encode_on` finds them. An integer and its text stand for each other, as in files."""
    typ = ids.sides[side].type
    return values if ids.labels is not None or not len(ids.sides[side]) else _cast(values, typ)


def _cast(values: pa.Array, typ: pa.DataType) -> pa.Array:
    """Returns ids in a type, or raises an `InputError` that names one which does not fit."""
    if isinstance(values.type, Pickled):
        with suppress(pa.ArrowException, OverflowError):
            if all(isinstance(value, id_class(typ)) and type(value) is not bool for value in python_values(values)):
                return pa.array(python_values(values), typ)
    elif values.type == typ or not len(values):
        return values if len(values) else pa.array([], typ)
    elif typ not in BINARY_IDS and (pa.types.is_integer(values.type) or values.type == TEXT):
        with suppress(pa.ArrowInvalid):
            if (converted := values.cast(typ)).cast(values.type).equals(values):
                return converted
    if len(values) > 1:  # one of the halves has the id to blame
        return pa.concat_arrays([_cast(values[: len(values) // 2], typ), _cast(values[len(values) // 2 :], typ)])
    kind = f"integers of the type {typ}" if pa.types.is_integer(typ) else f"of the class {id_class(typ).__name__}"
    raise InputError(f"{python_values(values)[0]!r} cannot join the graph's ids, which are {kind}")


def _natural_type(values: pa.Array) -> pa.DataType:
    """Returns the type that a load would give to some ids, of which there is at least one."""
    if isinstance(values.type, Pickled):
        return _TYPES_BY_CLASS.get(type(python_values(values[:1])[0]), pa.int64())
    if pa.types.is_integer(values.type):
        return pa.int64() if pc.max(values).as_py() < 2**63 else pa.uint64()
    return values.type


def _with_values(worker: Worker, side: SortedIds, values: pa.Array) -> Job[tuple[SortedIds, Indices]]:
    """Returns a side with the values that any worker gives, and the old position before which each new one has come."""
    own = side.shard.items
    if not len(side):
        types = set(filter(None, (yield from all_gather(worker, _natural_type(values) if len(values) else None))))
        own = pa.array([], TEXT if TEXT in types else max(types, key=str, default=own.type))
    typ, keys = own.type, comparable(own)
    values = comparable(_cast(values, typ)).unique()
    rows = side.rows_by_holder(values)
    received = yield from exchange([values.take(rows[peer]) if peer in rows else None for peer in range(worker.count)])
    new = pa.concat_arrays([values[:0], *(part for part in received if part is not None)]).unique()
    at = count_below(keys, new)
    if len(keys):
        is_new = pc.not_equal(keys.take(at.clip(max=len(keys) - 1)), new).to_numpy(zero_copy_only=False)
        new, at = new.filter(is_new), at[is_new]
    new, at = new.sort(), np.sort(at)
    positions = np.concatenate([NOWHERE, *(yield from all_gather(worker, side.array.first + at))])
    if not len(positions):
        return side, positions
    return (yield from share_ids(worker, IdShard(spliced_column(keys, at, new).cast(typ)))), positions


def _with_labels(worker: Worker, ids: Ids, given: Sequence[list[Hashable]]) -> Job[tuple[Ids, list[pa.Array]]]:
    """Returns the same ids over a list of labels that has the given ones too, and those as indices into that list."""
    old = list(ids.labels or ())
    known = set(old)
    parts = yield from all_gather(worker, pickled({label for side in given for label in side} - known))
    labels: list[Any] = [*old, *sorted({label for part in parts for label in python_values(part)}, key=repr)]
    with suppress(TypeError):  # Labels without an order stay in that of their arrival.
        labels = sorted(labels) if sorted(labels[: len(old)]) == old else labels
    indices = {label: index for index, label in enumerate(labels)}
    moved, sides = pa.array([indices[label] for label in old], pa.int64()), []
    for side in ids.sides:
        sides.append((yield from share_ids(worker, IdShard(moved.take(side.shard.items)))))
    as_indices = [pa.array([indices[label] for label in side], pa.int64()) for side in given]
    return Ids(sides, labels, ids.types, ids.lineage), as_indices
