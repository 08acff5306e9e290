"""Adds up the memory that a run holds for its whole length, which a budget must set aside."""

import numpy as np

from vertexflow.compiler.packing import fixed_width
from vertexflow.engine.messages.lane_mailboxes import mailbox_bytes
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.usage import Usage
from vertexflow.model.kinds import BOOL, Kind, Nullable, Packed, Record, Scalar, Text, Vector
from vertexflow.model.schema import Schema

# What is read at random stays in memory. These are its bytes for each slot.
_BOOKKEEPING_BYTES = 28  # a degree, a status, a channel, and the lists of slots
_DIRECTED_BYTES = 8  # two more degrees
_UNCOMBINED_BYTES = 16  # the bounds of its messages
_WAITING_BYTES = 64  # its keys and its entries in the buckets, beside its mail
_ALARM_BYTES = 24  # one alarm, in a log and in the calendar
_ID_BYTES = 16  # its id, and the way back from that to its slot

_EDGE_FIELD_BYTES = 24  # for each arc, beside the value, while writes are logged and passed on
_TEXT_BYTES = 48  # its row, and a guess at what lies outside that
_GUESSED_ARRAY_BYTES = 128
_WORD_BYTES = 8  # an id, or a reference to an object


def width(kind: Kind) -> int:
    """Returns the bytes of one value. For an array or an object it is a guess."""
    match kind:
        case Scalar(dtype):
            return np.dtype(dtype).itemsize
        case Record(members):
            return sum(map(width, members))
        case Nullable(inner):
            return 1 + width(inner)
        case Text():
            return _TEXT_BYTES
        case Packed(shape=shape) if words := fixed_width(shape):
            return words * _WORD_BYTES
        case Vector() | Packed():
            return _GUESSED_ARRAY_BYTES
    return _WORD_BYTES


def field_rows(partition: Partition, schema: Schema) -> int:
    """Returns the length of a field's column. Only in GAS does a vertex read a neighbour's, which may be a mirror."""
    return partition.size if schema.model == "gas" else partition.rows


def reserve_memory(partition: Partition, schema: Schema, usage: Usage, besides: int = 0) -> bool:
    """Sets a run's memory aside, or raises `InputError`. Returns whether the vertices' fields must lie on disk.

    Only a Pregel program's can, as it reads them in order of slot. A BSP program may hold more bytes `besides`.
    """
    message, fields = width(schema.message), sum(width(field.kind) for field in schema.fields)
    per_slot = _BOOKKEEPING_BYTES + 2 * message  # one that it sends and one that it gets
    if partition.topology.directed:
        per_slot += _DIRECTED_BYTES
    if schema.pairwise_combiner is None:
        per_slot += _UNCOMBINED_BYTES
    if schema.is_ordered:
        per_slot += _WAITING_BYTES + message
    if usage.sets_alarms:
        per_slot += _ALARM_BYTES
    if usage.reads_neighbor_ids or usage.sends:
        per_slot += _ID_BYTES
    if schema.model == "bsp":  # It has no mailboxes, and declares its own messages.
        per_slot = _BOOKKEEPING_BYTES + _DIRECTED_BYTES + _ID_BYTES
    movable = fields if schema.model == "pregel" else 0
    held = per_slot * partition.size + (fields - movable) * field_rows(partition, schema)
    if schema.model == "gas":  # whose messages are wake-ups
        held += mailbox_bytes(partition.size, partition.worker.threads, width(BOOL), under_budget=True)
    elif (usage.sends or usage.skips_repeats) and schema.pairwise_combiner:
        held += mailbox_bytes(partition.size, partition.worker.threads, message, under_budget=True)
    held += sum(column.nbytes for column in partition.columns.values())
    arcs = 2 * partition.topology.out.count  # as each end has a copy
    held += arcs * sum(width(field.kind) + _EDGE_FIELD_BYTES for field in schema.edge_fields)
    return partition.memory.reserve(held + besides, movable * partition.rows, f"running {schema.cls.__name__}")
