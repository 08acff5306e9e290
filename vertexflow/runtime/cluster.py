"""The workers of a graph, as the driver sees them: the same calls in this process and on Ray."""

import math
import numbers
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from vertexflow.compiler.interrupts import keeping_interrupts
from vertexflow.engine.worker import Job
from vertexflow.errors import ClusterError, Error, InputError, RecoveryWarning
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
# A resize from actors to actors carries a result or a derived graph through the driver up to this size, and replays
# larger ones, for which the driver may have no room.
CARRIED_BYTES = 1 << 30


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
        self.replaying = threading.RLock()  # held while residents are made again
        self.residents: weakref.WeakValueDictionary[int, Resident[Any]] = weakref.WeakValueDictionary()
        self._pid = os.getpid()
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
        crew = self._crew_for_job()
        args = _as_they_arrive(crew, args)
        if each is None:
            arguments = [args] * len(crew.nodes)
        else:
            arguments = [(own, *args) for own, _ in zip(each, crew.nodes, strict=True)]
        return keeping_interrupts(lambda: crew.run(job, arguments, barrier))

    def call(self, index: int, job: Callable[..., T], *args: Any) -> T:
        """One worker's result of a job that has no rounds."""
        crew = self._crew_for_job()
        result: T = crew.call(index, job, _as_they_arrive(crew, args))
        return result

    def ship(self, value: T) -> T:
        """An argument that arrives on the workers as `value`, with the user's code that it refers to.

        For actors it is a snapshot, globals and closures included, which a replay can use at any later time.
        """
        return value if self.in_process or isinstance(value, Shipped) else cast("T", Shipped(by_value(value)))

    def recovering(self, action: Callable[[Crew], T]) -> T:
        """Calls `action`, and again with a new crew after each loss. Of nested calls, the outermost does."""
        self._notice_fork()
        attempt = self._attempt
        if attempt.crew:
            return action(attempt.crew)
        attempt.failures = 0
        while True:
            crew = self._working_crew()
            try:
                attempt.crew = crew
                return keeping_interrupts(partial(action, crew))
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
        """Moves all residents to that many new workers. If one cannot move, all stay where they are."""
        workers = check_count("workers", workers, least=0)
        self._notice_fork()
        with self._replacing:
            try:
                self.recovering(partial(self._move, workers))
            finally:
                if isinstance(self._crew, InProcess):
                    for resident in self._residents_on(self._crew):
                        resident.settle_in_process()

    def admit(self, resident: Resident[Any], crew: Crew) -> bool:
        """Lists a new resident among those that a resize moves. Returns False if its crew has just been replaced."""
        with self._replacing:
            self.residents[resident.key] = resident
            return crew is self._crew

    def sizes(self, counts: Sequence[int] | None) -> list[Size]:
        """The present size, and then what each of these numbers of workers would have, or a range of those that fit."""
        if self.in_process:
            return sizes_on_this_machine(counts, self.threads, self._threads)
        request = self._request(None, False)
        return sizes_on_ray(counts, request, self.nodes, (self._attempt.crew or self._crew).threads, self._threads)

    def close(self) -> None:
        if self._pid != os.getpid() and not self.in_process:
            return  # the actors are the parent process's
        self._notice_fork()
        with self._replacing:
            self._closed = True
            self._crew.close()

    def _move(self, workers: int, old: Crew) -> None:
        residents, most_bytes = self._residents_on(old), CARRIED_BYTES if workers and self.workers else math.inf
        for resident in residents:
            resident.prepare_to_move(most_bytes)
        if self._resources and workers and self.workers:
            # The old actors may hold what the new ones need, and must end first. So the inputs are tried beforehand.
            for resident in residents:
                if resident.needs_input:
                    _unless_input_is_gone(partial(resident.rehearse_move, old), resident, most_bytes)
            old.close()
        new = self._start(workers)
        try:
            for resident in residents:
                bring = partial(self._bring, resident, new)
                if resident.needs_input and old.usable():
                    _unless_input_is_gone(bring, resident, most_bytes)
                bring()
        except BaseException:
            new.close()
            raise
        self._replace(new)
        self._wanted = workers

    def _bring(self, resident: Resident[Any], new: Crew) -> None:
        try:
            with self._working_with(new):
                resident.bring_to(new)
        except WorkerLost as loss:  # which must not pass for a loss of the old workers
            raise ClusterError(f"the graph stays where it is, as its new workers failed: {loss}") from loss

    @contextmanager
    def _working_with(self, crew: Crew) -> Iterator[None]:
        before, self._attempt.crew = self._attempt.crew, crew
        try:
            yield
        finally:
            self._attempt.crew = before

    def _residents_on(self, crew: Crew) -> list[Resident[Any]]:
        """Returns the open ones, parents before their children."""
        return [held for _, held in sorted(self.residents.items()) if held.is_on(crew) and not held.closed]

    def _crew_for_job(self) -> Crew:
        self._notice_fork()
        return self._attempt.crew or self._working_crew()

    def _notice_fork(self) -> None:
        """Takes new locks in a forked process, which lacks the threads that may have held the old ones."""
        if self._pid == os.getpid():
            return
        if not isinstance(self._crew, InProcess):
            raise ClusterError(
                "this graph's actors belong to the process that made it, and a forked process cannot use them: "
                "use threads, or give the graph workers=0"
            )
        self._pid, self._replacing, self.replaying = os.getpid(), threading.RLock(), threading.RLock()
        self._crew.renew_after_fork()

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
        from vertexflow.runtime.ray.actors import start_actors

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


def _as_they_arrive(crew: Crew, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Opens, for the worker in this process, what was shipped while the graph was on actors."""
    if not isinstance(crew, InProcess):
        return arguments
    return tuple(argument.open() if isinstance(argument, Shipped) else argument for argument in arguments)


def _unless_input_is_gone(read: Callable[[], None], graph: Resident[Any], most_bytes: float) -> None:
    """Calls `read`. If the graph cannot be read again, it is copied from the workers that still hold it."""
    try:
        read()
    except WorkerLost:
        raise
    except Error:
        with suppress(InputError):  # its memory budget has no room for a copy
            graph.prepare_to_move(most_bytes, input_is_gone=True)
        if graph.needs_input:
            raise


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
    from vertexflow.runtime.ray.connection import user_has_ray

    return user_has_ray()
