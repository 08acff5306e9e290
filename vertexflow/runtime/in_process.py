"""Provides the crew of `workers=0`, which is one worker in the driver's process."""

import socket
from collections.abc import Callable, Generator, Mapping, Sequence
from types import GeneratorType
from typing import TypeVar

import pyarrow as pa

from vertexflow.compiler import interrupts
from vertexflow.engine.budget.shortage import explaining_shortage
from vertexflow.engine.worker import Reply, Round, Worker
from vertexflow.io import meter
from vertexflow.runtime.crew import Arguments, AtHand, Barrier, FairLock, Stored, WorkerLost
from vertexflow.runtime.nodes import Request
from vertexflow.system import usable_cores

T = TypeVar("T")

_HERE = "in this process"


class InProcess:
    """Runs a `Crew`'s jobs on the caller's thread. The jobs of several threads take turns, a round at a time."""

    start_seconds = 6.0  # a guess, which includes starting Ray

    def __init__(self, threads: int | None) -> None:
        self.nodes = [socket.gethostname()]
        cores = usable_cores()
        self.threads = [threads or cores]
        # Arrow has a thread for each core, whatever the quota, and each of them holds a block of a file that it reads.
        pa.set_cpu_count(min(pa.cpu_count(), max(cores, self.threads[0])))
        self._worker: Worker | None = Worker(0, 1, self.threads[0])
        self._lock = FairLock()

    def run(self, job: Callable[..., object], arguments: Sequence[Arguments], barrier: Barrier | None) -> list[object]:
        rounds = self.call(0, job, arguments[0])
        if not isinstance(rounds, GeneratorType):
            return [rounds]  # the job has no rounds, and this is its result
        with explaining_shortage(_HERE):
            return [self._run_rounds(rounds, barrier)]

    def _run_rounds(self, rounds: Generator[Round, Reply | None, object], barrier: Barrier | None) -> object:
        """Takes a job through all its rounds, and returns its result."""
        reply = None
        try:
            while True:
                interrupts.poll()
                with self._lock.turn():
                    self._live_worker()  # another thread may have closed the crew between two rounds
                    try:
                        payloads, report = rounds.send(reply)
                    except StopIteration as end:
                        return end.value
                command = barrier([report]) if barrier and report is not None else None
                reply = Reply(() if payloads is None else payloads, command)
        finally:
            with self._lock.turn():
                rounds.close()

    def call(self, index: int, job: Callable[..., T], arguments: Arguments) -> T:
        with self._lock.turn(), explaining_shortage(_HERE):
            return job(self._live_worker(), *arguments)

    def store(self, job: Callable[..., bytes], arguments: Mapping[int, Arguments]) -> dict[int, Stored]:
        return {index: AtHand(self.call(index, job, own)) for index, own in arguments.items()}

    def usable(self) -> bool:
        return self._worker is not None

    def bytes_read(self) -> int:
        return meter.bytes_read()

    def draining(self) -> frozenset[str]:
        return frozenset()

    def mended(self, request: Request) -> None:
        return None

    def free(self, key: int) -> None:
        if worker := self._worker:
            worker.free(key)

    def close(self) -> None:
        if worker := self._worker:
            worker.turn_to(None)
        self._worker = None

    def close_soon(self) -> None:
        self.close()

    def renew_after_fork(self) -> None:
        """Replaces the threads, which a fork leaves behind, and the lock that they may have held."""
        self._lock = FairLock()
        if self._worker:
            self._worker.forget_threads()

    def _live_worker(self) -> Worker:
        """Returns the worker, or raises if the crew has been closed."""
        if self._worker is None:
            raise WorkerLost("the worker was closed")
        return self._worker
