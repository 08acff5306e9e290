"""What a `vf.BSP` program sees of its partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from numpy.typing import NDArray

from vertexflow.model.state import Direction

T = TypeVar("T")


class Arcs(NamedTuple):
    """The vertex numbered `peer.start + i` has `neighbors[offsets[i] : offsets[i + 1]]`, in order of id."""

    offsets: NDArray[Any]
    neighbors: NDArray[Any]


class Message(NamedTuple):
    sender: int  # a peer's index
    arrays: tuple[NDArray[Any], ...]


class Peer(ABC):
    """One partition. All vertices have numbers from 0, and this peer owns those from `start` up to `stop`."""

    index: int
    count: int  # of peers
    threads: int
    superstep: int
    directed: bool
    start: int
    stop: int
    ids: NDArray[Any]  # by number: what a `vf.Id` field holds for each vertex, in the order of the user's ids
    ranks: NDArray[Any]  # by number: the position of each id among the sorted ids
    numbers: NDArray[Any]  # by rank
    out_degrees: NDArray[Any]  # by number
    in_degrees: NDArray[Any]
    fields: Any  # an array for each field, with an item for each of the peer's own vertices
    state: dict[str, Any]  # numbers and arrays of numbers, kept between supersteps and in checkpoints

    def remove(self, *anything: Any) -> NoReturn:
        raise TypeError("a BSP program cannot mutate the graph: derive one from its result with subgraph")

    add_edge = remove

    @abstractmethod
    def arcs(self, along: Direction = "out") -> Arcs: ...

    @abstractmethod
    def edge_column(self, name: str = "weight", along: Direction = "out", narrow: bool = False) -> NDArray[Any]:
        """An item for each of `arcs(along).neighbors`.

        `narrow` saves a copy: weights come as they are stored, in the smallest type that holds them exactly.
        """

    @abstractmethod
    def random(self) -> NDArray[Any]:
        """By number, a draw in [0, 1) for every vertex. It depends only on the seed, the vertex and the superstep."""

    @abstractmethod
    def number(self, id: Any) -> int: ...

    @abstractmethod
    def owners(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """The index of the peer that owns each vertex."""

    @abstractmethod
    def send(self, peer: int, *arrays: Any) -> None:
        """Copies of the arrays arrive as one message in the next superstep, and wake that peer."""

    @abstractmethod
    def send_to_all(self, *arrays: Any) -> None:
        """This peer included."""

    @abstractmethod
    def send_to_others(self, *arrays: Any) -> None: ...

    @abstractmethod
    def send_to_owners(self, numbers: NDArray[Any], *arrays: NDArray[Any]) -> None:
        """Each owner gets its own vertices' numbers, and the matching items of the arrays."""

    @abstractmethod
    def vote_to_halt(self) -> None: ...

    @abstractmethod
    def parallel(self, task: Callable[[int], T]) -> list[T]:
        """Calls `task(thread)` on each thread at once. A `vf.kernel` releases the GIL."""

    @abstractmethod
    def sweep(self, task: Callable[[int, int, int], T]) -> list[T]:
        """Cuts the peer's own vertices into runs, and calls `task(thread, first, stop)` for each as threads come free.

        The results are in order of number, and there is at least one.
        """
