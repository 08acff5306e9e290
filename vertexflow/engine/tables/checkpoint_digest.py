"""Computes the number by which a checkpoint knows its graph, whatever the layout.

It covers the ids, the edges and their columns, bit for bit. Checkpoints store it, so its definition must not change.
The caller says how Python objects count, as that depends on the version of a checkpoint's digests.
The digest that checks a replay is another, in `replay_digest.py`.
"""

import hashlib
import weakref
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Offsets, Ranks, Slots
from vertexflow.engine.hidden_columns import ID, RANK
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import holds_pickles, python_values, whole
from vertexflow.engine.worker import Worker

_BATCH = 2**18  # rows that are hashed at once, which bounds the memory that their words take

# The odd multipliers of `_mix`, as signed words: the golden ratio, and the first of SplitMix64's finaliser.
_FIRST_MULTIPLIER = -0x61C8864680B583EB
_SECOND_MULTIPLIER = -0x40A7B892E31B1A47

Describe = Callable[[object], str]
"""Returns the text by which a Python object in a graph is hashed."""

# Graphs that differ only in their vertex columns share a topology, whose arcs are hashed once.
_arc_digests: "weakref.WeakKeyDictionary[Topology, dict[Describe, int]]" = weakref.WeakKeyDictionary()


def digest_part(worker: Worker, key: int, describe: Describe) -> int:
    """Returns the digest of the worker's partition. Those of all workers add up to the graph's, modulo 2**64."""
    partition: Partition = worker.held[key]
    known = _arc_digests.setdefault(partition.topology, {})
    if describe not in known:
        starts = range(0, partition.topology.out.count, _BATCH)
        known[describe] = sum(worker.map(lambda start: _digest_arcs(partition, start, describe), starts))
    total = known[describe]
    own_ranks = partition.layout.ranks[partition.own]
    for start in range(0, len(own_ranks), _BATCH):
        ranks = own_ranks[start : start + _BATCH]
        columns = {name: column[start : start + _BATCH] for name, column in partition.columns.items()}
        words = _words({**columns, ID: partition.ids.decode(ranks), RANK: pa.array(ranks)}, len(ranks), describe)
        total += int(words.sum())
    return total % 2**64


def _digest_arcs(partition: Partition, start: int, describe: Describe) -> int:
    """Returns the digest of the batch of out-arcs that begins at the position `start`."""
    out = partition.topology.out
    columns = {name: whole(column[start : start + _BATCH]) for name, column in partition.topology.out_columns.items()}
    partition.memory.release()
    neighbors = out.neighbors[start : start + _BATCH]
    row = int(np.searchsorted(out.offsets, start, "right")) - 1
    words = _words(widened(columns), len(neighbors), describe)
    return _sum_arcs(out.offsets, neighbors, start, row, partition.layout.ranks, words)


def _words(columns: Columns, rows: int, describe: Describe) -> NDArray[np.int64]:
    """Returns a hash of each row."""
    words = np.zeros(rows, np.int64)
    for name, values in sorted(columns.items()):
        if pa.types.is_integer(values.type) and not values.null_count:
            column = values.to_numpy().astype(np.int64)
        elif pa.types.is_floating(values.type):
            column = values.cast(pa.float64()).to_numpy(zero_copy_only=False).view(np.int64)
        else:
            text_of = describe if holds_pickles(values.type) else repr
            column = np.array(
                [v if type(v) is int and abs(v) < 2**63 else _word(text_of(v)) for v in python_values(values)], np.int64
            )
        _mix_in(words, column, _word(name))
    return words


def _word(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8).digest(), signed=True)


@engine_code
def _mix(state: int, word: int) -> int:
    state = (state ^ word) * _FIRST_MULTIPLIER + 1
    return (state ^ (state >> 32 & 0xFFFFFFFF)) * _SECOND_MULTIPLIER


@Kernel
@engine_code
def _mix_in(words: NDArray[np.int64], column: NDArray[np.int64], name: int) -> None:
    """Mixes the hash of a column's name, and then its value, into the hash of each row."""
    for row in range(len(words)):
        words[row] = _mix(_mix(words[row], name), column[row])


@Kernel
@engine_code
def _sum_arcs(offsets: Offsets, neighbors: Slots, start: int, row: int, ranks: Ranks, words: NDArray[np.int64]) -> int:
    """Sums a batch of arcs' `words`, each mixed with the ranks of both ends. The first is at `start`, in `row`."""
    total = 0
    for index in range(len(neighbors)):
        while offsets[row + 1] <= start + index:
            row += 1
        total += _mix(_mix(words[index], ranks[row]), ranks[neighbors[index]])
    return total
