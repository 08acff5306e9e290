"""A crew of Ray actors, from the driver's side: it passes references between them at each barrier."""

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray import exceptions

from vertexflow.errors import ClusterError
from vertexflow.runtime import connection, janitor
from vertexflow.runtime.crew import Barrier, WorkerLost
from vertexflow.runtime.host import Failed, Finished, Host, Paused
from vertexflow.runtime.placement import Node, Request, place
from vertexflow.runtime.watchdog import Watchdog

START_SECONDS = 300.0
PATIENCE_SECONDS = 10.0  # before a silent worker is looked at, or the rest of a failed round is given up
WIND_DOWN_SECONDS = 3.0  # for an abandoned round to end, before its actors are replaced

_LOSSES = (
    exceptions.ActorUnschedulableError,
    exceptions.LocalRayletDiedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
)


class WorkerTraceback(Exception):
    """Shows where on its worker an error was raised."""


class Actors:
    def __init__(self, places: list[Node], request: Request, threads: int | None) -> None:
        self.nodes = [node.name for node in places]
        self._session, began = connection.session(), time.perf_counter()
        self._tickets = itertools.count()
        self._garbage: deque[int] = deque()
        self._sweeping = threading.Lock()
        self._abandoned: list[Any] = []  # outcomes of rounds that may still be running
        self._closed = self._lost = False
        self._hosts: list[Any] = []
        host: Any = ray.remote(Host)
        sharing = Counter(node.id for node in places)
        try:
            self._hosts += (host.options(**request.actor_options(node)).remote() for node in places)
            opening = [
                host.open.remote(index, len(places), threads, node.cpus, sharing[node.id], node.memory)
                for index, (host, node) in enumerate(zip(self._hosts, places, strict=True))
            ]
            opened = ray.get(opening, timeout=START_SECONDS)
        except BaseException:
            self.close()
            raise
        self.threads = [threads for _, threads in opened]
        self._watchdog = Watchdog(places, [pid for pid, _ in opened])
        self._begin = [host.begin.options(num_returns=len(places)) for host in self._hosts]
        self._resume = [host.resume.options(num_returns=len(places)) for host in self._hosts]
        self.start_seconds = time.perf_counter() - began
        janitor.start()

    def run(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], barrier: Barrier | None) -> list[Any]:
        ticket = next(self._tickets)
        workers = range(len(self.nodes))
        self._sweep()
        try:
            returns = self._submit(self._begin, [(ticket, job, args) for args in arguments])
            while True:
                outcomes = self._outcomes([refs[0] for refs in returns], workers)
                if all(isinstance(outcome, Finished) for outcome in outcomes):
                    return [outcome.result for outcome in outcomes]
                inboxes = _route(outcomes, returns)
                reports = [outcome.report for outcome in outcomes]
                reported = any(report is not None for report in reports)
                command = barrier(reports) if barrier and reported else None
                returns = self._submit(self._resume, [(ticket, command, *inbox) for inbox in inboxes])
        except BaseException:
            if self._reachable():
                for host in self._hosts:
                    host.abandon.remote(ticket)
            raise

    def call(self, index: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self._sweep()
        self._check_reachable()
        return self._outcomes([self._hosts[index].call.remote(job, args)], [index])[0].result

    def usable(self) -> bool:
        if self._lost or self._closed:
            return False
        abandoned, self._abandoned = self._abandoned, []
        if abandoned and self._reachable():
            # An interrupted program may never return, and nothing but a kill stops compiled code.
            self._lost = bool(ray.wait(abandoned, num_returns=len(abandoned), timeout=WIND_DOWN_SECONDS)[1])
        return not self._lost

    def free(self, key: int) -> None:
        self._garbage.append(key)
        janitor.later(self._sweep)

    def close(self) -> None:
        with self._sweeping:
            reachable, self._closed = self._reachable(), True
        if reachable:
            for host in self._hosts:
                ray.kill(host)

    def close_soon(self) -> None:
        janitor.later(self.close)

    def _sweep(self) -> None:
        with self._sweeping:
            keys = [self._garbage.popleft() for _ in range(len(self._garbage))]
            if keys and self._reachable():
                for host in self._hosts:
                    host.free.remote(keys)

    def _reachable(self) -> bool:
        # After `ray.shutdown()`, most calls into Ray would start a new one with its own defaults.
        return not self._closed and connection.is_live(self._session)

    def _check_reachable(self) -> None:
        if not self._reachable():
            raise self._loss("the workers were shut down")

    def _loss(self, what: str) -> WorkerLost:
        loss = WorkerLost(what)
        loss.news, self._lost = not (self._lost or self._closed), True
        return loss

    def _submit(self, methods: list[Any], arguments: list[tuple[Any, ...]]) -> list[list[Any]]:
        self._check_reachable()
        returns = [method.remote(*args) for method, args in zip(methods, arguments, strict=True)]
        return returns if len(methods) > 1 else [returns]

    def _outcomes(self, refs: list[Any], workers: Sequence[int]) -> list[Any]:
        """Waits for the workers' answers, and raises the first one's error if any failed."""
        with self._noticing_losses(refs):
            while True:
                try:
                    return _unless_failed(ray.get(refs, timeout=PATIENCE_SECONDS))
                except exceptions.GetTimeoutError:
                    ready, _ = ray.wait(refs, num_returns=len(refs), timeout=0)
                _unless_failed(ray.get(ready))
                silent = [worker for worker, ref in zip(workers, refs, strict=True) if ref not in ready]
                if (stopped := self._watchdog.stopped(silent)) is not None:
                    raise self._loss(f"worker {stopped} on {self.nodes[stopped]} stopped answering")

    @contextmanager
    def _noticing_losses(self, refs: list[Any]) -> Iterator[None]:
        try:
            yield
        except exceptions.RayError as error:
            cause = error.cause if isinstance(error, exceptions.RayTaskError) else error
            if not isinstance(cause, _LOSSES):
                self._abandoned += refs
                raise ClusterError(f"Ray could not run a job on the workers: {cause}") from error
            raise self._loss(f"a worker was lost ({type(cause).__name__})") from error
        except BaseException:
            self._abandoned += refs
            raise


def _unless_failed(outcomes: list[Any]) -> list[Any]:
    for outcome in outcomes:
        if isinstance(outcome, Failed):
            raise outcome.error from WorkerTraceback("\n" + outcome.traceback)
    return outcomes


def _route(outcomes: list[Any], returns: list[list[Any]]) -> list[list[Any]]:
    """For each worker, a reference to what each worker sent it."""
    if not all(isinstance(outcome, Paused) for outcome in outcomes):
        raise RuntimeError("some workers ended a job while others began another round of it")
    if all(outcome.routes is None for outcome in outcomes):
        return [[] for _ in outcomes]
    sent = [[refs[at] if at else None for at in o.routes] for o, refs in zip(outcomes, returns, strict=True)]
    return [list(inbox) for inbox in zip(*sent, strict=True)]


def start_actors(request: Request, threads: int | None) -> Actors:
    connection.connect()
    tries_left = 3  # a node that has just died is listed as alive for a while
    while True:
        try:
            return Actors(place(request), request, threads)
        except exceptions.GetTimeoutError:
            raise ClusterError(f"Ray did not start the workers within {START_SECONDS:.0f} s") from None
        except exceptions.RayError as error:
            tries_left -= 1
            if not tries_left:
                raise ClusterError(
                    f"the workers could not start. Is Vertexflow installed on every node? Ray says: {error}"
                ) from error
