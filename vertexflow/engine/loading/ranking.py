"""Does the first step of a load: the workers agree on the sorted ids, and each keeps a range of them.

A worker sorts only the ids that it has read. It learns their ranks from the workers whose ranges they fall in.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Indices
from vertexflow.engine.directory.searching import count_below
from vertexflow.engine.directory.sharded import count_incoming, joined, payloads_between
from vertexflow.engine.directory.sorted_ids import IdShard, SortedIds, share_ids, text_bytes
from vertexflow.engine.loading.collecting import IdCollector, union
from vertexflow.engine.worker import Job, Worker, all_gather, exchange, gather
from vertexflow.errors import InputError
from vertexflow.io.source import BINARY_IDS

_SAMPLES = 256  # of each worker's ids, from which the splitters are drawn

AdmitIds = Callable[[int, int], Job[None]]
"""This is a budget's job that raises unless it has room for so many ids, which have so many bytes of text."""


class Agreement(NamedTuple):
    """This is what a worker knows once all have agreed on the ids of one side."""

    ids: SortedIds  # that any worker has read
    positions: Indices  # among those, of each that this one has read. They ascend.


def agree_on_ids(
    worker: Worker, collector: IdCollector, name: str, untyped: bool = False, admit: AdmitIds | None = None
) -> Job[Agreement]:
    """Sorts the ids that all workers have collected. Returns them, and the position there of each of this one's."""
    summary = list(collector.hashed_types), collector.low, collector.high
    types, lows, highs = zip(*(yield from all_gather(worker, summary)), strict=True)
    typ = _id_type(set().union(*types), min(lows), max(highs), name, untyped)
    own = collector.sort(worker, pa.large_binary() if typ in BINARY_IDS else typ)
    if worker.count == 1:
        return Agreement((yield from share_ids(worker, IdShard(own.cast(typ)))), np.arange(len(own), dtype=np.int32))
    cuts = yield from _cuts(worker, own)
    if admit:
        ranges = [own[first:stop] for first, stop in itertools.pairwise(cuts)]
        count = yield from count_incoming(list(map(len, ranges)))
        size = yield from count_incoming(list(map(text_bytes, ranges)))
        del ranges
        yield from admit(max(count, len(own)), max(size, text_bytes(own)))
    # Each range goes in a list, which its receiver can empty. The reply itself lives until the next round.
    payloads = [None if part is None else [part] for part in payloads_between(own, cuts, worker.index)]
    no_ids = pa.array([], own.type)
    del own
    release_after(cuts[-1])
    received = {sender: part for sender, part in enumerate((yield from exchange(payloads))) if part}
    del payloads
    merged, indices = union([part.pop() for part in received.values()] or [no_ids])
    ids = yield from share_ids(worker, IdShard(merged.cast(typ)))
    answers: list[Indices | None] = [None] * worker.count
    for sender, found in zip(received, indices, strict=False):
        found += ids.array.first
        answers[sender] = found
    positions = [part for part in (yield from exchange(answers)) if part is not None]
    return Agreement(ids, joined(positions or [np.zeros(0, np.int32)]))


def rank_values(worker: Worker, values: pa.Array, name: str) -> Job[tuple[SortedIds, Indices]]:
    """Returns the distinct values of a column on all workers as ids, and the position there of each of this one's."""
    collector = IdCollector()
    piece = collector.add(pa.chunked_array([values]))
    ids, positions = yield from agree_on_ids(worker, collector, name)
    return ids, positions[collector.indices(piece)]


def _id_type(hashed_types: set[pa.DataType], low: int, high: int, name: str, untyped: bool) -> pa.DataType:
    """Returns the type that holds ids of these types, and the integers from `low` to `high`."""
    if hashed_types & BINARY_IDS.keys():
        if len(types := hashed_types | ({pa.int64()} if low <= high else set())) > 1:
            raise InputError(
                f"{name} mixes ids of the types {' and '.join(sorted(map(str, types)))}. "
                "Give them one type, or pass bipartite=True if sources and targets are different things"
            )
        return types.pop()
    too_wide = low < 0 and high >= 2**63
    if too_wide and not (untyped or hashed_types):
        raise InputError(f"{name} has the ids {low} and {high}, which no 64-bit type holds: make them text")
    if hashed_types or too_wide:
        return pa.large_string()
    return pa.int64() if high < 2**63 else pa.uint64()


def _cuts(worker: Worker, own: pa.Array) -> Job[list[int]]:
    """Returns where to cut the worker's sorted ids into a range for each worker, by splitters drawn from a sample.

    Worker 0 tells each worker only its own splitter, so that what it sends grows only linearly with the workers.
    """
    step = len(own) // _SAMPLES + 1
    splitters = [None] * worker.count
    samples = yield from gather(worker, (own.take(np.arange(0, len(own), step)), step))
    if any(len(ids) for ids, _ in samples):
        sample = pa.concat_arrays([ids for ids, _ in samples])
        order = pc.sort_indices(sample).to_numpy()
        weights = np.concatenate([np.full(len(ids), stands_for) for ids, stands_for in samples])[order]
        below = np.cumsum(weights) - weights
        chosen = np.searchsorted(below, weights.sum() * np.arange(worker.count) / worker.count, side="right") - 1
        splitters = sample.take(order[chosen]).to_pylist()
    firsts = yield from all_gather(worker, (yield from exchange(splitters))[0])
    inner = count_below(own, pa.array(firsts[1:], own.type)).tolist() if len(own) else [0] * (worker.count - 1)
    return [0, *inner, len(own)]
