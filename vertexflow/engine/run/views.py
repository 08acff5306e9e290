"""The `self`, `vertex` and `edge` that a program's methods are given, compiled or not.

Each is a lane and a position. A run's classes join the behaviour here, a property for each field, and the
user's own class with its helper methods.
"""

import difflib
import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import SequenceView, View
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.messages.mailbox import AWAKE, RETIRED
from vertexflow.engine.messages.plan import WEIGHED
from vertexflow.engine.run.aggregates import Table
from vertexflow.engine.run.parameters import reader
from vertexflow.model.schema import Field, Schema

_AHEAD = 24  # arcs: a message sent along one edge foretells those along the next
_compiled = functools.lru_cache(compile)


class NoWeight(Exception):
    """The run puts the reason in its place."""


class _Explained(View):
    __slots__ = ()
    _role = ""  # as the user's code calls it
    _rules: dict[str, str] = {}  # noqa: RUF012 (why an attribute that the user may expect is not to be had)

    @classmethod
    def unknown(cls, name: str) -> str:
        if name in cls._rules:
            return cls._rules[name]
        if hasattr(cls, name):
            plain = cls._role != "self" and isinstance(getattr(cls, name), bool | int | float | str)
            return f"{cls._role}.{name} cannot be set" + ": only an annotated attribute is a field" * plain
        close = difflib.get_close_matches(name, [known for known in dir(cls) if not known.startswith("__")], 1)
        hint = f": did you mean {close[0]!r}?" if close else ""
        return f"{cls.__name__} has no {'parameter' if cls._role == 'self' else 'field'} {name!r}{hint}"


def explain(error: AttributeError, views: Iterable[Any]) -> str | None:
    """A better message, if Python's is about one of these views."""
    words = str(error).split("'")
    named = [view for view in views if type(error.obj) is view or view.__qualname__ in words]
    for view in named or [view for view in views if error.obj is None and view.__name__ in words]:
        return str(view.unknown(error.name or (words[1] if words[0] else words[3])))
    return None


@engine_code
class ProgramView(_Explained):
    __slots__ = __match_args__ = ("_lane",)
    _lane: Any
    _role = "self"

    def __init__(self, lane: Any) -> None:
        object.__setattr__(self, "_lane", lane)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise TypeError(self.unknown(name))

    @classmethod
    def unknown(cls, name: str) -> str:
        if name in ("wake_all", "halt"):
            return f"only master can call {name}()"
        advice = ". Only master can set a parameter: keep state in a field or an aggregator"
        return super().unknown(name) + advice * (not difflib.get_close_matches(name, dir(cls)) or hasattr(cls, name))

    @property
    def num_vertices(self) -> Any:
        return self._lane.clock.num_vertices

    @property
    def num_edges(self) -> Any:
        return self._lane.clock.num_edges


@engine_code
class VertexProgramView(ProgramView):
    __slots__ = ()

    @property
    def superstep(self) -> Any:
        return self._lane.clock.superstep


@engine_code
class NeighborView(_Explained):
    """What every worker knows of a vertex."""

    __slots__ = __match_args__ = ("_lane", "_slot")
    _role = "neighbor"

    def __init__(self, lane: Any, slot: int) -> None:
        self._lane, self._slot = lane, slot

    @property
    def id(self) -> Any:
        return self._lane.graph.ids[self._slot]

    @property
    def side(self) -> int:
        return 1 if self._lane.graph.ranks[self._slot] >= self._lane.graph.split else 0

    @property
    def degree(self) -> Any:
        return self._lane.graph.degrees[self._slot]

    @property
    def in_degree(self) -> Any:
        return self._lane.graph.in_degrees[self._slot]

    @property
    def out_degree(self) -> Any:
        return self._lane.graph.out_degrees[self._slot]


@engine_code
class VertexView(NeighborView):
    __slots__ = ()
    _role = "vertex"
    _edge: Any  # the class of its edges

    @property
    def out_edges(self) -> Any:
        return _edges_of(self, self._lane.graph.out, OutEdges)

    @property
    def in_edges(self) -> Any:
        return _edges_of(self, self._lane.graph.into, Edges)

    @property
    def edges(self) -> Any:
        return _edges_of(self, self._lane.graph.both, Edges)

    def has_edge(self, id: Any) -> bool:
        graph = self._lane.graph
        rank = graph.rank_of(id)
        return rank >= 0 and graph.has_arc(self._slot, rank)  # type: ignore[no-any-return]

    def random(self) -> float:
        lane, clock = self._lane, self._lane.clock
        if lane.drawer != self._slot:
            lane.drawer, lane.draws = self._slot, 0
        lane.draws += 1
        return _draw(clock.seed, lane.graph.ranks[self._slot], clock.superstep, clock.phase << 32 | lane.draws)


@engine_code
class ChangingVertexView(VertexView):
    """In `init`, `compute` and `apply`."""

    __slots__ = ()

    def remove(self) -> None:
        self._lane.removed.append(self._slot)

    def _add_edge(self, id: Any, weight: Any, fields: Any) -> None:
        lane = self._lane
        lane.added.append(lane.added.rows.check((self._slot, lane.graph.slot_of(id), weight, fields)))


