"""`workers=0`: one worker, in the driver's process."""

import socket
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from vertexflow.compiler import interrupts
from vertexflow.engine.worker import Reply, Worker
from vertexflow.runtime.crew import Barrier, Turns, WorkerLost, usable_cores


class InProcess:
    start_seconds = 6.0  # a guess, with a Ray to start first

    def __init__(self, threads: int | None) -> None:
        self.nodes = [socket.gethostname()]
        self.threads = [threads or usable_cores()]
        self._worker: Worker | None = Worker(0, 1, self.threads[0])
        self._turns = Turns()

    def run(self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]], barrier: Barrier | None) -> list[Any]:
        rounds = self.call(0, job, arguments[0])
        if not isinstance(rounds, GeneratorType):
            return [rounds]
        reply = None
        try:
            while True:
                interrupts.poll()
                with self._turns.mine():
                    self._open_worker()
                    try:
                        payloads, report = rounds.send(reply)
                    except StopIteration as end:
                        return [end.value]
                command = barrier([report]) if barrier and report is not None else None
                reply = Reply(() if payloads is None else payloads, command)
        finally:
            with self._turns.mine():
                rounds.close()

    def call(self, index: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        with self._turns.mine():
            return job(self._open_worker(), *args)

    def _open_worker(self) -> Worker:
        if self._worker is None:
            raise WorkerLost("the worker was closed")
        return self._worker

    def renew_after_fork(self) -> None:
        """Replaces the threads, which a fork leaves behind, and the locks that they may have held."""
        self._turns = Turns()
        if self._worker:
            self._worker.forget_threads()

    def usable(self) -> bool:
        return self._worker is not None

    def free(self, key: int) -> None:
        if worker := self._worker:
            worker.held.pop(key, None)

    def close(self) -> None:
        self._worker = None

    def close_soon(self) -> None:
        self.close()
