"""Fuses a dense pull with the next vertex pass: each vertex folds its neighbours' values, and computes at once.

That spares a sparse graph most of the cost for each vertex, as no message is stored and read again, and no vertex is
listed. The router postpones the fold where every vertex has broadcast a plain number, and tiles would not pay.
"""

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import check_interrupts
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.messages.channels import DIRECTIONS
from vertexflow.engine.messages.combining import CombiningRouter, HeldMessage
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.mailbox import ASLEEP, AWAKE
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import LaneMembers, VertexClass, VertexLane
from vertexflow.engine.run.loops import NO_VERTEX


class FusedLane(VertexLane):
    Vertex: VertexClass
    sent: FoldLane  # with the values of the last superstep's broadcasts
    arcs: Adjacency  # by receiver
    offsets: NDArray[np.uint32]  # those of `arcs`


@engine_code
def _pull_and_compute(lane: FusedLane, part: int, parts: int) -> int:
    frontier, status, visited = lane.frontier, lane.inbox.status, 0
    lane.last_drawer = NO_VERTEX
    for piece in range(part, frontier.pieces, parts):
        stop = lane.offsets[frontier.cuts[piece]]
        for slot in range(frontier.cuts[piece], frontier.cuts[piece + 1]):
            first, stop = stop, lane.offsets[slot + 1]
            if status[slot] == AWAKE or (status[slot] == ASLEEP and first < stop):
                total = lane.sent.fold(lane.arcs, first, stop) if first < stop else lane.sent.identity[0]
                lane.slot, status[slot] = slot, AWAKE
                lane.Program(lane).compute(lane.Vertex(lane, slot), HeldMessage(total, 1 if first < stop else 0))
                lane.leave(slot)
                lane.outbox.staying += status[slot] == AWAKE
                visited += 1
        check_interrupts()
    return visited


class FusedPass:
    """This runs the passes of a Pregel program after the folds that its router has postponed."""

    def __init__(
        self, context: RunContext, partition: Partition, router: CombiningRouter, members: LaneMembers, vertex: type
    ) -> None:
        self._context, self._partition, self._router = context, partition, router
        self._members, self._vertex = members, vertex
        self._by_channel: dict[int, tuple[Loop, list[FusedLane]]] = {}
        # This is the router's count of passes when the first outbox last listed all senders.
        self._listed_in_pass: int | None = None

    @property
    def is_due(self) -> bool:
        """Whether the last fold was postponed."""
        return self._router.postponed is not None

    def run(self) -> int:
        """Runs the frontier, and returns how many vertices ran. It leaves the outboxes as any other pass would."""
        router, channel = self._router, self._router.take_postponed()
        if channel not in self._by_channel:
            self._by_channel[channel] = self._make(channel)
        loop, lanes = self._by_channel[channel]
        count = router.frontier.lanes
        visited = sum(router.mailboxes.run(lambda part: loop(lanes[part], part, count), count))
        self._merge_outboxes(lanes, channel)
        return visited

    def _make(self, channel: int) -> tuple[Loop, list[FusedLane]]:
        router, arcs = self._router, self._router.plan(channel).late
        shared = {
            "Vertex": self._vertex,
            "sent": router.folds.postponed_lane(channel),
            "arcs": arcs.pull,
            "offsets": arcs.narrow_offsets,
        }
        pairs = zip(self._members, router.outboxes, strict=True)
        lanes = [FusedLane(**{**own, "outbox": outbox.without_lists()}, **shared) for own, outbox in pairs]
        return self._context.loops.make(_pull_and_compute, lanes[0], 0, 0), lanes

    def _merge_outboxes(self, lanes: list[FusedLane], channel: int) -> None:
        """Gives the first outbox all the lanes' counts, and lists there those vertices that will be needed."""
        router, own = self._router, self._partition.own
        outbox = router.outboxes[0]
        for lane in lanes:
            outbox.add_counts(lane.outbox)
        arcs = self._partition.adjacency(DIRECTIONS[channel])
        is_complete = outbox.channels_used == 1 << channel and outbox.reach == arcs.count
        if outbox.broadcasts and not (is_complete and self._listed_in_pass == router.passes - 1):
            outbox.senders[: outbox.broadcasts] = np.flatnonzero(outbox.channels[own])
        self._listed_in_pass = router.passes if is_complete else None
        if 0 < outbox.staying <= router.frontier.longest_list:
            outbox.stayers[: outbox.staying] = np.flatnonzero(router.inbox.status[own] == AWAKE)