@engine_code
class PregelVertexView(ChangingVertexView):
    __slots__ = ()

    def broadcast(self, message: Any, along: str = "out") -> None:
        outbox, graph = self._lane.outbox, self._lane.graph
        if along == "out":
            channel, degree = 1, graph.out_degrees[self._slot]
        elif along == "in":
            channel, degree = graph.in_channel, graph.in_degrees[self._slot]
        elif along == "all":
            channel, degree = graph.all_channel, graph.degrees[self._slot]
        else:
            raise ValueError('along is "out", "in" or "all"')
        outbox.broadcast(self._slot, outbox.values.check(message), channel, degree)

    def send(self, id: Any, message: Any) -> None:
        outbox = self._lane.outbox
        outbox.send(self._slot, self._lane.graph.slot_of(id), outbox.values.check(message))

    def vote_to_halt(self) -> None:
        self._lane.inbox.status[self._slot] &= ~AWAKE

    def retire(self) -> None:
        self._lane.inbox.status[self._slot] = RETIRED


@engine_code
class ApplyVertexView(ChangingVertexView):
    __slots__ = ()

    def stay_active(self) -> None:
        self._lane.stays = 1


@engine_code
def _edges_of(vertex: Any, arcs: Any, edges: Any) -> Any:
    start = arcs.offsets[vertex._slot]
    return edges(vertex, arcs, start, arcs.offsets[vertex._slot + 1] - start)


@engine_code
class Edges(SequenceView):
    __slots__ = __match_args__ = ("_vertex", "_arcs", "_start", "_count")

    def __init__(self, vertex: Any, arcs: Any, start: int, count: int) -> None:
        self._vertex, self._arcs, self._start, self._count = vertex, arcs, start, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> Any:
        vertex, arcs, position = self._vertex, self._arcs, self._start + position
        return vertex._edge(vertex._lane, arcs.neighbors[position], arcs.arc(position))


@engine_code
class OutEdges(Edges):
    __slots__ = ()

    def _at(self, position: int) -> Any:
        arc = (self._start + position) & 0x7FFFFFFFFFFFFFFF  # so that the compiler knows it for an out-arc
        return self._vertex._edge(self._vertex._lane, -1, arc)


@engine_code
class EdgeView(_Explained):
    __slots__ = __match_args__ = ("_lane", "_other", "_arc")
    _role = "edge"

    def __init__(self, lane: Any, other: int, arc: int) -> None:
        self._lane, self._other, self._arc = lane, other, arc

    @property
    def _far(self) -> Any:
        """An out-edge looks its other end up only when asked, so a loop that becomes a broadcast reads no arc."""
        return self._other if self._other >= 0 else self._lane.graph.out.neighbors[self._arc]

    @property
    def neighbor(self) -> Any:
        return self._lane.graph.ids[self._far]

    @property
    def weight(self) -> Any:
        graph = self._lane.graph
        if graph.weighted:
            return graph.out_weights[self._arc] if self._arc >= 0 else graph.in_weights[~self._arc]
        if graph.weight_is_faulty:
            raise NoWeight
        return 1


@engine_code
class ChangingEdgeView(EdgeView):
    __slots__ = ()

    def remove(self) -> None:
        self._lane.edge_fields.removed.write(self._arc, True)


@engine_code
class PregelEdgeView(ChangingEdgeView):
    __slots__ = ()

    def send(self, message: Any) -> None:
        lane, out = self._lane, self._lane.graph.out
        if lane.outbox.combines:  # noqa: SIM102 (decided at compile time)
            if 0 <= self._arc < out.count - _AHEAD:
                lane.outbox.box.expect(out.neighbors[self._arc + _AHEAD])
        lane.outbox.send(lane.slot, self._far, lane.outbox.values.check(message))

    # The compiler offers these what a loop would send along every out-edge.
    def _offer_same(self, message: Any) -> bool:
        return False if self._lane.outbox.relays else self._offer(message, 1)

    def _offer_plus(self, message: float) -> bool:
        return self._offer(message, WEIGHED) if self._lane.outbox.adds_weights else False

    def _offer_times(self, message: float) -> bool:
        return self._offer(message, WEIGHED) if self._lane.outbox.multiplies_weights else False

    def _offer(self, message: Any, channel: int) -> bool:
        lane, outbox = self._lane, self._lane.outbox
        if outbox.channels[lane.slot] or outbox.last == lane.slot:
            return False
        outbox.broadcast(lane.slot, outbox.values.check(message), channel, lane.graph.out_degrees[lane.slot])
        return True


