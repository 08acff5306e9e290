"""The Ray actor, which holds one worker and takes its jobs forward a round at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import ray
from ray.exceptions import RayError

from vertexflow.engine import classes
from vertexflow.engine.worker import UNLIMITED_MEMORY, Question, Unanswered, Worker
from vertexflow.runtime import sockets
from vertexflow.runtime.crew import Arguments, usable_cores
from vertexflow.runtime.job_runner import JobRunner
from vertexflow.runtime.nodes import Node
from vertexflow.runtime.rounds import Answer, Failed, Finished, JobState, Paused, raise_first_failure

ANSWERING = "answering"  # Ray's name for the group of threads that answer peers, beside the one that runs the jobs


class HostInfo(NamedTuple):
    """What the driver learns of an actor once it has started."""

    pid: int
    threads: int
    address: str | None  # for sockets, if all the workers are on one node


class Host:
    """Offers the methods of a `JobRunner` to `Actors`.

    Through Ray, the driver calls `begin` and then `resume` for each further round. With sockets it calls `prepare`,
    and each socket's thread runs the rounds. Those threads and Ray's take turns at the worker.
    """

    _runner: JobRunner  # it is made by `open`

    def open(self, *, index: int, count: int, threads: int | None, node: Node, workers_on_node: int) -> HostInfo:
        """Makes worker `index` of `count`, which gets an equal share of its node's cores and memory."""
        classes.become_worker()
        threads = threads or max(1, min(node.cpus, usable_cores()) // workers_on_node)
        pa.set_cpu_count(threads)  # Ray leaves it at one, as the actor reserves no CPU
        self._runner = JobRunner(Worker(index, count, threads, min(node.memory, UNLIMITED_MEMORY) / workers_on_node))
        address = sockets.listen(self._runner.advance, index) if workers_on_node == count else None
        return HostInfo(pid=os.getpid(), threads=threads, address=address)

    def meet(self, hosts: Sequence[Any]) -> None:
        """Lets the worker ask its peers, given the handles of all the crew's actors."""
        self._answerers = [host.answer.options(concurrency_group=ANSWERING) for host in hosts]
        self._runner.worker.ask = self._ask

    def _ask(self, questions: Mapping[int, Question]) -> dict[int, object]:
        try:
            states = ray.get([self._answerers[peer].remote(question) for peer, question in questions.items()])
        except RayError as error:
            raise Unanswered(f"a worker did not answer its peer ({type(error).__name__})") from error
        raise_first_failure(states)
        return {peer: state.result for peer, state in zip(questions, states, strict=True)}

    def answer(self, question: Question) -> Finished | Failed:
        return self._runner.answer(question)

    def store(self, job: Callable[..., bytes], arguments: Arguments) -> tuple[Finished | Failed, bytes]:
        """Runs a job without rounds. Its result is a return value apart, which the driver need not fetch."""
        state = self._runner.call(job, arguments)
        return (Finished(None), state.result) if isinstance(state, Finished) else (state, b"")

    def call(self, job: Callable[..., object], arguments: Arguments) -> Finished | Failed:
        return self._runner.call(job, arguments)

    def prepare(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> JobState:
        return self._runner.prepare(job_id, job, arguments)

    def begin(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> object:
        """Prepares a job and runs its first round. Returns what `resume` does."""
        state = self.prepare(job_id, job, arguments)
        return self.resume(job_id, None) if isinstance(state, Paused) else self._as_ray_returns(Answer(state))

    def resume(self, job_id: int, command: object, *received: object) -> object:
        """Runs a job's next round, and returns its state and then its payloads.

        Each payload is an argument of its own, since Ray fetches only the references that are.
        """
        return self._as_ray_returns(self._runner.advance(job_id, command, received))

    def abandon(self, job_id: int) -> None:
        self._runner.abandon(job_id)

    def free(self, keys: list[int]) -> None:
        self._runner.free(keys)

    def _as_ray_returns(self, answer: Answer) -> object:
        """Spreads an answer over as many return values as there are workers, each of which Ray stores apart."""
        peers = self._runner.worker.count - 1
        if not peers:
            return answer.state  # Ray takes a single return value without a tuple
        padding = [None] * (peers - len(answer.payloads))
        return answer.state, *answer.payloads, *padding
