"""Defines the Ray actor, which holds one worker and takes its jobs forward a round at a time."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

import pyarrow as pa
import ray
from ray.actor import ActorHandle, ActorMethod
from ray.exceptions import RayError

from vertexflow.engine import classes
from vertexflow.engine.worker import Question, Unanswered, Worker
from vertexflow.io import meter
from vertexflow.runtime.crew import Arguments
from vertexflow.runtime.job_runner import JobRunner
from vertexflow.runtime.nodes import Node
from vertexflow.runtime.ray.object_store import release_store_pages
from vertexflow.runtime.ray.ports import Way
from vertexflow.runtime.rounds import Answer, Failed, Finished, JobState, Paused, results_of
from vertexflow.runtime.transport.sockets import Disconnected
from vertexflow.runtime.transport.worker_end import WorkerAddresses, WorkerEnd
from vertexflow.system import OomKills, count_oom_kills, memory_limit, usable_cores

F = TypeVar("F", bound=Callable[..., object])

SIDE_THREAD = "side"  # Ray's concurrency group for the calls that must not wait for a job


def _on_side_thread(method: F) -> F:
    """Puts a method in the group `SIDE_THREAD`. Ray Client cannot do so call by call."""
    return cast("F", ray.method(concurrency_group=SIDE_THREAD)(method))


class HostInfo(NamedTuple):
    """Holds what the driver learns of an actor once it has started."""

    pid: int
    threads: int
    memory_limit: int  # the bytes that its node, or its container, may use


class Host:
    """Offers the methods of a `JobRunner` to `Actors`.

    With the transport, the driver calls `prepare`, and the transport's thread runs the rounds. That thread and Ray's
    take turns at the worker. Without it, the driver calls `begin`, and then `resume` for each further round.
    """

    _runner: JobRunner  # it is made by `open`
    _transport: WorkerEnd | None = None
    _way: Way | None = None  # in which `_transport` listens

    def open(self, *, index: int, count: int, threads: int | None, node: Node, workers_on_node: int) -> HostInfo:
        """Makes worker `index` of `count`, which gets an equal share of its node's cores and memory."""
        classes.become_worker()
        threads = threads or max(1, min(node.cpus, usable_cores()) // workers_on_node)
        pa.set_cpu_count(threads)  # Ray leaves it at one, as the actor reserves no CPU
        limit = memory_limit()  # which Ray's figure for the node misses if it is on an outer group
        self._runner = JobRunner(Worker(index, count, threads, min(node.memory, limit) / workers_on_node))
        return HostInfo(pid=os.getpid(), threads=threads, memory_limit=limit)

    @_on_side_thread
    def count_oom_kills(self) -> OomKills | None:
        """Returns the kernel's count of its kills for memory in this process's group."""
        return count_oom_kills()

    def store(self, job: Callable[..., bytes], arguments: Arguments) -> tuple[Finished | Failed, bytes]:
        """Runs a job without rounds. Its result is a return value apart, which the driver need not fetch."""
        release_store_pages()  # of the last result
        state = self._runner.call(job, arguments)
        return (Finished(None), state.result) if isinstance(state, Finished) else (state, b"")

    def call(self, job: Callable[..., object], arguments: Arguments) -> Finished | Failed:
        return self._runner.call(job, arguments)

    def prepare(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> JobState:
        state = self._runner.prepare(job_id, job, arguments)
        if self._transport and isinstance(state, Paused):
            self._transport.expect(job_id)
        return state

    def abandon(self, job_id: int) -> None:
        self._runner.abandon(job_id)
        if self._transport:
            self._transport.forget(job_id)

    def abandon_all(self) -> None:
        """Closes the jobs of a crew that is lost, so that the worker can join the next."""
        for job_id in self._runner.unfinished():
            self.abandon(job_id)

    def drop_client(self, keys: range) -> None:
        """Closes the jobs of a process that has died, and frees what it has left. Its jobs' ids are among its keys."""
        for job_id in self._runner.unfinished():
            if job_id in keys:
                self.abandon(job_id)
        self._runner.free_all(keys)

    @_on_side_thread
    def bytes_read(self) -> int:
        """Returns how much input the worker has read so far."""
        return meter.bytes_read()

    @_on_side_thread
    def running_job(self) -> int | None:
        """Returns the id of the job that is in a round just now, if any is."""
        return self._runner.running

    def free(self, keys: list[int]) -> None:
        self._runner.free(keys)

    # With the transport

    def listen(self, secret: bytes, way: Way) -> WorkerAddresses | None:
        """Listens for the holders of the secret, over TCP only at Ray's own address. Returns None if it cannot.

        A survivor goes on with the sockets that it has, as its new crew has the same secret.
        """
        if self._transport is None or way is not self._way:
            host = ray.util.get_node_ip_address() if way is Way.TCP else None
            try:
                self._transport, self._way = WorkerEnd(self._runner, secret, host), way
            except Disconnected:
                return None
        return self._transport.addresses

    def connect(self, crew: Sequence[WorkerAddresses], seconds: float) -> bool:
        """Connects the worker to its peers, and tells whether that has worked."""
        assert self._transport
        self._runner.worker.ask = self._transport.ask
        return self._transport.connect(crew, seconds)

    @_on_side_thread
    def is_cut_off(self) -> bool:
        """Tells whether the worker has lost its connection to a peer."""
        return self._transport is not None and self._transport.is_cut_off()

    # Without the transport

    def use_ray(self, crew: Sequence["ActorHandle[Host]"]) -> None:
        """Makes the worker ask its peers by Ray's calls."""
        self._transport = None
        answerers = [host.answer for host in crew]
        self._runner.worker.ask = functools.partial(_ask_through_ray, answerers)

    @_on_side_thread
    def answer(self, question: Question) -> Finished | Failed:
        """Answers a peer's question."""
        return self._runner.answer(question)

    def begin(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> object:
        """Prepares a job and runs its first round. Returns what `resume` does."""
        state = self._runner.prepare(job_id, job, arguments)
        return self.resume(job_id, None, ()) if isinstance(state, Paused) else self._as_ray_returns(Answer(state))

    def resume(self, job_id: int, command: object, senders: Sequence[int], *payloads: object) -> object:
        """Runs a job's next round, and returns its answer without the payloads, and then each of those.

        Each payload is an argument of its own, since Ray fetches only the references that are.
        """
        return self._as_ray_returns(self._runner.advance(job_id, command, dict(zip(senders, payloads, strict=True))))

    def _as_ray_returns(self, answer: Answer) -> object:
        """Spreads an answer over as many return values as there are workers, each of which Ray stores apart."""
        peers = self._runner.worker.count - 1
        if not peers:
            return answer  # Ray takes a single return value without a tuple around it
        padding = [None] * (peers - len(answer.payloads))
        return answer._replace(payloads=()), *answer.payloads, *padding


def _ask_through_ray(answerers: Sequence[ActorMethod], questions: Mapping[int, Question]) -> dict[int, object]:
    try:
        states = ray.get([answerers[peer].remote(question) for peer, question in questions.items()])
    except RayError as error:
        raise Unanswered(f"a peer did not answer: {type(error).__name__}") from error
    return dict(zip(questions, results_of(states), strict=True))
