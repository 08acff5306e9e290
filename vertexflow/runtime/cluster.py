"""Gives the driver the same calls for workers in this process and on Ray, and replaces workers that are lost."""

import numbers
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple, Protocol, TypeVar, cast, overload

from vertexflow.compiler.interrupts import keeping_interrupts
from vertexflow.engine.tables.saved_graphs import keep_only_parts
from vertexflow.engine.worker import Job
from vertexflow.errors import ClusterError, Error, InputError, RecoveryWarning, warn
from vertexflow.options import check_count
from vertexflow.runtime.costs import Size
from vertexflow.runtime.crew import Arguments, Barrier, Crew, KilledForMemory, Lease, Stored, WorkerLost
from vertexflow.runtime.in_process import InProcess
from vertexflow.runtime.nodes import Request
from vertexflow.runtime.shipping import Shipped
from vertexflow.runtime.sizes import sizes_on_ray, sizes_on_this_machine
from vertexflow.runtime.transfer import Delivery, Transfer

T = TypeVar("T")

# So many losses without progress end a call, or a job that kills its own worker would be replayed for ever.
MAX_FAILURES = 3
MAX_THREADS = 1024  # on one worker; more is taken for a mistake

_MEMORY_ADVICE = (
    "Spread the graph over more or larger nodes, give it a budget with memory=, "
    "or have the program hold less, for example by giving its messages a combiner"
)


class NodeLeaving(Exception):
    """Ends an action whose crew `is_leaving`. `Cluster.recovering` moves the residents, and calls the action again."""


class Carried(Protocol):
    """Declares what a cluster needs to bring held data to a new crew. `Resident` implements and explains it."""

    key: int
    closed: bool

    def is_on(self, crew: Crew) -> bool: ...
    def key_for_parts(self) -> int | None: ...
    def note_parts_kept(self, crew: Crew) -> None: ...
    def prepare_for_actors(self) -> None: ...
    def take_delivery(self, delivery: Delivery) -> None: ...
    def note_arrival(self, crew: Crew) -> None: ...
    def bring_to(self, crew: Crew) -> None: ...
    def settle_in_process(self) -> None: ...


class Settings(NamedTuple):
    """Holds the arguments with which a `Cluster` is made."""

    workers: int | None
    threads: int | None
    resources: Mapping[str, float]
    labels: Mapping[str, str]
    needed_bytes: int


class _Attempt(threading.local):
    """Records what one thread is doing under `Cluster.recovering`."""

    crew: Crew | None = None  # it is fixed for the attempt, as a newer crew would lack its residents
    failures = 0  # since the last progress


