"""A vertex pass calls one function for each vertex of the frontier, on the worker's threads."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Generic, TypeVar

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import check_interrupts, prefetch_row
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.lane_mailboxes import LaneMailboxes
from vertexflow.engine.messages.mailbox import SCAN_SLOTS
from vertexflow.engine.messages.sorting import SORTING_BYTES
from vertexflow.engine.partition.memory import Reads
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.footprint import width
from vertexflow.engine.run.interpreted.passes import VisitBatch, batched_pass, one_by_one
from vertexflow.engine.run.lanes import VertexLane
from vertexflow.engine.run.loops import NO_VERTEX

L = TypeVar("L", bound=VertexLane)

Pass = Callable[[L, int, int], int]
"""`loop(lane, part, parts)` visits the part-th of so many shares of the frontier, and counts its vertices."""

_MESSAGE_COPIES = 4  # that a logged message has at once on its way to the inbox


@engine_code
def _expect_vertex(lane: VertexLane, slot: int) -> None:
    prefetch_row(lane.fields, slot)


def pass_over_frontier(visit: Callable[[L, int], None], expect: Callable[[L, int], None] = _expect_vertex) -> Pass[L]:
    """Returns the loop that calls `visit(lane, slot)` for each vertex of the frontier.

    While the frontier is sparse, it first calls `expect` for a batch of vertices, to prefetch their rows.

    The lanes take the pieces in turn, and none takes over another's. So each adds the same values to its aggregators in
    every run, and their sums round the same way.
    """

    @engine_code
    def loop(lane: L, part: int, parts: int) -> int:
        frontier, found, visited = lane.frontier, lane.found, 0
        lane.last_drawer = NO_VERTEX
        for piece in range(part, frontier.pieces, parts):
            first, stop = frontier.bound(piece), frontier.bound(piece + 1)
            while first < stop:
                count = frontier.list_active(lane.inbox, first, min(first + SCAN_SLOTS, stop), found)
                for index in range(0 if frontier.dense else count):
                    expect(lane, found[index])
                for index in range(count):
                    lane.slot = slot = found[index]
                    visit(lane, slot)
                first, visited = first + SCAN_SLOTS, visited + count
                check_interrupts()
        return visited

    return loop


class PassRunner(Generic[L]):
    """This makes and runs the passes of one set of lanes. Those that may send need their `mailboxes`."""

    def __init__(
        self,
        context: RunContext,
        partition: Partition,
        frontier: Frontier,
        lanes: Sequence[L],
        mailboxes: LaneMailboxes | None = None,
    ) -> None:
        self._context, self._partition = context, partition
        self.frontier, self.lanes = frontier, lanes
        self._mailboxes = mailboxes
        self._buffering = mailboxes if mailboxes and mailboxes.have_buffers else None

    def make(
        self, visit: Callable[[L, int], None], writes: Iterable[Column] = (), batch: VisitBatch[L] | None = None
    ) -> Loop:
        """Returns the pass that calls `visit`, which may write a vertex's own row in the columns `writes`.

        The interpreter may be given a quicker way to do the same for a whole `batch`.
        """
        context = self._context
        if context.compiled:
            return context.loops.make(pass_over_frontier(visit), self.lanes[0], 0, 0)
        loop = batched_pass(context, self._partition, self._mailboxes, batch or one_by_one(visit), list(writes))
        return context.loops.make(loop, self.lanes[0], 0, 0)

    def run(self, loop: Pass[L], phase: int) -> int:
        """Runs a pass over the frontier, and returns how many vertices it visited."""
        if self._context.usage.draws_random:
            self._context.clock.phase = phase
        memory = self._partition.memory
        if not memory.has_budget:  # which spares a small superstep the cost of narrowing the frontier
            return self._run_on_threads(loop)
        visited = 0
        for _ in self.frontier.in_blocks(memory, self.reads) if memory.on_disk else [None]:
            visited += self._run_on_threads(loop)
            self._require_room_for_logs()
        return visited

    def _run_on_threads(self, loop: Pass[L]) -> int:
        lanes, count = self.lanes, self.frontier.lanes if self._context.compiled else 1
        if count == 1 and not self._buffering:
            return loop(lanes[0], 0, 1)
        if count > 1:
            for lane, share in zip(lanes[1:], self.frontier.shares()[1:], strict=True):
                lane.outbox.make_room(share, self._partition.pool)
        parallel = self._buffering.run if self._buffering else self._partition.worker.parallel
        return sum(parallel(lambda part: loop(lanes[part], part, count), count))

    def _require_room_for_logs(self) -> None:
        messages, distant = map(sum, zip(*(lane.outbox.count_logged() for lane in self.lanes), strict=True))
        each = SORTING_BYTES + _MESSAGE_COPIES * width(self._context.schema.message)
        self._partition.memory.require(messages * each, "a superstep's messages, without a combiner,")
        if self._context.schema.model == "pregel" and self._context.usage.sends:
            self._partition.memory.require((messages + distant) * each, "a superstep's messages to distant vertices")

    @cached_property
    def reads(self) -> Reads:
        """What a pass reads of each block."""
        schema, usage, graph = self._context.schema, self._context.usage, self.lanes[0].graph
        directions = {schema.gather_edges, schema.scatter_edges}
        if usage.walks_out_edges or usage.looks_edges_up:
            directions.add("out")
        if usage.walks_in_edges:
            directions.add("in")
        if usage.walks_all_edges:
            directions.add("all")
        if schema.model == "pregel" and not schema.pairwise_combiner and usage.broadcasts:
            # The references to a vertex's messages take as much room as these arcs.
            directions.add("all" if usage.walks_all_edges else "in")
        return Reads(
            adjacencies=[self._partition.adjacency(direction) for direction in directions if direction],
            weight_bytes=graph.out_weights.itemsize if graph.weighted and usage.reads_weights else 0,
            row_bytes=self._context.fields.bytes_on_disk + (graph.ids.data.itemsize if usage.reads_ids else 0),
        )
