"""Holds the fields of a run's edges. Each end has a copy, and a write reaches the other end after the pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame, Namespace
from vertexflow.engine.arrays import Indices, VertexNumbers
from vertexflow.engine.columns.by_kind import Numbers, make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.hidden_columns import hidden
from vertexflow.engine.messages.links import Links
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import Drops
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.fields import default_of, is_own_id, member, start_field
from vertexflow.engine.worker import Job, exchange
from vertexflow.errors import ProgramError
from vertexflow.model.kinds import BOOL, INT, is_native, zero
from vertexflow.model.schema import Field
from vertexflow.model.state import ColumnDefault

_REMOVED = "removed"  # `edge.remove()` is a write to the member of this name, which no field's can be


@engine_code
class EdgeField(Frame):
    """One thread reads and writes a field through this, by arc number."""

    out: Column  # by out-arc
    into: Column  # by in-arc
    written: Log  # the arc numbers that this thread has written in this pass

    def read(self, arc: int) -> object:
        return self.out[arc] if arc >= 0 else self.into[~arc]

    def write(self, arc: int, value: object) -> None:
        if arc >= 0:
            self.out[arc] = self.out.check(value)
        else:
            self.into[~arc] = self.into.check(value)
        self.written.append(arc)


class _Writes(NamedTuple):
    """These writes to one field travel to the owner of the edges' other ends."""

    member: str
    at_out_arcs: bool  # whether they were made there, and not at in-arcs
    receivers: VertexNumbers
    writers: VertexNumbers
    parallel_indices: Indices  # which of the arcs between those two each is for
    values: pa.Array


