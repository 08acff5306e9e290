"""The Ray actor, which holds one worker and takes its jobs forward a round at a time."""

import os
from collections.abc import Callable
from inspect import GEN_CREATED, getgeneratorstate
from types import GeneratorType
from typing import NamedTuple

import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.worker import Job, Reply, Worker
from vertexflow.runtime import sockets
from vertexflow.runtime.crew import Arguments, FairLock, usable_cores
from vertexflow.runtime.nodes import Node
from vertexflow.runtime.rounds import Answer, Failed, Finished, JobState, Paused, paused_with

_UNLIMITED_BYTES = 2.0**62  # stands for a node's memory where Ray names none, and still fits a 64-bit integer


class HostInfo(NamedTuple):
    """What the driver learns of an actor once it has started."""

    pid: int
    threads: int
    address: str | None  # for sockets, if all the workers are on one node


class Host:
    """Runs the jobs that `Actors` sends, each under the id that the driver gave it.

    Through Ray, the driver calls `begin` and then `resume` for each further round. With sockets it calls `prepare`,
    and each socket's thread runs the rounds. Those threads and Ray's take turns at the worker.
    """

    def __init__(self) -> None:
        self._worker: Worker  # it is made by `open`
        self._jobs: dict[int, Job[object]] = {}  # those that are between two rounds, by id
        self._own_payloads: dict[int, object] = {}  # what each job has sent to this worker, which is never pickled
        self._lock = FairLock()

    def open(self, *, index: int, count: int, threads: int | None, node: Node, workers_on_node: int) -> HostInfo:
        """Makes worker `index` of `count`, which gets an equal share of its node's cores and memory."""
        classes.become_worker()
        threads = threads or max(1, min(node.cpus, usable_cores()) // workers_on_node)
        pa.set_cpu_count(threads)  # Ray leaves it at one, as the actor reserves no CPU
        self._worker = Worker(index, count, threads, min(node.memory, _UNLIMITED_BYTES) / workers_on_node)
        address = sockets.listen(self._advance, index) if workers_on_node == count else None
        return HostInfo(pid=os.getpid(), threads=threads, address=address)

    def call(self, job: Callable[..., object], arguments: Arguments) -> Finished | Failed:
        """Runs a job that has no rounds."""
        try:
            with self._lock.turn():
                return Finished(job(self._worker, *arguments))
        except (Exception, SystemExit) as error:
            return Failed.from_error(error)

    def prepare(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> JobState:
        """Makes a job ready for its first round. One that has no rounds runs to its end."""
        state = self.call(job, arguments)
        if isinstance(state, Failed) or not isinstance(state.result, GeneratorType):
            return state
        self._jobs[job_id] = state.result
        return Paused()

    def begin(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> object:
        """Prepares a job and runs its first round. Returns what `resume` does."""
        state = self.prepare(job_id, job, arguments)
        return self.resume(job_id, None) if isinstance(state, Paused) else self._as_ray_returns(Answer(state))

    def resume(self, job_id: int, command: object, *received: object) -> object:
        """Runs a job's next round, and returns its state and then its payloads.

        Each payload is an argument of its own, since Ray fetches only the references that are.
        """
        return self._as_ray_returns(self._advance(job_id, command, received))

    def abandon(self, job_id: int) -> None:
        """Closes a job that the driver will not resume."""
        with self._lock.turn():
            self._own_payloads.pop(job_id, None)
            if job := self._jobs.pop(job_id, None):
                job.close()

    def free(self, keys: list[int]) -> None:
        """Drops what the worker holds under these keys."""
        with self._lock.turn():
            for key in keys:
                self._worker.held.pop(key, None)

    def _advance(self, job_id: int, command: object, received: tuple[object, ...]) -> Answer:
        """Resumes a job with the command and the payload from each worker, and runs it until it yields or ends."""
        index = self._worker.index
        with self._lock.turn():
            try:
                job = self._jobs[job_id]
                if received:
                    received = (*received[:index], self._own_payloads.pop(job_id), *received[index + 1 :])
                has_started = getgeneratorstate(job) != GEN_CREATED
                payloads, report = job.send(Reply(received, command)) if has_started else next(job)
            except StopIteration as end:
                del self._jobs[job_id]
                return Answer(Finished(end.value))
            except (Exception, SystemExit) as error:
                return Answer(Failed.from_error(error))
            if payloads is None:
                return Answer(Paused(report))
            self._own_payloads[job_id] = payloads[index]
        return paused_with(report, payloads, sender=index)

    def _as_ray_returns(self, answer: Answer) -> object:
        """Spreads an answer over as many return values as there are workers, each of which Ray stores apart."""
        peers = self._worker.count - 1
        if not peers:
            return answer.state  # Ray takes a single return value without a tuple
        padding = [None] * (peers - len(answer.payloads))
        return answer.state, *answer.payloads, *padding
