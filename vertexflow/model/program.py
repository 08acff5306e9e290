"""The base classes of the three ways to write a program: Pregel, GAS and BSP."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, dataclass_transform

import numpy as np

from vertexflow.errors import ProgramError
from vertexflow.model.annotations import annotations_of, signature_of
from vertexflow.model.combiners import Combiner
from vertexflow.model.state import Direction, Vertex

V = TypeVar("V", bound=Vertex[Any])
M = TypeVar("M")

Messages = Sequence
"""`Messages[float]` annotates what `compute` gets: all the messages, or with a combiner one or none."""


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Parameters(type):
    """Makes each program class a keyword-only dataclass, with errors that name its parameters."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, object]) -> None:
        super().__init__(name, bases, members)
        # A dataclass would ignore a new default for an inherited parameter, unless it is annotated again.
        inherited = getattr(cls, "__dataclass_fields__", {})
        annotations = {name: inherited[name].type for name in members if name in inherited}
        cls.__annotations__ = annotations = annotations | annotations_of(cls)
        # It would also refuse a mutable default, so each instance gets a copy of that.
        for name, annotation in annotations.items():
            if isinstance(members.get(name), list | dict | set | np.ndarray) and "ClassVar" not in str(annotation):
                setattr(cls, name, dataclasses.field(default_factory=functools.partial(copy.copy, members[name])))
        dataclasses.dataclass(cls, kw_only=True, eq=False)  # type: ignore[arg-type]

    if not TYPE_CHECKING:  # A type checker would take this for the signature of every program.

        def __call__(cls, *arguments, **parameters):
            signature = signature_of(cls.__init__)
            try:
                signature.bind(None, *arguments, **parameters)
            except TypeError as error:
                known = ", ".join(list(signature.parameters)[1:]) or "none"
                raise ProgramError(f"{cls.__name__}(): {error}. Its parameters, given by name, are: {known}") from None
            return super().__call__(*arguments, **parameters)


class Program(metaclass=_Parameters):
    """The base class of `Pregel`, `GAS` and `BSP`, one of which a program subclasses.

    Annotated attributes of a subclass are its parameters, as in a dataclass, and are given by name.

    An optional `master(self)` runs on the driver after each superstep. It reads aggregators, sets this
    run's parameters, and may call `wake_all()` or `halt()`.
    """

    if TYPE_CHECKING:

        @property
        def num_vertices(self) -> int: ...
        @property
        def num_edges(self) -> int: ...
        def wake_all(self) -> None:
            """In `master`, makes the halted vertices compute in the next superstep."""

        def halt(self) -> None:
            """In `master`, ends the run, which counts as converged."""


class VertexProgram(Program, Generic[V, M]):
    """What Pregel and GAS programs share: their methods see one vertex at a time.

    An optional `init(self, vertex)` runs on every vertex before superstep 0. `combine` merges the messages, or the
    gathered values, of each vertex.
    """

    combine: ClassVar[Combiner | None] = None

    if TYPE_CHECKING:

        @property
        def superstep(self) -> int: ...
        @property
        def virtual_time(self) -> int:
            """The superstep, plus all the time that was skipped while vertices only waited for `wake_at`."""


class Pregel(VertexProgram[V, M]):
    """A program in which vertices send each other messages.

    Subclass `Pregel[State, Message]`, and define `compute(self, vertex, messages)`.

    Every vertex computes in superstep 0. A message is read in the next superstep and wakes a halted
    vertex. The run ends when all have halted and no message is on its way. An optional
    `relay(self, message, edge)` changes a broadcast as it crosses each edge.

    With a combiner, an optional `order(self, vertex, message)` returns a number, and the woken vertices with the lowest
    run first. The others keep their mail. `order_width` fixes the range of keys that runs in one superstep.
    """


class GAS(VertexProgram[V, M]):
    """A program in which vertices read their neighbours: gather, apply, scatter.

    Subclass `GAS[State, Gathered]`, and define those three methods. `gather_edges` and `scatter_edges` say which edges
    the first and the last are called for, and None leaves that step out.

    `gather(self, vertex, edge, neighbor)` sees the state of the superstep before, `apply(self, vertex,
    total)` writes the vertex, and `scatter(self, vertex, edge, neighbor)` sees the new state and returns
    True to wake the neighbour. With `mode="async"`, an optional `priority(self, vertex)` puts the
    highest first.
    """

    gather_edges: ClassVar[Direction | None] = "in"
    scatter_edges: ClassVar[Direction | None] = "out"


class BSP(Program, Generic[V]):
    """A program that sees a whole partition at once, as arrays.

    Subclass `BSP[State]`, and define `superstep(self, peer, messages)`. It gets a `vf.Peer` and a list of `vf.Message`,
    and is plain Python, which can call a `vf.kernel`.
    """
