"""The driver's side of a crew of Ray actors: it starts them, takes them through rounds, and notices their loss."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeAlias, TypeVar

import ray
from ray import ObjectRef, exceptions
from ray.actor import ActorHandle, ActorMethod

from vertexflow.compiler import interrupts
from vertexflow.engine.worker import Unanswered
from vertexflow.errors import ClusterError
from vertexflow.runtime import sockets
from vertexflow.runtime.crew import Arguments, Barrier, Stored, WorkerLost
from vertexflow.runtime.nodes import Node, Request
from vertexflow.runtime.ray import connection, janitor, scheduling
from vertexflow.runtime.ray.host import ANSWERING, Host, HostInfo
from vertexflow.runtime.ray.object_store import InObjectStore
from vertexflow.runtime.ray.watchdog import Watchdog
from vertexflow.runtime.rounds import (
    Answer,
    Finished,
    Incoming,
    JobState,
    raise_first_failure,
    results_if_finished,
    route,
)

T = TypeVar("T")

START_SECONDS = 300.0  # how long Ray may take to start the actors
START_TRIES = 3  # a node that has just died is listed as alive for a while
PATIENCE_SECONDS = 10.0  # the wait before a silent worker is checked, or the rest of a failed round is given up
WIND_DOWN_SECONDS = 3.0  # how long an abandoned round may go on before its actors are replaced
_MOST_IDLE_SOCKETS = 2  # sets of sockets that stay open for later jobs, with the memory that their files keep

# These errors of Ray's mean that a worker, or something that it stored, is gone.
_LOSSES = (
    exceptions.ActorUnschedulableError,
    exceptions.LocalRayletDiedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
)

Rounds: TypeAlias = Generator[list[Answer], tuple[object, Incoming], None]
"""Carries a job's rounds. It yields each worker's answer, and is sent the next command and the routed payloads."""


def start_actors(request: Request, threads: int | None) -> Actors:
    """Connects to Ray if need be, and starts a crew on nodes that suit the request."""
    connection.connect()
    tries_left = START_TRIES
    while True:
        try:
            return Actors(scheduling.place(request), request, threads)
        except exceptions.GetTimeoutError:
            raise ClusterError(f"Ray did not start the workers within {START_SECONDS:.0f} s") from None
        except exceptions.RayError as error:
            tries_left -= 1
            if not tries_left:
                raise ClusterError(
                    f"the workers could not start. Is Vertexflow installed on every node? Ray says: {error}"
                ) from error


class Actors:
    """A `Crew` with each worker in a Ray actor, a `Host`. `nodes` has the node that each is to run on."""

    def __init__(self, nodes: list[Node], request: Request, threads: int | None) -> None:
        began = time.perf_counter()
        self.nodes = [node.name for node in nodes]
        self._session = connection.session()
        self._job_ids = itertools.count()
        self._keys_to_free: deque[int] = deque()
        self._freeing = threading.Lock()
        self._abandoned: list[ObjectRef[Any]] = []  # calls that nobody waits for, and that may still be running
        self._idle_sockets: deque[sockets.JobSockets] = deque(maxlen=_MOST_IDLE_SOCKETS)
        self._closed = self._lost = False
        self._hosts: list[ActorHandle[Host]] = []
        try:
            infos = self._start_hosts(nodes, request, threads)
        except BaseException:
            self.close()
            raise
        self.threads = [info.threads for info in infos]
        self._watchdog = Watchdog(nodes, [info.pid for info in infos])
        addresses = [info.address for info in infos]
        # Without addresses, the rounds go through Ray.
        self._addresses = list(filter(None, addresses)) if sockets.reachable(addresses) else []
        self._begin = [host.begin.options(num_returns=len(nodes)) for host in self._hosts]
        self._resume = [host.resume.options(num_returns=len(nodes)) for host in self._hosts]
        self.start_seconds = time.perf_counter() - began
        janitor.start()

    def _start_hosts(self, nodes: list[Node], request: Request, threads: int | None) -> list[HostInfo]:
        """Starts an actor on each of the nodes, and waits until all have made their workers."""
        actor_class: Any = ray.remote(concurrency_groups={ANSWERING: 1})(Host)  # type: ignore[call-overload]
        for node in nodes:
            self._hosts.append(actor_class.options(**scheduling.actor_options(request, node)).remote())
        sharing = Counter(node.id for node in nodes)
        opening = [
            host.open.remote(
                index=index, count=len(nodes), threads=threads, node=node, workers_on_node=sharing[node.id]
            )
            for index, (host, node) in enumerate(zip(self._hosts, nodes, strict=True))
        ]
        infos: list[HostInfo] = ray.get(opening, timeout=START_SECONDS)
        ray.get([host.meet.remote(self._hosts) for host in self._hosts], timeout=START_SECONDS)
        return infos

    # Jobs

    def run(self, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None) -> list[object]:
        job_id = next(self._job_ids)
        self._free_now()
        transport = self._rounds_through_sockets if self._addresses else self._rounds_through_ray
        try:
            with closing(transport(job_id, job, arguments)) as rounds:
                answers = next(rounds)
                while (results := results_if_finished(answers)) is None:
                    reports, incoming = route(answers)
                    has_reports = any(report is not None for report in reports)
                    command = barrier(reports) if barrier and has_reports else None
                    answers = rounds.send((command, incoming))
                return results
        except BaseException:
            if self._is_reachable():
                self._abandoned += [host.abandon.remote(job_id) for host in self._hosts]
            raise

    def call(self, index: int, job: Callable[..., T], arguments: Arguments) -> T:
        self._free_now()
        self._raise_if_interrupted_or_shut_down()
        [state] = self._wait_for([self._hosts[index].call.remote(job, arguments)])
        assert isinstance(state, Finished)
        result: T = state.result
        return result

    # Rounds through Ray

    def _rounds_through_ray(self, job_id: int, job: Callable[..., object], arguments: Sequence[Arguments]) -> Rounds:
        """Makes each round a Ray call on every actor. The handles of payloads are references into the object store."""
        answers = self._call_all(self._begin, [(job_id, job, own) for own in arguments])
        while True:
            command, incoming = yield answers
            answers = self._call_all(self._resume, [(job_id, command, *references) for references in incoming])

    def _call_all(self, methods: Sequence[ActorMethod], arguments: Sequence[Arguments]) -> list[Answer]:
        """Calls each actor's `begin` or `resume`. Fetches the states, and leaves the payloads where they are."""
        self._raise_if_interrupted_or_shut_down()
        returns: list[Any] = [method.remote(*own) for method, own in zip(methods, arguments, strict=True)]
        if len(methods) == 1:
            returns = [returns]  # Ray gives a single reference without a list
        states = self._wait_for([references[0] for references in returns])
        return [Answer(state, references[1:]) for state, references in zip(states, returns, strict=True)]

    def _wait_for(self, calls: list[ObjectRef[JobState]]) -> list[JobState]:
        """Returns the state from each of these calls. Raises if a worker has failed or is lost."""
        with self._noticing_losses(calls):
            while True:
                try:
                    states = ray.get(calls, timeout=PATIENCE_SECONDS)
                except exceptions.GetTimeoutError:
                    ready, _ = ray.wait(calls, num_returns=len(calls), timeout=0)
                else:
                    self._raise_first_failure(states)
                    return states
                self._raise_first_failure(ray.get(ready))
                self._check_silent()

    # Rounds through sockets

    def _rounds_through_sockets(
        self, job_id: int, job: Callable[..., object], arguments: Sequence[Arguments]
    ) -> Rounds:
        """Runs each round over sockets. The arguments still go through Ray, as they may hold its references."""
        self._raise_if_interrupted_or_shut_down()
        calls: list[ObjectRef[JobState]] = [
            host.prepare.remote(job_id, job, own) for host, own in zip(self._hosts, arguments, strict=True)
        ]
        command, incoming = yield [Answer(state) for state in self._wait_for(calls)]
        try:
            with ExitStack() as unless_finished:
                job_sockets = self._take_sockets()
                unless_finished.callback(job_sockets.close)
                while True:
                    self._raise_if_interrupted_or_shut_down()
                    job_sockets.send(job_id, command, incoming)
                    answers = self._receive_all(job_sockets)
                    if results_if_finished(answers) is not None:
                        unless_finished.pop_all()
                        job_sockets.empty_large_files()
                        self._idle_sockets.append(job_sockets)
                    command, incoming = yield answers
        except sockets.Disconnected as error:
            raise self._mark_lost("a worker was lost (its process ended)") from error

    def _take_sockets(self) -> sockets.JobSockets:
        """Returns the sockets that an earlier job has left, or else new ones."""
        try:
            return self._idle_sockets.pop()
        except IndexError:
            return sockets.JobSockets(self._addresses)

    def _receive_all(self, job_sockets: sockets.JobSockets) -> list[Answer]:
        """Returns every worker's answer to a round. Raises if one has failed or is lost."""
        answers: list[Answer | None] = [None] * len(self._hosts)
        while True:
            job_sockets.receive(answers, PATIENCE_SECONDS)
            arrived = [answer for answer in answers if answer]
            self._raise_first_failure([answer.state for answer in arrived])
            if len(arrived) == len(answers):
                return arrived
            self._check_silent()

    # Storing

    def store(self, job: Callable[..., bytes], arguments: Mapping[int, Arguments]) -> dict[int, Stored]:
        self._free_now()
        self._raise_if_interrupted_or_shut_down()
        returns: dict[int, Any] = {
            index: self._hosts[index].store.options(num_returns=2).remote(job, own) for index, own in arguments.items()
        }
        self._wait_for([state for state, _ in returns.values()])
        return {index: InObjectStore(content) for index, (_, content) in returns.items()}

    # Losses

    def usable(self) -> bool:
        if self._lost or self._closed:
            return False
        abandoned, self._abandoned = self._abandoned, []
        if abandoned and self._is_reachable():
            # An interrupted program may never return, and nothing but a kill stops compiled code.
            _, still_running = ray.wait(abandoned, num_returns=len(abandoned), timeout=WIND_DOWN_SECONDS)
            self._lost = bool(still_running)
        return not self._lost

    def _is_reachable(self) -> bool:
        """Tells whether the actors may be called. After `ray.shutdown()`, most calls would start a default Ray."""
        return not self._closed and connection.is_live(self._session)

    def _raise_if_interrupted_or_shut_down(self) -> None:
        """Raises a Ctrl-C that is pending, or the loss of the crew. It runs before each round and after a long wait."""
        interrupts.poll()
        if not self._is_reachable():
            raise self._mark_lost("the workers were shut down")

    def _raise_first_failure(self, states: Sequence[JobState]) -> None:
        """Raises the error of a worker that has failed. If workers only lacked answers, a peer of theirs is lost."""
        try:
            raise_first_failure(states)
        except Unanswered as error:
            raise self._mark_lost(f"a worker was lost ({error})") from error

    def _check_silent(self) -> None:
        """Raises if a worker is stopped. It looks at all, as one that is silent may be waiting for any other."""
        self._raise_if_interrupted_or_shut_down()
        stopped = self._watchdog.find_stopped(range(len(self._hosts)))
        if stopped is not None:
            raise self._mark_lost(f"worker {stopped} on {self.nodes[stopped]} stopped answering")

    @contextmanager
    def _noticing_losses(self, calls: Sequence[ObjectRef[JobState]]) -> Iterator[None]:
        """Turns Ray's errors into ours. After any error but a loss, the calls may still be running."""
        try:
            yield
        except exceptions.RayError as error:
            cause = error.cause if isinstance(error, exceptions.RayTaskError) else error
            if not isinstance(cause, _LOSSES):
                self._abandoned += calls
                raise ClusterError(f"Ray could not run a job on the workers: {cause}") from error
            raise self._mark_lost(f"a worker was lost ({type(cause).__name__})") from error
        except BaseException:
            self._abandoned += calls
            raise

    def _mark_lost(self, message: str) -> WorkerLost:
        """Marks the crew as lost, and returns the error to raise."""
        is_news = not (self._lost or self._closed)
        self._lost = True
        return WorkerLost(message, is_news=is_news)

    # Freeing and closing

    def free(self, key: int) -> None:
        self._keys_to_free.append(key)
        janitor.later(self._free_now)

    def _free_now(self) -> None:
        """Tells the actors to drop what `free` has listed so far."""
        with self._freeing:
            keys = [self._keys_to_free.popleft() for _ in range(len(self._keys_to_free))]
            if keys and self._is_reachable():
                for host in self._hosts:
                    host.free.remote(keys)

    def close(self) -> None:
        with self._freeing:
            was_reachable = self._is_reachable()
            self._closed = True
        self._idle_sockets.clear()
        if was_reachable:
            for host in self._hosts:
                ray.kill(host)

    def close_soon(self) -> None:
        janitor.later(self.close)
