"""Runs the lanes of a loop on a worker's threads."""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

from vertexflow.compiler import interrupts

T = TypeVar("T")
_Queue = SimpleQueue[Callable[[], None] | None]  # None tells the helpers to end


class _Call(Generic[T]):
    """A helper thread makes this call for one lane. A `Future` would cost as much as a small superstep."""

    def __init__(self, task: Callable[[int], T], lane: int) -> None:
        self._task, self._lane = task, lane
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        try:
            self._result = self._task(self._lane)
        except BaseException as error:
            self._error = error
        del self._task
        self._pending.release()

    def wait(self) -> None:
        with self._pending:
            pass

    def result(self) -> T:
        self.wait()
        if self._error:
            raise self._error
        return self._result


def _serve(calls: _Queue) -> None:
    while call := calls.get():
        call()
        del call  # so that an idle thread keeps no result alive
    calls.put(None)  # for the next helper


class Threads:
    """The calling thread runs lane 0, and helpers run the others. They end when this is collected."""

    def __init__(self, helpers: int) -> None:
        self._wanted = helpers
        self._helpers: list[threading.Thread] = []
        self._calls: _Queue = SimpleQueue()
        weakref.finalize(self, self._calls.put, None).atexit = False

    def run(self, task: Callable[[int], T], lanes: int) -> list[T]:
        """Returns `task(lane)` for each lane. If one raises, the others are stopped first."""
        while len(self._helpers) < self._wanted:
            helper = threading.Thread(target=_serve, args=[self._calls], name="vertexflow", daemon=True)
            helper.start()
            self._helpers.append(helper)
        others = []
        try:
            for lane in range(1, lanes):
                other = _Call(task, lane)
                self._calls.put(other.run)
                others.append(other)
            return [task(0), *[other.result() for other in others]]
        except BaseException:
            helpers = {helper.ident or 0 for helper in self._helpers}
            interrupts.stopping.update(helpers)
            for other in others:  # so that the next job finds the threads free
                other.wait()
            interrupts.stopping.difference_update(helpers)
            raise
