"""A worker, and the jobs that all workers run together.

A job is a function `job(worker, *args)`. One that talks to the other workers is a generator: each worker
runs it, yields a `Round` at the same places, and is resumed with a `Reply` once all have got there.
"""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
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


class Worker:
    """One process's share of the graphs and results, and its threads."""

    def __init__(self, index: int, count: int, threads: int, node_memory: float = 2.0**62) -> None:
        self.index = index
        self.count = count
        self.threads = threads
        self.node_memory = node_memory  # its share, in bytes
        self.held: dict[int, Any] = {}  # what stays between jobs, by the driver's key
        helpers = self._helpers = set[int]()
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "vertexflow", lambda: helpers.add(threading.get_ident()))

    def parallel(self, task: Callable[[int], T], lanes: int | None = None) -> list[T]:
        """Calls `task(lane)` for each lane at once, lane 0 on the calling thread."""
        lanes = self.threads if lanes is None else lanes
        if lanes == 1:
            return [task(0)]
        others = [self._pool.submit(task, lane) for lane in range(1, lanes)]
        try:
            return [task(0), *(other.result() for other in others)]
        except BaseException:
            interrupts.stopping.update(self._helpers)
            wait(others)  # so that the next job finds the threads free
            interrupts.stopping.difference_update(self._helpers)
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
