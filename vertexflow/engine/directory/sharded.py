"""Spreads long arrays over the workers, each of which holds one range, its shard, and can reach the others.

`starts` always has the first index of each worker's shard, and then the length of the whole. The jobs here need all
workers at once. The methods of `Sharded` don't: they ask the peers, which answer whatever else they are doing.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Indices, Integers, Offsets
from vertexflow.engine.directory.searching import factorized
from vertexflow.engine.worker import Job, Question, Worker, all_gather, exchange

T = TypeVar("T")
Items = TypeVar("Items", bound=pa.Array)  # or an array of NumPy's

Admit = Callable[[int], Job[None]]
"""This job raises unless the budget has room for so many items, which are about to come."""

_FEW_WORKERS = 4  # up to so many, a pass over the indices for each is quicker than one sort


def even_starts(length: int, workers: int) -> Offsets:
    """Returns the starts of shards that are all about equally long."""
    return length * np.arange(workers + 1) // workers


def holders_of(starts: Offsets, indices: NDArray[np.integer]) -> Indices:
    """Returns the worker whose shard has each of these indices."""
    return np.searchsorted(starts, indices, side="right") - 1


def split(starts: Offsets, indices: NDArray[np.integer]) -> list[Indices]:
    """Returns, for each worker, the ascending positions of those of `indices` that lie in its shard."""
    workers = len(starts) - 1
    if workers <= _FEW_WORKERS:
        bounds = itertools.pairwise(starts.tolist())
        return [np.flatnonzero((indices >= first) & (indices < stop)) for first, stop in bounds]
    stops, positions = np.zeros(workers, np.int64), np.empty(len(indices), np.int64)
    _sort_by_holder(np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(indices), stops, positions)
    return [positions[first:stop] for first, stop in itertools.pairwise([0, *stops.tolist()])]


@Kernel
@engine_code
def _sort_by_holder(starts: Offsets, indices: NDArray[np.integer], stops: Offsets, positions: Indices) -> None:
    """Sorts the positions by holder. `stops` is all zeros at first, and then has the end of each holder's run."""
    for is_counting in (True, False):
        holder = 0
        for position in range(len(indices)):
            index = np.int64(indices[position])
            if not starts[holder] <= index < starts[holder + 1]:  # with locality, the holder seldom changes
                holder, count = 0, len(stops)
                while count > 1:
                    half = count >> 1
                    holder += half * (starts[np.uint64(holder + half)] <= index)
                    count -= half
            if not is_counting:
                positions[np.uint64(stops[holder])] = position
            stops[holder] += 1
        if is_counting:
            stops[:] = np.cumsum(stops) - stops


def selections(starts: Offsets, indices: NDArray[np.integer]) -> Sequence[Indices | slice]:
    """Returns what `split` does, but as slices if the indices are in order."""
    if (indices[1:] < indices[:-1]).any():
        return split(starts, indices)
    cuts = np.searchsorted(indices, starts.astype(indices.dtype)).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(cuts)))


def count_incoming(sizes: Sequence[int]) -> Job[int]:
    """Tells each worker how much is about to be sent to it, and returns how much is about to come here."""
    return sum(filter(None, (yield from exchange([size or None for size in sizes]))))


def _by_shard(starts: Offsets, ascending: Integers) -> dict[int, Indices]:
    """Returns those of some ascending indices that each shard has, counted from its start. It skips empty ones."""
    cuts = np.searchsorted(ascending, starts.astype(ascending.dtype)).tolist()
    bounds = enumerate(itertools.pairwise(cuts))
    return {peer: ascending[first:stop] - int(starts[peer]) for peer, (first, stop) in bounds if first < stop}


def joined(parts: Sequence[Items]) -> Items:
    """Returns one or more arrays end to end. It copies only if there are several."""
    if len(parts) == 1:
        return parts[0]
    return cast("Items", np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts))


def piece_of(items: Items, first: int, stop: int) -> Items:
    """Returns a range of an array to be sent. Arrow's is copied, as its pickle would take along the whole array."""
    piece: Items = pa.concat_arrays([items[first:stop]]) if isinstance(items, pa.Array) else items[first:stop]
    return piece


def payloads_between(items: Items, cuts: Sequence[int], own: int | None = None) -> list[Items | None]:
    """Returns the range between each two cuts to be sent, or None if it is empty. The `own` one is not copied."""
    return [
        None if first == stop else items[first:stop] if peer == own else piece_of(items, first, stop)
        for peer, (first, stop) in enumerate(itertools.pairwise(cuts))
    ]


class Shard(Generic[Items]):
    """This is what a worker offers to its peers. They ask for the results of its methods."""

    def __init__(self, items: Items) -> None:
        self.items = items

    def take(self, indices: Indices) -> Items:
        taken: Items = self.items.take(indices)
        return taken

    def between(self, bounds: tuple[int, int]) -> Items:
        return piece_of(self.items, *bounds)


