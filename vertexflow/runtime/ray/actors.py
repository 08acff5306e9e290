"""A crew of Ray actors, from the driver's side: it passes references between them at each barrier."""

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import ray
from ray import exceptions

from vertexflow.compiler import interrupts
from vertexflow.errors import ClusterError
from vertexflow.runtime import lines
from vertexflow.runtime.crew import Barrier, WorkerLost
from vertexflow.runtime.placement import Node, Request, place
from vertexflow.runtime.ray import connection, janitor
from vertexflow.runtime.ray.host import Failed, Finished, Host, Paused
from vertexflow.runtime.ray.watchdog import Watchdog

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


# Gives each round's outcomes with all that the workers returned, and takes the command and each worker's inbox.
Rounds = Generator[tuple[list[Any], list[Any]], tuple[Any, list[list[Any]]], None]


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
        self._idle_lines: deque[lines.Lines] = deque(maxlen=2)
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
        self.threads = [host.threads for host in opened]
        self._watchdog = Watchdog(places, [host.pid for host in opened])
        addresses = [host.address for host in opened]
        self._addresses = addresses if lines.reachable(addresses) else []
        self._begin = [host.begin.options(num_returns=len(places)) for host in self._hosts]
        self._resume = [host.resume.options(num_returns=len(places)) for host in self._hosts]
        self.start_seconds = time.perf_counter() - began
        janitor.start()

    def run(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], barrier: Barrier | None) -> list[Any]:
        ticket = next(self._tickets)
        self._sweep()
        calls = [(ticket, job, args) for args in arguments]
        try:
            with closing((self._on_lines if self._addresses else self._through_ray)(ticket, calls)) as rounds:
                outcomes, returns = next(rounds)
                while not all(isinstance(outcome, Finished) for outcome in outcomes):
                    inboxes = _route(outcomes, returns)
                    reports = [outcome.report for outcome in outcomes]
                    reported = any(report is not None for report in reports)
                    outcomes, returns = rounds.send((barrier(reports) if barrier and reported else None, inboxes))
                return [outcome.result for outcome in outcomes]
        except BaseException:
            if self._reachable():
                self._abandoned += [host.abandon.remote(ticket) for host in self._hosts]
            raise

    def _through_ray(self, ticket: int, calls: list[tuple[Any, ...]]) -> Rounds:
        returns = self._submit(self._begin, calls)
        while True:
            command, inboxes = yield self._outcomes([refs[0] for refs in returns], range(len(calls))), returns
            returns = self._submit(self._resume, [(ticket, command, *inbox) for inbox in inboxes])

    def _on_lines(self, ticket: int, calls: list[tuple[Any, ...]]) -> Rounds:
        """The arguments go through Ray all the same, as they may hold its references."""
        self._check_reachable()
        prepared = [host.prepare.remote(*call) for host, call in zip(self._hosts, calls, strict=True)]
        command, inboxes = yield self._outcomes(prepared, range(len(calls))), []
        try:
            with ExitStack() as unless_finished:
                ends = self._free_lines()
                unless_finished.callback(ends.close)
                while True:
                    self._check_reachable()
                    ends.send(ticket, command, inboxes)
                    answers: list[Any] = [None] * len(calls)
                    while not all(answers):
                        ends.receive(answers, PATIENCE_SECONDS)
                        outcomes = _unless_failed([answer[0] for answer in answers if answer])
                        self._look_at([worker for worker, answer in enumerate(answers) if not answer])
                    if all(isinstance(outcome, Finished) for outcome in outcomes):
                        unless_finished.pop_all()
                        ends.tidy()
                        self._idle_lines.append(ends)
                    command, inboxes = yield outcomes, answers
        except lines.Cut as error:
            raise self._loss("a worker was lost (its process ended)") from error

    def _free_lines(self) -> lines.Lines:
        try:
            return self._idle_lines.pop()
        except IndexError:
            return lines.Lines(self._addresses)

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
        self._idle_lines.clear()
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
        """Before each round, and after each long wait."""
        interrupts.poll()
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
                self._look_at([worker for worker, ref in zip(workers, refs, strict=True) if ref not in ready])

    def _look_at(self, silent: list[int]) -> None:
        if silent:
            self._check_reachable()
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
    """For each worker, a reference to what each worker sent it, or a note of where that lies."""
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
