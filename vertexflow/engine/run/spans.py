"""Runs a span of small supersteps in one compiled loop, as Python would take longer over each than the vertices do.

The loop takes over after a vertex pass. It delivers the messages, settles the aggregators, and calls the program's own
compiled passes for the next superstep. It stops as soon as anything needs more than that, and the usual superstep goes
on from there.

A worker with peers can't go on to another superstep alone. But in an ordered run without a fixed width, it may run the
vertices that its own messages wake, up to the horizon, before the barrier. That is GraphIt's bucket fusion.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vertexflow.compiler.calls import Call, Calls
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import load_word, store_word
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.arrays import Degrees, Indices, Slots
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages import fold_loops
from vertexflow.engine.messages.bucket_queue import BucketQueue
from vertexflow.engine.messages.channels import DIRECTIONS, OUT, WEIGHED
from vertexflow.engine.messages.combining import CombiningRouter
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.frontier import ARCS_FOR_THREADS, SHORT_LIST, FrontierFrame
from vertexflow.engine.messages.mailbox import ASLEEP, AWAKE, Mailbox
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.messages.plan import arcs_along
from vertexflow.engine.messages.router import Router
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.alarms import Alarms, earliest, file_log, ring
from vertexflow.engine.run.bytecode import names_in
from vertexflow.engine.run.clock import NEVER, ORDER_PHASE
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import VertexLane
from vertexflow.engine.run.model import Activity
from vertexflow.engine.run.ordering import NO_ROOM, Ordering
from vertexflow.engine.run.protocol import MOST_SPANNED, SpanReport
from vertexflow.engine.worker import Job
from vertexflow.model.schema import Schema

# In place of the vertices that its last pass visited, the loop returns one of these if it has stopped short of a pass.
BEFORE_PASS, BEFORE_ORDERING = -1, -2

SMALL_SUPERSTEPS_FIRST = 32  # which a run takes in Python, so that a short one need not make the loop
_MOST_VISITS = 2**19  # in one span, which bounds the wait of another thread's query, and of the progress line
# A superstep is small if it has so few messages that a push on one thread is the quickest way to deliver them.
_ALWAYS_SMALL, _NEVER_SMALL = 2**13, 100_000
_SMALL_SHARE_OF_ARCS = 1 / 50
_PARK, _RELEASE = 0, 1  # the first calls of an ordered run


class Steps(NamedTuple):
    """A computation's superstep consists of these passes on its first lane, each under a phase."""

    lane: VertexLane
    passes: dict[int, Loop]
    sleeps_afterwards: bool  # whether the passes leave it to the engine to halt the frontier, and wake those who stay


class Span(Frame):
    """This has all that the loop needs, for broadcasts on one channel."""

    count = Counter()  # the steps that it has finished
    active: Indices  # by step, as is `messages`
    messages: Indices
    most_messages: int

    calls: Calls  # those of the ordering, the passes, and the aggregators' in turn
    first_pass: int
    first_aggregator: int
    call_count: int
    phases: Indices  # by call
    sleeps_afterwards: int
    phase_address: int
    superstep_address: int
    skipped_address: int
    waiting_address: int  # of the number of vertices that wait, or 0 if the run is not ordered
    logs: Indices  # the addresses of the lengths of the logs that only Python can empty
    log_count: int

    has_alarms: bool
    calendar: BucketQueue
    alarms: Log

    frontier: FrontierFrame
    inbox: Mailbox
    outbox: Outbox
    sends: bool
    channel_bit: int
    arcs: Adjacency
    degrees: Degrees
    longest_frontier: int
    short_frontier: int  # up to which its vertices surely have too few arcs for threads

    is_alone: int
    own: int
    mirror_count = Counter()
    mirrors: Slots  # those that have got mail, which stays in the inbox until the barrier