@dataclass(frozen=True, eq=False)
class Sharded(Generic[Items]):
    """A worker must keep this for as long as a peer may ask about it: at least until their next round."""

    worker: Worker
    starts: Offsets
    shard: Shard[Items]
    tokens: Sequence[int]  # by worker, under which it offers its shard

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def own(self) -> Items:
        """The items of this worker's shard."""
        return self.shard.items

    @property
    def first(self) -> int:
        """The index at which this worker's shard begins."""
        return int(self.starts[self.worker.index])

    def ask(self, method: Callable[..., T], arguments: Mapping[int, object]) -> dict[int, T]:
        """Returns `method(shard, argument)` for the shards of some workers, which may include this one."""
        own = self.worker.index
        questions = {
            peer: Question(self.tokens[peer], method, (each,)) for peer, each in arguments.items() if peer != own
        }
        answers = self.worker.ask(questions) if questions else {}
        return {peer: method(self.shard, each) if peer == own else answers[peer] for peer, each in arguments.items()}

    def take(self, indices: Integers) -> Items:
        """Returns the items at these indices. It asks for each only once."""
        first = self.first
        if not (self.worker.peers and len(indices)):
            return self.shard.take(indices)
        if first <= indices.min() and indices.max() < first + len(self.own):
            return self.shard.take(indices - first)
        if (indices[1:] > indices[:-1]).all():
            return self._joined_answers(Shard.take, _by_shard(self.starts, indices))
        wanted, positions = factorized(indices)
        taken: Items = self.take(wanted).take(positions)
        return taken

    def whole(self) -> Items:
        """Returns all the items, which takes memory in proportion to the whole graph."""
        if not self.worker.peers:
            return self.own
        bounds = {peer: (0, length) for peer, length in enumerate(np.diff(self.starts).tolist())}
        return self._joined_answers(Shard.between, bounds)

    def _joined_answers(self, method: Callable[..., Items], arguments: Mapping[int, object]) -> Items:
        return joined(list(self.ask(method, arguments).values()))


def share(worker: Worker, shard: Shard[Items]) -> Job[Sharded[Items]]:
    """Returns the array that the workers' shards make, end to end."""
    lengths, tokens = zip(*(yield from all_gather(worker, (len(shard.items), worker.offer(shard)))), strict=True)
    return Sharded(worker, np.cumsum([0, *lengths], dtype=np.int64), shard, tokens)


def parts_for_holders(starts: Offsets, indices: Integers, values: Items) -> Job[list[tuple[Integers, Items]]]:
    """Sends each value to the worker whose shard has its index. Returns the parts that came, in the senders' order."""
    if len(starts) == 2:
        return [(indices, values)]
    payloads = []
    for rows in selections(starts, indices):
        theirs = piece_of(values, rows.start, rows.stop) if isinstance(rows, slice) else values.take(rows)
        payloads.append((indices[rows], theirs) if len(theirs) else None)
    return list(filter(None, (yield from exchange(payloads))))


def sum_at_holders(worker: Worker, starts: Offsets, indices: Integers, counts: Integers) -> Job[NDArray[np.int32]]:
    """Returns the worker's shard of an array that has the sum of all workers' counts for each index."""
    sums = np.zeros(starts[worker.index + 1] - starts[worker.index], np.int32)
    yield from add_at_holders(worker, starts, indices, counts, sums)
    return sums


def add_at_holders(worker: Worker, starts: Offsets, indices: Integers, counts: Integers, sums: Integers) -> Job[None]:
    """Adds all workers' counts for each index to `sums`, which is the worker's shard."""
    for held, theirs in (yield from parts_for_holders(starts, indices, counts)):
        _add_at(held, int(starts[worker.index]), theirs, sums)


@Kernel
@engine_code
def _add_at(indices: Integers, first: int, counts: Integers, sums: Integers) -> None:
    for i in range(len(indices)):
        sums[indices[i] - first] += counts[i]


def fetch(starts: Offsets, ascending: Integers, answer: Callable[[Indices], T]) -> Job[list[T]]:
    """Has the holders of some indices `answer` for them, counted from the shard's start. Returns the answers."""
    wanted = _by_shard(starts, ascending)
    asked = yield from exchange([wanted.get(peer) for peer in range(len(starts) - 1)])
    answers = yield from exchange([None if indices is None else answer(indices) for indices in asked])
    return [part for part in answers if part is not None]


def resharded(items: Items, first: int, starts: Offsets, own: int | None = None) -> Job[Items]:
    """Returns the worker's shard under new `starts`, given the one that it has, which begins at the index `first`.

    `own` is the worker's index, with which it spares itself a copy.
    """
    received = yield from exchange(payloads_between(items, np.clip(starts - first, 0, len(items)).tolist(), own))
    return joined([piece_of(items, 0, 0), *(part for part in received if part is not None)])
