"""In an ordered run, a superstep runs only those woken vertices whose keys are among the lowest.

Before each vertex pass, the frontier's mail is parked in buckets by the program's `order`, and the lowest buckets are
released as the new frontier. So the folds know nothing of the order. The scheme follows Zhang et al., "Optimizing
Ordered Graph Algorithms with GraphIt" (2020).

With an `order_width`, exactly one bucket of the whole graph is released. Without one, a share of those who wait is, as
in Dong, Gu, Sun and Zhang, "Efficient Stepping Algorithms and Implementations for Parallel Shortest Paths" (2021).
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from vertexflow.compiler.calls import Call
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import prefetch_row
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.arrays import Floats, Slots
from vertexflow.engine.columns.by_kind import make_column, message_column
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages import buckets as bucket_loops
from vertexflow.engine.messages.buckets import Buckets
from vertexflow.engine.messages.context import LABEL
from vertexflow.engine.messages.frontier import Frontier
from vertexflow.engine.messages.mailbox import ASLEEP, AWAKE, MAIL, Mailbox
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.clock import ORDER_PHASE
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import VertexClass, VertexLane
from vertexflow.engine.run.loops import NO_VERTEX
from vertexflow.engine.run.passes import pass_over_frontier
from vertexflow.engine.run.snapshots import Snapshot, ranked, to_owners
from vertexflow.engine.run.views import EdgeView, VertexView
from vertexflow.engine.worker import Job, all_gather
from vertexflow.model.kinds import FLOAT

NO_ROOM = -1  # what the parking pass returns if it must first be given more entries

# Unless the width is fixed, so many supersteps run all who are woken. A graph of short paths is done by then, and
# sooner by a few dense folds than by any order.
UNORDERED_SUPERSTEPS = 32
# One waiting vertex in so many is released. Releasing more would run more vertices twice, and fewer take more steps.
_RELEASED_SHARE = 4
_BUCKETS_IN_SPREAD = 16  # enough to tell that share from the rest
_SPREAD_QUANTILE = 0.75  # the spread of the keys is from the least to this one, so that a few far ones don't count
# Soon after a vertex has run, its neighbours answer with keys up to so many spreads higher. Such an echo mostly changes
# nothing, so it costs less to deliver it at once than to have it wait.
_ECHO_SPREADS = 4
# Among peers, a worker goes on alone up to so many spreads beyond the least key of all. Whatever it does there may be
# undone by a peer's message, so the more of its slots are mirrors, the shorter that stride is.
_LONGEST_STRIDE, _SHORTEST_STRIDE = 16.0, 0.5
_OWN_SLOTS_PER_MIRROR_AND_SPREAD = 8


class Waiting(Frame):
    """This has the vertices that wait, with their mail."""

    slot = Counter(NO_VERTEX)
    buckets: Buckets
    mail: Column  # by slot
    inbox: Mailbox
    horizon: Floats  # of one item: the last bucket that may be released
    echo: Floats  # of one item: a vertex whose key is less than this above its last one runs at once
    keys_like: Column  # of no rows, which checks a key
    share: int  # buckets are released until one waiting vertex in so many has been


class OrderLane(VertexLane):
    Vertex: VertexClass
    waiting: Waiting


@engine_code
def _park(lane: OrderLane, slot: int) -> None:
    """Has a woken vertex wait. One that runs at once is listed instead, and gets any mail that has waited."""
    inbox, waiting, buckets = lane.inbox, lane.waiting, lane.waiting.buckets
    if inbox.status[slot] & AWAKE:
        if buckets.holds(slot):
            buckets.withdraw(slot)
            inbox.merge(slot, waiting.mail[slot])
        inbox.list_woken(slot)
        return
    message = inbox.values[slot]
    if buckets.holds(slot):
        message = waiting.mail.check(inbox.combine(waiting.mail[slot], message))
    key = waiting.keys_like.check(lane.Program(lane).order(lane.Vertex(lane, slot), message))
    if math.isnan(key):
        raise ValueError("order returned NaN")
    if key < buckets.last_key(slot) + waiting.echo[0] and not buckets.holds(slot):
        inbox.list_woken(slot)
    else:
        waiting.mail[slot], inbox.status[slot] = message, ASLEEP
        buckets.file(slot, key)


@engine_code
def _expect(lane: OrderLane, slot: int) -> None:
    lane.waiting.buckets.expect(slot)
    prefetch_row(lane.waiting.mail, slot)


_visit_frontier = pass_over_frontier(_park, _expect)


@engine_code
def _park_frontier(lane: OrderLane, part: int, parts: int) -> int:
    """Parks the frontier, and leaves in the inbox's list those who run at once. A dense one must have room."""
    if not (lane.frontier.dense or lane.waiting.buckets.has_room(lane.frontier.size)):
        return NO_ROOM
    lane.inbox.woken_count = 0  # the new list never overtakes the old one, which it shares its array with
    return _visit_frontier(lane, part, parts)


