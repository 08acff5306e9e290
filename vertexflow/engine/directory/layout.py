"""A layout gives a worker its slots: one for each of its own vertices, and then one for each mirror.

Take five vertices on a path, 0 - 1 - 2 - 3 - 4, of which worker 1 owns the numbers 2 and 3. Its slots 0 and 1 are those
two. Its slots 2 and 3 are mirrors of their neighbours 1 and 4. It has no slot for vertex 0.

The mirrors are in order of number, so those of each peer are one run of slots, hubs first. A lone worker has no
mirrors, and its slots are the numbers. Only numbers and ranks mean the same to two workers, so no slot is ever sent.
"""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Indices, Offsets, Ranks, Slots, VertexNumbers
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import fetch, joined, split
from vertexflow.engine.worker import Job

T = TypeVar("T")
Item = TypeVar("Item", bound=np.generic)

NO_SLOT = -1
_MIRRORS_PER_BUCKET = 4  # on average, which then mostly lie in one cache line


class Layout:
    """These are the slots of worker `index`, where `starts` has each worker's first number."""

    def __init__(self, starts: Offsets, index: int, mirrors: VertexNumbers, ranks: Ranks) -> None:
        self.starts, self.index = starts, index
        self.mirrors = mirrors  # ascending
        self.ranks = ranks  # by slot
        self.first = int(starts[index])  # the number of slot 0
        self.own = int(starts[index + 1]) - self.first  # how many of the slots are the worker's own vertices
        self.size = self.own + len(mirrors)
        self._runs = self.own + np.searchsorted(mirrors, starts.astype(np.int32))  # each worker's first mirror

    @cached_property
    def runs(self) -> dict[int, range]:
        """The slots of each peer's vertices, for those peers that have any here."""
        bounds = enumerate(itertools.pairwise(self._runs.tolist()))
        return {peer: range(first, stop) for peer, (first, stop) in bounds if first < stop}

    def owners(self) -> NDArray[np.uint16]:
        """Returns the worker that owns each slot."""
        workers = np.array([self.index, *range(len(self.starts) - 1)], np.uint16)
        return np.repeat(workers, np.diff(self._runs, prepend=0))

    def split(self, slots: NDArray[np.integer]) -> list[Indices]:
        """Returns, for each worker, the ascending indices of those of `slots` that it owns."""
        own, *by_worker = split(np.append(0, self._runs), slots)
        by_worker[self.index] = own
        return by_worker

    def numbers(self, slots: Slots) -> VertexNumbers:
        """Returns the numbers of these slots. A lone worker gets the same array back."""
        if len(self.starts) == 2:
            return slots
        numbers = np.empty(len(slots), np.int32)
        _find_numbers(np.ascontiguousarray(slots), self.first, self.own, self.mirrors, numbers)
        return numbers

    def slots(self, numbers: VertexNumbers) -> Slots:
        """Returns the slots of these numbers, or `NO_SLOT`. A lone worker gets the same array back."""
        if len(self.starts) == 2:
            return numbers
        slots = np.empty(len(numbers), np.int32)
        _find_slots(np.ascontiguousarray(numbers), self.first, self.own, self.mirrors, *self._buckets, slots)
        return slots

    def turn_into_slots(self, numbers: VertexNumbers) -> Slots:
        """Overwrites numbers with their slots, and returns the array, which must be contiguous and writeable."""
        if len(self.starts) > 2:
            _find_slots(numbers, self.first, self.own, self.mirrors, *self._buckets, numbers)
        return numbers

    @cached_property
    def _buckets(self) -> tuple[int, Indices]:
        """How many low bits of a number play no part in its bucket, and the first mirror of each bucket."""
        count = int(self.starts[-1])
        shift = (count * _MIRRORS_PER_BUCKET // (len(self.mirrors) + 1) // 2).bit_length()
        firsts = np.minimum(np.arange((count >> shift) + 2) << shift, count).astype(np.int32)
        return shift, np.searchsorted(self.mirrors, firsts).astype(np.int32)

    def ask_owners(self, answer: Callable[[Slots], T]) -> Job[list[T]]:
        """Has each peer `answer` for those of its own slots that are mirrored here. Returns the answers in order."""
        return fetch(self.starts, self.mirrors, answer)

    def by_slot(self, own: NDArray[Item]) -> Job[NDArray[Item]]:
        """Returns an item for each slot, given one for each own vertex. Those of the mirrors come from their owners."""
        return joined([own, *(yield from self.ask_owners(own.take))])

    def fill_mirrors(self, by_slot: NDArray[Item]) -> Job[None]:
        """Fills in the mirrors' items of an array by slot, with those that their owners have."""
        if answers := (yield from self.ask_owners(by_slot.take)):
            np.concatenate(answers, out=by_slot[self.own :])


def lay_out_slots(numbering: Numbering, mirrors: VertexNumbers) -> Job[Layout]:
    """Returns the layout of a worker that has these mirrors, which must ascend."""
    own = numbering.ranks.own
    ranks = joined([own, *(yield from fetch(numbering.starts, mirrors, own.take))])
    return Layout(numbering.starts, numbering.ranks.worker.index, mirrors.astype(np.int32, copy=False), ranks)


@Kernel
@engine_code
def _find_numbers(slots: Slots, first: int, own: int, mirrors: VertexNumbers, numbers: VertexNumbers) -> None:
    for index in range(len(slots)):
        slot = slots[index]
        numbers[index] = first + slot if slot < own else mirrors[np.uint64(slot - own)]


@Kernel
@engine_code
def _find_slots(
    numbers: VertexNumbers, first: int, own: int, mirrors: VertexNumbers, shift: int, buckets: Indices, slots: Slots
) -> None:
    for index in range(len(numbers)):
        number = numbers[index]
        if first <= number < first + own:
            slots[index] = number - first
            continue
        low, high = buckets[number >> shift], buckets[(number >> shift) + 1]
        count = high - low
        while count > 1:  # a bisection without a branch, which would be mispredicted half the time
            half = count >> 1
            low += half * (mirrors[np.uint64(low + half)] <= number)
            count -= half
        slots[index] = own + low if count and mirrors[np.uint64(low)] == number else NO_SLOT
