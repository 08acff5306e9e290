"""Messages with a combiner: each vertex gets one or none."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame, SequenceView
from vertexflow.engine.columns.by_kind import column_of
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages import folds
from vertexflow.engine.messages.courier import Courier
from vertexflow.engine.messages.mailbox import MAIL, RETIRED
from vertexflow.engine.messages.plan import DIRECTIONS, WEIGHED, Block, Plan, plan_for
from vertexflow.engine.messages.post import LABEL, NOBODY, Parcel, Post, Senders
from vertexflow.engine.messages.tile_folds import BY_ARCS, BY_SENDERS, BY_TOTALS, fold_tiles
from vertexflow.engine.messages.tiles import Tiles
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.model.combiners import AnyOne, Sum


@engine_code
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
        courier, self._threads = self.couriers[0], self.worker.threads if self._compiled else 1
        self._tiled = self.plain and Tiles.pay_for(self.topology.size, self.topology.out.count, len(self.topology.rows))
        if not self._built_in:
            self.loop(folds.drain, courier, self.inbox, self.outboxes[0].box)
            for fold in (folds.pull, folds.push) * broadcasts:
                self.loop(fold, courier, self.inbox, self.topology.out)
        weights = self.topology.out_columns["weight"].type if self.weighs else None
        self._weighers = [
            Courier(self.values, self.channels, self.combiner, None, weights, not self._peers) for _ in lanes if weights
        ]

    def _plan(self, channel: int) -> Plan:
        if channel not in self._plans:
            topology = self.topology
            rule: Any = "receiver" if topology.budget else "lower" if topology.placement.buffer_hubs else "sender"
            self._plans[channel] = plan_for(topology, DIRECTIONS[channel], rule, self.relays, channel == WEIGHED)
        return self._plans[channel]

    def receive(self, slots: NDArray[Any], messages: pa.Array) -> None:
        frames = self.couriers[0], self.inbox, column_of(self.kind, messages, self.run.codec, LABEL)
        self.loop(folds.receive, *frames)(*frames, slots)

    def waiting(self) -> tuple[NDArray[Any], pa.Array]:
        receivers = self._with_mail()
        return receivers, self.inbox.values.take(receivers)

    def put_back(self, receivers: NDArray[Any], messages: pa.Array) -> None:
        self.inbox.values.put(receivers, messages)
        self.inbox.status[receivers] |= MAIL

    def send_off(self) -> list[Parcel | None] | None:
        if self._sent:
            self.merge_boxes()
            if letters := self._drain_letters():
                self.receive(letters.receivers, letters.messages)
        if not self._peers:
            return None
        for channel, senders in list(self._senders.items()):
            plan = self._plan(channel)
            if plan.early:
                self._fold(plan.early, channel, senders)
            elif not self._pulls(1 / 20):  # on disk, only the senders' own workers have their arcs to push along
                self._push(plan.forward, channel, self._senders.pop(channel).slots())
                self.channels.put(senders.slots(), 0)
                self._complete = False
        return self._pack()

    def _pack(self) -> list[Parcel | None]:
        inbox, layout = self.inbox, self.topology.layout
        parcels: list[Parcel | None] = [None] * self.worker.count
        woken = inbox.woken[: inbox.count]
        shares = [woken[rows] for rows in layout.split(woken)] if self._listed else []
        for peer in self._peers:
            rows = layout.rows(peer)
            theirs = slice(rows.start, rows.stop)
            slots = (
                shares[peer]
                if shares
                else self.run.links.listed(peer, "combined", inbox.status[theirs] > 0, rows.start)
            )
            inbox.status[slots if shares else theirs] = 0
            combined = self.run.links.pack(peer, "combined", slots, inbox.values.take(slots)) if len(slots) else None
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

    def _fold(self, block: Block, channel: int, senders: Senders) -> None:
        share = 1 / 50 if self.combiner is AnyOne else 1 / 30 if self._tiled else 1 / 8
        listening = self._listening() if self._reach > len(self.channels) >> 4 else 1
        if self._pulls(share * listening) or (self._peers and self.topology.budget):
            self._pull(block, channel, listening)
        else:
            self._push(block.push, channel, senders.slots())
            if not self._peers:
                senders.clear()  # as the push has cleared their channels

    def _push(self, arcs: Adjacency, channel: int, senders: NDArray[Any]) -> None:
        couriers, windows = self._weighers if channel == WEIGHED else self.couriers, self.run.windows
        if windows:
            push = self.loop(folds.push, couriers[0], self.inbox, arcs)
            for first, stop, own in windows.holding(senders):
                windows.admit(first, stop, [arcs])
                push(couriers[0], self.inbox, arcs, own, 0, 1)
        elif self._reach < 100_000 or self._threads == 1 or self.combiner is AnyOne:
            self.loop(folds.push, couriers[0], self.inbox, arcs)(couriers[0], self.inbox, arcs, senders, 0, 1)
        else:
            for outbox in self.outboxes:
                outbox.box = outbox.box if len(outbox.box.status) else self._box(self.topology.size)
            boxes = [outbox.box for outbox in self.outboxes]
            push = self.loop(folds.push, couriers[0], boxes[0], arcs)
            self.worker.parallel(lambda i: push(couriers[i], boxes[i], arcs, senders, i, self._threads))
            self.merge_boxes()

    def _listening(self) -> float:
        """About the share of the vertices that have not retired, which are all that a pull visits."""
        status = self.inbox.status[self.run.own][:: len(self.topology.rows) // 256 | 1]
        return 1 - np.count_nonzero(status == RETIRED) / max(1, len(status)) if self.run.may_use("retire") else 1

    def _pull(self, block: Block, channel: int, listening: float) -> None:
        couriers, inbox = self._weighers if channel == WEIGHED else self.couriers, self.inbox
        self._listed = False
        blank = self.plain and len(self._senders) == 1
        telling = BY_ARCS
        if blank and not self._complete:
            sent_blanks = folds.blank_out(self.values.data, self.channels, self.identity.data)
            # The least or greatest of some messages is the identity only if one of them is. Sums may cancel.
            telling = BY_SENDERS if sent_blanks or self.combiner is Sum else BY_TOTALS
        blank = blank and couriers[0].can_fold()
        if blank and listening > 0.5 and block.tiles and couriers[0].can_tile(inbox.values, self.topology.most_arcs):
            self.pull_tiles(
                block, couriers, inbox, block.tiles.live(None if self._complete else self.channels), telling
            )
            return
        arcs = block.pull
        lanes = self._threads if len(arcs.neighbors) > 50_000 else 1
        pull, likely = self.loop(folds.pull, couriers[0], inbox, arcs), block.likely if couriers[0].guesses else NOBODY

        def fold(cuts: NDArray[Any], taken: NDArray[Any], lane: int) -> None:
            pull(couriers[lane], inbox, arcs, cuts, taken, likely, channel, blank, lane, lanes)

        for cuts in block.cuts_in_turn(self.run.windows):
            self.worker.parallel(functools.partial(fold, cuts, np.zeros(len(cuts), np.int64)), lanes)

    def pull_tiles(
        self, block: Block, couriers: list[Courier], inbox: Frame, live: NDArray[Any], telling: int = BY_ARCS
    ) -> None:
        tiles, lanes = block.tiles, self._threads
        assert tiles
        arcs = (block.pull if telling == BY_SENDERS else self.topology.out).with_weights(None)  # else unread
        tiled, stages = self.loop(fold_tiles, couriers[0], tiles, inbox, arcs), np.zeros(len(tiles.bands), np.int64)

        def fold(bands: tuple[int, int], lane: int) -> None:
            tiled(couriers[lane], tiles, inbox, arcs, live, stages, (*bands, lane, lanes), telling)

        for bands in tiles.columns(lanes, self.run.windows, live):
            self.worker.parallel(functools.partial(fold, bands), lanes)

    def merge_boxes(self) -> None:
        inbox, couriers, size = self.inbox, self.couriers, self.topology.size
        boxes = [outbox.box for outbox in self.outboxes if outbox.box.count]
        if not boxes:
            return
        drain = self.loop(folds.drain, couriers[0], inbox, boxes[0])
        if sum(box.count for box in boxes) < max(size // 16, 4096):
            for box in boxes:
                drain(couriers[0], inbox, box, size, 0, 0)
        else:
            lanes, self._listed = self._threads, False
            self.worker.parallel(lambda i: [drain(couriers[i], inbox, box, size, i, lanes) for box in boxes], lanes)
        for box in boxes:
            box.count = 0
