"""Messages with a combiner: each vertex gets one or none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame, SequenceView
from vertexflow.engine import folds
from vertexflow.engine.columns import Column, column_of
from vertexflow.engine.plan import DIRECTIONS, Block, Plan, plan_for
from vertexflow.engine.post import LABEL, NO_PLACES, NOBODY, Parcel, Post
from vertexflow.model.combiners import AnyOne

if TYPE_CHECKING:
    pass


class Messages(SequenceView):
    """The combined message of a vertex, if it has one."""

    __slots__ = __match_args__ = ("_values", "_slot", "_count")

    def __init__(self, values: Column, slot: int, count: int) -> None:
        self._values, self._slot, self._count = values, slot, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> Any:
        return self._values[self._slot]


class CombiningPost(Post):
    def bind(self, lanes: Sequence[Frame], broadcasts: bool) -> None:
        super().bind(lanes, broadcasts)
        inbox, arcs = self.inbox, self.topology.out
        self._drain = self._loop(folds.drain, inbox, inbox, 0, 0)
        if broadcasts:
            self._pull = self._loop(folds.pull, inbox, arcs, NO_PLACES, 0, True, 0, 0)
            self._push = self._loop(folds.push, inbox, arcs, NOBODY, 0, 0)
        self._receive: Any = None
        self._threads = self.worker.threads if self._compiled else 1

    def _plan(self, channel: int) -> Plan:
        rule: Any = "lower" if self.topology.placement.buffer_hubs else "sender"
        return plan_for(self.topology, DIRECTIONS[channel], rule, self.relays)

    def receive(self, slots: NDArray[Any], messages: pa.Array) -> None:
        self._receive = self._receive or self._loop(folds.receive, self.inbox, self.values, NOBODY)
        self._receive(
            self.couriers[0], self.inbox, column_of(self.kind, messages, self.run.codec, LABEL), slots
        )

    def send_off(self) -> list[Parcel | None] | None:
        if self._sent:
            self.merge_boxes()
            if letters := self._drain_letters():
                self.receive(letters.receivers, letters.messages)
        if not self._peers:
            return None
        for channel, senders in self._senders.items():
            self._fold(self._plan(channel).early, channel, senders)  # type: ignore[arg-type]
        return self._pack()

    def _pack(self) -> list[Parcel | None]:
        inbox, layout = self.inbox, self.topology.layout
        parcels: list[Parcel | None] = [None] * self.worker.count
        woken = inbox.woken[: inbox.count]
        shares = [woken[rows] for rows in layout.split(woken)] if self._listed else []
        for peer in self._peers:
            rows = layout.rows(peer)
            slots = (
                shares[peer]
                if shares
                else np.flatnonzero(inbox.status[rows.start : rows.stop].view(bool)) + rows.start
            )
            inbox.status[slots if shares else slice(rows.start, rows.stop)] = 0
            combined = (
                self.run.links.pack(peer, "combined", slots, inbox.values.take(slots)) if len(slots) else None
            )
            parcels[peer] = Parcel(self._pack_mirrors(peer), combined)
        own = shares[self.worker.index] if shares else NOBODY
        inbox.woken[: len(own)], inbox.count = own, len(own)
        return parcels

    def deliver(self, parcels: Sequence[Parcel | None]) -> None:
        if self._peers:
            self._unpack_mirrors(parcels, self.values)
            for peer in self._peers:
                if batch := parcels[peer].addressed:  # type: ignore[union-attr]
                    self.receive(self.run.links.unpack(peer, "combined", batch), batch.values[0])
        for channel, senders in self._senders.items():
            self._fold(self._plan(channel).late, channel, senders)
        self._finish()

    def _fold(self, block: Block, channel: int, senders: NDArray[Any]) -> None:
        inbox, couriers, threads = self.inbox, self.couriers, self._threads
        if self._pulls(1 / 50 if self.combiner is AnyOne else 1 / 8):
            blank = couriers[0].plain and len(self._senders) == 1
            if blank and len(senders) < len(self.channels):
                self._blank_out()
            arcs, cuts = block.pull, block.cuts
            lanes = threads if len(arcs.neighbors) > 50_000 else 1
            self.worker.parallel(
                lambda i: self._pull(couriers[i], inbox, arcs, cuts, channel, blank, i, lanes), lanes
            )
            self._listed = False
        elif self._reach < 200_000 or threads == 1 or self.combiner is AnyOne:
            self._push(couriers[0], inbox, block.push, senders, 0, 1)
        else:
            arcs, outboxes = block.push, self.outboxes
            self.worker.parallel(
                lambda i: self._push(couriers[i], outboxes[i].box, arcs, senders, i, threads)
            )
            self.merge_boxes()

    def _blank_out(self) -> None:
        """Gives the identity to the vertices that sent nothing, so that a pull need not ask which did."""
        values: Any = self.values
        identity = self.combiner.identity_for(self.kind)  # type: ignore[union-attr]
        identity = -0.0 if identity == 0 and type(identity) is float else getattr(identity, "rank", identity)
        folds.blank_out(values.data, self.channels, np.array([identity], values.data.dtype))

    def merge_boxes(self) -> None:
        inbox, couriers, size = self.inbox, self.couriers, self.topology.size
        boxes = [outbox.box for outbox in self.outboxes if outbox.box.count]
        if sum(box.count for box in boxes) < max(size // 16, 4096):
            for box in boxes:
                self._drain(couriers[0], inbox, box, -1, 0)
        else:
            lanes, self._listed = self._threads, False
            spans = [
                (size * piece // (16 * lanes), size * (piece + 1) // (16 * lanes))
                for piece in range(16 * lanes)
            ]
            self.worker.parallel(
                lambda i: [
                    self._drain(couriers[i], inbox, box, *span) for span in spans[i::lanes] for box in boxes
                ],
                lanes,
            )
        for box in boxes:
            box.count = 0
