"""Combines the messages that lanes address to single slots, in a vertex pass or a push, and brings them to the inbox.

A lone lane has a mailbox for all slots. Several have one each for only the first slots, which are the hubs', and a
buffer for the other messages. A lane whose buffer is full waits until each of the others has a full one too, or has
ended. Those that wait then share out the bins, and merge their buffers in order of lane. So the memory grows with
neither the lanes nor the messages, and every run combines in the same order.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from vertexflow.compiler import interrupts
from vertexflow.compiler.intrinsics import Callback
from vertexflow.engine.arrays import Slots
from vertexflow.engine.messages import fold_loops
from vertexflow.engine.messages.bins import Bins, LaneMailbox
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.mailbox import Mailbox
from vertexflow.engine.messages.python_folds import fold_loops_for
from vertexflow.engine.messages.rendezvous import Rendezvous
from vertexflow.engine.partition.partition import Partition

T = TypeVar("T")

# A message that is combined directly costs about half as much as one that is buffered, so a few lanes get many slots.
_DIRECT_SLOTS_OF_ALL_LANES = 2**21
_LEAST_DIRECT_SLOTS = 2**16  # of each lane, which is all that it gets under a budget
_CAPACITY = 2**17  # of a buffer. Filling it takes far longer than a meeting of the lanes.
_CAPACITY_UNDER_BUDGET = 2**14

_SLOT_BYTES = 5  # a status and an item of `woken`, beside the message
_RECEIVER_BYTES = 4

# Below these, waking the threads costs more than it saves.
_DRAINED_FOR_THREADS = 4096
_DRAINED_SHARE_FOR_THREADS = 16  # one slot in so many, as all slots are then scanned


class MailboxSize(NamedTuple):
    """This says how large each lane's mailbox is."""

    direct_slots: int
    capacity: int  # of its buffer, which is 0 if all slots are direct

    @staticmethod
    def of(slots: int, lanes: int, under_budget: bool) -> "MailboxSize":
        direct_slots = max(_LEAST_DIRECT_SLOTS, 0 if under_budget else _DIRECT_SLOTS_OF_ALL_LANES // lanes)
        if lanes == 1 or slots <= direct_slots:
            return MailboxSize(slots, 0)
        return MailboxSize(direct_slots, _CAPACITY_UNDER_BUDGET if under_budget else _CAPACITY)


def mailbox_bytes(slots: int, lanes: int, message_bytes: int, under_budget: bool = False) -> int:
    """Returns the most memory that the mailboxes of so many lanes take together."""
    direct_slots, capacity = MailboxSize.of(slots, lanes, under_budget)
    mailbox_slots = lanes * direct_slots + (slots if capacity else 0)
    buffered = 2 * lanes * capacity  # as the bins have a copy
    return mailbox_slots * (message_bytes + _SLOT_BYTES) + buffered * (message_bytes + _RECEIVER_BYTES)


class LaneMailboxes:
    """These are the mailboxes of one run's lanes. A program that only broadcasts has none until a push needs them."""

    def __init__(self, context: MessageContext, partition: Partition, inbox: Mailbox, frontier: Frontier) -> None:
        self._context, self._worker, self._slots = context, partition.worker, partition.size
        self._inbox, self._frontier = inbox, frontier
        self.count = self._worker.threads if context.loops.compiled and not context.on_one_thread else 1
        self._size = MailboxSize.of(self._slots, self.count, partition.memory.has_budget)
        self._loops = fold_loops_for(context)
        self._callbacks: list[object] = []  # which keep their addresses valid
        self._errors: list[BaseException] = []  # that the callbacks have caught
        self._is_pushing = False
        # A vertex pass still reads the inbox, so it merges full buffers into a mailbox that waits for its end.
        self._overflow: Mailbox | None = None
        self._has_overflowed = False
        self.lanes: list[LaneMailbox] = []
        if context.combiner and context.sends:
            self.allocate()

    @property
    def have_buffers(self) -> bool:
        """Whether the loops that put messages in them must go through `run`."""
        return bool(self.lanes) and self._size.capacity > 0

    def allocate(self) -> None:
        """Makes the mailboxes, unless they are there."""
        if self.lanes:
            return
        context, lanes = self._context, range(self.count)
        self.lanes = [LaneMailbox(context, *self._size, self._callback_for(lane)) for lane in lanes]
        if self.have_buffers:
            self._bins = Bins(context, self.count, self._size.capacity)

    @cached_property
    def _fold_lanes(self) -> list[FoldLane]:
        return [FoldLane(self._inbox.values, None) for _ in range(self.count)]

    def _callback_for(self, lane: int) -> int:
        """Returns the address of a callback that empties a lane's buffer, or 0 if there are no buffers."""
        if not self._size.capacity:
            return 0
        mailboxes = weakref.proxy(self)

        def when_full() -> int:
            try:
                mailboxes._empty_buffer(lane)
            except BaseException as error:  # which compiled code can't pass on
                mailboxes._errors.append(error)
            return 0

        callback = Callback(when_full)
        self._callbacks.append(callback)
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    def receive(self, receivers: Slots, messages: pa.Array) -> None:
        """Combines a list of messages into the mailbox of an interpreted run's only lane."""
        frames = self._fold_lanes[0], self.lanes[0].direct, self._context.column_of(messages)
        self._loops.get(fold_loops.receive, *frames)(*frames, receivers)

    def compile_combiner(self) -> None:
        """Makes a loop that calls the combiner, and raises `Uncompilable` if the combiner does not compile."""
        self._loops.get(fold_loops.drain, self._fold_lanes[0], self._inbox, self._inbox)

    def run(self, task: Callable[[int], T], count: int, is_push: bool = False) -> list[T]:
        """Returns `task(lane)` for so many lanes at once, each of which may put messages in its mailbox."""
        if not self.have_buffers:
            return self._worker.parallel(task, count)
        if not is_push and self._overflow is None:
            self._overflow = Mailbox(self._context.column(self._slots), self._slots, self._context.combiner)
        self._is_pushing = is_push
        self._rendezvous = rendezvous = Rendezvous(count)

        def run_lane(lane: int) -> T:
            try:
                return task(lane)
            except Exception:
                # Ctrl-C may have come before the callback could catch it, and the buffer then seems too small.
                if not (self._errors or threading.get_ident() in interrupts.stopping):
                    raise
            finally:
                rendezvous.leave(lane)
            interrupts.poll()
            raise self._errors[0]

        try:
            return self._worker.parallel(run_lane, count)
        finally:
            self._errors.clear()  # whose tracebacks would keep the run's arrays

    def _empty_buffer(self, lane: int) -> None:
        """Waits until each other lane has a full buffer too or has ended, and merges its share of those buffers."""
        self._fill_bins(lane)
        met = self._rendezvous.meet(lane)
        if self._is_pushing:
            self._frontier.next_is_listed = False
        else:
            self._has_overflowed = True
        target = self._inbox if self._is_pushing else self._overflow
        assert target is not None
        self._merge_bins(self._fold_lanes[lane], target, met, met.index(lane), len(met))
        self._rendezvous.meet(lane)
        self.lanes[lane].buffered = 0

    def _fill_bins(self, lane: int) -> None:
        frames = self._fold_lanes[lane], self._bins, self.lanes[lane]
        self._loops.get(fold_loops.fill_bins, *frames)(*frames, lane)

    def _merge_bins(self, lane: FoldLane, target: Mailbox, senders: list[int], part: int, parts: int) -> None:
        merge = self._loops.get(fold_loops.merge_bins, lane, target, self._bins)
        merge(lane, target, self._bins, np.array(senders, np.int32), part, parts)

    def drain(self) -> None:
        """Empties all that has been put in the mailboxes into the inbox."""
        direct = [mailbox.direct for mailbox in self.lanes if mailbox.direct.woken_count]
        if direct:
            self._drain(direct, self._size.direct_slots, sum(mailbox.woken_count for mailbox in direct))
        if self._has_overflowed:
            assert self._overflow is not None
            self._drain([self._overflow], self._slots, None)
            self._has_overflowed = False
        if self.have_buffers:
            self._drain_buffers()

    def _drain(self, mailboxes: list[Mailbox], size: int, listed: int | None) -> None:
        """Empties mailboxes of so many slots. `listed` counts their messages, if they have lists of them."""
        inbox, lanes = self._inbox, self._fold_lanes
        drain = self._loops.get(fold_loops.drain, lanes[0], inbox, mailboxes[0])

        def drain_part(part: int, parts: int) -> None:
            for mailbox in mailboxes:
                drain(lanes[part], inbox, mailbox, size, part, parts)

        if listed is None or listed >= max(self._slots // _DRAINED_SHARE_FOR_THREADS, _DRAINED_FOR_THREADS):
            self._frontier.next_is_listed = False
            self._worker.parallel(functools.partial(drain_part, parts=self.count), self.count)
        else:
            drain_part(0, fold_loops.BY_LIST)
        for mailbox in mailboxes:
            mailbox.woken_count = 0

    def _drain_buffers(self) -> None:
        inbox, lanes, count = self._inbox, self._fold_lanes, self.count
        messages = sum(mailbox.buffered for mailbox in self.lanes)
        if messages > self._frontier.longest_list:
            self._frontier.next_is_listed = False
            self._worker.parallel(self._fill_bins)
            self._worker.parallel(lambda part: self._merge_bins(lanes[part], inbox, list(range(count)), part, count))
        elif messages:
            receive = self._loops.get(fold_loops.receive, lanes[0], inbox, self.lanes[0].messages)
            for mailbox in self.lanes:
                receive(lanes[0], inbox, mailbox.messages, mailbox.receivers[: mailbox.buffered])
        for mailbox in self.lanes:
            mailbox.buffered = 0
