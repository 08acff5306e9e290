"""Chooses how each fold of combined messages is done, and runs it on the worker's threads.

A push goes through the senders' arcs, so it suits few senders. A pull goes through all the receivers' arcs, but writes
each receiver once and needs no mailbox for each lane. A pull of plain numbers goes through tiles where those pay.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame
from vertexflow.engine.arrays import Offsets, Slots
from vertexflow.engine.directory.searching import factorized
from vertexflow.engine.messages import fold_loops
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.broadcasts import Broadcasts
from vertexflow.engine.messages.channels import WEIGHED
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.lane_mailboxes import LaneMailboxes
from vertexflow.engine.messages.mailbox import RETIRED, Mailbox
from vertexflow.engine.messages.message_list import MessageList
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.messages.python_folds import fold_loops_for
from vertexflow.engine.messages.tile_folds import MailBy, TileFold
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.memory import NO_SLOTS, Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.model.combiners import AnyOne, Sum

# A pull is quicker once the senders' arcs are more than this share of all. The cheaper its arcs, the sooner that is.
_PULL_ABOVE = 1 / 8
_PULL_ABOVE_WITH_TILES = 1 / 30
_PULL_ABOVE_FOR_ANY_ONE = 1 / 50  # where a receiver stops at its first sender

_TILES_ABOVE_LISTENING = 0.5  # tiles can't skip retired receivers, so most must be listening
_SMALL_REACH_SHARE = 16  # up to one arc for so many slots, the share of listening receivers is not worth estimating

# Below these, waking the threads and merging their mailboxes costs more than it saves.
_PUSHED_ARCS_FOR_THREADS = 100_000
_PULLED_ARCS_FOR_THREADS = 50_000
_ROWS_FOR_FUSING = 2**15  # for fewer, the program is not worth compiling a second time, as a pass that also pulls


class FoldRunner:
    """This folds one run's broadcasts and addressed messages into its inbox, on one partition."""

    def __init__(
        self,
        context: MessageContext,
        partition: Partition,
        broadcasts: Broadcasts,
        inbox: Mailbox,
        frontier: Frontier,
        outbox: Outbox,
        mailboxes: LaneMailboxes,
        program_lanes: Sequence[Frame],
    ) -> None:
        self._context, self._partition, self._worker = context, partition, partition.worker
        self._broadcasts, self._inbox, self._frontier, self._mailboxes = broadcasts, inbox, frontier, mailboxes
        self._program_lanes, is_alone = program_lanes, not self._worker.peers
        self._lanes = [self._new_lane(lane, weighs=False, clears_channels=is_alone) for lane in program_lanes]
        self._weighing_lanes: list[FoldLane] = []
        if outbox.adds_weights or outbox.multiplies_weights:
            self._weighing_lanes = [
                self._new_lane(lane, weighs=True, clears_channels=is_alone) for lane in program_lanes
            ]

        self._loops = fold_loops_for(context)
        self._tile_folds: dict[int, TileFold] = {}  # by channel
        self._threads = self._worker.threads if self._loops.compiled else 1
        self._pull_above = _PULL_ABOVE_FOR_ANY_ONE if context.combiner is AnyOne else _PULL_ABOVE
        self._work = partition.topology.out.count + partition.rows
        if not context.needs_no_user_code:
            self._compile_user_code()

    def _new_lane(self, program_lane: Frame, weighs: bool, clears_channels: bool) -> FoldLane:
        return FoldLane(
            self._broadcasts.values,
            self._context.combiner,
            channels=self._broadcasts.channels,
            clears_channels=clears_channels,
            statuses=self._inbox.status if self._context.retires else None,
            relay=self._context.relay,
            program_lane=program_lane,
            weights=self._weight_type(weighs),
        )

    def lone_lane(self, channel: int) -> FoldLane:
        """Returns a lane that pushes the broadcasts on a channel across all their arcs, and then forgets them."""
        return self._new_lane(self._program_lanes[0], weighs=channel == WEIGHED, clears_channels=True)

    def postponed_lane(self, channel: int) -> FoldLane:
        """Returns a lane that folds the plain values which `CombiningRouter.take_postponed` puts in the inbox."""
        return FoldLane(self._inbox.values, self._context.combiner, weights=self._weight_type(channel == WEIGHED))

    def _weight_type(self, weighs: bool) -> pa.DataType | None:
        return self._partition.topology.out_columns["weight"].type if weighs else None

    def suits_fusing(self, arcs: ArcSet) -> bool:
        """Tells whether a complete broadcast is best pulled by the next vertex pass, and can't fail there."""
        partition, lane = self._partition, self._lanes[0]
        if not lane.plain or self._context.fold == "push" or partition.memory.has_budget:
            return False
        if partition.rows < _ROWS_FOR_FUSING or arcs.suits_tiles:
            return False
        if not _PULL_ABOVE * self._work < arcs.pull.count < 2**32:
            return False
        return lane.can_fold() and lane.cannot_overflow(None, partition.topology.highest_degree)

    def _compile_user_code(self) -> None:
        """Makes the loops that call the user's combiner now, so that a refusal comes before the run starts."""
        lane, inbox = self._lanes[0], self._inbox
        self._mailboxes.compile_combiner()
        if self._context.broadcasts:
            for function in (fold_loops.pull, fold_loops.push):
                self._loops.get(function, lane, inbox, self._partition.topology.out)

    def fold(self, arcs: ArcSet, channel: int) -> None:
        """Carries the broadcasts on a channel across these arcs, into the inbox."""
        broadcasts = self._broadcasts
        is_small = broadcasts.reach <= len(broadcasts.channels) // _SMALL_REACH_SHARE
        listening = 1 if is_small else self._listening_share()
        if arcs.must_pull or self._prefers_pull(arcs, listening * self._work):
            self._pull(arcs, channel, listening)
        else:
            self.push(arcs.push, channel, broadcasts.senders[channel].slots())
            if not self._worker.peers:
                broadcasts.senders[channel].clear()  # as the push has cleared their channels

    def _prefers_pull(self, arcs: ArcSet, work: float) -> bool:
        reach, threshold = self._broadcasts.reach, self._pull_above * work
        if _PULL_ABOVE_WITH_TILES * work < reach <= threshold and self._lanes[0].plain and arcs.suits_tiles:
            threshold = _PULL_ABOVE_WITH_TILES * work
        return prefers_pull(self._context, reach, threshold)

    def _listening_share(self) -> float:
        """Estimates the share of a pull's work that is for vertices which have not retired, as it visits no others."""
        if not (self._context.retires and self._partition.rows):
            return 1
        statuses = self._inbox.status.take(self._partition.topology.out.sample)
        return 1 - np.count_nonzero(statuses == RETIRED) / len(statuses)

    def push(self, arcs: Adjacency, channel: int, senders: Slots) -> None:
        """Carries these senders' broadcasts across their rows of arcs, into the inbox."""
        lanes, memory = self._weighing_lanes if channel == WEIGHED else self._lanes, self._partition.memory
        is_large = self._broadcasts.reach >= _PUSHED_ARCS_FOR_THREADS and self._mailboxes.count > 1
        if is_large and self._context.combiner is not AnyOne and not memory.on_disk:
            self._push_on_threads(lanes, arcs, senders)
            return
        push = self._loops.get(fold_loops.push, lanes[0], self._inbox, arcs)
        for block in memory.blocks(Reads([arcs]), senders):
            push(lanes[0], self._inbox, arcs, block.slots, 0, 1)

    def _push_on_threads(self, lanes: Sequence[FoldLane], arcs: Adjacency, senders: Slots) -> None:
        mailboxes, count = self._mailboxes, self._mailboxes.count
        mailboxes.allocate()
        push = self._loops.get(fold_loops.push, lanes[0], mailboxes.lanes[0], arcs)
        mailboxes.run(lambda i: push(lanes[i], mailboxes.lanes[i], arcs, senders, i, count), count, is_push=True)
        mailboxes.drain()

    def _pull(self, arcs: ArcSet, channel: int, listening: float) -> None:
        broadcasts, lanes = self._broadcasts, self._weighing_lanes if channel == WEIGHED else self._lanes
        self._frontier.next_is_listed = False
        # If each slot that has not sent is given the identity, a pull can combine all neighbours without a test.
        filled, mail_by = lanes[0].plain and len(broadcasts.senders) == 1, MailBy.ARCS
        if filled and not broadcasts.complete:
            identity = lanes[0].identity.data
            identity_was_sent = fold_loops.fill_with_identity(broadcasts.values.data, broadcasts.channels, identity)
            # The least or greatest of some messages is the identity only if one of them is. Sums may cancel.
            mail_by = MailBy.SENDERS if identity_was_sent or self._context.combiner is Sum else MailBy.TOTALS
        filled = filled and lanes[0].can_fold()
        tiles = arcs.tiles if filled and listening > _TILES_ABOVE_LISTENING else None
        if tiles and lanes[0].cannot_overflow(self._inbox.values, self._partition.topology.highest_degree):
            if channel not in self._tile_folds:
                self._tile_folds[channel] = TileFold(self._context.loops, self._partition, lanes, self._inbox)
            self._tile_folds[channel].run(arcs, None if broadcasts.complete else broadcasts.channels, mail_by)
        else:
            self._pull_rows(lanes, arcs, channel, filled)

    def _pull_rows(self, lanes: Sequence[FoldLane], arcs: ArcSet, channel: int, filled: bool) -> None:
        inbox, rows = self._inbox, arcs.pull
        count = self._threads if rows.count > _PULLED_ARCS_FOR_THREADS else 1
        pull = self._loops.get(fold_loops.pull, lanes[0], inbox, rows)
        top_neighbors = arcs.top_neighbors if lanes[0].guesses else NO_SLOTS

        def pull_part(cuts: Offsets, taken: NDArray[np.int64], part: int) -> None:
            pull(lanes[part], inbox, rows, cuts, taken, top_neighbors, channel, filled, part, count)

        for cuts in arcs.pull_cuts():
            self._worker.parallel(functools.partial(pull_part, cuts, np.zeros(len(cuts), np.int64)), count)

    def receive(self, receivers: Slots, messages: pa.Array) -> None:
        """Combines a list of messages into the inbox."""
        lane, column = self._lanes[0], self._context.column_of(messages)
        self._loops.get(fold_loops.receive, lane, self._inbox, column)(lane, self._inbox, column, receivers)

    def combined(self, listed: MessageList) -> MessageList:
        """Returns one message for each receiver of a list, in order of receiver and without senders."""
        context, lane, (receivers, indices) = self._context, self._lanes[0], factorized(listed.receivers)
        groups = Mailbox(context.column(len(receivers)), len(receivers), context.combiner)
        column = context.column_of(listed.messages)
        self._loops.get(fold_loops.combine_groups, lane, groups, column)(lane, groups, column, indices)
        return MessageList(NO_SLOTS, receivers, groups.values.take(slice(0, len(receivers))))


def prefers_pull(context: MessageContext, reach: int, threshold: float) -> bool:
    """Tells whether broadcasts over so many arcs are pulled: above a threshold, unless the user has chosen."""
    return context.fold == "pull" if context.fold else reach > threshold
