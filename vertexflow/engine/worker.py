"""A worker, and the jobs that all workers run together.

A job is a function `job(worker, *args)`. One that talks to the other workers is a generator: each worker
runs it, yields a `Round` at the same points, and is resumed with a `Reply` once all have got there.

A job calls another with `yield from`. A method that must be a job because its siblings are, but needs no round itself,
has a bare `yield from ()`, which only makes it a generator.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

from vertexflow.engine.threads import Threads

T = TypeVar("T")
Item = TypeVar("Item")

UNLIMITED_MEMORY = 2.0**62  # bytes


class Round(NamedTuple):
    """A worker yields this when it needs to hear from the other workers or from the driver."""

    payloads: Sequence[object] | None  # one for each worker, this one included. The driver never opens them.
    report: object = None  # for the driver's barrier


class Reply(NamedTuple):
    """A worker is resumed with this. Only the job knows the types of its contents."""

    payloads: Sequence[Any]  # what each worker addressed to this one; empty if the round had none
    command: Any = None  # the barrier's answer to the reports


Job = Generator[Round, Reply, T]


class Worker:
    """A worker holds one process's share of the graphs and results, and has the threads that work on them."""

    def __init__(self, index: int, count: int, threads: int, node_memory: float = UNLIMITED_MEMORY) -> None:
        self.index = index
        self.count = count
        self.threads = threads
        self.node_memory = node_memory  # its share of its node's, in bytes
        self.peers = [peer for peer in range(count) if peer != index]
        self.held: dict[int, Any] = {}  # what stays between jobs, by the driver's key
        self.forget_threads()

    def forget_threads(self) -> None:
        """Drops the helper threads, as a fork does. New ones start when they are first needed."""
        self._threads = Threads(helpers=max(1, self.threads - 1))

    def parallel(self, task: Callable[[int], T], lanes: int | None = None) -> list[T]:
        """Calls `task(lane)` for each lane at once, and returns the results. By default each thread has a lane."""
        lanes = self.threads if lanes is None else lanes
        return [task(0)] if lanes == 1 else self._threads.run(task, lanes)

    def map(self, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """Returns the function of each item. Each thread takes the next item when it is free."""
        results: dict[int, T] = {}
        remaining = enumerate(items)

        def work(lane: int) -> None:
            for index, item in remaining:
                results[index] = function(item)

        self.parallel(work, max(1, min(self.threads, len(items))))
        return [results[index] for index in range(len(items))]


def exchange(payloads: Sequence[T]) -> Job[Sequence[T]]:
    """Sends `payloads[i]` to worker i, and returns what each worker sent here."""
    if len(payloads) == 1:
        return payloads
    reply = yield Round(payloads)
    return reply.payloads


def all_gather(worker: Worker, value: T) -> Job[Sequence[T]]:
    """Returns every worker's value, in the workers' order."""
    return (yield from exchange([value] * worker.count))


def gather(worker: Worker, value: T) -> Job[Sequence[T]]:
    """Returns every worker's value on worker 0, and an empty list on the others."""
    if worker.count == 1:
        return [value]
    reply = yield Round([value, *[None] * (worker.count - 1)])
    return reply.payloads if worker.index == 0 else []
