"""Runs any number of workers in one process, for tests and for counting what each holds and sends.

They take turns at each round, so their times mean nothing. All else is as on actors: whatever passes between a worker
and the driver or another worker is pickled, so they share no array and no class of the program.
"""

import functools
import itertools
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from vertexflow.engine.worker import Question, Worker
from vertexflow.io import meter
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.crew import Arguments, AtHand, Barrier, Crew, Stored, WorkerLost
from vertexflow.runtime.job_runner import JobRunner
from vertexflow.runtime.nodes import Request
from vertexflow.runtime.rounds import Answer, JobState, raise_first_failure, results_of, route, run_to_end
from vertexflow.runtime.transport.packing import pack, unpack

T = TypeVar("T")


class _Pickled(Generic[T]):
    """Holds a value on its way. Its copies have read-only arrays, as those that reach an actor do."""

    def __init__(self, value: T) -> None:
        self._packed = [bytes(part) for part in pack(value)]
        self.nbytes = sum(map(len, self._packed))

    def copy(self) -> T:
        value: T = unpack(self._packed)
        return value


class SimulatedCrew:
    """Runs all of a `Crew`'s workers on the caller's thread. `bytes_sent` adds up each one's payloads to the others."""

    start_seconds = 0.0

    def __init__(self, workers: int, threads: int) -> None:
        self.nodes = [socket.gethostname()] * workers
        self.threads = [threads] * workers
        self.bytes_sent = [0] * workers
        self._runners = [JobRunner(Worker(index, workers, threads)) for index in range(workers)]
        self._job_ids = itertools.count()
        for runner in self._runners:
            runner.worker.ask = functools.partial(self._ask, runner.worker.index)

    def _ask(self, asker: int, questions: Mapping[int, Question]) -> dict[int, object]:
        """Returns copies of the peers' answers to one worker's questions, and counts the bytes of both."""
        answers = {}
        for peer, question in questions.items():
            asked = _Pickled(question)
            answered = _Pickled(self._live_runners()[peer].worker.answer(asked.copy()))
            self.bytes_sent[asker] += asked.nbytes
            self.bytes_sent[peer] += answered.nbytes
            answers[peer] = answered.copy()
        return answers

    def run(self, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None) -> list[object]:
        job_id, runners = next(self._job_ids), self._live_runners()
        answers: list[Answer] = []

        def run_round(command: object) -> list[JobState]:
            sent = _Pickled(command)
            pairs = zip(self._live_runners(), route(answers), strict=True)
            answers[:] = _as_received([runner.advance(job_id, sent.copy(), self._fetch(own)) for runner, own in pairs])
            return [answer.state for answer in answers]

        try:
            pairs = zip(runners, arguments, strict=True)
            answers += _as_received(
                [Answer(runner.prepare(job_id, job, _Pickled(own).copy())) for runner, own in pairs]
            )
            return run_to_end([answer.state for answer in answers], run_round, barrier)
        except BaseException:
            for runner in runners:
                runner.abandon(job_id)
            raise

    def _fetch(self, by_sender: Mapping[int, _Pickled[object]]) -> dict[int, object]:
        """Returns one worker's copies of the payloads that were sent to it, and counts them."""
        for sender, payload in by_sender.items():
            self.bytes_sent[sender] += payload.nbytes
        return {sender: payload.copy() for sender, payload in by_sender.items()}

    def call(self, index: int, job: Callable[..., T], arguments: Arguments) -> T:
        [answer] = _as_received([Answer(self._live_runners()[index].call(job, _Pickled(arguments).copy()))])
        result: T = results_of([answer.state])[0]
        return result

    def _live_runners(self) -> list[JobRunner]:
        if not self._runners:
            raise WorkerLost("the workers were closed")
        return self._runners

    def store(self, job: Callable[..., bytes], arguments: Mapping[int, Arguments]) -> dict[int, Stored]:
        return {index: AtHand(self.call(index, job, own)) for index, own in arguments.items()}

    def usable(self) -> bool:
        return bool(self._runners)

    def bytes_read(self) -> int:
        return meter.bytes_read()

    def draining(self) -> frozenset[str]:
        return frozenset()

    def mended(self, request: Request) -> None:
        return None

    def free(self, key: int) -> None:
        for runner in self._runners:
            runner.worker.held.pop(key, None)  # without taking a turn, for which a finaliser must not wait

    def close(self) -> None:
        self._runners = []

    def close_soon(self) -> None:
        self.close()


def _as_received(answers: Sequence[Answer]) -> list[Answer]:
    """Returns the answers as the driver gets them, with a handle for each payload. Raises if a worker has failed."""
    raise_first_failure([answer.state for answer in answers])
    return [
        Answer(_Pickled(state).copy(), list(map(_Pickled, payloads)), routes) for state, payloads, routes in answers
    ]


class SimulatedCluster(Cluster):
    """This cluster's crews are simulated, except that `workers=0` is the usual worker in this process."""

    def __init__(self, workers: int, threads: int | None = None) -> None:
        super().__init__(workers, threads, resources={}, labels={})

    @property
    def bytes_sent(self) -> list[int]:
        """The bytes that each of the present workers has sent to the others."""
        assert isinstance(self._crew, SimulatedCrew)
        return list(self._crew.bytes_sent)

    def _start(self, workers: int | None, or_fewer: bool = False) -> Crew:
        return SimulatedCrew(workers, self._threads or 1) if workers else super()._start(0)
