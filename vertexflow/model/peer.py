"""What a `vf.BSP` program sees of its partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vertexflow.model.arrays import Floats, Integers
from vertexflow.model.state import Direction

T = TypeVar("T")
Item = TypeVar("Item", bound=np.generic)


class Arcs(NamedTuple):
    """The arcs of a peer's own vertices, in compressed rows. An arc is an edge as one of its ends holds it.

    The vertex numbered `peer.start + i` has the numbers `neighbors[offsets[i] : offsets[i + 1]]`, in order of id.
    """

    offsets: Integers
    neighbors: Integers


class Message(NamedTuple):
    """The `arrays` of one call of a `send` method, and the index of the peer that was their `sender`."""

    sender: int
    arrays: tuple[NDArray[Any], ...]


class Local(ABC):
    """A peer's own vertices and their neighbours. These arrays grow with the peer's share, and not with the graph.

    Each of those vertices has a slot, from 0. The first `own` slots are the peer's own vertices, so slot i has the
    number `peer.start + i`. The others are mirrors: other peers' vertices that have an edge to or from one of these, in
    order of number. A slot means nothing to another peer, so send numbers.

    Attributes:
        own: The number of the peer's own vertices.
        size: The number of slots.
        mirrors: The number of each mirror, which ascend.
        ids: By slot, what a `vf.Id` field holds for each vertex.
        ranks: By slot, each vertex's rank.
        out_degrees: By slot, each vertex's out-degree.
        in_degrees: By slot, each vertex's in-degree.
    """

    own: int
    size: int
    mirrors: Integers
    ids: Integers
    ranks: Integers
    out_degrees: Integers
    in_degrees: Integers

    @abstractmethod
    def arcs(self, along: Direction = "out") -> Arcs:
        """Returns the same arcs as `Peer.arcs`, with slots for neighbours."""

    @abstractmethod
    def numbers(self, slots: NDArray[np.integer]) -> Integers:
        """Returns the numbers of these slots."""

    @abstractmethod
    def slots(self, numbers: NDArray[np.integer]) -> Integers:
        """Returns the slots of these numbers, and -1 for those that have none here."""

    @abstractmethod
    def ids_of(self, ranks: NDArray[np.integer]) -> Integers:
        """Returns what a `vf.Id` field holds for the vertices of these ranks, which may be any peer's."""

    @abstractmethod
    def random(self, ranks: NDArray[np.integer]) -> Floats:
        """Returns a draw in [0, 1) for each of these ranks, which may be any peer's.

        A draw depends only on the seed, the rank and the superstep. It is not the one that `Peer.random` gives.
        """