@engine_code
def _run_steps(lane: FoldLane, span: Span, senders: Slots, visited: int, most: int) -> int:
    """Goes on after a pass that has visited so many, for at most so many steps. Returns what the last has visited."""
    outbox, visits = span.outbox, 0
    while visited and span.count < most and visits < _MOST_VISITS and _is_simple(span):
        is_idle = _is_idle(span)
        if is_idle and _next_alarm(span) == NEVER:
            break
        span.active[span.count], span.messages[span.count] = visited, outbox.reach + outbox.sent
        _deliver(lane, span, senders)
        if span.is_alone:
            for call in range(span.first_aggregator, span.call_count):
                span.calls.make(call)
            store_word(span.superstep_address, load_word(span.superstep_address) + 1)
            _ring_alarms(span, is_idle)
        else:
            _set_mirrors_aside(span)
        span.count += 1
        if span.waiting_address and not _order(span):
            return BEFORE_ORDERING
        if not _is_small(span):
            return BEFORE_PASS
        visited = _run_passes(span)
        visits += visited
    return visited


@engine_code
def _is_simple(span: Span) -> bool:
    """Tells whether there is nothing to do after this pass but to push a few messages."""
    outbox = span.outbox
    for index in range(span.log_count):
        if load_word(span.logs[index]):
            return False
    if outbox.channels_used & ~span.channel_bit or (outbox.staying and not span.is_alone):
        return False
    if span.has_alarms:
        if not span.calendar.has_room(span.alarms.size // 2):
            return False
        file_log(span.calendar, span.alarms)
    return outbox.reach + outbox.sent <= span.most_messages


@engine_code
def _is_idle(span: Span) -> bool:
    """Tells whether no vertex will run again, unless an alarm wakes it."""
    outbox, waiting = span.outbox, load_word(span.waiting_address) if span.waiting_address else 0
    return outbox.reach + outbox.sent + outbox.staying + waiting == 0


@engine_code
def _next_alarm(span: Span) -> int:
    return earliest(span.calendar, span.inbox) if span.has_alarms else NEVER


@engine_code
def _ring_alarms(span: Span, is_idle: bool) -> None:
    """Adds the vertices whose time has come to the inbox's list. If the run is idle, it first skips to that time."""
    if span.has_alarms:
        superstep, skipped = load_word(span.superstep_address), load_word(span.skipped_address)
        if is_idle:
            skipped = max(skipped, _next_alarm(span) - superstep)
            store_word(span.skipped_address, skipped)
        ring(span.calendar, span.inbox, superstep + skipped, True)


@engine_code
def _deliver(lane: FoldLane, span: Span, senders: Slots) -> None:
    """Empties the outbox into the inbox, whose list is then the next frontier."""
    inbox, outbox = span.inbox, span.outbox
    for index in range(outbox.staying):
        inbox.woken[index] = outbox.stayers[index]
    inbox.woken_count = outbox.staying
    if span.sends:
        fold_loops.empty_lane_mailbox(lane, inbox, outbox.mailbox)
    fold_loops.push(lane, inbox, span.arcs, senders[: outbox.broadcasts], 0, 1)
    outbox.reset()


@engine_code
def _set_mirrors_aside(span: Span) -> None:
    inbox, count = span.inbox, 0
    for index in range(inbox.woken_count):
        slot = inbox.woken[index]
        if slot < span.own:
            inbox.woken[count] = slot
            count += 1
        else:
            span.mirrors[span.mirror_count] = slot
            span.mirror_count += 1
    inbox.woken_count = count


@engine_code
def _order(span: Span) -> bool:
    """Narrows the inbox's list to the vertices whose turn it is. Returns False if the buckets have no room for that."""
    span.frontier.become_list(span.inbox.woken_count)
    store_word(span.phase_address, ORDER_PHASE)
    if span.calls.make(_PARK) == NO_ROOM:
        return False
    span.calls.make(_RELEASE)
    return True


@engine_code
def _is_small(span: Span) -> bool:
    """Tells whether the inbox's list is a frontier that one thread would take as a list."""
    inbox, arcs = span.inbox, 0
    if inbox.woken_count > span.longest_frontier:
        return False
    for index in range(inbox.woken_count if inbox.woken_count > span.short_frontier else 0):
        arcs += span.degrees[inbox.woken[index]]
    return arcs < ARCS_FOR_THREADS


@engine_code
def _run_passes(span: Span) -> int:
    inbox, outbox, size, visited = span.inbox, span.outbox, span.inbox.woken_count, 0
    span.frontier.become_list(size)
    for call in range(span.first_pass, span.first_aggregator):
        store_word(span.phase_address, span.phases[call])
        visited = span.calls.make(call)
    if span.sleeps_afterwards:
        for index in range(size):
            inbox.status[inbox.woken[index]] = ASLEEP
        for index in range(outbox.staying):
            inbox.status[outbox.stayers[index]] = AWAKE
    return visited


def _relay_sees_supersteps(schema: Schema) -> bool:
    """Tells whether `relay` may use anything that a barrier changes, which the loop's own push would miss."""
    relay, changing = schema.method("relay"), {"superstep", "virtual_time", *schema.tables}
    changing.update(aggregate.name for aggregate in schema.aggregates)
    return relay is not None and not changing.isdisjoint(names_in(schema, relay))


class Spans:
    """This runs the spans of one run on one partition."""

    def __init__(
        self,
        context: RunContext,
        partition: Partition,
        router: CombiningRouter,
        steps: Steps,
        ordering: Ordering | None,
        alarms: Alarms | None,
    ) -> None:
        self._context, self._partition, self._router = context, partition, router
        self._steps, self._ordering, self._is_alone = steps, ordering, not partition.worker.peers
        self._alarms = alarms if self._is_alone else None  # as among peers no time passes in a span
        share = int(_SMALL_SHARE_OF_ARCS * partition.topology.out.count)
        self._most_messages = min(max(share, _ALWAYS_SMALL), _NEVER_SMALL)
        self._small_supersteps = 0
        self._by_channel: dict[int, tuple[Loop, FoldLane, Span]] = {}
        self._channel = OUT  # the last that was used

    @staticmethod
    def of(
        context: RunContext,
        partition: Partition,
        router: Router,
        steps: Callable[[], Steps | None],
        ordering: Ordering | None,
        alarms: Alarms | None,
    ) -> "Spans | None":
        """Returns the spans of a run, or None if each of its supersteps needs Python."""
        schema, spec, placement = context.schema, context.spec, partition.placement
        if not (context.compiled and isinstance(router, CombiningRouter)) or partition.memory.has_budget:
            return None
        if spec.watch or spec.fold == "pull" or schema.edge_fields or context.usage.mutates or context.outputs.keyed:
            return None
        if partition.worker.peers and (not ordering or ordering.is_fixed or placement.partitioner.cuts_vertices):
            return None
        if _relay_sees_supersteps(schema):
            return None
        found = steps()
        return Spans(context, partition, router, found, ordering, alarms) if found else None

    def renew(self) -> None:
        """Begins another run. Its spans start where the first run's did, so that its sums round the same way."""
        self._small_supersteps = 0

    def are_due(self, granted: int) -> bool:
        """Tells, after a pass, whether it was a small one in a run that has had many, and may go on by itself."""
        if (self._is_alone and not granted) or self._router.frontier.lanes > 1:
            return False
        outbox = self._router.outboxes[0]
        if outbox.reach + outbox.sent > self._most_messages or outbox.staying > self._router.frontier.longest_list:
            return False
        self._small_supersteps += 1
        return self._small_supersteps > SMALL_SUPERSTEPS_FIRST and (not self._ordering or self._ordering.has_begun)

    def run(self, visited: int, granted: int, compute: Callable[[], Job[int]]) -> Job[tuple[int, SpanReport]]:
        """Runs a span after a pass that has `visited` so many vertices. A lone worker takes at most `granted` steps.

        Returns how many vertices the last pass has visited, and a report of the steps before it. If the loop stops
        short of that pass, `compute` runs it.
        """
        router, outbox = self._router, self._router.outboxes[0]
        if outbox.broadcasts:
            self._channel = outbox.channels_used.bit_length() - 1
        if self._channel not in self._by_channel:
            self._by_channel[self._channel] = self._make(self._channel)
        loop, lane, span = self._by_channel[self._channel]
        span.count = span.mirror_count = 0
        began, most = time.perf_counter(), granted if self._is_alone else MOST_SPANNED
        [visited] = router.mailboxes.run(lambda _: loop(lane, span, outbox.senders, visited, most), 1)
        self._context.clock.refresh("superstep", "skipped", "phase")
        active, messages = span.active[: span.count].copy(), span.messages[: span.count].copy()
        report = SpanReport(active, messages, time.perf_counter() - began, self._context.outputs.settled())
        if visited in (BEFORE_PASS, BEFORE_ORDERING):
            router.frontier.take_list()
            if self._ordering and visited == BEFORE_ORDERING:
                self._ordering.choose_again()
            visited = yield from compute()
        return visited, report

    def complete(self, activity: Activity, steps: SpanReport) -> Activity:
        """Returns the activity of a superstep that began with a span, once the router has collected its messages."""
        if self._is_alone:
            return replace(activity, span=steps if len(steps.active) else None)
        _, _, span = self._by_channel[self._channel]
        self._router.list_mirrors(span.mirrors[: span.mirror_count])
        active, messages = activity.active + int(steps.active.sum()), activity.messages + int(steps.messages.sum())
        return replace(activity, active=active, messages=messages)

    def _make(self, channel: int) -> tuple[Loop, FoldLane, Span]:
        context, partition, router, ordering = self._context, self._partition, self._router, self._ordering
        outbox, frontier, topology, steps = router.outboxes[0], router.frontier, partition.topology, self._steps
        arcs = arcs_along(partition, DIRECTIONS[channel], weighed=channel == WEIGHED)
        lane = router.folds.lone_lane(channel)
        orderings = [ordering.park, ordering.release] if ordering else []
        passes = [Call(loop, steps.lane) for loop in steps.passes.values()]
        settlings = context.outputs.settlings() if self._is_alone else []
        logs = [
            outbox.log,
            *filter(None, [outbox.distant]),
            *(rows.lanes[0] for rows in context.outputs.tables.values()),
        ]
        has_threads = partition.worker.threads > 1
        span = Span(
            active=np.empty(MOST_SPANNED, np.int64),
            messages=np.empty(MOST_SPANNED, np.int64),
            most_messages=self._most_messages,
            calls=Calls([*orderings, *passes, *settlings]),
            first_pass=len(orderings),
            first_aggregator=len(orderings) + len(passes),
            call_count=len(orderings) + len(passes) + len(settlings),
            phases=np.array([*[ORDER_PHASE] * len(orderings), *steps.passes], np.int64),
            sleeps_afterwards=int(steps.sleeps_afterwards),
            phase_address=context.clock.address_of("phase"),
            superstep_address=context.clock.address_of("superstep"),
            skipped_address=context.clock.address_of("skipped"),
            waiting_address=ordering.buckets.address_of("waiting") if ordering else 0,
            logs=np.array([log.address_of("size") for log in logs], np.int64),
            log_count=len(logs),
            has_alarms=self._alarms is not None,
            calendar=self._alarms.calendar if self._alarms else None,
            alarms=self._alarms.logs[0] if self._alarms else None,
            frontier=frontier.frame,
            inbox=router.inbox,
            outbox=outbox,
            sends=router.context.sends,
            channel_bit=1 << channel,
            arcs=arcs,
            degrees=topology.degrees,
            longest_frontier=SHORT_LIST if has_threads else frontier.longest_list,
            short_frontier=ARCS_FOR_THREADS // (topology.highest_degree + 1) if has_threads else frontier.longest_list,
            is_alone=int(self._is_alone),
            own=partition.rows,
            mirrors=np.empty(partition.size - partition.rows, np.int32),
        )
        return context.loops.make(_run_steps, lane, span, outbox.senders, 0, 0, calls=span.calls), lane, span
