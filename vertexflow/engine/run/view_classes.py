"""Makes a run's classes of views. Each joins a class of views.py, the user's class, and a property for each field."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.run.edge_fields import defaults_of_additions
from vertexflow.engine.run.faults import Explained
from vertexflow.engine.run.fields import is_own_id, member, without_columns
from vertexflow.engine.run.parameters import as_held, view_for
from vertexflow.engine.run.usage import Usage
from vertexflow.engine.run.views import (
    ChangingVertexView,
    EdgeView,
    NeighborView,
    ProgramView,
    TableView,
    VertexProgramView,
)
from vertexflow.model.facts import TYPE
from vertexflow.model.schema import Field, Parameter, Schema

V = TypeVar("V", bound=Explained)

_PREGEL_ONLY = ("broadcast", "send", "vote_to_halt", "retire")
_NEED_EDGES = ("edges", "in_edges", "out_edges", "has_edge")
_NO_TYPES = "only a graph from vf.from_tables has types. To read a column, declare `type: str = vf.column()`"
_compile = functools.lru_cache(compile)


class ViewClasses:
    """A class is made for each method of the program that gets a view, so that errors can say what that may not do."""

    def __init__(self, schema: Schema, codec: Codec, usage: Usage) -> None:
        self._schema, self._codec, self._usage, compiled = schema, codec, usage, usage.compiled
        self.made: list[type[Explained]] = []
        members = {
            parameter.name: _parameter(as_held(parameter, compiled), compiled) for parameter in schema.parameters
        }
        members |= {aggregate.name: _aggregator(member(aggregate.name)) for aggregate in schema.aggregates}
        members |= {name: _table(member(name)) for name in schema.tables}
        behaviour = ProgramView if schema.model == "bsp" else VertexProgramView
        self.program = self._join(behaviour, schema.cls, "self", members, rules={})

    def edge(self, behaviour: type[EdgeView], method: str) -> type[EdgeView]:
        """Returns the class of the edges in a method."""
        writable = behaviour is not EdgeView
        members = {field.name: _edge_field(member(field.name), writable) for field in self._schema.edge_fields}
        rules = {} if writable else dict.fromkeys([*members, "remove"], f"{method} cannot change an edge")
        rules["send"] = f"{method} cannot send along an edge"
        if self._codec.ids.have_named_types and not hasattr(self._schema.edge, TYPE):
            members.setdefault(TYPE, property(_edge_type))
        return self._join(behaviour, self._schema.edge, f"edge in {method}", members, rules)

    def vertex(
        self, behaviour: type[NeighborView], method: str, edge: type[EdgeView] | None = None
    ) -> type[NeighborView]:
        """Returns the class of the vertex or the neighbour in a method. A vertex has edges of the class `edge`."""
        schema, writable = self._schema, issubclass(behaviour, ChangingVertexView)
        members: dict[str, object] = {f.name: _vertex_field(member(f.name), writable) for f in schema.fields}
        rules = {}
        if writable:
            members["add_edge"] = _add_edge(defaults_of_additions(schema.edge_fields, self._codec))
            if self._usage.adds_vertices and not hasattr(schema.vertex, "add_vertex"):
                members.setdefault("add_vertex", _add_vertex(without_columns(schema.fields), self._codec))
            rules["add_vertex"] = "add_vertex must be named in the program's own code, and not only in a parameter"
        else:
            writer = "apply" if schema.model == "gas" else "compute"
            reason = f"{behaviour._role} is read-only in {method}: a vertex is written by its own {writer}"
            rules = dict.fromkeys([*members, "remove", "add_edge", "add_vertex", "wake_at"], reason)
        rules |= {name: f"{name}() works only in a Pregel program's compute" for name in _PREGEL_ONLY}
        rules["stay_active"] = "stay_active() works only in a GAS program's apply"
        if edge is None:
            rules |= dict.fromkeys(_NEED_EDGES, "a neighbour's edges may be on another worker")
        members["_edge"] = edge
        if self._codec.ids.types and not hasattr(schema.vertex, TYPE):
            members.setdefault(TYPE, property(_vertex_type))
        return self._join(behaviour, schema.vertex, f"{behaviour._role} in {method}", members, rules)

    def _join(
        self, behaviour: type[V], users: type, role: str, members: Mapping[str, object], rules: Mapping[str, str]
    ) -> type[V]:
        namespace = {
            **members,
            "_generated": True,  # by which the compiler's fingerprint knows it
            "_rules": {TYPE: _NO_TYPES, **rules} if TYPE not in members and behaviour._role != "self" else rules,
            "__slots__": (),
            "__qualname__": f"{users.__name__} ({role})",
        }
        # `type.__new__` passes over the metaclass, which would make a program's view a dataclass.
        joined: type[V] = type.__new__(type(users), users.__name__, (behaviour, users), namespace)
        self.made.append(joined)
        return joined


# In compiled code, `getattr` with a name from a closure is resolved at compile time.
def _parameter(parameter: Parameter, compiled: bool) -> property:
    name = member(parameter.name)
    view: Callable[..., object] = view_for(parameter)

    @engine_code
    def one(self: ProgramView) -> object:
        return getattr(self._lane.parameters, name)[0]

    @engine_code
    def many(self: ProgramView) -> object:
        return view(getattr(self._lane.parameters, name))

    return property(many if compiled and parameter.many else one)


def _aggregator(name: str) -> property:
    @engine_code
    def read(self: ProgramView) -> object:
        return getattr(self._lane.outputs, name)

    return property(read)


def _table(name: str) -> property:
    @engine_code
    def read(self: ProgramView) -> TableView:
        return TableView(self._lane, getattr(self._lane.outputs, name))

    return property(read)


def _vertex_field(name: str, writable: bool) -> property:
    @engine_code
    def read(self: NeighborView) -> object:
        return getattr(self._lane.fields, name)[self._slot]

    @engine_code
    def read_only(self: NeighborView) -> object:
        return getattr(self._lane.read_only_fields, name)[self._slot]

    @engine_code
    def write(self: NeighborView, value: object) -> None:
        column = getattr(self._lane.fields, name)
        column[self._slot] = column.check(value)

    return property(read, write) if writable else property(read_only)


def _edge_field(name: str, writable: bool) -> property:
    @engine_code
    def read(self: EdgeView) -> object:
        return getattr(self._lane.edge_fields, name).read(self._arc)

    @engine_code
    def write(self: EdgeView, value: object) -> None:
        getattr(self._lane.edge_fields, name).write(self._arc, value)

    return property(read, write if writable else None)


@engine_code
def _vertex_type(self: NeighborView) -> object:
    graph = self._lane.graph
    return graph.vertex_types[graph.side_of(self._slot)]


@engine_code
def _edge_type(self: EdgeView) -> object:
    graph = self._lane.graph
    return graph.edge_types[graph.out_types[self._arc] if self._arc >= 0 else graph.in_types[~self._arc]]


def _add_edge(defaults: Mapping[str, object]) -> Callable[..., None]:
    """Returns `add_edge(id, weight=None, field=default, ...)`, with a keyword for each field of the edges."""
    values = "".join(f"{name}, " for name in defaults)
    return _method("add_edge", {"weight": None, **defaults}, f"self._add_edge(id, weight, ({values}False,))")


def _add_vertex(fields: Sequence[Field], codec: Codec) -> Callable[..., None]:
    """Returns `add_vertex(id, field=default, ...)`. None stands for the vertex's own id, where that is the default."""
    others = defaults_of_additions([field for field in fields if not is_own_id(field)], codec, of_edges=False)
    values = "".join(f"{field.name}, " for field in fields)
    defaults = {field.name: others.get(field.name) for field in fields}
    return _method("add_vertex", defaults, f"self._add_vertex(id, ({values}False,))")


def _method(name: str, defaults: Mapping[str, object], body: str) -> Callable[..., None]:
    """Returns a method that takes an id and these keywords."""
    source = f"lambda {', '.join(['self', 'id', *defaults])}: {body}"
    function: Callable[..., None] = eval(_compile(source, f"<{name}>", "eval"), {"__name__": __name__})
    function.__defaults__ = tuple(defaults.values())
    function.__name__ = function.__qualname__ = name
    return engine_code(function)