@Kernel
@engine_code
def _draw(seed: int, rank: int, superstep: int, draw: int) -> float:
    """The finaliser of SplitMix64, over each input in turn. The masks make the shifts logical."""
    state = seed
    for word in (rank, superstep, draw):
        state += word * -0x61C8864680B583EB + 1
        state = (state ^ (state >> 30 & 0x3FFFFFFFF)) * -0x40A7B892E31B1A47
        state = (state ^ (state >> 27 & 0x1FFFFFFFFF)) * -0x6B2FB644ECCEEE15
        state ^= state >> 31 & 0x1FFFFFFFF
    return (state >> 11 & 0x1FFFFFFFFFFFFF) / 9007199254740992.0


def member(name: str) -> str:
    """What a frame calls the user's field, parameter or aggregator."""
    return f"of_{name}"


def _vertex_field(name: str, writable: bool) -> property:
    @engine_code
    def read(self: Any) -> Any:
        return getattr(self._lane.fields, name)[self._slot]

    @engine_code
    def read_only(self: Any) -> Any:
        return getattr(self._lane.frozen, name)[self._slot]

    @engine_code
    def write(self: Any, value: Any) -> None:
        column = getattr(self._lane.fields, name)
        column[self._slot] = column.check(value)

    return property(read, write) if writable else property(read_only)


def _edge_field(name: str, writable: bool) -> property:
    @engine_code
    def read(self: Any) -> Any:
        return getattr(self._lane.edge_fields, name).read(self._arc)

    @engine_code
    def write(self: Any, value: Any) -> None:
        getattr(self._lane.edge_fields, name).write(self._arc, value)

    return property(read, write if writable else None)


def _output(name: str, table: bool) -> property:
    @engine_code
    def aggregator(self: Any) -> Any:
        return getattr(self._lane.outputs, name)

    @engine_code
    def rows(self: Any) -> Any:
        return Table(self._lane, getattr(self._lane.outputs, name))

    return property(rows if table else aggregator)


def _add_edge(fields: tuple[Field, ...], defaults: list[Any]) -> Callable[..., None]:
    """`add_edge(id, weight=None, field=default, ...)`, with a keyword for each field of the edges."""
    names = [field.name for field in fields if field.name != "weight"]
    values = "".join(f"{field.name}, " for field in fields)
    source = f"lambda self, id, {', '.join(['weight', *names])}: self._add_edge(id, weight, ({values}False,))"
    function = eval(_compiled(source, "<add_edge>", "eval"), {"__name__": __name__})
    given = dict(zip((field.name for field in fields), defaults, strict=True))
    function.__defaults__ = (given.get("weight"), *(given[name] for name in names))
    function.__name__ = "add_edge"
    function.__qualname__ = f"add_edge({values}){function.__defaults__}"  # which the cache's key must see
    return engine_code(function)  # type: ignore[no-any-return]


def _join(behaviour: type, users: type, role: str, members: dict[str, Any], rules: dict[str, str]) -> Any:
    members = {
        **members,
        "_generated": True,
        "_rules": rules,
        "__slots__": (),
        "__qualname__": f"{users.__name__} ({role})",
    }
    # `type.__new__` passes over the metaclass, which would make a program's view a dataclass.
    return type.__new__(type(users), users.__name__, (behaviour, users), members)


def program_view(schema: Schema, compiled: bool) -> Any:
    members = {p.name: reader(p, member(p.name), compiled) for p in schema.parameters}
    members |= {aggregate.name: _output(member(aggregate.name), False) for aggregate in schema.aggregates}
    members |= {name: _output(member(name), True) for name in schema.tables}
    return _join(ProgramView if schema.model == "bsp" else VertexProgramView, schema.cls, "self", members, {})


_PREGEL_ONLY = ("broadcast", "send", "vote_to_halt", "retire")


def edge_view(schema: Schema, behaviour: type, where: str) -> Any:
    writable = behaviour is not EdgeView
    members = {field.name: _edge_field(member(field.name), writable) for field in schema.edge_fields}
    rules = dict.fromkeys([*members, "remove"] * (not writable), f"{where} cannot change an edge")
    rules["send"] = f"{where} cannot send along an edge"
    return _join(behaviour, schema.edge, f"edge in {where}", members, rules)


def vertex_view(schema: Schema, behaviour: Any, where: str, edge: Any = None, edge_defaults: Any = ()) -> Any:
    writable = issubclass(behaviour, ChangingVertexView)
    members: dict[str, Any] = {field.name: _vertex_field(member(field.name), writable) for field in schema.fields}
    writer = "apply" if schema.model == "gas" else "compute"
    frozen = f"{behaviour._role} is read-only in {where}: a vertex is written by its own {writer}"
    rules = dict.fromkeys([*members, "remove", "add_edge"] * (not writable), frozen)
    rules |= {name: f"{name}() works only in a Pregel program's compute" for name in _PREGEL_ONLY}
    rules["stay_active"] = "stay_active() works only in a GAS program's apply"
    if edge is None:
        rules |= dict.fromkeys(
            ("edges", "in_edges", "out_edges", "has_edge"), "a neighbour's edges may be on another worker"
        )
    members["_edge"] = edge
    if writable:
        members["add_edge"] = _add_edge(schema.edge_fields, edge_defaults)
    return _join(behaviour, schema.vertex, f"{behaviour._role} in {where}", members, rules)
