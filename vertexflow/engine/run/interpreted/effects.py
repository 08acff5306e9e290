"""Carries all that a batch of vertices has done in a forked process to the worker, which then does the same."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vertexflow.engine.arrays import Indices, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import opened, sealed
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.interpreted import InterpretedOutbox
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.edge_fields import EdgeField
from vertexflow.engine.run.lanes import VertexLane


class _Rows(NamedTuple):
    """These rows of a column have been written."""

    rows: Indices
    copied: object


class Done(NamedTuple):
    """Records what a batch has done. Its lists are in the order of those of `Effects`."""

    statuses: Any
    stayers: Slots
    channels: Any
    sent: int  # beyond the lengths of the lists of messages
    rows: list[_Rows]
    messages: list[tuple[list[int], list[int], list[object]]]
    logs: list[Any]
    added: list[list[object]]


class Effects:
    """This knows every place that a vertex can write to. Effects are applied in order, so a fork changes no result."""

    def __init__(
        self, context: RunContext, lane: VertexLane, outbox: InterpretedOutbox, written: Sequence[Column]
    ) -> None:
        self._lane, self._outbox, self._written, outputs = lane, outbox, written, context.outputs
        self._aggregators = [total.lanes[0] for total in outputs.totals.values()]
        self._edge_fields = [field for _, field in lane.edge_fields.members() if isinstance(field, EdgeField)]
        self._columns = [
            *written,
            outbox.values,
            *(each for field in self._edge_fields for each in (field.out, field.into)),
        ]
        self._logs: list[Log] = [
            *filter(None, [lane.removed, lane.added, lane.new_vertices, lane.alarms]),
            *(field.written for field in self._edge_fields),
            *(keyed.lanes[0].pairs for keyed in outputs.keyed.values()),
            *(table.lanes[0] for table in outputs.tables.values()),
        ]
        self._added: list[list[object]] = [[] for _ in self._aggregators]

    def begin(self) -> None:
        """Has a forked process forget what the worker had done, and record what is added to aggregators."""
        self._clear()
        for aggregator, added in zip(self._aggregators, self._added, strict=True):
            aggregator.replace_method("add", functools.partial(_add_and_record, aggregator.add, added))

    def _clear(self) -> None:
        self._outbox.reset()
        for log in self._logs:
            log.take_entries()
        for listed in self._outbox.listed:
            listed.clear()
        for added in self._added:
            added.clear()

    def take(self, slots: Slots, pickle: Callable[[Done], bytes]) -> bytes:
        """Returns a pickle of what these vertices, the only ones to have run since the last call, have done."""
        outbox = self._outbox
        channels = np.asarray(outbox.channels)[slots]
        rows: list[Indices] = [*[slots] * len(self._written), slots[channels > 0]]
        for field in self._edge_fields:
            arcs = np.array(field.written.rows.read(np.arange(field.written.size)), np.int64)
            rows += [arcs[arcs >= 0], ~arcs[arcs < 0]]
        done = Done(
            statuses=np.asarray(self._lane.inbox.status)[slots],
            stayers=np.asarray(outbox.stayers)[: outbox.staying],
            channels=channels,
            sent=outbox.sent,
            rows=[
                _Rows(own, len(own) and column.copy_rows(own)) for column, own in zip(self._columns, rows, strict=True)
            ],
            messages=[(listed.senders, listed.receivers, listed.messages) for listed in outbox.listed],
            logs=[log.take_entries() for log in self._logs],
            added=self._added,
        )
        data = pickle(done)
        self._clear()
        return data

    def apply(self, slots: Slots, done: Done) -> None:
        """Does in the worker what these vertices have done elsewhere."""
        outbox = self._outbox
        np.asarray(self._lane.inbox.status)[slots], np.asarray(outbox.channels)[slots] = done.statuses, done.channels
        outbox.count_broadcasts(slots, self._lane.graph.degrees_by_channel())
        outbox.stay_all(done.stayers)
        outbox.sent += done.sent
        for column, (rows, copied) in zip(self._columns, done.rows, strict=True):
            if len(rows):
                column.paste_rows(rows, copied)
        for listed, messages in zip(outbox.listed, done.messages, strict=True):
            listed.extend(*messages)
        for log, entries in zip(self._logs, done.logs, strict=True):
            if entries:
                log.extend(entries)
        for aggregator, added in zip(self._aggregators, done.added, strict=True):
            for value in added:
                aggregator.add(opened(value))


def _add_and_record(add: Callable[[object], None], added: list[object], value: object) -> None:
    added.append(sealed(value))
    add(value)
