"""A run's messages, from the outboxes of one superstep to the inbox of the next."""

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame
from vertexflow.engine import folds
from vertexflow.engine.column import Column
from vertexflow.engine.columns import column_of, make_column
from vertexflow.engine.courier import Courier, is_plain
from vertexflow.engine.links import Batch
from vertexflow.engine.log import Log
from vertexflow.engine.mailbox import MAIL, RETIRED, Frontier, Mailbox, PlainMailbox
from vertexflow.engine.outbox import Outbox
from vertexflow.engine.pickled import whole
from vertexflow.engine.plan import DIRECTIONS, Plan
from vertexflow.engine.tiles import fold_tiles
from vertexflow.model.combiners import AnyOne, Combiner, Max, Min, Sum
from vertexflow.model.kinds import FLOAT, INT, Ident, Kind, Record, Scalar, parts

if TYPE_CHECKING:
    from vertexflow.engine.vertex_run import VertexRun

NOBODY = np.zeros(0, np.int32)
NO_PLACES = np.zeros(0, np.int64)
LABEL = "a message"
_EXAMPLES: dict[Any, tuple[Any, ...]] = {  # of what follows the frames
    folds.drain: (0, 0),
    folds.pull: (NO_PLACES, NOBODY, 0, True, 0, 0),
    folds.push: (NOBODY, 0, 0),
    folds.receive: (NOBODY,),
    folds.relay_all: (NOBODY, NO_PLACES),
    fold_tiles: (np.zeros(0, bool), 0, 0, 0),
}


class Letters(NamedTuple):
    senders: NDArray[Any]
    receivers: NDArray[Any]
    messages: pa.Array

    def take(self, rows: NDArray[Any]) -> "Letters":
        return Letters(self.senders[rows], self.receivers[rows], self.messages.take(rows))


class Parcel(NamedTuple):
    """What one worker sends another at the barrier."""

    mirrors: dict[int, Batch]  # broadcasts, by channel
    addressed: Any  # a Batch of combined messages, or Letters, or None


def blank_of(column: Any, combiner: Any) -> Any:
    """The column, with the identity in row 0. Only -0.0 leaves every float as it is when added."""
    identity = column.check(combiner.identity_for(column.kind))
    column[0] = -0.0 if column.kind == FLOAT and combiner is Sum else identity
    return column


