"""Measures how long a worker is at work, as against waiting for the others."""

import os
import threading
import time
import weakref
from typing import TypeVar

from vertexflow.engine.worker import Job

T = TypeVar("T")

_LONGEST_LINE = 100  # bytes, for three counts of nanoseconds and turns


class _RunQueue:
    """Linux tells how long the thread that made this has been ready to run and without a core."""

    def __init__(self) -> None:
        try:
            self._file: int | None = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
            weakref.finalize(self, os.close, self._file)
        except OSError:
            self._file = None

    def seconds(self) -> float:
        if self._file is None:
            return 0.0
        _running, waiting, _turns = os.pread(self._file, _LONGEST_LINE, 0).split()
        return int(waiting) / 1e9


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.run_queue = _RunQueue()


class Stopwatch:
    """Among peers, waiting for a core counts as work. A short superstep on a crowded one would else look fast."""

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
