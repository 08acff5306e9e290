"""Long arrays of which each worker holds one range, its shard, and the ways to get at the other shards.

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
    holders = holders_of(starts, indices).astype(np.uint16)
    counts = np.bincount(holders, minlength=workers)
    return list(np.split(np.argsort(holders, kind="stable"), np.cumsum(counts)[:-1]))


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
        """The index of the first of those."""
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


def send_to_holders(starts: Offsets, indices: Integers, values: Items) -> Job[tuple[Integers, Items]]:
    """Sends each value to the worker whose shard has its index. Returns those that came, in the senders' order."""
    if len(starts) == 2:
        return indices, values
    payloads = [(indices[rows], values.take(rows)) if len(rows) else None for rows in split(starts, indices)]
    received = list(filter(None, (yield from exchange(payloads)))) or [(indices[:0], piece_of(values, 0, 0))]
    return joined([part[0] for part in received]), joined([part[1] for part in received])


def sum_at_holders(worker: Worker, starts: Offsets, indices: Integers, counts: Integers) -> Job[NDArray[np.int32]]:
    """Returns the worker's shard of an array that has the sum of all workers' counts for each index."""
    indices, counts = yield from send_to_holders(starts, indices, counts)
    first, stop = starts[worker.index : worker.index + 2].tolist()
    sums = np.zeros(stop - first, np.int32)
    _add_at(indices, first, counts, sums)
    return sums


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


def resharded(items: Items, first: int, starts: Offsets) -> Job[Items]:
    """Returns the worker's shard under new `starts`, given the one that it has, which begins at the index `first`."""
    bounds = itertools.pairwise(np.clip(starts - first, 0, len(items)).tolist())
    received = yield from exchange([piece_of(items, start, stop) if start < stop else None for start, stop in bounds])
    return joined([piece_of(items, 0, 0), *(part for part in received if part is not None)])
