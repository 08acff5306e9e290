"""Digests all that a graph or a result holds, so that a replay can be checked against the original on any layout.

Each value is hashed together with a salt that says where it stands: its column, its vertex's rank or its edge's ends,
and its index in a list. The hashes are summed, so the order of the rows and their split between workers play no part.
Unlike the digest in `checkpoint_digest.py`, this one covers results, can allow for rounding, and is never stored.
"""

import enum
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.arrays import Offsets
from vertexflow.engine.hidden_columns import GONE, ID, ORDER, hidden, is_hidden
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.results import ResultPart, partition_of
from vertexflow.engine.worker import Worker
from vertexflow.model.hashing import stable_hash

_BATCH = 2**15  # rows, whose hashes stay in the cache
# What another order of summing may change a float by, relative to its size, by the float's width in bits.
_ROUNDING = {16: 1e-2, 32: 1e-5, 64: 1e-10}

Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Digest:
    """Stands for the contents of some rows. The digests of the workers' parts add up to that of the whole."""

    exact: int = 0  # the sum of the hashes, in which a finite float counts only for its salt
    bits: int = 0  # the sum of the hashes of the finite floats
    # Floats that were summed in another order have other bits. For each column this holds their sum under random
    # signs, and the square of what rounding may change that sum by.
    sketches: tuple[tuple[str, float, float], ...] = ()

    def __add__(self, other: "Digest") -> "Digest":
        sums: dict[str, tuple[float, float]] = {}
        for column, total, slack in self.sketches + other.sketches:
            before = sums.get(column, (0.0, 0.0))
            sums[column] = before[0] + total, before[1] + slack
        sketches = tuple((column, *sums[column]) for column in sorted(sums))
        return Digest((self.exact + other.exact) % 2**64, (self.bits + other.bits) % 2**64, sketches)

    def matches(self, other: "Digest", up_to_rounding: bool) -> bool:
        """Returns whether both stand for the same contents."""
        if self.exact != other.exact:
            return False
        if self.bits == other.bits:
            return True
        return up_to_rounding and all(
            abs(ours - theirs) <= math.sqrt(slack)
            for (_, ours, slack), (_, theirs, _) in zip(self.sketches, other.sketches, strict=True)
        )


def total(digests: Sequence[Digest]) -> Digest:
    """Adds digests up."""
    return functools.reduce(operator.add, digests, Digest())


def digest_contents(worker: Worker, key: int, with_edges: bool) -> Digest:
    """Returns the digest of the worker's part. Ids and edges that another graph answers for can be left out."""
    held = worker.held[key]
    partition = partition_of(held)
    result = held if isinstance(held, ResultPart) else None

    def vertices(start: int, stop: int) -> Digest:
        slots = np.arange(start, stop)
        ranks = partition.layout.ranks[slots]
        if result:  # the vertex columns are in the digest of its graph
            columns = result.columns(slots)
            if result.gone is not None:
                columns[GONE] = pa.array(result.gone[slots])
        else:
            columns = {name: column[start:stop] for name, column in partition.columns.items()}
        if with_edges:
            columns[ID] = partition.ids.decode(ranks)
        return _of_rows("vertex", columns, ranks.astype(np.uint64))

    def arcs(start: int, stop: int) -> Digest:
        stored = partition.topology.out_columns
        columns = widened({name: whole(column[start:stop]) for name, column in stored.items() if not is_hidden(name)})
        if result:
            for name, values in result.edge_fields.items():
                columns[hidden(name)] = values.take(slice(start, stop), outside=True)
        ends = _ends_of_arcs(partition, start, stop)
        return Digest(int(_mixed(ends).sum())) + _of_rows("edge", columns, ends)

    digests = [_in_batches(partition, vertices, partition.rows)]
    if with_edges:
        digests.append(_in_batches(partition, arcs, partition.topology.out.count))
    if result:
        for name, table in result.tables.items():
            columns = {column: whole(table[column]) for column in table.column_names}
            order = columns.pop(ORDER).to_numpy().astype(np.uint64)
            digests.append(_of_rows(f"table {name}", columns, order))
    return total(digests)


def _in_batches(partition: Partition, digest: Callable[[int, int], Digest], rows: int) -> Digest:
    """Adds up `digest(start, stop)` over that many rows, on all of the worker's threads."""

    def batch(start: int) -> Digest:
        partition.memory.release()
        return digest(start, min(start + _BATCH, rows))

    return total(partition.worker.map(batch, range(0, rows, _BATCH)))


