"""Has the interpreter fold with a combiner that must stay Python, such as a union of sets.

NumPy lists the arcs and groups the messages by receiver, so all that is left for each message is the combiner's call.
These loops take the arguments of those in fold_loops.py.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from vertexflow.engine.arrays import Indices, Offsets, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import opened
from vertexflow.engine.messages import fold_loops
from vertexflow.engine.messages.channels import SILENT
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.fold_loops import FoldLoop, FoldLoops
from vertexflow.engine.messages.mailbox import RETIRED, Mailbox
from vertexflow.engine.partition.adjacency import Adjacency, expand_ranges
from vertexflow.model.kinds import Scalar, nested_kinds
from vertexflow.model.shapes import DTYPES

_ARCS_AT_ONCE = 2**17  # whose lists take a few megabytes
_NARROW = {Scalar(dtype) for dtype in DTYPES if dtype != "bool" and np.dtype(dtype).itemsize < 8}


def fold_loops_for(context: MessageContext) -> FoldLoops:
    """Returns the loops that fold a run's messages."""
    # A narrow number is rounded, or found too large, after each call of the combiner.
    is_narrow = not _NARROW.isdisjoint(nested_kinds(context.kind))
    if context.loops.compiled or context.needs_no_user_code or context.relay or is_narrow:
        return FoldLoops(context.loops, always_compiled=context.needs_no_user_code)
    in_python: dict[FoldLoop, FoldLoop] = {fold_loops.pull: _pull, fold_loops.push: _push, fold_loops.receive: _receive}
    return FoldLoops(context.loops, always_compiled=False, substitutes=in_python)


def _pull(
    lane: FoldLane, inbox: Mailbox, arcs: Adjacency, cuts: Offsets, taken: object, top: object, channel: int, *_: int
) -> None:
    for receivers, neighbors in _arcs_of(arcs, np.arange(cuts[0], cuts[-1])):
        have_sent = np.asarray(lane.channels)[neighbors] == channel
        _combine(lane, inbox, lane.values, neighbors[have_sent], receivers[have_sent], lists=False)


def _push(lane: FoldLane, inbox: Mailbox, arcs: Adjacency, senders: Slots, *_: int) -> None:
    if lane.clears_channels:
        np.asarray(lane.channels)[senders] = SILENT
    for rows, receivers in _arcs_of(arcs, senders):
        _combine(lane, inbox, lane.values, rows, receivers, lists=True)


def _receive(lane: FoldLane, inbox: Mailbox, messages: Column, receivers: Slots) -> None:
    _combine(lane, inbox, messages, np.arange(len(receivers)), receivers, lists=True)


def _arcs_of(arcs: Adjacency, rows: Indices) -> Iterator[tuple[Indices, Slots]]:
    """Yields the rows and the neighbours of the arcs in these rows, for some of the rows at a time."""
    offsets = np.asarray(arcs.offsets)
    starts, counts = offsets[rows], offsets[rows + 1] - offsets[rows]
    bounds = np.flatnonzero(np.diff(np.cumsum(counts) // _ARCS_AT_ONCE)) + 1
    for first, stop in itertools.pairwise([0, *bounds.tolist(), len(rows)]):
        which, positions = expand_ranges(starts[first:stop], counts[first:stop])
        yield rows[first:stop][which], np.asarray(arcs.neighbors)[positions]


def _combine(lane: FoldLane, inbox: Mailbox, values: Column, rows: Indices, receivers: Slots, lists: bool) -> None:
    """Gives each receiver the value in its row of a column. With `lists`, it lists those that this wakes."""
    order = np.argsort(receivers, kind="stable")
    order = order[np.asarray(inbox.status)[receivers[order]] != RETIRED]
    receivers, messages = receivers[order], values.read(rows[order])
    starts = np.flatnonzero(np.diff(receivers, prepend=-1))
    bounds = itertools.pairwise([*starts.tolist(), len(messages)])
    combine, check, at_work = inbox.combine, values.check, lane.counter_view("slot")
    deliver = inbox.put if lists else inbox.merge
    for receiver, (first, stop) in zip(receivers[starts].tolist(), bounds, strict=True):
        at_work[0] = receiver
        deliver(receiver, check(functools.reduce(combine, map(opened, messages[first:stop]))))
