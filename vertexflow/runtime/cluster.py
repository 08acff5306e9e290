"""The workers of a graph, as the driver sees them: the same calls in this process and on Ray."""

import numbers
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from vertexflow.compiler.interrupts import heeding
from vertexflow.engine.worker import Job
from vertexflow.errors import ClusterError, InputError, RecoveryWarning
from vertexflow.options import check_count
from vertexflow.runtime.costs import Size
from vertexflow.runtime.crew import Barrier, Crew, WorkerLost
from vertexflow.runtime.in_process import InProcess
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.shipping import Shipped, by_value
from vertexflow.runtime.sizes import sizes_on_ray, sizes_on_this_machine

if TYPE_CHECKING:
    from vertexflow.runtime.placement import Request

__all__ = ["Cluster", "Resident", "start_cluster"]

T = TypeVar("T")

MAX_FAILURES = 3
MAX_THREADS = 1024


class _Attempt(threading.local):
    """What one thread is doing under `Cluster.recovering`."""

    crew: Crew | None = None  # fixed for the attempt, as a newer crew would lack its residents
    failures = 0


class Cluster:
    """Runs jobs on a crew of workers, and replaces the crew when one of them is lost."""

    def __init__(
        self,
        workers: int | None,
        threads: int | None,
        resources: Mapping[str, float],
        labels: Mapping[str, str],
        needed_bytes: int = 0,
    ) -> None:
        self.needed_bytes = needed_bytes  # by all workers together, as far as is known
        self._threads, self._resources, self._labels = threads, dict(resources), dict(labels)
        self._speeds: dict[str, float] = {}
        self._attempt = _Attempt()
        self._replacing = threading.RLock()
        self._closed = False
        self._adopt(self._start(workers))
        self._wanted = self.workers

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def workers(self) -> int:
        """As users count them: 0 is this process."""
        return 0 if self.in_process else self.size

    @property
    def start_seconds(self) -> float:
        return self._crew.start_seconds

    @property
    def nodes(self) -> list[str]:
        """The name of each worker's node."""
        return (self._attempt.crew or self._crew).nodes

    @property
    def threads(self) -> int:
        """Threads per worker: the most that any has, where their nodes differ."""
        return max((self._attempt.crew or self._crew).threads)

    @property
    def in_process(self) -> bool:
        return isinstance(self._attempt.crew or self._crew, InProcess)

    @overload
    def run(
        self, job: Callable[..., Job[T]], *args: Any, each: Sequence[Any] | None = None, barrier: Barrier | None = None
    ) -> list[T]: ...

    @overload
    def run(
        self, job: Callable[..., T], *args: Any, each: Sequence[Any] | None = None, barrier: Barrier | None = None
    ) -> list[T]: ...

    def run(
        self, job: Callable[..., Any], *args: Any, each: Sequence[Any] | None = None, barrier: Barrier | None = None
    ) -> list[Any]:
        """Each worker's result of `job(worker, *args)`, or of `job(worker, each[i], *args)`.

        After a round with reports, `barrier(reports)` runs here and gives the workers' next command.
        """
        crew = self._attempt.crew or self._working_crew()
        if each is None:
            arguments = [args] * len(crew.nodes)
        else:
            arguments = [(own, *args) for own, _ in zip(each, crew.nodes, strict=True)]
        return heeding(lambda: crew.run(job, arguments, barrier))

    def call(self, index: int, job: Callable[..., T], *args: Any) -> T:
        """One worker's result of a job that has no rounds."""
        result: T = (self._attempt.crew or self._working_crew()).call(index, job, args)
        return result

    def ship(self, value: T) -> T:
        """An argument that arrives on the workers as `value`, with the user's code that it refers to."""
        return value if self.in_process else cast("T", Shipped(by_value(value)))

    def recovering(self, action: Callable[[Crew], T]) -> T:
        """Calls `action`, and again with a new crew after each loss. Of nested calls, the outermost does."""
        attempt = self._attempt
        if attempt.crew:
            return action(attempt.crew)
        attempt.failures = 0
        while True:
            crew = self._working_crew()
            try:
                attempt.crew = crew
                return heeding(partial(action, crew))
            except WorkerLost as loss:
                attempt.crew = None
                self._note_loss(crew, loss)
            finally:
                attempt.crew = None

    def note_progress(self) -> None:
        """Forgives this thread's failures so far: its run has got further than before."""
        self._attempt.failures = 0

    def note_speeds(self, speeds: Sequence[float]) -> None:
        """Each worker's throughput in a run, by which nodes are chosen from now on."""
        crew = self._attempt.crew or self._crew
        by_thread = [speed / threads for speed, threads in zip(speeds, crew.threads, strict=True)]
        self._speeds |= {node: speed / max(by_thread) for node, speed in zip(crew.nodes, by_thread, strict=True)}

    def resize(self, workers: int) -> None:
        """Replaces the workers by that many. Residents are rebuilt when they are next used."""
        check_count("workers", workers, least=0)
        with self._replacing:
            self._check_open()
            if self._resources:
                self._crew.close()  # it may hold what the new one needs
            self._replace(self._start(int(workers)))
            self._wanted = int(workers)

    def sizes(self, counts: Sequence[int] | None) -> list[Size]:
        """The present size, and then what each of these numbers of workers would have, or a range of those that fit."""
        if self.in_process:
            return sizes_on_this_machine(counts, self.threads, self._threads)
        request = self._request(None, False)
        return sizes_on_ray(counts, request, self.nodes, (self._attempt.crew or self._crew).threads, self._threads)

    def close(self) -> None:
        with self._replacing:
            self._closed = True
            self._crew.close()

    def _note_loss(self, crew: Crew, loss: WorkerLost) -> None:
        self._check_open()
        crew.close()
        self._attempt.failures += 1
        if self._attempt.failures >= MAX_FAILURES:
            raise ClusterError(f"gave up after {MAX_FAILURES} failures without progress: {loss}") from loss
        if loss.news:
            warnings.warn(f"{loss}; replaying on new workers", RecoveryWarning, stacklevel=2)

    def _working_crew(self) -> Crew:
        with self._replacing:
            self._check_open()
            if not self._crew.usable():
                self._crew.close()
                self._replace(self._start(self._wanted, or_fewer=True))
            return self._crew

    def _start(self, workers: int | None, or_fewer: bool = False) -> Crew:
        if workers == 0:
            return InProcess(self._threads)
        from vertexflow.runtime.actors import start_actors

        return start_actors(self._request(workers, or_fewer), self._threads)

    def _request(self, workers: int | None, or_fewer: bool) -> "Request":
        from vertexflow.runtime.placement import Request

        return Request(workers, or_fewer, self._resources, self._labels, self.needed_bytes, self._speeds)

    def _replace(self, crew: Crew) -> None:
        self._finalizer.detach()
        self._crew.close()
        self._adopt(crew)

    def _adopt(self, crew: Crew) -> None:
        self._crew = crew
        self._finalizer = weakref.finalize(self, crew.close_soon)

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("the graph is closed, and its workers are gone") from None


def start_cluster(
    workers: int | None,
    threads: int | None,
    resources: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    needed_bytes: int = 0,
) -> Cluster:
    """Starts `workers` Ray actors, each with `resources`, on nodes with `labels`; 0 is this process.

    The default is an actor per node of the user's Ray, and this process where there is none.
    """
    if workers is not None:
        workers = check_count("workers", workers, least=0)
    elif not _user_has_ray():
        workers = 0
    if threads is not None:
        threads = check_count("threads", threads, least=1)
        if threads > MAX_THREADS:
            raise InputError(f"threads must be at most {MAX_THREADS}, not {threads}")
    if workers == 0 and (resources or labels):
        raise InputError("resources and labels choose Ray nodes, but the graph is to stay in this process")
    for name, amount in (resources or {}).items():
        if not isinstance(amount, numbers.Real) or not amount > 0:
            raise InputError(f"resources[{name!r}] must be a positive number, not {amount!r}")
    return Cluster(workers, threads, resources or {}, labels or {}, needed_bytes)


def _user_has_ray() -> bool:
    if "ray" not in sys.modules and not os.environ.get("RAY_ADDRESS"):
        return False
    from vertexflow.runtime.connection import user_has_ray

    return user_has_ray()
