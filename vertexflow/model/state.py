"""The state of vertices and edges. Users declare fields on these; the engine supplies the behaviour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal

from typing_extensions import TypeVar

from vertexflow.model.identity import Id

Direction = Literal["out", "in", "all"]


@dataclass(frozen=True)
class ColumnDefault:
    name: str | None
    missing: Any


def column(name: str | None = None, missing: Any = ...) -> Any:
    """A field's default that reads a column of the graph, by default the one named as the field is.

    `missing` stands in for nulls. Without it a null is an error, unless the field's type allows None.
    """
    return ColumnDefault(name, missing)


class _NoStrayAttributes(type):
    """Leaves instances without a `__dict__`, so that a write to a misspelt field raises."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> "_NoStrayAttributes":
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

        def send(self, message: Any) -> None: ...
        def remove(self) -> None: ...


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
        def degree(self) -> int: ...
        @property
        def in_degree(self) -> int: ...
        @property
        def out_degree(self) -> int: ...
        @property
        def edges(self) -> Sequence[E]: ...
        @property
        def in_edges(self) -> Sequence[E]: ...
        @property
        def out_edges(self) -> Sequence[E]: ...
        def has_edge(self, id: Id) -> bool:
            """Whether an out-edge leads to that id."""

        def broadcast(self, message: Any, along: Direction = "out") -> None: ...
        def send(self, id: Id, message: Any) -> None: ...
        def vote_to_halt(self) -> None:
            """Sleep until a message comes."""

        def retire(self) -> None:
            """Halt for good. Later messages are dropped."""

        def stay_active(self) -> None:
            """In GAS, run in the next superstep even if no neighbour wakes this vertex."""

        def random(self) -> float:
            """A number in [0, 1) that depends only on the seed, the vertex, the superstep and the draw."""

        def remove(self) -> None: ...
        def add_edge(self, id: Id, weight: float | None = None, **fields: Any) -> None: ...