class Post:
    """`send_off` runs before the barrier and `deliver` after it. They leave the next frontier in place."""

    def __init__(self, run: "VertexRun", kind: Kind, combiner: Combiner | None, relays: bool = False) -> None:
        self.run: VertexRun = weakref.proxy(run)  # a cycle would keep the arrays until the next collection
        self.kind, self.combiner, self.relays = kind, combiner, relays
        self.topology, self.worker = run.topology, run.worker
        size, own = self.topology.size, len(self.topology.rows)
        combine = combiner.function if combiner else None
        self.plain = is_plain(kind, combiner) and not relays
        steady_weights = self.topology.finite_weights and not run.may_use("add_edge") and not run.schema.edge_fields
        self.weighs = self.plain and kind == FLOAT and steady_weights and run.may_use("weight")
        if self.plain:
            self.identity = blank_of(self._column(1), combiner)
        self.values, self.channels = self._column(size), np.zeros(size, np.uint8)
        self.inbox = Mailbox(self._column(size if combiner else 0), size, combine)
        self.frontier = Frontier(self.topology, self.inbox)
        self.outboxes = [
            Outbox(
                own,
                values=self.values,
                channels=self.channels,
                box=self._box(),
                letters=Log(make_column(Record((INT, INT, kind)), 0, run.codec, LABEL)),
                combines=combiner is not None,
                relays=relays,
                expands=relays and combiner is None,
                adds_weights=self.weighs and combiner is not Sum,
                multiplies_weights=self.weighs and combiner is Sum,
            )
            for _ in range(self.worker.threads)
        ]
        self._senders: dict[int, NDArray[Any]] = {}  # of this superstep's broadcasts, by channel
        self._reach = 0
        self._listed = True  # whether `inbox.woken` has every vertex that will run
        self._peers = [peer for peer in range(self.worker.count) if peer != self.worker.index]

    def _column(self, size: int) -> Column:
        return make_column(self.kind, size, self.run.codec, LABEL)

    def _box(self) -> Mailbox:
        if not self.combiner:
            return Mailbox(self._column(0), 0, None)
        values, size = self._column(self.topology.size), self.topology.size
        if not (self.plain and self.run.may_use("send")):
            return Mailbox(values, size, self.combiner.function)
        values.fill(slice(0, size), self.identity[0])
        return PlainMailbox(values, size, self.combiner.function, identity=self.identity)

    def bind(self, lanes: Sequence[Frame], broadcasts: bool) -> None:
        """Compiles for the run's lanes, so that whatever cannot be compiled is known before the run."""
        self.topology = self.run.topology
        built_in = self.combiner in (Sum, Min, Max, AnyOne, None) and not self.relays
        self.couriers = [
            Courier(self.values, self.channels, self.combiner, lane if self.relays else None) for lane in lanes
        ]
        # Built-in combiners of numbers need none of the user's code, so they are compiled in any case.
        self._compiled = self.run.compiled or (
            built_in and all(isinstance(part, Scalar | Ident | Record) for part in parts(self.kind))
        )
        self._loops: dict[Any, Any] = {}
        if self.relays:
            self._relay_all = self.loop(folds.relay_all, self.couriers[0], self.values)

    def loop(self, function: Callable[..., Any], courier: Courier, *frames: Frame) -> Any:
        """`function` for frames like these, compiled when it is first asked for."""
        key = function, courier.weighs, *map(type, frames)
        if key not in self._loops:
            examples = _EXAMPLES.get(function, ())
            self._loops[key] = self.run.loop(function, courier, *frames, *examples, compiled=self._compiled)
        return self._loops[key]

    def _plan(self, channel: int) -> Plan:
        raise NotImplementedError

    def wake_all(self) -> None:
        status = self.inbox.status[self.topology.rows.start : self.topology.rows.stop]
        status |= status < RETIRED  # which is AWAKE
        self.frontier.reset(None)

    def collect(self) -> tuple[int, int]:
        """Empties the outboxes' lists. Returns how many vertices stay awake, and how many messages were sent."""
        inbox, senders = self.inbox, []
        used = reach = sent = staying = 0
        for outbox in self.outboxes:
            own_broadcasts, own_used, own_reach, own_sent, own_staying, _ = outbox.take_counts()
            if own_broadcasts:
                senders.append(outbox.senders[:own_broadcasts])
            if own_staying:
                inbox.woken[staying : staying + own_staying] = outbox.stayers[:own_staying]
            used, reach, sent, staying = (used | own_used, reach + own_reach, sent + own_sent, staying + own_staying)
        inbox.count, self._reach, self._sent, self._listed = staying, reach, sent, True
        self._senders = {}
        if senders:
            everyone = senders[0] if len(senders) == 1 else np.concatenate(senders)
            if used & (used - 1):
                self._senders = {
                    c: everyone[self.channels[everyone] == c] for c in range(1, len(DIRECTIONS)) if used >> c & 1
                }
            else:
                self._senders = {used.bit_length() - 1: everyone}
        return staying, reach + sent

    def send_off(self) -> list[Parcel | None] | None:
        raise NotImplementedError

    def deliver(self, parcels: Sequence[Parcel | None]) -> None:
        raise NotImplementedError

    def waiting(self) -> tuple[NDArray[Any], pa.Array]:
        """The receivers and the messages that have been delivered, each receiver's in order."""
        raise NotImplementedError

    def put_back(self, receivers: NDArray[Any], messages: pa.Array) -> None:
        raise NotImplementedError

    def _with_mail(self) -> NDArray[Any]:
        return np.flatnonzero(self.inbox.status[self.run.own] & MAIL) + self.run.own.start

    def _pack_mirrors(self, peer: int) -> dict[int, Batch]:
        batches = {}
        for channel, senders in self._senders.items():
            slots = senders[self._plan(channel).mirrored[peer].take(senders - self.topology.rows.start)]
            if len(slots):
                batches[channel] = self.run.links.pack(peer, channel, slots, self.values.take(slots))
        return batches

    def _unpack_mirrors(self, parcels: Sequence[Parcel | None], values: Column) -> None:
        for peer in self._peers:
            for channel, batch in parcels[peer].mirrors.items():  # type: ignore[union-attr]
                slots = self.run.links.unpack(peer, channel, batch)
                values.put(slots, batch.values[0])
                folds.mark(self.channels, slots, channel)
                self._senders[channel] = np.concatenate([self._senders.get(channel, NOBODY), slots])
                self._reach += int(self.topology.degrees_along(DIRECTIONS[channel]).take(slots).sum()) // 2

    def _pulls(self, share: float) -> bool:
        """Whether the senders' arcs are more than this share of the worker's."""
        if self.run.launch.fold:
            return self.run.launch.fold == "pull"
        return self._reach > share * (len(self.topology.out.neighbors) + len(self.topology.rows))

    def _finish(self) -> None:
        for senders in self._senders.values():
            if len(senders) > len(self.channels) >> 5:
                self.channels.fill(0)
            else:
                self.channels.put(senders, 0)
        self.frontier.reset(self.inbox.count if self._listed else None)

    def _drain_letters(self) -> Letters | None:
        """All outboxes' letters, with broadcasts expanded in place."""
        logs = [outbox.letters.drain() for outbox in self.outboxes if outbox.letters.size]
        if not logs:
            return None
        senders, receivers, messages = whole(pa.chunked_array(logs)).flatten()
        letters = Letters(senders.to_numpy().astype(np.int32), receivers.to_numpy().astype(np.int32), messages)
        if letters.receivers.min() >= 0:
            return letters
        entries = np.flatnonzero(letters.receivers >= 0)
        parts, order = [letters.take(entries)], [entries]
        for channel in np.unique(-letters.receivers[letters.receivers < 0]):
            entries = np.flatnonzero(letters.receivers == -channel)
            arcs = self.topology.adjacency(DIRECTIONS[channel])
            which, positions = arcs.expand(letters.senders[entries])
            expanded = letters.take(entries[which])._replace(receivers=arcs.neighbors[positions])
            if self.relays:
                column = column_of(self.kind, expanded.messages, self.run.codec, LABEL)
                self._relay_all(self.couriers[0], column, expanded.receivers, arcs.arcs_at(positions))
                expanded = expanded._replace(messages=column.take(slice(0, len(which))))
            parts.append(expanded)
            order.append(entries[which])
        return join_letters(parts).take(np.argsort(np.concatenate(order), kind="stable"))


def join_letters(parts: Sequence[Letters]) -> Letters:
    senders, receivers, messages = zip(*parts, strict=True)
    return Letters(np.concatenate(senders), np.concatenate(receivers), whole(pa.chunked_array(messages)))
