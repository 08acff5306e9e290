"""Implements the `self`, `vertex` and `edge` that a program's methods are given, compiled or not.

Each is only a lane and a position. These classes have the documented methods and properties. view_classes.py joins them
with the user's own classes and fields.
"""

import difflib
from collections.abc import Callable
from typing import NoReturn

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import SequenceView, View
from vertexflow.compiler.intrinsics import assume
from vertexflow.engine.columns.log import Log
from vertexflow.engine.directory.layout import NO_SLOT
from vertexflow.engine.messages.channels import IN, OUT, WEIGHED
from vertexflow.engine.messages.mailbox import AWAKE, RETIRED
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.run.draws import draw
from vertexflow.engine.run.faults import Explained, NoWeight
from vertexflow.engine.run.lanes import EdgeClass, Lane, VertexLane

_ARCS_AHEAD = 64  # a message sent along one edge foretells those along the next, whose receivers are fetched early
_NOT_LOOKED_UP = -1  # the other end of an out-edge
_LATEST_ALARM = 2**62  # so that virtual time can go on from there


@engine_code
class ProgramView(Explained):
    """This is the `self` of a program on a worker."""

    __slots__ = __match_args__ = ("_lane",)
    _lane: Lane
    _role = "self"

    def __init__(self, lane: Lane) -> None:
        object.__setattr__(self, "_lane", lane)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise TypeError(self.unknown(name))

    @classmethod
    def unknown(cls, name: str) -> str:
        if name in ("wake_all", "halt"):
            return f"only master can call {name}()"
        is_misspelt = not hasattr(cls, name) and difflib.get_close_matches(name, dir(cls))
        advice = "" if is_misspelt else ". Only master can set a parameter: keep state in a field or an aggregator"
        return super().unknown(name) + advice

    @property
    def num_vertices(self) -> int:
        return self._lane.clock.num_vertices

    @property
    def num_edges(self) -> int:
        return self._lane.clock.num_edges


@engine_code
class VertexProgramView(ProgramView):
    """A Pregel or GAS program also has a time, and `superstep`, which in BSP is the name of its method."""

    __slots__ = ()

    @property
    def superstep(self) -> int:
        return self._lane.clock.superstep

    @property
    def virtual_time(self) -> int:
        return self._lane.clock.superstep + self._lane.clock.skipped


@engine_code
class TableView(View):
    __slots__ = __match_args__ = ("_lane", "_log")

    def __init__(self, lane: Lane, log: Log) -> None:
        self._lane, self._log = lane, log

    def add(self, row: object) -> None:
        self._log.append(self._log.rows.check((self._lane.slot, row)))


@engine_code
class NeighborView(Explained):
    """This has what a worker knows of any vertex with a slot, even of a mirror."""

    __slots__ = __match_args__ = ("_lane", "_slot")
    _role = "neighbor"

    def __init__(self, lane: VertexLane, slot: int) -> None:
        self._lane, self._slot = lane, slot

    @property
    def id(self) -> object:
        return self._lane.id_at(self._lane.graph.ids, self._slot)

    @property
    def side(self) -> int:
        return self._lane.graph.side_of(self._slot)

    @property
    def degree(self) -> object:
        return self._lane.graph.degrees[self._slot]

    @property
    def in_degree(self) -> object:
        return self._lane.graph.in_degrees[self._slot]

    @property
    def out_degree(self) -> object:
        return self._lane.graph.out_degrees[self._slot]


@engine_code
class VertexView(NeighborView):
    """A vertex of the worker's own also has its edges. In `gather`, `scatter` and `priority` it is read-only."""

    __slots__ = ()
    _role = "vertex"
    _edge: EdgeClass  # which each run's class has as an attribute

    @property
    def out_edges(self) -> "Edges":
        return _edges_of(self, self._lane.graph.out, OutEdges)

    @property
    def in_edges(self) -> "Edges":
        return _edges_of(self, self._lane.graph.into, Edges)

    @property
    def edges(self) -> "Edges":
        return _edges_of(self, self._lane.graph.both, Edges)

    def has_edge(self, id: object) -> bool:
        graph = self._lane.graph
        other = graph.find(id)
        return other != NO_SLOT and graph.has_arc(self._slot, graph.ranks[other])

    def random(self) -> float:
        lane, clock = self._lane, self._lane.clock
        if lane.last_drawer != self._slot:
            lane.last_drawer, lane.draws = self._slot, 0
        lane.draws += 1
        return draw(clock.seed, lane.graph.ranks[self._slot], clock.superstep, clock.phase << 32 | lane.draws)


