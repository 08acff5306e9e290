"""Drives a crew of Ray actors: starts them, takes them through rounds, and notices their loss."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import ray
from ray import ObjectRef, exceptions
from ray.actor import ActorMethod
from ray.exceptions import RayError

from vertexflow.compiler import interrupts
from vertexflow.engine.worker import Unanswered
from vertexflow.errors import ClusterError
from vertexflow.runtime.crew import Arguments, Barrier, KilledForMemory, Stored, WorkerLost, new_key
from vertexflow.runtime.nodes import Node, Request
from vertexflow.runtime.ray import connection, janitor, ports, starting
from vertexflow.runtime.ray.draining import draining_nodes
from vertexflow.runtime.ray.environment import EnvironmentFeed
from vertexflow.runtime.ray.object_store import InObjectStore
from vertexflow.runtime.ray.ports import Way
from vertexflow.runtime.ray.postmortem import Postmortem
from vertexflow.runtime.ray.starting import START_SECONDS, Member
from vertexflow.runtime.ray.watchdog import Watchdog
from vertexflow.runtime.rounds import Answer, JobState, Paused, raise_first_failure, results_of, route, run_to_end
from vertexflow.runtime.transport.driver_end import DriverEnd
from vertexflow.runtime.transport.sockets import Callers, Disconnected, new_secret
from vertexflow.runtime.transport.worker_end import WorkerAddresses

T = TypeVar("T")

START_TRIES = 3  # a node that has just died is listed as alive for a while
PATIENCE_SECONDS = 10.0  # the wait before a silent worker is checked, or the rest of a failed round is given up
WIND_DOWN_SECONDS = 3.0  # how long an abandoned round may go on before its actors are replaced
GREETING_SECONDS = 15.0  # how long an idle worker may take to let a caller in, once its port has been found open
SURVIVOR_SECONDS = 120.0  # how long the others may take to finish their round after a loss, or else are replaced too
METER_SECONDS = 1.0  # how long a line of progress waits for the workers' counts
DRAIN_CHECK_SECONDS = 1.0  # between two questions to Ray about draining nodes
_CHECK_SECONDS = 1.0  # how long a check of the connections waits for the workers, which may be keeping the GIL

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


class Access(NamedTuple):
    """Has all that another process needs in order to run jobs on a crew."""

    members: list[Member]
    secret: bytes
    way: Way
    addresses: list[WorkerAddresses]  # unless the rounds go through Ray


def start_actors(request: Request, threads: int | None) -> Actors:
    """Connects to Ray if need be, and starts a crew on nodes that suit the request."""
    connection.connect()
    tries_left = START_TRIES
    while True:
        try:
            with connection.job_under_way():
                return Actors(partial(starting.start_members, request, threads), threads, new_secret())
        except exceptions.RayError as error:
            tries_left -= 1
            if not tries_left or isinstance(error, exceptions.GetTimeoutError):
                raise starting.failure_to_start(error) from error


class Actors:
    """Implements a `Crew` with each worker in a Ray actor, which is a `Host`.

    `start` returns the actors, with `threads` each if that is given. Jobs start through Ray, as their arguments may
    hold its references. `way` says how their rounds travel.
    """

    def __init__(self, start: Callable[[], list[Member]], threads: int | None, secret: bytes) -> None:
        began = time.perf_counter()
        self._session = connection.session()
        self._environment = EnvironmentFeed(connection.private_environment())
        self._threads, self._secret = threads, secret
        self._keys_to_free: deque[int] = deque()
        self._freeing = threading.Lock()
        self._abandoned: list[ObjectRef[Any]] = []  # calls that nobody waits for, and that may still be running
        self._under_way: set[int] = set()  # the ids of the running jobs that every worker has begun
        self._callers: Callers | None = None  # to the workers, unless the rounds go through Ray
        self._addresses: list[WorkerAddresses] = []
        self._closed = self._lost = self._is_stuck = False
        self._draining: frozenset[str] = frozenset()
        self._members = start()
        self._hosts = [member.host for member in self._members]
        nodes = [member.node for member in self._members]
        try:
            self.way = self._connect(nodes)
        except BaseException:
            self.close()
            raise
        self.nodes = [node.name for node in nodes]
        self.threads = [member.info.threads for member in self._members]
        self._watchdog = Watchdog(nodes, [member.info.pid for member in self._members])
        self._postmortem = Postmortem(self._members)
        self._postmortem.renew_counts()
        self._begin = [host.begin.options(num_returns=len(nodes)) for host in self._hosts]
        self._resume = [host.resume.options(num_returns=len(nodes)) for host in self._hosts]
        self._drains_checked = time.perf_counter()
        self.start_seconds = self._drains_checked - began
        janitor.start()

    def _connect(self, nodes: list[Node]) -> Way:
        """Gives the workers a way to each other, and returns which it is."""
        way = ports.way_to_try(nodes)
        if way is not Way.RAY:
            self._callers = self._open_transport(way)
            if self._callers:
                return way
        ray.get([host.use_ray.remote(self._hosts) for host in self._hosts], timeout=START_SECONDS)
        if way is not Way.RAY:
            ports.note_closed(nodes)  # only now, as a worker that has died also refuses connections
        return Way.RAY

    def _open_transport(self, way: Way) -> Callers | None:
        """Connects all workers to each other, and returns the driver's callers. Returns None if any port is closed."""
        crew = self._listen(self._secret, way)
        if len(crew) < len(self._hosts):
            return None
        connecting = [host.connect.remote(crew, GREETING_SECONDS) for host in self._hosts]
        callers = self._dial(crew)
        return callers if callers and all(ray.get(connecting, timeout=START_SECONDS)) else None

    def _dial(self, crew: list[WorkerAddresses]) -> Callers | None:
        """Returns the driver's callers to workers that listen, or None if it cannot reach them all."""
        self._addresses, callers = crew, Callers(self._secret, [worker.rounds for worker in crew])
        try:
            with callers.borrowed() as caller:
                caller.dial(range(len(crew)))
                return callers if caller.is_ready(GREETING_SECONDS) else None
        except Disconnected:
            return None

    @property
    def access(self) -> Access:
        return Access(self._members, self._secret, self.way, self._addresses)

    def _listen(self, secret: bytes, way: Way) -> list[WorkerAddresses]:
        """Has the workers listen for the holders of the secret, and returns the addresses of those that can."""
        listening: list[ObjectRef[Any]] = [host.listen.remote(secret, way) for host in self._hosts]
        return list(filter(None, ray.get(listening, timeout=START_SECONDS)))

    # Jobs

    @connection.job_under_way()
    def run(self, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None) -> list[object]:
        job_id = new_key()  # as a survivor may still get messages of its last crew's jobs
        self._catch_up()
        run = self._run_through_ray if self.way is Way.RAY else self._run_over_transport
        try:
            return run(job_id, job, arguments, barrier)
        except BaseException:
            if self._is_reachable():
                self._abandon(job_id)
            raise
        finally:
            self._under_way.discard(job_id)

    def _abandon(self, job_id: int) -> None:
        self._abandoned += [host.abandon.remote(job_id) for host in self._hosts]

    @connection.job_under_way()
    def call(self, index: int, job: Callable[..., T], arguments: Arguments) -> T:
        self._catch_up()
        self._raise_if_interrupted_or_shut_down()
        result: T = results_of(self._wait_for([self._hosts[index].call.remote(job, arguments)]))[0]
        return result

    def _catch_up(self) -> None:
        """Tells the actors what has changed on the driver since the last job."""
        self._free_now()
        if self._is_reachable():
            self._environment.send_changes(self._hosts)

    def _wait_for(self, calls: list[ObjectRef[Any]]) -> list[Any]:
        """Returns the state, or the `Answer`, from each of these calls. Raises if a worker has failed or is lost."""
        with self._noticing_losses(calls):
            while True:
                try:
                    returned = ray.get(calls, timeout=PATIENCE_SECONDS)
                except exceptions.GetTimeoutError:
                    ready, _ = ray.wait(calls, num_returns=len(calls), timeout=0)
                else:
                    self._raise_first_failure(_states_in(returned))
                    return returned
                self._check_silence(_states_in(ray.get(ready)))

    def _run_over_transport(
        self, job_id: int, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None
    ) -> list[object]:
        """Prepares a job through Ray, and runs its rounds without."""
        self._raise_if_interrupted_or_shut_down()
        pairs = zip(self._hosts, arguments, strict=True)
        prepared = self._wait_for([host.prepare.remote(job_id, job, own) for host, own in pairs])
        if not isinstance(prepared[0], Paused):
            return results_of(prepared)
        self._under_way.add(job_id)

        def run_round(command: object) -> list[JobState]:
            self._raise_if_interrupted_or_shut_down()
            states = end.run_round(command)
            self._raise_first_failure(states)
            return states

        assert self._callers
        try:
            with self._callers.borrowed() as caller:
                end = DriverEnd(caller, len(self._hosts), job_id, PATIENCE_SECONDS, self._check_silence)
                return run_to_end(prepared, run_round, barrier)
        except Disconnected as error:
            raise self._mark_lost(f"a worker was lost ({error})") from error

    def _run_through_ray(
        self, job_id: int, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None
    ) -> list[object]:
        """Makes each round a Ray call on every actor. The handles of payloads are references into the object store."""
        answers = self._call_all(self._begin, [(job_id, job, own) for own in arguments])
        self._under_way.add(job_id)

        def run_round(command: object) -> list[JobState]:
            resumptions = [(job_id, command, list(incoming), *incoming.values()) for incoming in route(answers)]
            answers[:] = self._call_all(self._resume, resumptions)
            return _states_in(answers)

        return run_to_end(_states_in(answers), run_round, barrier)

    def _call_all(self, methods: Sequence[ActorMethod], arguments: Sequence[Arguments]) -> list[Answer]:
        """Calls each actor's `begin` or `resume`. Fetches the answers, and leaves their payloads where they are."""
        self._raise_if_interrupted_or_shut_down()
        returns: list[Any] = [method.remote(*own) for method, own in zip(methods, arguments, strict=True)]
        if len(methods) == 1:
            returns = [returns]  # Ray gives a single reference without a list
        answers = self._wait_for([references[0] for references in returns])
        return [answer._replace(payloads=references[1:]) for answer, references in zip(answers, returns, strict=True)]

    # Storing

    @connection.job_under_way()
    def store(self, job: Callable[..., bytes], arguments: Mapping[int, Arguments]) -> dict[int, Stored]:
        self._catch_up()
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
            self._lost = self._is_stuck = bool(still_running)
        return not self._lost

    def bytes_read(self) -> int:
        with suppress(RayError):
            return sum(ray.get([member.host.bytes_read.remote() for member in self._members], timeout=METER_SECONDS))
        return 0

    def draining(self) -> frozenset[str]:
        now = time.perf_counter()
        if now - self._drains_checked > DRAIN_CHECK_SECONDS and self._is_reachable():
            self._drains_checked, ids = now, draining_nodes()
            self._draining = frozenset(member.node.name for member in self._members if member.node.id in ids)
        return self._draining

    @connection.job_under_way()
    def mended(self, request: Request) -> Actors | None:
        survivors = self._release_survivors() if self._is_reachable() and not self._is_stuck else {}
        if not survivors:
            return None
        start = partial(starting.fill_vacancies, survivors, len(self._members), request, self._threads)
        try:
            return Actors(start, self._threads, self._secret)
        except BaseException as error:
            self._kill(survivors.values())
            if isinstance(error, ClusterError | exceptions.RayError):
                return None
            raise

    def _release_survivors(self) -> dict[int, Member]:
        """Closes the crew, but spares and returns the workers that still answer and whose nodes stay, by index."""
        self._stop_calling()
        survivors = {}
        try:
            errors = starting.errors_of([host.abandon_all.remote() for host in self._hosts], SURVIVOR_SECONDS)
            leaving = draining_nodes()
            for index, (member, error) in enumerate(zip(self._members, errors, strict=True)):
                if error is None and member.node.id not in leaving:
                    survivors[index] = member
        finally:
            self._kill(member for index, member in enumerate(self._members) if index not in survivors)
        return survivors

    def _is_reachable(self) -> bool:
        """Tells whether the actors may be called. After `ray.shutdown()`, most calls would start a default Ray."""
        return not self._closed and connection.is_live(self._session)

    def _raise_if_interrupted_or_shut_down(self) -> None:
        """Raises a Ctrl-C that is pending, or the loss of the crew. It runs before each round and after a long wait."""
        interrupts.poll()
        if not self._is_reachable():
            raise self._mark_lost("the workers were shut down")
        self._postmortem.renew_counts()

    def _raise_first_failure(self, states: Sequence[JobState]) -> None:
        """Raises the error of a worker that has failed. If workers only lacked answers, a peer of theirs is lost."""
        try:
            raise_first_failure(states)
        except Exception as error:
            # A survivor that has joined another crew meanwhile lacks what this one's jobs need.
            if isinstance(error, Unanswered) or self._closed:
                raise self._mark_lost(f"a worker was lost ({error})") from error
            raise

    def _check_silence(self, states: Sequence[JobState]) -> None:
        """Raises unless the workers that have been silent for a while are merely slow. `states` are from the others.

        It looks at all workers, as a silent one may be waiting for any other.
        """
        self._raise_first_failure(states)
        self._raise_if_interrupted_or_shut_down()
        with self._noticing_losses(calls=()):  # a node that vanishes closes no connection, but Ray fails these calls
            checks: list[ObjectRef[bool]] = [host.is_cut_off.remote() for host in self._hosts]
            ready, _ = ray.wait(checks, num_returns=len(checks), timeout=_CHECK_SECONDS)
            if any(ray.get(ready)):
                raise self._mark_lost("a worker was lost (its peers' connections to it have ended)")
        stopped = self._watchdog.find_stopped(range(len(self._hosts)))
        if stopped is not None:
            raise self._mark_lost(f"worker {stopped} on {self.nodes[stopped]} stopped answering")

    @contextmanager
    def _noticing_losses(self, calls: Sequence[ObjectRef[Any]]) -> Iterator[None]:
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
        if is_news and self._is_reachable() and (kill := self._postmortem.find_memory_kill()):
            return KilledForMemory(kill, is_news=is_news, was_at_work=bool(self._under_way))
        return WorkerLost(message, is_news=is_news)

    # Freeing and closing

    def free(self, key: int) -> None:
        self._keys_to_free.append(key)
        janitor.later(self._free_now)

    def _free_now(self) -> None:
        """Tells the actors to drop what `free` has listed so far."""
        with self._freeing:
            keys = [self._keys_to_free.popleft() for _ in range(len(self._keys_to_free))]
            with connection.unchanged():
                if keys and self._is_reachable():
                    for host in self._hosts:
                        host.free.remote(keys)

    def close(self) -> None:
        if self._stop_calling():
            self._kill(self._members)

    def _stop_calling(self) -> bool:
        """Keeps all threads from calling the actors from now on, and tells whether they could until now."""
        with self._freeing:
            was_reachable = self._is_reachable()
            self._closed = True
        if self._callers:
            self._callers.close()
        return was_reachable

    def _kill(self, members: Iterable[Member]) -> None:
        with connection.unchanged():
            if connection.is_live(self._session):
                for member in members:
                    ray.kill(member.host)

    def close_soon(self) -> None:
        janitor.later(self.close)


def _states_in(returned: Sequence[JobState | Answer]) -> list[JobState]:
    return [each.state if isinstance(each, Answer) else each for each in returned]