def _ends_of_arcs(partition: Partition, start: int, stop: int) -> Words:
    """Returns the ranks of both ends in one word, for each arc of that range."""
    out, ranks = partition.topology.out, partition.layout.ranks
    first, last = np.searchsorted(out.offsets, [start, stop - 1], "right") - 1
    row_ends: Offsets = np.clip(out.offsets[first : last + 2], start, stop)
    counts = np.diff(row_ends)
    tails = ranks[first : last + 1].astype(np.uint64) << np.uint64(32)
    ends: Words = np.repeat(tails, counts)
    ends |= ranks.take(out.neighbors[start:stop]).astype(np.uint64)
    return ends


def _of_rows(table: str, columns: Columns, salts: Words) -> Digest:
    return total([_of_column(f"{table} {name}", values, salts) for name, values in columns.items()])


def _of_column(name: str, values: pa.Array, salts: Words) -> Digest:
    """Returns the digest of a column of any type, given a salt for each row. Nulls add nothing."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.null_count:
        values, salts = values.drop_null(), salts[values.is_valid().to_numpy(zero_copy_only=False)]
    if not len(values):
        return Digest()
    typ, salts = values.type, _mixed(salts + np.uint64(stable_hash(name) % 2**64))
    if pa.types.is_floating(typ):
        return _of_floats(name, values.to_numpy().astype(np.float64), salts, _ROUNDING[typ.bit_width])
    if pa.types.is_integer(typ) or pa.types.is_boolean(typ) or pa.types.is_timestamp(typ) or pa.types.is_duration(typ):
        return _of_words(values.to_numpy(zero_copy_only=False).astype(np.uint64), salts)
    if pa.types.is_struct(typ):
        return _of_rows(name, dict(zip(typ.names, values.flatten(), strict=True)), salts)
    if pa.types.is_string(typ) or pa.types.is_large_string(typ):
        values = _as_byte_lists(values)
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        lengths, items = pc.list_value_length(values).to_numpy().astype(np.int64), values.flatten()
        positions = np.arange(len(items)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        item_salts = np.repeat(salts, lengths) + positions.astype(np.uint64)
        return _of_words(lengths.astype(np.uint64), salts) + _of_column(f"{name} item", items, item_salts)
    hashes = [stable_hash(_plain(value, ())) for value in python_values(values)]
    return _of_words(np.array(hashes, np.int64).view(np.uint64), salts)


def _as_byte_lists(texts: pa.Array) -> pa.Array:
    """Returns each text as a list of its bytes, which are not copied."""
    _, offsets, characters = texts.cast(pa.large_binary()).buffers()
    children = [pa.array(np.frombuffer(characters, np.uint8))]
    return pa.Array.from_buffers(pa.large_list(pa.uint8()), len(texts), [None, offsets], 0, texts.offset, children)


def _of_words(words: Words, salts: Words) -> Digest:
    return Digest(int(_mixed(words ^ salts).sum()))


def _of_floats(name: str, values: NDArray[np.float64], salts: Words, rounding: float) -> Digest:
    """Returns the digest of some floats, with a sketch that allows each to be off by the share `rounding`."""
    finite = np.isfinite(values)
    # The kinds are 0 for a finite float, 1 for NaN, 2 for infinity and 3 for its negative.
    kinds = np.where(finite, 0, 1 + (values > 0) + 2 * (values < 0)).astype(np.uint64)
    values = np.where(finite, values, 0.0)
    # On a logarithmic scale a huge value, which may stand for "unreached", does not drown the others.
    scaled = np.arcsinh(values) * (salts.view(np.int64) / 2.0**63)
    slack = rounding**2 * float(np.square(np.minimum(np.abs(values), 1)).sum())
    bits = _of_words(values.view(np.uint64), salts).exact
    return Digest(_of_words(kinds, salts).exact, bits, ((name, float(scaled.sum()), slack),))


def _mixed(words: Words) -> Words:
    """Applies the finaliser of SplitMix64 to each word."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def _plain(value: Any, enclosing: tuple[int, ...]) -> object:
    """Returns an object's contents as text in tuples and frozensets. Equal objects need not have equal pickles."""
    if value is None or isinstance(value, int | float | str | bytes | enum.Enum):
        return repr(value)
    if hasattr(value, "__qualname__"):  # a class or a function
        return value.__name__
    if id(value) in enclosing:
        return enclosing.index(id(value))
    enclosing = (*enclosing, id(value))
    if isinstance(value, set | frozenset | Mapping):
        return frozenset(_plain(item, enclosing) for item in (value.items() if isinstance(value, Mapping) else value))
    if isinstance(value, tuple | list):
        return tuple(_plain(item, enclosing) for item in value)
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    # The first three are the constructor, its arguments and the state. The next two iterate over any items.
    return _plain([*reduced[:3], *(list(items or ()) for items in reduced[3:5])], enclosing)
