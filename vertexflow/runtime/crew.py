"""Defines a crew: one generation of a cluster's workers. A loss or a resize ends it, and a new one takes over."""

import itertools
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from vertexflow.errors import ClusterError
from vertexflow.runtime.nodes import Request

T = TypeVar("T")

Arguments: TypeAlias = tuple[object, ...]
"""Holds the arguments that a job gets after the worker."""

Barrier: TypeAlias = Callable[[list[Any]], object]
"""Takes each worker's report of a round, and returns the command for all of them. The job decides their types."""

_KEYS_PER_PROCESS = 2**48  # far more than a process can use up
_FIRST_KEY = secrets.randbits(64) * _KEYS_PER_PROCESS
OWN_KEYS = range(_FIRST_KEY, _FIRST_KEY + _KEYS_PER_PROCESS)
"""Holds this process's keys. It starts at random, so that processes which share workers use different ones."""

new_key = itertools.count(OWN_KEYS.start).__next__
"""Returns a key for `worker.held`, or the id of a job, that is higher than all before."""


class WorkerLost(ClusterError):
    """Says that the crew is gone, with all that it held. `Cluster.recovering` catches this and starts a new one.

    `is_news` is true only for the first thread to notice the loss, and never if the crew was closed on purpose.
    """

    def __init__(self, message: str, *, is_news: bool = False) -> None:
        super().__init__(message)
        self.is_news = is_news


class KilledForMemory(WorkerLost):
    """Says that a worker was lost for lack of memory. Unless it `was_at_work`, that may have been before this job."""

    def __init__(self, message: str, *, is_news: bool, was_at_work: bool) -> None:
        super().__init__(message, is_news=is_news)
        self.was_at_work = was_at_work


class StoredLost(ClusterError):
    """Says that some `Stored` bytes have gone with their node."""


class Stored(Protocol):
    """Stands for some bytes that outlive the worker that made them. It may be an argument of any crew's job."""

    def fetch(self) -> bytes:
        """Returns the bytes, or raises `StoredLost`."""


class AtHand(NamedTuple):
    """Holds `Stored` bytes in this process. They travel with the job that is given them."""

    content: bytes

    def fetch(self) -> bytes:
        return self.content


class Crew(Protocol):
    """Runs jobs on a fixed set of workers. `InProcess` and `Actors` serve users, and `SimulatedCrew` serves tests."""

    nodes: list[str]  # the name of each worker's node
    threads: list[int]  # by worker
    start_seconds: float  # how long it takes to start a crew of actors

    def run(self, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None) -> list[object]:
        """Runs `job(worker, *arguments[i])` on each worker i through all its rounds, and returns their results."""

    def call(self, index: int, job: Callable[..., T], arguments: Arguments) -> T:
        """Runs a job without rounds on one worker, and returns its result."""

    def store(self, job: Callable[..., bytes], arguments: Mapping[int, Arguments]) -> dict[int, Stored]:
        """Runs a job without rounds on some workers, by index. The bytes that actors make stay on their nodes."""

    def usable(self) -> bool:
        """Tells whether the crew can take a new job."""

    def bytes_read(self) -> int:
        """Returns how much input the workers' processes have read, as far as they tell at once. Any thread may ask."""

    def draining(self) -> frozenset[str]:
        """Returns the names of those of its nodes that are about to go. It is cheap enough for every barrier."""

    def mended(self, request: Request) -> "Crew | None":
        """Returns a crew of this lost one's survivors, with all that they hold, and of new workers for the others.

        It returns None if none has survived, or there is no room. The caller still closes this crew.
        """

    def free(self, key: int) -> None:
        """Drops `worker.held[key]` on every worker before the next job. It is safe in a finaliser."""

    def close(self) -> None:
        """Ends the workers."""

    def close_soon(self) -> None:
        """Ends the workers, perhaps a moment later. Unlike `close`, it is safe in a finaliser."""


class Lease(Protocol):
    """Gives the use of workers that belong to a published graph."""

    name: str  # of that graph

    def crew(self) -> Crew | None:
        """Returns those workers, after having any that are lost replaced, or None if they have gone for good."""

    def release(self) -> None:
        """Ends the lease."""


class FairLock:
    """Acts as a reentrant lock, but goes to a waiting thread before its last holder can take it again.

    It guards a worker. With a plain lock, a run would take the worker back before a waiting query had woken up.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._next_in_line = threading.Lock()

    def turn(self) -> AbstractContextManager[object]:
        """Waits until any earlier waiter has had the lock, and returns it for a `with` statement.

        This class is no context manager itself, as Ctrl-C could come between the lines of an `__enter__` in Python.
        """
        if not self._lock._is_owned():  # type: ignore[attr-defined]
            with self._next_in_line, self._lock:
                pass
        return self._lock