@engine_code
class ChangingVertexView(VertexView):
    """In `init`, `compute` and `apply` a vertex may change itself and the graph."""

    __slots__ = ()

    def remove(self) -> None:
        self._lane.removed.append(self._slot)

    def wake_at(self, time: int) -> None:
        alarms = self._lane.alarms
        checked = alarms.rows.check(time)
        if checked >= _LATEST_ALARM:
            raise OverflowError("the time to wake at must be less than 2**62")
        alarms.append(self._slot)
        alarms.append(max(checked, 0))

    def _add_edge(self, id: object, weight: float | None, fields: tuple[object, ...]) -> None:
        lane = self._lane
        if not lane.graph.may_grow:
            lane.graph.require(id)
        lane.added.append(lane.added.rows.check((self._slot, self._logged(id), weight, fields)))

    def _add_vertex(self, id: object, fields: tuple[object, ...]) -> None:
        log = self._lane.new_vertices
        log.append(log.rows.check((self._slot, self._logged(id), fields)))

    def _logged(self, id: object) -> object:
        """Returns an id as the logs of mutations hold it. An opaque one may have no rank yet, and so stays as it is."""
        if self._lane.logs_originals:
            return id
        return self._lane.graph.as_number(id)


@engine_code
class PregelVertexView(ChangingVertexView):
    __slots__ = ()

    def broadcast(self, message: object, along: str = "out", *, distinct: bool = False) -> None:
        outbox, graph = self._lane.outbox, self._lane.graph
        if along == "out":
            channel, degree = OUT, graph.out_degrees[self._slot]
        elif along == "in":
            channel, degree = graph.in_channel, graph.in_degrees[self._slot]
        elif along == "all":
            channel, degree = graph.all_channel, graph.degrees[self._slot]
        else:
            raise ValueError('along is "out", "in" or "all"')
        checked = outbox.values.check(message)
        if graph.skips_repeats:  # noqa: SIM102 (a constant, which must stand alone for its branch not to be compiled)
            if distinct and self._send_to_distinct(checked, channel):
                return
        outbox.broadcast(self._slot, checked, channel, degree)

    def _send_to_distinct(self, message: object, channel: int) -> bool:
        """Sends once to each other vertex along a channel, and returns True, unless a broadcast would do just that."""
        outbox, graph, slot = self._lane.outbox, self._lane.graph, self._slot
        if outbox.relays:
            raise ValueError("a program with a relay cannot broadcast to distinct neighbours")
        arcs = graph.out if channel == OUT else graph.into if channel == IN else graph.both
        if not arcs.has_repeats(slot):
            return False
        last = slot
        for position in range(arcs.offsets[slot], arcs.offsets[slot + 1]):
            if arcs.neighbors[position] != last and arcs.neighbors[position] != slot:
                last = arcs.neighbors[position]
                outbox.send(slot, last, message)
        return True

    def send(self, id: object, message: object) -> None:
        outbox, receiver = self._lane.outbox, self._lane.graph.require(id)
        if receiver == NO_SLOT:
            outbox.send_distant(self._slot, self._lane.graph.as_number(id), outbox.values.check(message))
        else:
            outbox.send(self._slot, receiver, outbox.values.check(message))

    def vote_to_halt(self) -> None:
        self._lane.inbox.status[self._slot] &= ~AWAKE

    def retire(self) -> None:
        self._lane.inbox.status[self._slot] = RETIRED


@engine_code
class ApplyVertexView(ChangingVertexView):
    __slots__ = ()

    def stay_active(self) -> None:
        self._lane.stays_active = 1


