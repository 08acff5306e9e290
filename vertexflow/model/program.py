"""The three ways to write a program."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, dataclass_transform

import numpy as np

from vertexflow.errors import ProgramError
from vertexflow.model.combiners import Combiner
from vertexflow.model.state import Direction, Vertex

V = TypeVar("V", bound=Vertex[Any])
M = TypeVar("M")

Messages = Sequence


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Parameters(type):
    """Makes each program class a keyword-only dataclass, with errors that name its parameters."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        # A dataclass would ignore a new default without an annotation, and refuse a list as one.
        inherited = getattr(cls, "__dataclass_fields__", {})
        annotations = {name: inherited[name].type for name in members if name in inherited}
        cls.__annotations__ = annotations = annotations | inspect.get_annotations(cls)
        for name, annotation in annotations.items():
            if isinstance(members.get(name), list | dict | set | np.ndarray) and "ClassVar" not in str(annotation):
                setattr(cls, name, dataclasses.field(default_factory=functools.partial(copy.copy, members[name])))
        dataclasses.dataclass(cls, kw_only=True, eq=False)  # type: ignore[arg-type]

    if not TYPE_CHECKING:

        def __call__(cls, *arguments, **parameters):
            signature = inspect.signature(cls.__init__)
            try:
                signature.bind(None, *arguments, **parameters)
            except TypeError as error:
                known = ", ".join(list(signature.parameters)[1:]) or "none"
                raise ProgramError(f"{cls.__name__}(): {error}. Its parameters, given by name, are: {known}") from None
            return super().__call__(*arguments, **parameters)


class Program(metaclass=_Parameters):
    """Annotated attributes of a subclass are its parameters, as in a dataclass.

    An optional `master(self)` runs on the driver after each superstep. It reads aggregators, sets this
    run's parameters, and may call `wake_all()` or `halt()`.
    """

    if TYPE_CHECKING:

        @property
        def num_vertices(self) -> int: ...
        @property
        def num_edges(self) -> int: ...
        def wake_all(self) -> None: ...
        def halt(self) -> None: ...


class VertexProgram(Program, Generic[V, M]):
    """An optional `init(self, vertex)` runs on every vertex before superstep 0."""

    combine: ClassVar[Combiner | None] = None

    if TYPE_CHECKING:

        @property
        def superstep(self) -> int: ...


class Pregel(VertexProgram[V, M]):
    """`Pregel[State, Message]`: define `compute(self, vertex, messages)`.

    Every vertex computes in superstep 0. A message is read in the next superstep and wakes a halted
    vertex. The run ends when all have halted and no message is on its way. An optional
    `relay(self, message, edge)` changes a broadcast as it crosses each edge.
    """


class GAS(VertexProgram[V, M]):
    """`GAS[State, Gathered]`: define `gather`, `apply` and `scatter`.

    `gather(self, vertex, edge, neighbor)` sees the state of the superstep before, `apply(self, vertex,
    total)` writes the vertex, and `scatter(self, vertex, edge, neighbor)` sees the new state and returns
    True to wake the neighbour. With `mode="async"`, an optional `priority(self, vertex)` puts the
    highest first.
    """

    gather_edges: ClassVar[Direction | None] = "in"
    scatter_edges: ClassVar[Direction | None] = "out"


class BSP(Program, Generic[V]):
    """`BSP[State]`: define `superstep(self, peer, messages)`, which sees a whole partition as arrays."""
