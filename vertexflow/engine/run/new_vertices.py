"""Adds the vertices that a program has asked for. The run then goes on from a snapshot, on the grown graph.

New ids shift the ranks of the old, and programs hold ranks for opaque ids. So such a run is interpreted, where ranks
lie only in Arrow's own types and objects hold the user's ids, and its snapshot is shifted by the kinds of its columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Mask, Slots
from vertexflow.engine.directory.insertion import Shift
from vertexflow.engine.directory.new_ids import with_new_ids
from vertexflow.engine.hidden_columns import ORDER, hidden
from vertexflow.engine.messages.mailbox import AWAKE
from vertexflow.engine.partition.edges import Columns, concatenate, rows_to_owners, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import with_new_vertices
from vertexflow.engine.pickled import Pickled, pickled, python_values
from vertexflow.engine.run.fields import is_own_id, member
from vertexflow.engine.run.snapshots import Snapshot, ranked
from vertexflow.engine.worker import Job
from vertexflow.model.kinds import Ident, Kind, Nullable, Record, Vector
from vertexflow.model.schema import Field, Schema

ADDED = "added"  # the table of a snapshot that has the ids which the run has added
_ADDER = "adder"  # the rank of the vertex that has asked for a new one
_RANK_MASK = 2**32 - 1  # of the order of a table's row


class Grown(NamedTuple):
    """This is a graph that has just got more vertices, and what has become of its ranks."""

    draft: Partition
    shift: Shift


def grown_by(draft: Partition, originals: pa.Array) -> Job[Grown]:
    """Returns a draft that has a vertex for each id that any worker gives: as integers, or else as pickles."""
    ids = draft.ids
    if ids.opaque:
        known = ids.caching()
        by_side = ids.split_by_side(id for id in python_values(originals) if known.rank_of(id) < 0)
        ids, shift = yield from with_new_ids(draft.worker, ids, {side: pickled(own) for side, own in by_side.items()})
    else:
        ids, shift = yield from with_new_ids(draft.worker, ids, {0: originals})
    return Grown((yield from with_new_vertices(draft, ids, shift)) if len(shift.before) else draft, shift)


def added_ids(partition: Partition, slots: Slots) -> pa.Array:
    """Returns the ids of some vertices as a snapshot stores them."""
    ids = partition.ids.decode(partition.layout.ranks[slots])
    return pickled(python_values(ids)).storage if partition.ids.opaque else ids


def stored_ids(table: Columns) -> pa.Array:
    """Returns what `added_ids` has stored, as `grown_by` takes it."""
    ids = table["id"]
    return ids if pa.types.is_integer(ids.type) else pa.ExtensionArray.from_storage(Pickled(), ids)


def first_rows(grown: Grown, logged: pa.Array, is_free: Mask, fields: Sequence[Field]) -> Job[tuple[Slots, Columns]]:
    """Returns the own vertices that begin now, and their fields. `is_free` marks the slots that are new or removed.

    Of all who have asked for a vertex, the first call of the one with the least id counts.
    """
    draft, shift = grown
    adders, ids, values = logged.flatten()
    columns = {_ADDER: pa.array(draft.layout.ranks[adders.to_numpy()])}
    for field, column in zip(fields, values.flatten(), strict=False):
        columns[member(field.name)] = shifted(field.kind, column, shift) if draft.ids.opaque else column
    numbers = draft.numbering.numbers.take(draft.ids.encode(ids))
    slots, columns = yield from rows_to_owners(draft.numbering, numbers, columns)
    order = np.lexsort((columns.pop(_ADDER).to_numpy(), slots))
    slots, firsts = np.unique(slots[order], return_index=True)
    slots, columns = slots[is_free[slots]], take(columns, order[firsts[is_free[slots]]])
    for field in filter(is_own_id, fields):
        own = pa.array(draft.ids.as_held(draft.layout.ranks[slots]))
        columns[member(field.name)] = columns[member(field.name)].fill_null(own)
    return slots, columns


def with_rows(snapshot: Snapshot, draft: Partition, slots: Slots, fields: Columns) -> Snapshot:
    """Returns a snapshot in which these vertices have these fields and are awake, in place of what they were."""
    rows = {
        "vertices": ranked(draft.layout, slots, **fields),
        "status": ranked(draft.layout, slots, status=np.full(len(slots), AWAKE, np.uint8)),
    }
    snapshot = dict(snapshot)
    for name in {"vertices", "status", "removed", "messages", "alarms"} & snapshot.keys():
        others = np.isin(snapshot[name]["rank"].to_numpy(), draft.layout.ranks[slots], invert=True)
        kept = take(snapshot[name], np.flatnonzero(others))
        snapshot[name] = concatenate([kept, rows[name]]) if name in rows else kept
    return snapshot


def shifted_snapshot(snapshot: Snapshot, schema: Schema, shift: Shift, is_opaque: bool) -> Snapshot:
    """Returns a snapshot without edges in the new ranks."""
    kinds: dict[str, dict[str, Kind]] = {}
    if is_opaque:
        keyed = [Record((each.key, each.kind)) for each in schema.aggregates if each.key]
        kinds = {f"keyed{number}": {"pair": kind} for number, kind in enumerate(keyed)}
        kinds["vertices"] = {member(field.name): field.kind for field in schema.fields}
        kinds["messages"] = kinds["waiting"] = {"message": schema.message}
    result = {}
    for name, table in snapshot.items():
        own = {"rank": Ident(), **kinds.get(name, {})} if not name.startswith("table") else {}
        result[name] = {key: shifted(own[key], rows, shift) if key in own else rows for key, rows in table.items()}
        if ORDER in table:
            order = table[ORDER].to_numpy()
            result[name][ORDER] = pa.array(order & ~_RANK_MASK | shift(order & _RANK_MASK))
    return result


def shift_edge_fields(grown: Grown, logged: pa.Array, fields: Sequence[Field]) -> pa.Array:
    """Shifts the ranks in the fields that the draft's edges carry. Returns the logged edges with theirs shifted too."""
    draft, shift = grown
    if not (draft.ids.opaque and fields):
        return logged
    for columns in filter(None, (draft.topology.out_columns, draft.topology.in_columns)):
        columns |= {hidden(field.name): shifted(field.kind, columns[hidden(field.name)], shift) for field in fields}
    *others, values = logged.flatten()
    values = shifted(Record(tuple(field.kind for field in fields)), values, shift)
    return pa.StructArray.from_arrays([*others, values], logged.type.names)


def shifted(kind: Kind, values: pa.Array, shift: Shift) -> pa.Array:
    """Returns a column of an interpreted run with the ranks in it shifted."""
    match kind:
        case Ident() if pa.types.is_integer(values.type):
            return shift.of_column(values)
        case Nullable(inner):
            return shifted(inner, values, shift)
        case Record(members) if pa.types.is_struct(values.type):
            parts = values.flatten()
            parts[: len(members)] = (shifted(own, part, shift) for own, part in zip(members, parts, strict=False))
            return pa.StructArray.from_arrays(parts, values.type.names, mask=values.is_null())
        case Vector(Ident()) if pa.types.is_large_list(values.type):
            values = pa.concat_arrays([values])  # as a slice's offsets take no mask
            return pa.LargeListArray.from_arrays(values.offsets, shift.of_column(values.values), mask=values.is_null())
    return values