class Cluster:
    """Runs jobs on a crew of workers, and replaces the crew after a loss or in a resize. `start_cluster` makes one."""

    def __init__(
        self,
        workers: int | None,
        threads: int | None,
        resources: Mapping[str, float],
        labels: Mapping[str, str],
        needed_bytes: int = 0,
        lease: Lease | None = None,
    ) -> None:
        self.lease = lease  # if the workers are those of a published graph
        self.needed_bytes = needed_bytes  # by all workers together, as far as is known
        self._threads, self._resources, self._labels = threads, dict(resources), dict(labels)
        self._speeds: dict[str, float] = {}  # by node, as `Request.speeds`
        self._unmovable: frozenset[str] = frozenset()  # the draining nodes that it has failed to move off
        self._attempt = _Attempt()
        self._replacing = threading.RLock()  # it is held while the crew changes
        self.replaying = threading.RLock()  # it is held while residents are made again
        self.residents: weakref.WeakValueDictionary[int, Carried] = weakref.WeakValueDictionary()
        self._pid = os.getpid()
        self.closed = False
        self._adopt(self._leased_crew() or self._start(workers))
        self._wanted_workers = self.workers  # a crew that replaces a lost one may have fewer

    @property
    def size(self) -> int:
        """The number of workers, which is 1 in this process."""
        return len(self.nodes)

    @property
    def workers(self) -> int:
        """The number of workers as users count them, for whom 0 is this process."""
        return 0 if self.in_process else self.size

    @property
    def start_seconds(self) -> float:
        """How long it takes to start new actors."""
        return self._crew.start_seconds

    @property
    def nodes(self) -> list[str]:
        """The name of each worker's node."""
        return self._current_crew.nodes

    @property
    def threads(self) -> int:
        """The number of threads on a worker. Where the nodes differ, it is the most that any has."""
        return max(self._current_crew.threads)

    @property
    def in_process(self) -> bool:
        return isinstance(self._current_crew, InProcess)

    @property
    def _current_crew(self) -> Crew:
        """The crew of this thread's attempt, or else the latest."""
        return self._attempt.crew or self._crew

    # Jobs

    @overload
    def run(
        self,
        job: Callable[..., Job[T]],
        *args: object,
        each: Sequence[object] | None = None,
        barrier: Barrier | None = None,
    ) -> list[T]: ...

    @overload
    def run(
        self, job: Callable[..., T], *args: object, each: Sequence[object] | None = None, barrier: Barrier | None = None
    ) -> list[T]: ...

    def run(
        self,
        job: Callable[..., object],
        *args: object,
        each: Sequence[object] | None = None,
        barrier: Barrier | None = None,
    ) -> Sequence[object]:
        """Returns each worker's result of `job(worker, *args)`, or of `job(worker, each[i], *args)`.

        After a round with reports, `barrier(reports)` runs here and gives the workers' next command.
        """
        crew = self._crew_for_job()
        args = _as_they_arrive(crew, args)
        if each is None:
            arguments = [args] * len(crew.nodes)
        else:
            arguments = [(own, *args) for own, _ in zip(each, crew.nodes, strict=True)]
        # A kept Ctrl-C is raised as the job ends at the latest, so the caller never acts on its results.
        return keeping_interrupts(lambda: crew.run(job, arguments, barrier))

    def call(self, index: int, job: Callable[..., T], *args: object) -> T:
        """Returns one worker's result of a job that has no rounds."""
        crew = self._crew_for_job()
        return crew.call(index, job, _as_they_arrive(crew, args))

    def store(self, job: Callable[..., bytes], *args: object) -> list[Stored]:
        """Returns what stands for each worker's result of a job without rounds, which outlives that worker."""
        crew = self._crew_for_job()
        return list(crew.store(job, dict.fromkeys(range(len(crew.nodes)), args)).values())

    def ship(self, value: T) -> T:
        """Returns an argument that arrives on the workers as `value`, with the user's code that it refers to.

        For actors it is a snapshot, globals and closures included, which a replay can use at any later time.
        """
        if self.in_process or isinstance(value, Shipped):
            return value
        return cast("T", Shipped(value))

    def recovering(self, action: Callable[[Crew], T]) -> T:
        """Returns `action(crew)`, and calls it again with a new crew after each loss.

        It first moves off any node that is draining. Where calls are nested, only the outermost does either.
        """
        self._notice_fork()
        attempt = self._attempt
        if attempt.crew:
            return action(attempt.crew)
        attempt.failures = 0
        while True:
            crew = self._working_crew()
            try:
                attempt.crew = crew
                if self.is_leaving():
                    self._move_off_draining_nodes(crew)
                    continue
                # This covers the time between the action's jobs, when Ray's finalisers may also run.
                return keeping_interrupts(partial(action, crew))
            except NodeLeaving:
                continue
            except WorkerLost as loss:
                attempt.crew = None
                self._note_loss(crew, loss)
            finally:
                attempt.crew = None

    def bytes_read(self) -> int:
        """Returns how much input the workers' processes have read. Any thread may ask, also during a job."""
        return self._crew.bytes_read()

    def is_leaving(self) -> bool:
        """Tells whether a worker's node is draining, in which case a run puts its state aside and raises."""
        crew = self._current_crew
        return crew is self._crew and not crew.draining() <= self._unmovable

    def note_progress(self) -> None:
        """Forgives this thread's failures so far, as its run has got further than before."""
        self._attempt.failures = 0

    def note_speeds(self, speeds: Sequence[float]) -> None:
        """Records each worker's throughput in a run, by which nodes are chosen from now on."""
        crew = self._current_crew
        by_thread = [speed / threads for speed, threads in zip(speeds, crew.threads, strict=True)]
        self._speeds |= {node: speed / max(by_thread) for node, speed in zip(crew.nodes, by_thread, strict=True)}

    # Sizes

    @property
    def settings(self) -> Settings:
        """What it takes to start another cluster like this one, on actors."""
        return Settings(self._wanted_workers or None, self._threads, self._resources, self._labels, self.needed_bytes)

    def resize(self, workers: int, lease: Lease | None = None) -> None:
        """Carries all residents to that many new workers, or to those of a lease. If one cannot go, all stay."""
        workers = check_count("workers", workers, least=0)
        self._notice_fork()
        with self._replacing:
            try:
                self.recovering(partial(self._resize, workers, lease=lease))
            finally:
                if isinstance(self._crew, InProcess):
                    for resident in self._residents_on(self._crew):
                        resident.settle_in_process()

    def admit(self, resident: Carried, crew: Crew) -> bool:
        """Lists a new resident among those that a resize carries. Returns False if its crew has just been replaced."""
        with self._replacing:
            self.residents[resident.key] = resident
            return crew is self._crew

    def sizes(self, counts: Sequence[int] | None) -> list[Size]:
        """Returns the present size, and then that of each of these numbers of workers, or of a range that fits."""
        if self.in_process:
            return sizes_on_this_machine(counts, self._current_crew, self._threads)
        return sizes_on_ray(counts, self._current_crew, self._threads, self._request(None, or_fewer=False))

    def close(self) -> None:
        """Ends the workers for good."""
        if self._pid != os.getpid() and not self.in_process:
            return  # the actors are the parent process's
        self._notice_fork()
        with self._replacing:
            self.closed = True
            self._leave(self._crew)
            self._take_lease(None)

    # Resizing

    def _move_off_draining_nodes(self, crew: Crew) -> None:
        """Carries all residents to new workers on other nodes. If that fails, they stay until their node goes."""
        with self._replacing:
            if crew is not self._crew:
                return  # another thread has done it
            draining = crew.draining()
            names = ", ".join(sorted(draining - self._unmovable))
            self._unmovable |= draining  # also for other threads, and if the move is interrupted
            warn(f"{names} is draining; moving to new workers on other nodes", RecoveryWarning)
            try:
                self._resize(self._wanted_workers, crew, or_fewer=True)
            except WorkerLost:
                raise
            except Error as error:
                warn(f"the graph stays on {names} for as long as that lasts: {error}", RecoveryWarning)

    def _resize(self, workers: int, old: Crew, or_fewer: bool = False, lease: Lease | None = None) -> None:
        """Replaces the old crew by one of that many workers, to which it hands over all that it holds."""
        residents = {resident.key: resident for resident in self._residents_on(old)}
        old_workers = self.workers
        if workers:
            for resident in residents.values():
                resident.prepare_for_actors()
        with closing(Transfer(old, list(residents))) as transfer:
            # The old actors may have reserved the resources that the new ones need.
            must_end_first = bool(self._resources and workers and old_workers and not self.lease)
            if must_end_first:
                transfer.put_aside(receivers=workers)
                old.close()
            try:
                self._move_to((lease and lease.crew()) or self._start(workers, or_fewer), residents, transfer)
            except BaseException:
                if must_end_first:
                    with suppress(Error):  # which leaves all to be recovered, as after a loss
                        self._move_to(self._start(old_workers, or_fewer=True), residents, transfer)
                raise
        self._wanted_workers = workers
        self._take_lease(lease)

    def _move_to(self, new: Crew, residents: Mapping[int, Carried], transfer: Transfer) -> None:
        """Brings the residents to a new crew, and only then adopts it. If that fails, it ends the crew."""
        try:
            with self._working_with(new):
                for key in transfer.keys:
                    residents[key].take_delivery(transfer.delivery(key, self.size))
                for key in transfer.keys:  # only now, as one that has been closed may have had another's edges
                    residents[key].note_arrival(new)
                for resident in residents.values():  # those that are neither graphs nor results are made from them
                    if not resident.closed:
                        resident.bring_to(new)
        except BaseException as error:
            self._leave(new)
            if isinstance(error, WorkerLost) and not transfer.is_cut_off:  # it must not pass for the old crew's loss
                raise ClusterError(f"the graph stays where it is, as its new workers failed: {error}") from error
            raise
        self._replace(new)

    @contextmanager
    def _working_with(self, crew: Crew) -> Iterator[None]:
        """Sends this thread's jobs to a crew that has not been adopted yet."""
        before, self._attempt.crew = self._attempt.crew, crew
        try:
            yield
        finally:
            self._attempt.crew = before

    def _residents_on(self, crew: Crew) -> list[Carried]:
        """Returns the open residents that a crew holds, parents before their children."""
        return [
            resident for _, resident in sorted(self.residents.items()) if resident.is_on(crew) and not resident.closed
        ]

    # Replacing the crew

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
        self._replacing = threading.RLock()
        self.replaying = threading.RLock()
        self._pid = os.getpid()
        self._crew.renew_after_fork()

    def _note_loss(self, crew: Crew, loss: WorkerLost) -> None:
        """Warns of a lost crew. If there is to be no further attempt, it closes the crew and raises instead."""
        self._check_open()
        self._attempt.failures += 1
        if reason := _reason_to_give_up(loss, self._attempt.failures):
            self._leave(crew)
            raise ClusterError(reason) from loss
        if loss.is_news:
            warn(f"{loss}; replaying on new workers", RecoveryWarning)

    def _working_crew(self) -> Crew:
        """Returns the latest crew, after replacing it if it can take no more jobs."""
        with self._replacing:
            self._check_open()
            if not self._crew.usable():
                crew = self._leased_crew() if self.lease else self._mended_crew()
                self._replace(crew or self._start(self._wanted_workers, or_fewer=True))
            return self._crew

    def _leased_crew(self) -> Crew | None:
        """Returns the workers of the lease. If those have gone for good, the cluster must start its own."""
        crew = self.lease.crew() if self.lease else None
        if crew is None:
            self._take_lease(None)
        return crew

    def _take_lease(self, lease: Lease | None) -> None:
        """Makes this the cluster's lease, and releases any earlier one."""
        before, self.lease = self.lease, lease
        if before:
            before.release()

    def _leave(self, crew: Crew) -> None:
        """Closes a crew. Its workers may be shared and stay, so the residents are first freed there."""
        for key in list(self.residents):
            crew.free(key)
        crew.close()

    def _mended_crew(self) -> Crew | None:
        """Closes the lost crew. Returns one with its survivors, if those hold parts of a saved graph."""
        lost, residents = self._crew, dict(self.residents)
        keys = {key: part for key, resident in residents.items() if (part := resident.key_for_parts()) is not None}
        crew = lost.mended(self._request(None, or_fewer=False)) if keys else None
        lost.close()
        if crew is None:
            return None
        try:
            crew.run(keep_only_parts, [(keys,)] * len(crew.nodes), None)
        except BaseException as error:
            crew.close()
            if isinstance(error, Error):
                return None
            raise
        for key in keys:
            residents[key].note_parts_kept(crew)
        return crew

    def _start(self, workers: int | None, or_fewer: bool = False) -> Crew:
        if workers == 0:
            return InProcess(self._threads)
        from vertexflow.runtime.ray.actors import start_actors  # a graph in this process never imports Ray

        return start_actors(self._request(workers, or_fewer), self._threads)

    def _request(self, workers: int | None, or_fewer: bool) -> Request:
        return Request(
            workers=workers,
            or_fewer=or_fewer,
            resources=self._resources,
            labels=self._labels,
            needed_bytes=self.needed_bytes,
            speeds=self._speeds,
        )

    def _replace(self, crew: Crew) -> None:
        self._finalizer.detach()
        self._leave(self._crew)
        self._adopt(crew)

    def _adopt(self, crew: Crew) -> None:
        """Makes a crew the latest, which ends when the cluster is collected."""
        self._crew = crew
        self._finalizer = weakref.finalize(self, crew.close_soon)

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("the graph is closed, and its workers are gone") from None


