"""Python runs on one core, so an actor with more shares a long interpreted pass with forked copies of its process.

The worker takes batches from the front, and the forks take them from the back. A fork pickles the effects of its
batches, which the worker applies in order. A fork that fails for any reason costs only time: the worker visits its
batches itself, and so raises any error of the program's just as it would have alone.
"""

import gc
import math
import mmap
import os
import pickle
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from vertexflow import system
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.intrinsics import compare_and_swap
from vertexflow.compiler.kernels import Kernel, working_clock
from vertexflow.engine import classes
from vertexflow.engine.arrays import Slots
from vertexflow.engine.columns.travel import dumps_within_run, loads_within_run
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.interpreted.effects import Effects
from vertexflow.engine.run.usage import users_code

_LEAST_SECONDS = 0.1  # that the rest of a pass must take. A fork and the pages that it has to copy cost about 0.02.
_PATIENCE_SECONDS = 2.0  # beyond the worker's own share, after which a fork is taken to be stuck

Visit = Callable[[Slots], None]


@Kernel
@engine_code
def _claim(claims: NDArray[np.int64], batch: int) -> bool:
    return compare_and_swap(claims, batch, 0, 1)


class Forks:
    """This runs the batches of one pass in each superstep, and learns whether forks pay for it."""

    def __init__(self, context: RunContext, partition: Partition) -> None:
        self._context, self._worker = context, partition.worker
        may_fork = system.CAN_FORK and classes.is_worker() and self._worker.threads > 1
        self._least_seconds = _LEAST_SECONDS if may_fork and not partition.memory.has_budget else math.inf
        self._files = system.open_files() if may_fork else set()

    def run(
        self, batches: Sequence[Slots], visit: Visit, effects: Callable[[], Effects], after_each: Callable[[], None]
    ) -> None:
        """Has each batch visited, and calls `after_each` in the worker once its effects are there."""
        began = working_clock()
        for done, slots in enumerate(batches, start=1):
            visit(slots)
            after_each()
            left = len(batches) - done
            if (
                left > 1
                and (working_clock() - began) / done * left > self._least_seconds
                and (count := self._fork_count())
            ):
                self._share(batches[done:], visit, effects(), after_each, min(count, left - 1))
                return

    def _fork_count(self) -> int:
        """Returns how many forks to make, each of which may come to copy all of the worker's memory."""
        count = min(self._worker.threads - 1, system.available_memory() // system.held_memory())
        if not count or not system.open_files() <= self._files:  # as what a fork wrote to the program's file is lost
            count, self._least_seconds = 0, math.inf
        return count

    @cached_property
    def _shared(self) -> dict[int, object]:
        """The program's globals and parameters, which a field that refers to one must go on referring to."""
        parameters = tuple(self._context.parameters.values.values())
        return Fingerprint(*users_code(self._context.schema), parameters).objects

    def _share(
        self, batches: Sequence[Slots], visit: Visit, effects: Effects, after_each: Callable[[], None], count: int
    ) -> None:
        """Visits batches from the front while `count` forks take them from the back, and applies their effects."""
        claims = np.frombuffer(mmap.mmap(-1, 8 * len(batches)), np.int64)  # which the forks share
        _claim(claims, 0)
        shared, began, own = self._shared, time.perf_counter(), 0
        with system.forks(count, partial(self._help, batches, claims, visit, effects)) as answers:
            forked = time.perf_counter()
            while own < len(batches) and (not own or _claim(claims, own)):
                visit(batches[own])
                after_each()
                own += 1
            seconds = time.perf_counter() - forked
            visited = {
                batch: outcome
                for answer in answers(seconds + _PATIENCE_SECONDS)
                for batch, outcome in pickle.loads(answer)
            }
            for batch in range(own, len(batches)):
                if batch in visited:
                    spent, data = visited.pop(batch)
                    effects.apply(batches[batch], loads_within_run(data, shared))
                    seconds += spent
                else:
                    self._least_seconds = math.inf
                    visit(batches[batch])
                after_each()
        if time.perf_counter() - began > seconds:  # so it would have been quicker alone
            self._least_seconds = max(self._least_seconds, 2 * seconds)

    def _help(self, batches: Sequence[Slots], claims: NDArray[np.int64], visit: Visit, effects: Effects) -> bytes:
        """Runs in a fork. Returns a pickle of the number, the seconds and the effects of each batch that it took."""
        gc.freeze()  # so that no collection touches, and so copies, the worker's pages
        np.random.seed()  # as Python does for `random`
        self._worker.ask = _give_up
        self._worker.forget_threads()
        effects.begin()
        outcomes = []
        for batch in reversed(range(len(batches))):
            if _claim(claims, batch):
                began = time.perf_counter()
                visit(batches[batch])
                spent = time.perf_counter() - began
                data = effects.take(batches[batch], partial(dumps_within_run, shared=self._shared))
                outcomes.append((batch, (spent, data)))
        if system.open_files():
            _give_up()
        return pickle.dumps(outcomes)


def _give_up(*_: object) -> NoReturn:
    """Ends a fork that needs what only the worker has. An exception could be caught by the program."""
    os._exit(1)
