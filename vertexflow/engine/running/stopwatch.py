"""How long a worker is at work, as against waiting for the others."""

import time
from typing import Any, TypeVar

from vertexflow.engine.worker import Job

T = TypeVar("T")


class Stopwatch:
    def __init__(self) -> None:
        self._spent, self._since = 0.0, time.perf_counter()

    def timing(self, job: Job[T]) -> Job[T]:
        """The same job, with the watch stopped during its rounds."""
        reply: Any = None
        try:
            while True:
                self._since = time.perf_counter()
                turn = job.send(reply)
                self._spent += time.perf_counter() - self._since
                reply = yield turn
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            job.close()

    def lap(self) -> float:
        """Seconds since the last lap. Called from within the job."""
        now = time.perf_counter()
        seconds, self._spent, self._since = self._spent + now - self._since, 0.0, now
        return seconds
