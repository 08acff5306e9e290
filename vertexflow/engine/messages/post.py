"""A run's messages, from the outboxes of one superstep to the inbox of the next."""

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame
from vertexflow.engine.columns.by_kind import column_of, make_column
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages import folds
from vertexflow.engine.messages.courier import Courier, blank_of, is_plain
from vertexflow.engine.messages.links import Batch
from vertexflow.engine.messages.mailbox import MAIL, RETIRED, Frontier, Mailbox, PlainMailbox
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.messages.plan import DIRECTIONS, Plan
from vertexflow.engine.messages.tile_folds import fold_tiles
from vertexflow.engine.pickled import whole
from vertexflow.model.combiners import AnyOne, Combiner, Max, Min, Sum
from vertexflow.model.kinds import FLOAT, INT, Ident, Kind, Record, Scalar, parts

if TYPE_CHECKING:
    from vertexflow.engine.run.vertex_run import VertexRun

NOBODY = np.zeros(0, np.int32)
NO_PLACES = np.zeros(0, np.int64)
LABEL = "a message"
_EXAMPLES: dict[Any, tuple[Any, ...]] = {  # of what follows the frames
    folds.drain: (0, 0, 0),
    folds.pull: (NO_PLACES, NO_PLACES, NOBODY, 0, True, 0, 0),
    folds.push: (NOBODY, 0, 0),
    folds.receive: (NOBODY,),
    folds.relay_all: (NOBODY, NO_PLACES),
    fold_tiles: (np.zeros(0, bool), NO_PLACES, (0, 0, 0, 0), 0),
}


class Letters(NamedTuple):
    senders: NDArray[Any]
    receivers: NDArray[Any]
    messages: pa.Array

    def take(self, rows: NDArray[Any]) -> "Letters":
        return Letters(self.senders[rows], self.receivers[rows], self.messages.take(rows))


class Senders(list[NDArray[Any]]):
    """Slots in parts, which are joined only for a fold that goes through them."""

    def size(self) -> int:
        return sum(map(len, self))

    def slots(self) -> NDArray[Any]:
        if len(self) != 1:
            self[:] = [np.concatenate([NOBODY, *self])]
        return self[0]