class EdgeFields:
    """Holds the edge fields of one worker, and the marks of removed edges if the program `can_remove` any.

    With `carried`, the fields start from the hidden columns that a mutation or a snapshot has left on the edges.
    """

    def __init__(
        self, fields: Sequence[Field], can_remove: bool, partition: Partition, codec: Codec, carried: bool
    ) -> None:
        self._partition, self._codec, self._names = partition, codec, [field.name for field in fields]
        self._in_arcs = partition.topology.into.count if partition.topology.into else 0
        self.have_in_arcs = partition.topology.into is not None
        self._lanes = {member(field.name): self._start(field, carried) for field in fields}  # for each thread
        if can_remove:
            self._lanes[_REMOVED] = self._start(None, carried)
        self.can_be_written = bool(self._lanes)

    def _start(self, field: Field | None, carried: bool) -> list[EdgeField]:
        """Starts a field, or with None the marks of removed edges."""
        topology = self._partition.topology
        out = self._column(field, topology.out, topology.out_columns, carried)
        into = self._column(field, topology.into, topology.in_columns, carried)
        logs = [Log(make_column(INT, 0, self._codec, "")) for _ in range(self._partition.worker.threads)]
        return [EdgeField(out=out, into=into, written=log) for log in logs]

    def _column(self, field: Field | None, arcs: Adjacency | None, given: Columns, carried: bool) -> Column:
        rows = slice(0, arcs.count if arcs else 0)
        if field is None:
            return make_column(BOOL, rows.stop, self._codec, "a removal")  # whose zeros stay untouched
        column = make_column(field.kind, rows.stop, self._codec, f"the edge field {field.name}")
        if arcs and carried:
            column.put(rows, given[hidden(field.name)])
        elif arcs:
            if is_own_id(field):
                raise ProgramError(f"the edge field {field.name} needs a default: make it vf.Id | None = None")
            start_field(field, column, rows, widened({name: whole(values) for name, values in given.items()}), "edge")
        return column

    def frame(self, lane: int) -> Namespace[EdgeField]:
        """Returns the fields as a lane holds them."""
        return Namespace(**{name: lanes[lane] for name, lanes in self._lanes.items()})

    def by_out_arc(self) -> dict[str, Column]:
        """Returns the column of each of the user's fields."""
        return {name: self._lanes[member(name)][0].out for name in self._names}

    def carried(self, by_in_arc: bool) -> Columns:
        """Returns the user's fields as the hidden columns that carry them through a mutation."""
        fields = {name: self._lanes[member(name)][0] for name in self._names}
        rows = slice(0, self._in_arcs if by_in_arc else self._partition.topology.out.count)
        return {hidden(name): (field.into if by_in_arc else field.out).take(rows) for name, field in fields.items()}

    def removed(self) -> Drops:
        """Returns the positions of the arcs that either end has removed."""
        marks = self._lanes[_REMOVED][0]
        assert isinstance(marks.out, Numbers) and isinstance(marks.into, Numbers)
        return Drops(np.flatnonzero(marks.out.data), np.flatnonzero(marks.into.data))

    def has_new_removals(self) -> bool:
        """Tells whether this worker has removed an edge since it last shared its writes."""
        return any(lane.written.size for lane in self._lanes.get(_REMOVED, ()))

    def share_writes(self, links: Links) -> Job[None]:
        """Copies each write to the edge's other end. If both ends wrote, the one with the greater id wins."""
        topology, worker = self._partition.topology, self._partition.worker
        written = {
            name: np.unique(np.concatenate([lane.written.drain().to_numpy() for lane in lanes]))
            for name, lanes in self._lanes.items()
        }
        if topology.directed and topology.into is None:  # so only the tails have copies
            return
        payloads: list[list[_Writes]] = [[] for _ in range(worker.count)]
        for name, arcs in written.items():
            for at_out_arcs, positions in ((True, arcs[arcs >= 0]), (False, ~arcs[arcs < 0])):
                for peer, writes in self._writes_by_owner(name, at_out_arcs, positions).items():
                    payloads[peer].append(writes)
                    if peer != worker.index:
                        arrays = writes.receivers, writes.writers, writes.parallel_indices, writes.values
                        links.count(len(writes.receivers), *arrays)
        for payload in (yield from exchange([payload or None for payload in payloads])):
            for writes in payload or ():
                self._take_writes(writes, written[writes.member])

    def _writes_by_owner(self, name: str, at_out_arcs: bool, positions: Indices) -> dict[int, _Writes]:
        if not len(positions):
            return {}
        layout, field = self._partition.layout, self._lanes[name][0]
        arcs = self._partition.adjacency("out" if at_out_arcs else "in")
        column = field.out if at_out_arcs else field.into
        writers, receivers = arcs.rows_at(positions), arcs.neighbors[positions]
        indices = positions - arcs.find_all(layout.ranks, writers, receivers)
        shares = layout.split(receivers)
        writers, receivers = layout.numbers(writers), layout.numbers(receivers)
        return {
            owner: _Writes(
                name, at_out_arcs, receivers[rows], writers[rows], indices[rows], column.take(positions[rows])
            )
            for owner, rows in enumerate(shares)
            if len(rows)
        }

    def _take_writes(self, writes: _Writes, written_here: Indices) -> None:
        ranks, field = self._partition.layout.ranks, self._lanes[writes.member][0]
        to_in_arcs = writes.at_out_arcs and self._partition.topology.directed
        arcs = self._partition.adjacency("in" if to_in_arcs else "out")
        receivers, writers = map(self._partition.layout.slots, (writes.receivers, writes.writers))
        positions = arcs.find_all(ranks, receivers, writers) + writes.parallel_indices
        wins = ~np.isin(~positions if to_in_arcs else positions, written_here)
        wins |= ranks[writers] > ranks[receivers]
        if not writes.at_out_arcs:  # on a loop, the write at its in-arc wins
            wins |= writers == receivers
        taken = np.flatnonzero(wins)
        (field.into if to_in_arcs else field.out).put(positions[taken], writes.values.take(taken))


def defaults_of_additions(fields: Sequence[Field], codec: Codec, of_edges: bool = True) -> dict[str, object]:
    """Returns the value that each field of an added edge or vertex has, unless it is given another."""
    defaults = {}
    for field in fields:
        if field.default is not ... and not isinstance(field.default, ColumnDefault):
            defaults[field.name] = field.default
        elif field.name == "weight" and of_edges:
            defaults[field.name] = None
        elif not is_native(field.kind):
            missing = getattr(field.default, "missing", ...)
            defaults[field.name] = zero(field.kind) if missing is ... else missing
        else:
            defaults[field.name] = default_of(field, make_column(field.kind, 0, codec, field.name))
    return defaults
