"""Defines a worker, and the jobs that all workers run together.

A job is a function `job(worker, *args)`. One that talks to the other workers is a generator: each worker
runs it, yields a `Round` at the same points, and is resumed with a `Reply` once all have got there.

A job calls another with `yield from`. A method that must be a job because its siblings are, but needs no round itself,
has a bare `yield from ()`, which only makes it a generator.

Outside the rounds, a worker may `ask` its peers about what they have put on `offer`, such as their shards of the ids.
A peer answers at once, whatever job it is running.
"""

import itertools
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from vertexflow.engine.shelf import Shelf
from vertexflow.engine.threads import Threads
from vertexflow.errors import ClusterError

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


class Question(NamedTuple):
    """This asks a peer for `function(value, *arguments)`, where the value is what it offers under `token`."""

    token: int
    function: Callable[..., object]
    arguments: tuple[object, ...]


AskPeers = Callable[[Mapping[int, Question]], Mapping[int, Any]]
"""The runtime gives a worker this. It puts a question to each of some peers, and waits for all their answers."""


class Unanswered(ClusterError):
    """A peer that was asked is lost, or has dropped the value because its own job failed. That is the real fault."""


def _ask_nobody(questions: Mapping[int, Question]) -> Mapping[int, object]:
    raise Unanswered("this worker has no way to its peers")


class Worker:
    """A worker holds one process's share of the graphs and results, and has the threads that work on them."""

    def __init__(self, index: int, count: int, threads: int, node_memory: float = UNLIMITED_MEMORY) -> None:
        self.index = index
        self.count = count
        self.threads = threads
        self.node_memory = node_memory  # its share of its node's, in bytes
        self.peers = [peer for peer in range(count) if peer != index]
        self.held: dict[int, Any] = {}  # what stays between jobs, by the driver's key
        self._shelf: Callable[[], Shelf | None] = lambda: None  # a weak reference to the last run's shelf
        self.ask: AskPeers = _ask_nobody  # which the runtime replaces, if there are peers
        self._offers: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        self._tokens = itertools.count()
        self.forget_threads()

    def turn_to(self, shelf: Shelf | None) -> None:
        """Empties the last run's shelf and remembers this one. It is called as a run begins, and as the worker ends."""
        if last := self._shelf():
            last.clear()
        if shelf:
            self._shelf = weakref.ref(shelf)

    def free(self, key: int) -> None:
        """Drops what it holds under a key, and any run that was kept for that graph."""
        self.held.pop(key, None)
        if (shelf := self._shelf()) and shelf.graph == key:
            shelf.clear()

    def offer(self, value: object) -> int:
        """Lets peers ask about a value, which must never change, while it lives. Returns their token for it."""
        token = next(self._tokens)
        self._offers[token] = value
        return token

    def answer(self, question: Question) -> object:
        """Answers a peer's question. Any thread may call this, without taking its turn at the worker."""
        value = self._offers.get(question.token)
        if value is None:
            raise Unanswered(f"worker {self.index} no longer holds what it was asked about")
        return question.function(value, *question.arguments)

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