def _reason_to_give_up(loss: WorkerLost, failures: int) -> str | None:
    """Returns why a call is not tried again after this many losses without progress, or None if it is."""
    if isinstance(loss, KilledForMemory) and (loss.was_at_work or failures > 1):
        return f"{loss}. {_MEMORY_ADVICE}"
    if failures >= MAX_FAILURES:
        return f"gave up after {MAX_FAILURES} failures without progress: {loss}"
    return None


def _as_they_arrive(crew: Crew, arguments: Arguments) -> Arguments:
    """Returns a job's arguments. For the worker in this process, it opens those that were once shipped to actors."""
    if not isinstance(crew, InProcess):
        return arguments
    return tuple(argument.open() if isinstance(argument, Shipped) else argument for argument in arguments)


def start_cluster(
    workers: int | None,
    threads: int | None,
    resources: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    needed_bytes: int = 0,
) -> Cluster:
    """Starts `workers` Ray actors, each with `resources`, on nodes with `labels`. With 0 the worker is this process.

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
    """Tells whether the user has started or named a Ray cluster, and imports Ray only if that may be so."""
    if "ray" not in sys.modules and not os.environ.get("RAY_ADDRESS"):
        return False
    from vertexflow.runtime.ray.connection import user_has_ray

    return user_has_ray()
