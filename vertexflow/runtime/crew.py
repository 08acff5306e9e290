"""One generation of a cluster's workers. A loss or a resize replaces all of them together."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from vertexflow.errors import ClusterError

Barrier = Callable[[list[Any]], Any]


class WorkerLost(ClusterError):
    """The crew is gone, with all that it held. `Resident.use` recovers from this."""

    news = False  # true only for the first thread to notice, and never if the crew was closed on purpose


class Turns:
    """A lock that is fair to one waiter. With a plain one, a run would take the worker back before a query woke up."""

    def __init__(self) -> None:
        self._busy, self._next_in_line = threading.RLock(), threading.Lock()

    def mine(self) -> AbstractContextManager[Any]:
        """The lock itself, as Ctrl-C could come between the lines of an `__enter__` or `__exit__` in Python."""
        if not self._busy._is_owned():  # type: ignore[attr-defined]
            with self._next_in_line, self._busy:
                pass
        return self._busy


class Crew(Protocol):
    nodes: list[str]  # per worker
    threads: list[int]  # per worker
    start_seconds: float  # that starting actors takes

    def run(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], barrier: Barrier | None) -> list[Any]:
        """Runs `job(worker, *arguments[i])` on each worker i, to its end."""

    def call(self, index: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """Runs a job without rounds on one worker."""

    def usable(self) -> bool:
        """Whether it can take a new job."""

    def free(self, key: int) -> None:
        """Drops `worker.held[key]` before the next job. Safe in a finaliser."""

    def close(self) -> None:
        """Ends the workers."""

    def close_soon(self) -> None:
        """`close`, for a finaliser."""


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
