"""A worker, and the jobs that all workers run together.

A job is a function `job(worker, *args)`. One that talks to the other workers is a generator: each worker
runs it, yields a `Round` at the same places, and is resumed with a `Reply` once all have got there.
"""

import threading
import weakref
from collections.abc import Callable, Generator, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from vertexflow.compiler import interrupts

T = TypeVar("T")


class Round(NamedTuple):
    payloads: Sequence[Any] | None  # one for each worker, this one included; the driver never opens them
    report: Any = None  # for the driver's barrier


class Reply(NamedTuple):
    payloads: Sequence[Any]  # what each worker addressed to this one; empty if the round had none
    command: Any = None  # the barrier's answer to the reports


Job = Generator[Round, Reply, T]


class _Task:
    """A lane's call on a helper thread. A `Future` would cost as much as the rest of a superstep's Python."""

    def __init__(self, function: Callable[[int], Any], lane: int) -> None:
        self._function, self._lane, self._pending = function, lane, threading.Lock()
        self._error: BaseException | None = None
        self._pending.acquire()

    def run(self) -> None:
        try:
            self._result = self._function(self._lane)
        except BaseException as error:
            self._error = error
        del self._function
        self._pending.release()

    def wait(self) -> None:
        with self._pending:
            pass

    def result(self) -> Any:
        self.wait()
        if self._error:
            raise self._error
        return self._result


def _help(tasks: SimpleQueue[_Task | None]) -> None:
    for _ in map(_Task.run, iter(tasks.get, None)):  # which holds no task while it waits
        pass
    tasks.put(None)  # for the next helper


class Worker:
    """One process's share of the graphs and results, and its threads."""

    def __init__(self, index: int, count: int, threads: int, node_memory: float = 2.0**62) -> None:
        self.index = index
        self.count = count
        self.threads = threads
        self.node_memory = node_memory  # its share, in bytes
        self.held: dict[int, Any] = {}  # what stays between jobs, by the driver's key
        self.forget_threads()

    def forget_threads(self) -> None:
        """Starts without helper threads, which are made when they are first needed."""
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._helpers: list[threading.Thread] = []
        weakref.finalize(self, self._tasks.put, None).atexit = False

    def parallel(self, task: Callable[[int], T], lanes: int | None = None) -> list[T]:
        """Calls `task(lane)` for each lane at once, lane 0 on the calling thread."""
        lanes = self.threads if lanes is None else lanes
        if lanes == 1:
            return [task(0)]
        while len(self._helpers) < max(1, self.threads - 1):
            helper = threading.Thread(target=_help, args=[self._tasks], name="vertexflow", daemon=True)
            helper.start()
            self._helpers.append(helper)
        others = []
        try:
            for lane in range(1, lanes):
                self._tasks.put(other := _Task(task, lane))
                others.append(other)
            return [task(0), *[other.result() for other in others]]
        except BaseException:
            helpers = {helper.ident or 0 for helper in self._helpers}
            interrupts.stopping.update(helpers)
            for other in others:  # so that the next job finds the threads free
                other.wait()
            interrupts.stopping.difference_update(helpers)
            raise

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """The function of each item. Each thread takes the next item when it is free."""
        results: list[Any] = [None] * len(items)
        turns = enumerate(items)

        def work(lane: int) -> None:
            for position, item in turns:
                results[position] = function(item)

        self.parallel(work, max(1, min(self.threads, len(items))))
        return results


def exchange(payloads: Sequence[T]) -> Job[Sequence[T]]:
    """Sends `payloads[i]` to worker i, and returns what each worker sent here."""
    if len(payloads) == 1:
        return payloads
    reply = yield Round(payloads)
    return reply.payloads


def all_gather(worker: Worker, value: T) -> Job[Sequence[T]]:
    """Every worker's value, in the workers' order."""
    return (yield from exchange([value] * worker.count))


def gather(worker: Worker, value: T) -> Job[Sequence[T]]:
    """Every worker's value on worker 0, and nothing on the others."""
    values = yield from exchange([value, *[None] * (worker.count - 1)])
    return values if worker.index == 0 else []  # type: ignore[return-value]
