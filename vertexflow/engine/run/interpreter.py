"""Short cuts for interpreted programs, in which every call that the engine makes for a vertex counts.

Each handles the plainest case, and leaves the others to the code that compiled programs share.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.messages.mailbox import AWAKE, MAIL
from vertexflow.engine.messages.plan import DIRECTIONS
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.run.views import PregelVertexView

_EXACT = {"float64": float, "int64": int, "bool": bool}  # what such a column takes as it is, unless it overflows
_STRETCH = 4096  # vertices whose messages are made ready at a time


def _exact_type(column: Any) -> type | None:
    return _EXACT.get(column.data.dtype.name) if isinstance(column, Numbers) and not column.opaque else None


def _item(array: NDArray[Any]) -> Callable[[Any], Any]:
    items = array.data
    return lambda self: items[self._slot]


def _setter(column: Any) -> Callable[[Any, Any], None]:
    items, exact = column.data.data, _exact_type(column)

    def write(self: Any, value: Any) -> None:
        try:
            items[self._slot] = value if type(value) is exact else column.check(value)
        except ValueError:
            column.check(value)
            raise

    return write


def bind_arrays(view: Any, topology: Topology, fields: dict[str, Any]) -> None:
    """Has a class of vertices go straight to the arrays."""
    arrays = {"degree": topology.degrees, "in_degree": topology.in_degrees, "out_degree": topology.out_degrees}
    if not topology.ids.opaque:
        arrays["id"] = topology.program_ids
    members = {name: property(_item(array)) for name, array in arrays.items()}
    for name, column in fields.items():
        if _exact_type(column):
            members[name] = property(_item(column.data), getattr(view, name).fset and _setter(column))
    for name, member in members.items():
        setattr(view, name, member)
        member.__set_name__(view, name)  # type: ignore[attr-defined]


def bind_broadcast(view: Any, outbox: Any) -> None:
    """A vertex's first broadcast of a number is only stored. `pregel_pass` counts them afterwards."""
    exact, general = _exact_type(outbox.values), PregelVertexView.broadcast
    if not (exact and outbox.combines):
        return
    values, channels = outbox.values.data.data, outbox.channels.data

    def broadcast(self: Any, message: Any, along: str = "out") -> None:
        slot = self._slot
        if type(message) is exact and along == "out" and not channels[slot]:
            try:
                values[slot], channels[slot] = message, 1
                return
            except ValueError:
                pass
        general(self, message, along)

    view.broadcast = broadcast


def pregel_pass(messages_of: Callable[[Any, int, int], Any]) -> Callable[[Any, int, int], int]:
    """As `vertex_pass` for `compute`, with the bookkeeping done for many vertices at once."""

    def loop(lane: Any, part: int, parts: int) -> int:
        compute, vertex_class, new, visited = lane.Program(lane).compute, lane.Vertex, object.__new__, 0
        status, outbox, counters = np.asarray(lane.inbox.status), lane.outbox, lane._words
        plain = outbox.combines and _exact_type(lane.inbox.values)
        for slots in _stretches(lane.frontier, status):
            states, before = status[slots], (outbox.broadcasts, outbox.used, outbox.reach)
            status[slots] = AWAKE
            values = lane.inbox.values.data[slots] if plain else states
            for slot, mail, value in zip(slots.tolist(), (states & MAIL).tolist(), values.tolist(), strict=True):
                vertex = new(vertex_class)
                vertex._lane = lane
                vertex._slot = counters[1] = slot  # as `lane.slot`, without its cost
                compute(vertex, ([value] if mail else []) if plain else list(messages_of(lane, slot, mail)))
            outbox.broadcasts, outbox.used, outbox.reach = before
            _count_broadcasts(outbox, lane.graph, slots)
            outbox.staying += _append(outbox.stayers, outbox.staying, slots[status[slots] == AWAKE])
            visited += len(slots)
        return visited

    return loop


def _stretches(frontier: Any, status: NDArray[Any]) -> Iterator[NDArray[Any]]:
    first, stop = frontier.bound(0), frontier.bound(frontier.pieces)
    for start in range(first, stop, _STRETCH):
        slots = np.arange(start, min(stop, start + _STRETCH))
        slots = slots if frontier.dense else np.asarray(frontier.slots)[slots]
        yield slots[status[slots] & (AWAKE | MAIL) > 0]


def _count_broadcasts(outbox: Any, graph: Any, slots: NDArray[Any]) -> None:
    channels, degrees = (
        np.asarray(outbox.channels),
        {"out": graph.out_degrees, "in": graph.in_degrees, "all": graph.degrees},
    )
    for channel in range(1, int(channels[slots].max(initial=0)) + 1):
        senders = slots[channels[slots] == channel]
        reach = np.asarray(degrees[DIRECTIONS[channel]])[senders]
        channels[senders[reach == 0]] = 0
        outbox.broadcasts += _append(outbox.senders, outbox.broadcasts, senders[reach > 0])
        outbox.used |= bool(reach.any()) << channel
        outbox.reach += int(reach.sum())


def _append(items: Any, length: int, more: NDArray[Any]) -> int:
    np.asarray(items)[length : length + len(more)] = more
    return len(more)
