"""How long a worker is at work, as against waiting for the others."""

import time
from typing import Any, TypeVar

from vertexflow.engine.worker import Job

T = TypeVar("T")


def _queued() -> float:
    """Seconds that this thread has been ready to run and without a core, where the system tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as counts:
            return int(counts.read(100).split()[1]) / 1e9
    except OSError:
        return 0.0


class Stopwatch:
    """Among `peers`, waiting for a core counts as work. A short superstep on a crowded one would else look fast."""

    def __init__(self, peers: bool) -> None:
        self._queued = _queued if peers else float
        self._spent, self._since = 0.0, time.perf_counter()

    def timing(self, job: Job[T]) -> Job[T]:
        """The same job, with the watch stopped during its rounds."""
        reply: Any = None
        try:
            while True:
                self._since = time.perf_counter()
                turn = job.send(reply)
                self._spent += time.perf_counter() - self._since
                queued = self._queued()
                reply = yield turn
                self._spent += self._queued() - queued
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            job.close()

    def lap(self) -> float:
        """Seconds since the last lap. Called from within the job."""
        now = time.perf_counter()
        seconds, self._spent, self._since = self._spent + now - self._since, 0.0, now
        return seconds