@engine_code
class Edges(SequenceView):
    """These are the edges of a vertex in one adjacency."""

    __slots__ = __match_args__ = ("_vertex", "_arcs", "_start", "_count")
    can_be_listed = False

    def __init__(self, vertex: VertexView, arcs: Adjacency, start: int, count: int) -> None:
        self._vertex, self._arcs, self._start, self._count = vertex, arcs, start, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> object:
        vertex, arcs, position = self._vertex, self._arcs, self._start + position
        return vertex._edge(vertex._lane, arcs.neighbors[position], arcs.arc(position))


@engine_code
class OutEdges(Edges):
    """An out-edge looks its other end up only when asked, so that a loop which becomes a broadcast reads no arc."""

    __slots__ = ()

    def _at(self, position: int) -> object:
        arc = self._start + position
        assume(arc >= 0)  # as it is an out-arc
        return self._vertex._edge(self._vertex._lane, _NOT_LOOKED_UP, arc)


@engine_code
def _edges_of(vertex: VertexView, arcs: Adjacency, cls: Callable[[VertexView, Adjacency, int, int], Edges]) -> Edges:
    start = arcs.offsets[vertex._slot]
    return cls(vertex, arcs, start, arcs.offsets[vertex._slot + 1] - start)


@engine_code
class EdgeView(Explained):
    """This is a read-only edge. `_arc` is an arc number: a for the a-th out-arc, and ~a for the a-th in-arc."""

    __slots__ = __match_args__ = ("_lane", "_other", "_arc")
    _role = "edge"

    def __init__(self, lane: VertexLane, other: int, arc: int) -> None:
        self._lane, self._other, self._arc = lane, other, arc

    @property
    def _far(self) -> int:
        """The slot at its other end."""
        return self._other if self._other >= 0 else self._lane.graph.out.neighbors[self._arc]

    @property
    def neighbor(self) -> object:
        return self._lane.id_at(self._lane.graph.neighbor_ids, self._far)

    @property
    def weight(self) -> object:
        graph = self._lane.graph
        if graph.weighted:
            return graph.out_weights[self._arc] if self._arc >= 0 else graph.in_weights[~self._arc]
        if graph.weight_is_faulty:
            raise NoWeight
        return 1


@engine_code
class ChangingEdgeView(EdgeView):
    """In `compute` and `scatter` an edge may be changed."""

    __slots__ = ()

    def remove(self) -> None:
        self._lane.edge_fields.removed.write(self._arc, True)


@engine_code
class PregelEdgeView(ChangingEdgeView):
    """Where a loop sends one value along every out-edge, alone or with the weight, it first tries to broadcast.

    The private members serve that trial, which compiler/numba/broadcasts.py explains.
    """

    __slots__ = ()

    def send(self, message: object) -> None:
        lane, out = self._lane, self._lane.graph.out
        if lane.outbox.combines:  # noqa: SIM102 (a constant, which must stand alone for its branch not to be compiled)
            if 0 <= self._arc < out.count - _ARCS_AHEAD:
                lane.outbox.mailbox.expect(out.neighbors[self._arc + _ARCS_AHEAD])
        lane.outbox.send(lane.slot, self._far, lane.outbox.values.check(message))

    @property
    def _takes_same(self) -> bool:
        return self._has_free_channel and not self._lane.outbox.relays

    @property
    def _takes_plus(self) -> bool:
        return self._has_free_channel and self._lane.outbox.adds_weights

    @property
    def _takes_times(self) -> bool:
        return self._has_free_channel and self._lane.outbox.multiplies_weights

    @property
    def _has_free_channel(self) -> bool:
        """Whether a broadcast would be stored, and not only logged."""
        lane = self._lane
        return not lane.outbox.channels[lane.slot] and lane.outbox.last_logged != lane.slot

    @property
    def _is_last(self) -> bool:
        is_last: bool = self._arc + 1 == self._lane.graph.out.offsets[self._lane.slot + 1]
        return is_last

    def _broadcast(self, message: object, is_weighed: bool) -> None:
        lane, offsets = self._lane, self._lane.graph.out.offsets  # which the loop has just read
        channel, degree = WEIGHED if is_weighed else OUT, offsets[lane.slot + 1] - offsets[lane.slot]
        lane.outbox.broadcast(lane.slot, lane.outbox.values.check(message), channel, degree)