@engine_code
def _release(waiting: Waiting, part: int, parts: int) -> int:
    """Adds the vertices of the lowest buckets to the inbox's list, with their mail. Returns how many still wait."""
    buckets, inbox = waiting.buckets, waiting.inbox
    enough, bucket = buckets.waiting - 1 - buckets.waiting // waiting.share, math.nan
    while buckets.heap_size and buckets.heap_buckets[0] <= waiting.horizon[0]:
        if buckets.waiting <= enough and buckets.heap_buckets[0] != bucket:
            break
        bucket = buckets.heap_buckets[0]
        block = buckets.pop()
        for position in buckets.entries(block):
            buckets.expect(buckets.blocks[position])
            prefetch_row(waiting.mail, buckets.blocks[position])
            inbox.expect(buckets.blocks[position])
        for position in buckets.entries(block):
            slot = buckets.blocks[position]
            if buckets.holds_in(slot, bucket):
                buckets.withdraw(slot)
                inbox.values[slot], inbox.status[slot] = waiting.mail[slot], MAIL
                inbox.list_woken(slot)
    return buckets.waiting


class Ordering:
    """This narrows each frontier of one worker to the vertices whose turn it is."""

    def __init__(self, context: RunContext, partition: Partition) -> None:
        self._context, self._partition = context, partition
        width = context.schema.order_width
        self.is_fixed = width is not None
        self._vertex = context.views.vertex(VertexView, "order", context.views.edge(EdgeView, "order"))
        self.buckets = Buckets(partition.rows, width or 1.0, partition.pool)
        schema = context.schema
        self._mail = message_column(schema.message, partition.rows, context.codec, LABEL, schema.combiner)
        self._spread = 0.0  # of the keys, when the width was last chosen
        self._filed_words = 0  # that the entries took then
        self._loops: dict[object, Loop] = {}

    def bind(self, partition: Partition, frontier: Frontier, members: Mapping[str, object]) -> None:
        """Makes its loops for the first lane's members: before a run, and again after each mutation."""
        context = self._context
        self._partition, self._frontier = partition, frontier
        self._waiting = Waiting(
            buckets=self.buckets,
            mail=self._mail,
            inbox=members["inbox"],
            horizon=np.array([math.inf]),
            echo=np.array([self._echo]),
            share=partition.ids.count + 1 if self.is_fixed else _RELEASED_SHARE,
            keys_like=make_column(FLOAT, 0, context.codec, "the key that order returns"),
        )
        lane = OrderLane(**members, Vertex=self._vertex, waiting=self._waiting)
        self.park = Call(context.loops.make(_park_frontier, lane, 0, 0), lane)

    @property
    def release(self) -> Call:
        """The loop that releases the lowest buckets, after `park`."""
        return Call(self._loop(_release, self._waiting, 0, 0), self._waiting)

    @property
    def has_begun(self) -> bool:
        """Whether this superstep is an ordered one."""
        return self.is_fixed or self._context.clock.superstep >= UNORDERED_SUPERSTEPS

    @property
    def _echo(self) -> float:
        """How far a vertex's key may be above its last one for it to run without waiting."""
        return -math.inf if self.is_fixed else _ECHO_SPREADS * self._spread

    def choose(self) -> Job[None]:
        """Narrows the frontier of a superstep, to a horizon that all workers agree on."""
        if self.has_begun:
            self._park()
            if self._partition.worker.peers:
                self._waiting.horizon[0] = yield from self._agree_on_horizon()
            self._release()

    def choose_again(self) -> None:
        """Narrows a later frontier of the same superstep, or of a lone worker, to the same horizon."""
        self._park()
        self._release()

    def _park(self) -> None:
        buckets, coming = self.buckets, self._frontier.count()
        if not buckets.has_room(coming):
            self._refile(self._waiting_slots(), coming)
        self._context.clock.phase = ORDER_PHASE
        self.park.loop(self.park.frame, 0, 1)
        if not (self.is_fixed or self._spread) and buckets.waiting and buckets.used >= 2 * self._filed_words:
            self._refile(self._waiting_slots(), coming=0)  # as the keys have not yet told what width suits them

    def _release(self) -> None:
        self.release.loop(self._waiting, 0, 1)
        self._frontier.take_list()

    def _agree_on_horizon(self) -> Job[float]:
        """Returns the last of this worker's buckets that may be released in this superstep."""
        partition, buckets = self._partition, self.buckets
        lowest: float = self._loop(bucket_loops.lowest_bucket, buckets)(buckets)
        if self.is_fixed:
            return min((yield from all_gather(partition.worker, lowest)))
        width, mirrors = float(buckets.width[0]), partition.size - partition.rows
        spreads = partition.rows / (_OWN_SLOTS_PER_MIRROR_AND_SPREAD * mirrors + 1)
        stride = self._spread * min(max(spreads, _SHORTEST_STRIDE), _LONGEST_STRIDE)
        least, its_stride = min((yield from all_gather(partition.worker, (lowest * width, stride))))
        return max(buckets.bucket_of(least + its_stride), lowest if lowest * width == least else -math.inf)

    def _waiting_slots(self) -> Slots:
        """Returns the vertices that wait, in order of slot."""
        slots = np.empty(self.buckets.used + 1, np.int32)
        return np.unique(slots[: self._loop(bucket_loops.list_waiting, self.buckets, NO_SLOTS)(self.buckets, slots)])

    def _refile(self, slots: Slots, coming: int) -> None:
        """Gives the waiting vertices new entries, in buckets that suit their keys, with room for so many more."""
        buckets = self.buckets
        if not self.is_fixed:
            self._choose_width(buckets.waiting_keys[slots])
        buckets.clear_entries(len(slots), coming)
        self._loop(bucket_loops.add_entries, buckets, NO_SLOTS)(buckets, slots)
        self._filed_words = buckets.used

    def _choose_width(self, keys: Floats) -> None:
        """Fits the buckets' width to the spread of these keys, if they have one, and rescales the horizon to it."""
        keys = keys[np.isfinite(keys)]
        if len(keys) > 1:
            position = math.ceil(_SPREAD_QUANTILE * (len(keys) - 1))
            spread = float(np.partition(keys, position)[position]) - float(keys.min())
            if 0 < spread / _BUCKETS_IN_SPREAD < math.inf:
                width, horizon = spread / _BUCKETS_IN_SPREAD, self._waiting.horizon
                horizon[0] = float(horizon[0]) * float(self.buckets.width[0]) / width
                self._spread, self.buckets.width[0] = spread, width
                self._waiting.echo[0] = self._echo

    def _loop(self, function: Callable[..., object], *examples: object) -> Loop:
        """Returns one of the loops that call none of the program's code, and so are made only once they are needed."""
        if function not in self._loops:
            self._loops[function] = Loop(function, *examples, compiled=self._context.compiled)
        return self._loops[function]

    def drop(self, removed: Slots) -> None:
        """Forgets the mail of vertices that have been removed."""
        keys = self.buckets.waiting_keys
        self.buckets.waiting -= int(np.count_nonzero(~np.isnan(keys[np.unique(removed)])))
        keys[removed] = math.nan

    def snapshot(self) -> Snapshot:
        slots = self._waiting_slots()
        columns = {"key": self.buckets.waiting_keys[slots], "message": self._mail.take(slots)}
        return {"waiting": ranked(self._partition.layout, slots, **columns)}

    def restore(self, snapshot: Snapshot) -> Job[None]:
        slots, rows = yield from to_owners(self._partition.numbering, snapshot["waiting"])
        self._mail.put(slots, rows["message"])
        self.buckets.waiting_keys[slots], self.buckets.waiting = rows["key"].to_numpy(), len(slots)
        self._refile(np.ascontiguousarray(slots, np.int32), coming=0)