class Parcel(NamedTuple):
    """What one worker sends another at the barrier."""

    mirrors: dict[int, Batch]  # broadcasts, by channel
    addressed: Any  # a Batch of combined messages, or Letters, or None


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
        self.values: Any = self._column(size)
        self.channels = self.topology.pool.zeros(size + 1, np.uint8)  # the last is nobody's
        if self.plain:
            self.identity: Any = blank_of(self.values, combiner)
        self.inbox = Mailbox(self._column(size if combiner else 0), size, combine)
        self.frontier = Frontier(self.topology, self.inbox)
        self.outboxes = [
            Outbox(
                own,
                self.topology.pool,
                values=self.values,
                channels=self.channels,
                box=self._box(size if combiner and (run.may_use("send") or run.schema.model == "gas") else 0),
                letters=Log(make_column(Record((INT, INT, kind)), 0, run.codec, LABEL)),
                combines=combiner is not None,
                relays=relays,
                expands=relays and combiner is None,
                adds_weights=self.weighs and combiner is not Sum,
                multiplies_weights=self.weighs and combiner is Sum,
            )
            for _ in range(self.worker.threads)
        ]
        self._senders: dict[int, Senders] = {}  # of this superstep's broadcasts, by channel
        self._complete = False  # whether one channel is in use, and all who have an arc along it have sent
        self._reach = 0
        self._listed = True  # whether `inbox.woken` has every vertex that will run
        self._peers = [peer for peer in range(self.worker.count) if peer != self.worker.index]

    def _column(self, size: int) -> Column:
        return make_column(self.kind, size, self.run.codec, LABEL)

    def _box(self, size: int) -> Mailbox:
        """One thread's."""
        values = self._column(size)
        if not self.plain:
            return Mailbox(values, size, self.combiner and self.combiner.function)  # type: ignore[arg-type]
        values.fill(slice(0, size), self.identity[0])
        return PlainMailbox(values, size, self.combiner.function, identity=self.identity)  # type: ignore[union-attr]

    def bind(self, lanes: Sequence[Frame], broadcasts: bool) -> None:
        """Compiles for the run's lanes, so that whatever cannot be compiled is known before the run."""
        self.topology = self.run.topology
        self.couriers = [
            Courier(self.values, self.channels, self.combiner, lane if self.relays else None, alone=not self._peers)
            for lane in lanes
        ]
        # Built-in combiners of numbers need none of the user's code, so they are compiled in any case, when needed.
        numbers = all(isinstance(part, Scalar | Ident | Record) for part in parts(self.kind))
        self._built_in = numbers and self.combiner in (Sum, Min, Max, AnyOne, None) and not self.relays
        self._compiled = self.run.compiled or self._built_in
        self._loops: dict[Any, Any] = {}
        self._plans: dict[int, Plan] = {}
        self._work = len(self.topology.out.neighbors) + len(self.topology.rows)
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
        inbox, senders, stayers = self.inbox, Senders(), []
        used = reach = sent = staying = 0
        for outbox in self.outboxes:
            own_broadcasts, own_used, own_reach, own_sent, own_staying, _ = outbox.take_counts()
            if own_broadcasts:
                senders.append(outbox.senders[:own_broadcasts])
            if own_staying:
                stayers.append(outbox.stayers[:own_staying])
            used, reach, sent, staying = (used | own_used, reach + own_reach, sent + own_sent, staying + own_staying)
        self._reach, self._sent, self._listed = reach, sent, staying <= self.frontier.few
        inbox.count = staying * self._listed
        if stayers and self._listed:
            np.concatenate(stayers, out=inbox.woken[:staying])
        self._senders, self._complete = {}, False
        if used & (used - 1):
            everyone = senders.slots()
            channels = (channel for channel in range(1, len(DIRECTIONS)) if used >> channel & 1)
            self._senders = {c: Senders([everyone[self.channels[everyone] == c]]) for c in channels}
        elif used:
            self._senders = {used.bit_length() - 1: senders}
            self._complete = reach == self.topology.adjacency(DIRECTIONS[used.bit_length() - 1]).count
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
        batches, links, own = {}, self.run.links, self.run.own
        for channel, senders in self._senders.items():
            mirrored = self._plan(channel).mirrored[peer]
            if senders.size() > self.frontier.few:
                slots = links.listed(peer, channel, (self.channels[own] == channel) & mirrored, own.start)
            else:
                slots = senders.slots()[mirrored.take(senders.slots() - own.start)]
            if len(slots):
                batches[channel] = links.pack(peer, channel, slots, self.values.take(slots))
        return batches

    def _unpack_mirrors(self, parcels: Sequence[Parcel | None], values: Column) -> None:
        arrived = 0
        for peer in self._peers:
            for channel, batch in parcels[peer].mirrors.items():  # type: ignore[union-attr]
                slots = self.run.links.unpack(peer, channel, batch)
                values.put(slots, batch.values[0])
                folds.mark(self.channels, slots, channel)
                self._senders.setdefault(channel, Senders()).append(slots)
                step, degrees = len(slots) // 4096 + 1, self.topology.degrees_along(DIRECTIONS[channel])
                self._reach += int(degrees.take(slots[::step]).sum()) * step // 2
                arrived += len(slots)
        channel, *others = self._senders or [0]
        self._complete = self._complete and not others and arrived == len(self._plan(channel).mirrors)

    def _pulls(self, share: float) -> bool:
        """Whether the senders' arcs are more than this share of the worker's."""
        if self.run.spec.fold:
            return self.run.spec.fold == "pull"
        return self._reach > share * self._work

    def _finish(self) -> None:
        for senders in filter(None, self._senders.values()):
            if senders.size() > len(self.channels) >> 5:
                self.channels.fill(0)
            else:
                self.channels.put(senders.slots(), 0)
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