class Peer(ABC):
    """One partition of the graph, as the `superstep` of a BSP program sees it.

    Every vertex of the graph has a number, from 0, which is the same on all peers. This peer owns the vertices from
    `start` up to `stop`. A vertex also has a rank, which is the position of its id among the sorted ids.

    The arrays by number and by rank have an item for every vertex of the graph, and are built when they are first read.
    A program that is to hold only its share of a large graph uses `local` instead of them, `arcs` and `random`.

    Attributes:
        index: This peer's index, from 0.
        count: The number of peers.
        threads: The number of threads that `parallel` and `sweep` use.
        superstep: The current superstep, from 0.
        directed: Whether the graph is directed.
        num_vertices: The number of vertices in the whole graph.
        budget: The bytes that `memory=` allows each worker, or None.
        local: The peer's own vertices and their neighbours.
        start: The number of the peer's first vertex.
        stop: One more than the number of its last vertex.
        ids: By number, what a `vf.Id` field holds for each vertex. These integers sort as the user's ids do.
        ranks: By number, each vertex's rank.
        numbers: By rank, each vertex's number.
        out_degrees: By number, each vertex's out-degree.
        in_degrees: By number, each vertex's in-degree.
        fields: Has an array for each field, such as `fields.score`, with an item for each of the peer's own vertices.
        state: Keeps numbers and arrays of numbers between supersteps, and in checkpoints.
    """

    index: int
    count: int
    threads: int
    superstep: int
    directed: bool
    num_vertices: int
    budget: int | None
    local: Local
    start: int
    stop: int
    ids: Integers
    ranks: Integers
    numbers: Integers
    out_degrees: Integers
    in_degrees: Integers
    fields: Any
    state: dict[str, Any]

    def remove(self, *anything: object) -> NoReturn:
        """Raises `TypeError`, because only a vertex program can mutate the graph."""
        raise TypeError("a BSP program cannot mutate the graph: derive one from its result with subgraph")

    add_edge = add_vertex = remove

    @abstractmethod
    def arcs(self, along: Direction = "out") -> Arcs:
        """Returns the out-arcs, the in-arcs or all arcs of the peer's own vertices."""

    @abstractmethod
    def edge_column(self, name: str = "weight", along: Direction = "out", narrow: bool = False) -> NDArray[Any]:
        """Returns an edge column, with an item for each of `arcs(along).neighbors`.

        `narrow` saves a copy: weights come as they are stored, in the smallest type that holds them exactly.
        """

    @abstractmethod
    def random(self) -> Floats:
        """Returns a draw in [0, 1) for every vertex, by number.

        A draw depends only on the seed, the vertex and the superstep, so all peers get the same ones.
        """

    @abstractmethod
    def number(self, id: object) -> int:
        """Returns the number of the vertex with this id."""

    @abstractmethod
    def owners(self, numbers: NDArray[np.integer]) -> Integers:
        """Returns the index of the peer that owns each of these vertices."""

    @abstractmethod
    def send(self, peer: int, *arrays: ArrayLike) -> None:
        """Sends copies of the arrays to one peer. They arrive as one message in the next superstep, and wake it."""

    @abstractmethod
    def send_to_all(self, *arrays: ArrayLike) -> None:
        """Sends the arrays to every peer, this one included."""

    @abstractmethod
    def send_to_others(self, *arrays: ArrayLike) -> None:
        """Sends the arrays to every peer but this one."""

    @abstractmethod
    def send_to_owners(self, numbers: NDArray[np.integer], *arrays: NDArray[np.generic]) -> None:
        """Sends each owner those of `numbers` that are its own vertices, and then the matching items of each array."""

    @abstractmethod
    def add_rows(self, table: str, ranks: NDArray[np.integer], *columns: NDArray[Any] | Arcs) -> None:
        """Adds many rows to the program's table of this name, which lie as if the vertices of `ranks` had added them.

        A column has an item for each row. One of ids has what a `vf.Id` field holds, and one of arrays is an `Arcs`.
        """

    @abstractmethod
    def vote_to_halt(self) -> None:
        """Lets this peer sleep until a message comes. The run ends when all sleep and no message is on its way."""

    @abstractmethod
    def parallel(self, task: Callable[[int], T]) -> list[T]:
        """Calls `task(thread)` on each thread at once, and returns the results. A `vf.kernel` releases the GIL."""

    @abstractmethod
    def sweep(self, task: Callable[[int, int, int], T]) -> list[T]:
        """Cuts the peer's own vertices into runs, and calls `task(thread, first, stop)` for each as threads come free.

        Returns the results in order of number. There is always at least one.
        """

    @abstractmethod
    def reserve(self, size: int) -> None:
        """Declares that the peer holds up to so many bytes from now on, in state, temporary arrays and messages.

        It raises an `InputError` that names the budget needed if there is no room, so call it before allocating. Each
        call replaces the last. Arrays from `zeros` and the arcs don't count. Without a budget it does nothing.
        """

    @abstractmethod
    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        """Returns an array of zeros that lies on disk under a budget, as the arcs do. It may be kept in `state`.

        What is read or written of it takes memory until it is let go, so go through it with `blocks` or `sweep`.
        """

    @abstractmethod
    def blocks(self, offsets: NDArray[np.integer], arc_bytes: int = 4) -> Iterator[tuple[int, int]]:
        """Cuts compressed rows into runs, and yields `(first, stop)` for each in order. There is always at least one.

        Row i has the arcs from `offsets[i]` up to `offsets[i + 1]`, for each of which the loop reads, writes or
        allocates `arc_bytes`. Under a budget, all arrays on disk are let go whenever the runs have filled the room that
        `reserve` leaves. Without one, all rows are one run.
        """

    @abstractmethod
    def release(self) -> None:
        """Lets go of what has been read or written of all arrays on disk. They keep their items."""
