"""Measures how long a worker is at work, as against waiting for the others."""

import threading
import time
from typing import TypeVar

from vertexflow.engine.worker import Job
from vertexflow.system import RunQueue

T = TypeVar("T")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.run_queue = RunQueue()


class Stopwatch:
    """Adds up the seconds that a job spends outside its rounds.

    Among peers, waiting for a core counts as work. Otherwise a short superstep on a crowded core would look fast.
    """

    def __init__(self, has_peers: bool) -> None:
        self._thread = _ThreadState() if has_peers else None
        self._spent, self._since = 0.0, time.perf_counter()

    def timing(self, job: Job[T]) -> Job[T]:
        """Runs a job, with the watch stopped during its rounds."""
        try:
            self._since = time.perf_counter()
            round = next(job)
            while True:
                self._spent += time.perf_counter() - self._since
                if self._thread:
                    queued = self._thread.run_queue.seconds()
                    reply = yield round
                    self._spent += self._thread.run_queue.seconds() - queued
                else:
                    reply = yield round
                self._since = time.perf_counter()
                round = job.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            job.close()

    def lap(self) -> float:
        """Returns the seconds of work since the last lap. It is called from within the job."""
        now = time.perf_counter()
        seconds, self._spent, self._since = self._spent + now - self._since, 0.0, now
        return seconds
