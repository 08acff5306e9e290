"""Makes a run's classes of views. Each joins a class of views.py, the user's class, and a property for each field."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeVar

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.run.edge_fields import defaults_of_new_edges
from vertexflow.engine.run.faults import Explained
from vertexflow.engine.run.fields import member
from vertexflow.engine.run.parameters import as_held, view_for
from vertexflow.engine.run.views import (
    ChangingVertexView,
    EdgeView,
    NeighborView,
    ProgramView,
    TableView,
    VertexProgramView,
)
from vertexflow.model.schema import Parameter, Schema

V = TypeVar("V", bound=Explained)

_PREGEL_ONLY = ("broadcast", "send", "vote_to_halt", "retire")
_NEED_EDGES = ("edges", "in_edges", "out_edges", "has_edge")
_compile = functools.lru_cache(compile)


class ViewClasses:
    """A class is made for each method of the program that gets a view, so that errors can say what that may not do."""

    def __init__(self, schema: Schema, codec: Codec, compiled: bool) -> None:
        self._schema, self._codec = schema, codec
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
        return self._join(behaviour, self._schema.edge, f"edge in {method}", members, rules)

    def vertex(
        self, behaviour: type[NeighborView], method: str, edge: type[EdgeView] | None = None
    ) -> type[NeighborView]:
        """Returns the class of the vertex or the neighbour in a method. A vertex has edges of the class `edge`."""
        schema, writable = self._schema, issubclass(behaviour, ChangingVertexView)
        members: dict[str, object] = {f.name: _vertex_field(member(f.name), writable) for f in schema.fields}
        rules = {}
        if writable:
            members["add_edge"] = _add_edge(defaults_of_new_edges(schema.edge_fields, self._codec))
        else:
            writer = "apply" if schema.model == "gas" else "compute"
            reason = f"{behaviour._role} is read-only in {method}: a vertex is written by its own {writer}"
            rules = dict.fromkeys([*members, "remove", "add_edge", "wake_at"], reason)
        rules |= {name: f"{name}() works only in a Pregel program's compute" for name in _PREGEL_ONLY}
        rules["stay_active"] = "stay_active() works only in a GAS program's apply"
        if edge is None:
            rules |= dict.fromkeys(_NEED_EDGES, "a neighbour's edges may be on another worker")
        members["_edge"] = edge
        return self._join(behaviour, schema.vertex, f"{behaviour._role} in {method}", members, rules)

    def _join(
        self, behaviour: type[V], users: type, role: str, members: Mapping[str, object], rules: Mapping[str, str]
    ) -> type[V]:
        namespace = {
            **members,
            "_generated": True,  # by which the compiler's fingerprint knows it
            "_rules": rules,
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


def _add_edge(defaults: Mapping[str, object]) -> Callable[..., None]:
    """Returns `add_edge(id, weight=None, field=default, ...)`, with a keyword for each field of the edges."""
    keywords = ["weight", *(name for name in defaults if name != "weight")]
    values = "".join(f"{name}, " for name in defaults)
    source = f"lambda self, id, {', '.join(keywords)}: self._add_edge(id, weight, ({values}False,))"
    function: Callable[..., None] = eval(_compile(source, "<add_edge>", "eval"), {"__name__": __name__})
    function.__defaults__ = tuple(defaults.get(name) for name in keywords)
    function.__name__ = "add_edge"
    function.__qualname__ = f"add_edge({values}){function.__defaults__}"  # which the cache's key must see
    return engine_code(function)
