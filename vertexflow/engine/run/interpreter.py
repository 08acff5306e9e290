"""Short cuts for interpreted programs, in which every call that the engine makes for a vertex counts.

Each handles the plainest case, and leaves the others to the code that compiled programs share.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from vertexflow.compiler.frames import SequenceView
from vertexflow.engine.arrays import Array, Flags, Slots
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.channels import ALL, IN, OUT, SILENT
from vertexflow.engine.messages.frontier import FrontierFrame
from vertexflow.engine.messages.mailbox import ACTIVE, AWAKE, MAIL
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.graph_frame import GraphFrame
from vertexflow.engine.run.lanes import VertexLane
from vertexflow.engine.run.loops import NO_VERTEX
from vertexflow.engine.run.views import NeighborView, PregelVertexView

L = TypeVar("L", bound=VertexLane)

_EXACT = {"float64": float, "int64": int, "bool": bool}  # what such a column takes as it is, unless it overflows
_BATCH = 4096  # vertices whose bookkeeping NumPy does at a time, enough to make its calls cheap


def pin_numbers(context: RunContext) -> None:
    """Makes plain class attributes of what holds for a whole superstep, which are read far faster than properties."""
    clock = context.clock
    pinned: dict[str, object] = {name: getattr(clock, name) for name in ("superstep", "num_vertices", "num_edges")}
    pinned |= {name: frame[0] for name, frame in context.parameters.frames().items() if isinstance(frame, Numbers)}
    pinned |= {name: total.lanes[0] for name, total in context.outputs.totals.items()}
    for name, value in pinned.items():
        setattr(context.views.program, name, value)


def bind_arrays(views: Iterable[type], partition: Partition, fields: Mapping[str, Column]) -> None:
    """Has the classes of vertices among these views go straight to the arrays, for their degrees, ids and numbers."""
    topology = partition.topology
    arrays = {"degree": topology.degrees, "in_degree": topology.in_degrees, "out_degree": topology.out_degrees}
    if not partition.ids.opaque:
        arrays["id"] = partition.directory.program_ids(partition.size)
    for view in views:
        if not issubclass(view, NeighborView):
            continue
        properties = {name: property(_getter(array)) for name, array in arrays.items()}
        for name, column in fields.items():
            if _exact_type(column):
                properties[name] = property(_getter(column.data), _setter(column) if getattr(view, name).fset else None)
        for name, replacement in properties.items():
            setattr(view, name, replacement)
            replacement.__set_name__(view, name)  # type: ignore[attr-defined]  # so that Python's errors name it


def _exact_type(column: Column) -> type | None:
    """Returns the class of the values that a column takes without a check, if there is one."""
    return _EXACT.get(column.data.dtype.name) if isinstance(column, Numbers) and not column.opaque else None


def _getter(array: Array) -> Callable[[NeighborView], object]:
    items = array.data
    return lambda self: items[self._slot]


def _setter(column: Column) -> Callable[[NeighborView, object], None]:
    items: memoryview[Any] = column.data.data
    exact = _exact_type(column)

    def write(self: NeighborView, value: object) -> None:
        try:
            items[self._slot] = value if type(value) is exact else column.check(value)
        except ValueError:  # an int that is too large, for which `check` has the message
            column.check(value)
            raise

    return write


def bind_broadcast(view: type, outbox: Outbox) -> None:
    """Has a vertex's first broadcast of a number only be stored. `pregel_pass` counts those afterwards."""
    exact = _exact_type(outbox.values)
    if not (exact and outbox.combines) or outbox.logs_broadcasts:
        return
    values: memoryview[Any] = outbox.values.data.data
    channels, general = outbox.channels.data, PregelVertexView.broadcast

    def broadcast(self: PregelVertexView, message: object, along: str = "out", *, distinct: bool = False) -> None:
        slot = self._slot
        if type(message) is exact and along == "out" and not (distinct or channels[slot]):
            try:
                values[slot], channels[slot] = message, OUT
                return
            except ValueError:  # an int that is too large, for which the general way has the message
                pass
        general(self, message, along, distinct=distinct)

    view.broadcast = broadcast  # type: ignore[attr-defined]


def pregel_pass(
    vertex_class: type[NeighborView], messages_of: Callable[[L, int, int], SequenceView]
) -> Callable[[L, int, int], int]:
    """Returns a pass that calls `compute`, on one lane, with the bookkeeping done for many vertices at once."""

    def loop(lane: L, part: int, parts: int) -> int:
        compute, new, visited = lane.Program(lane).compute, object.__new__, 0
        lane.last_drawer = NO_VERTEX
        status, outbox, at_work = np.asarray(lane.inbox.status), lane.outbox, lane.counter_view("slot")
        has_plain_messages = outbox.combines and _exact_type(lane.inbox.values)
        for slots in _batches(lane.frontier, status):
            mail = (status[slots] & MAIL).tolist()
            values = lane.inbox.values.data[slots].tolist() if has_plain_messages else mail
            status[slots] = AWAKE
            counts_before = outbox.broadcasts, outbox.channels_used, outbox.reach
            for slot, has_mail, value in zip(slots.tolist(), mail, values, strict=True):
                vertex = new(vertex_class)  # without the cost of its `__init__`
                vertex._lane = lane
                vertex._slot = at_work[0] = slot
                if has_plain_messages:
                    compute(vertex, [value] if has_mail else [])
                else:
                    compute(vertex, list(messages_of(lane, slot, has_mail)))
                lane.leave(slot)
            outbox.broadcasts, outbox.channels_used, outbox.reach = counts_before  # as some were counted, and some not
            _count_broadcasts(outbox, lane.graph, slots)
            outbox.stay_all(slots[status[slots] == AWAKE])
            visited += len(slots)
        return visited

    return loop


def _batches(frontier: FrontierFrame, status: Flags) -> Iterator[Slots]:
    first, stop = frontier.bound(0), frontier.bound(frontier.pieces)
    for start in range(first, stop, _BATCH):
        indices = np.arange(start, min(stop, start + _BATCH))
        slots = indices if frontier.dense else np.asarray(frontier.slots)[indices]
        yield slots[status[slots] & ACTIVE > 0]


def _count_broadcasts(outbox: Outbox, graph: GraphFrame, slots: Slots) -> None:
    """Does the counting of `Outbox.broadcast` for all of these slots that have stored a value."""
    channels = np.asarray(outbox.channels)
    degrees = {OUT: graph.out_degrees, IN: graph.in_degrees, ALL: graph.degrees}
    for channel in range(OUT, int(channels[slots].max(initial=SILENT)) + 1):
        stored = slots[channels[slots] == channel]
        reach = np.asarray(degrees[channel])[stored]
        channels[stored[reach == 0]] = SILENT
        senders = stored[reach > 0]
        if len(senders):
            np.asarray(outbox.senders)[outbox.broadcasts : outbox.broadcasts + len(senders)] = senders
            outbox.broadcasts += len(senders)
            outbox.channels_used |= 1 << channel
            outbox.reach += int(reach.sum())
