"""The state of vertices and edges. Users declare fields on these; the engine supplies the behaviour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal

from typing_extensions import TypeVar

from vertexflow.model.identity import Id

Direction = Literal["out", "in", "all"]


@dataclass(frozen=True)
class ColumnDefault:
    """What `column` returns, to mark a field as one that starts from a column of the graph."""

    name: str | None  # None for the field's own name
    missing: object  # what stands in for a null, or Ellipsis if nothing does


def column(name: str | None = None, missing: object = ...) -> Any:
    """Returns a default that makes a field start from a column of the graph, by default the one of the same name.

    `missing` stands in for nulls. Without it a null is an error, unless the field's type allows None.
    """
    return ColumnDefault(name, missing)


class _NoStrayAttributes(type):
    """Leaves instances without a `__dict__`, so that a write to a misspelt field raises."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, object]) -> "_NoStrayAttributes":
        return super().__new__(cls, name, bases, {"__slots__": (), **members})


class Edge(metaclass=_NoStrayAttributes):
    """An edge, seen from one of its ends. Annotated attributes of a subclass are its fields."""

    if TYPE_CHECKING:

        @property
        def neighbor(self) -> Id:
            """The id at the other end."""

        @property
        def weight(self) -> float:
            """The `weight` column, or 1 on a graph without edge columns."""

        @property
        def type(self) -> str:
            """In a graph from `vf.from_tables`, the type of its relation."""

        def send(self, message: object) -> None:
            """Sends a message to the vertex at the other end."""

        def remove(self) -> None:
            """Removes this edge from the graph."""


E = TypeVar("E", bound=Edge, default=Edge)


class Vertex(Generic[E], metaclass=_NoStrayAttributes):
    """A vertex. Annotated attributes of a subclass are its fields; underscored ones stay out of results."""

    if TYPE_CHECKING:

        @property
        def id(self) -> Id: ...
        @property
        def side(self) -> int:
            """In a bipartite graph, 0 for a source and 1 for a target."""

        @property
        def type(self) -> str:
            """In a graph from `vf.from_tables`, the vertex's type."""

        @property
        def degree(self) -> int: ...
        @property
        def in_degree(self) -> int: ...
        @property
        def out_degree(self) -> int: ...
        @property
        def edges(self) -> Sequence[E]:
            """All the vertex's edges, in order of the neighbour's id."""

        @property
        def in_edges(self) -> Sequence[E]: ...
        @property
        def out_edges(self) -> Sequence[E]: ...
        def has_edge(self, id: Id) -> bool:
            """Tells whether an out-edge leads to that id."""

        def broadcast(self, message: object, along: Direction = "out", *, distinct: bool = False) -> None:
            """Sends a message along each of these edges, at a cost to the sender that does not grow with its degree.

            With `distinct` it goes once to each other vertex, whatever loops and parallel edges there are.
            """

        def send(self, id: Id, message: object) -> None:
            """Sends a message to any vertex, which need not be a neighbour."""

        def vote_to_halt(self) -> None:
            """Lets the vertex sleep until a message comes."""

        def wake_at(self, time: int) -> None:
            """Runs the vertex when the program's `virtual_time` gets there, even if it has halted and has no mail."""

        def retire(self) -> None:
            """Halts the vertex for good. Later messages to it are dropped."""

        def stay_active(self) -> None:
            """In GAS, runs the vertex in the next superstep even if no neighbour wakes it."""

        def random(self) -> float:
            """Returns a number in [0, 1) that depends only on the seed, the vertex, the superstep and the draw."""

        def remove(self) -> None:
            """Removes this vertex and its edges from the graph."""

        def add_edge(self, id: Id, weight: float | None = None, **fields: object) -> None:
            """Adds an edge from this vertex to that id, with these values for its fields."""

        def add_vertex(self, id: object, **fields: object) -> None:
            """Adds a vertex with these values for its fields, unless the id exists. It runs in the next superstep."""
