"""Defines lists of edges and tables of vertices, and sends them to the workers that own them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Integers, Offsets, Slots, VertexNumbers
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import split
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, exchange
from vertexflow.io.categories import is_ordered, recoded

Duplicates = Literal["mirror", "keep", "sum", "min", "max"]
"""This says what becomes of parallel edges. "mirror" keeps them, but takes `a b` and `b a` with equal columns for one
edge of an undirected graph."""

Columns = dict[str, pa.Array]
NO_ROWS = np.zeros(0, np.int64)
_BATCH = 2**17  # edges that are dealt out at a time, whose indices stay in the cache


@dataclass
class EdgeList:
    """Edge i goes from `tails[i]` to `heads[i]`, and has row i of the columns.

    Whoever takes a list says whether its ends are ranks, numbers or slots.
    """

    tails: Integers
    heads: Integers
    columns: Columns

    def take(self, rows: Indices) -> "EdgeList":
        """Returns the edges with these indices."""
        return EdgeList(self.tails[rows], self.heads[rows], take(self.columns, rows))

    def recode(self, translate: Callable[[Integers], Integers]) -> None:
        """Replaces the arrays of both ends by their translations."""
        self.tails = translate(self.tails)
        self.heads = translate(self.heads)

    def between(self, first: int, stop: int) -> "EdgeList":
        """Returns a range of the edges without copying them."""
        columns = {name: column[first:stop] for name, column in self.columns.items()}
        return EdgeList(self.tails[first:stop], self.heads[first:stop], columns)

    def resize(self, count: int) -> None:
        """Cuts the arrays of both ends to a length, or pads them. Where it can, it does so without a copy."""
        for end in ("tails", "heads"):
            try:
                getattr(self, end).resize(count)
            except ValueError:  # something else refers to the array
                old = getattr(self, end)
                setattr(self, end, np.concatenate([old[:count], np.zeros(max(0, count - len(old)), old.dtype)]))

    def extend(self, others: Sequence["EdgeList"]) -> None:
        """Appends one or more lists that have the same columns."""
        count = len(self.tails)
        self.resize(count + sum(len(other.tails) for other in others))
        np.concatenate([other.tails for other in others], out=self.tails[count:])
        np.concatenate([other.heads for other in others], out=self.heads[count:])
        self.columns = concatenate([self.columns, *(other.columns for other in others)])

    def clear(self) -> None:
        """Frees the arrays, though callers up the stack still hold the list."""
        self.tails, self.heads, self.columns = self.tails[:0].copy(), self.heads[:0].copy(), {}


def take(columns: Columns, rows: Indices) -> Columns:
    """Returns these rows of each column."""
    return {name: column.take(rows) for name, column in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    """Joins tables that have the same columns, one below the other."""
    return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}


def with_nulls(columns: Columns, count: int) -> Columns:
    """Returns the columns with so many missing values at their ends."""
    return concatenate([columns, take(columns, pa.nulls(count, pa.int32()))]) if count else columns


def _concatenated(pieces: Sequence[pa.Array]) -> pa.Array:
    if is_ordered(pieces[0].type):  # a piece that is all nulls may come without the categories
        categories = max((piece.dictionary for piece in pieces), key=len)
        pieces = [recoded(piece, categories) for piece in pieces]
    return whole(pa.chunked_array(pieces))


def join(lists: Sequence[EdgeList]) -> EdgeList:
    """Joins lists that have the same columns."""
    tails = np.concatenate([part.tails for part in lists])
    heads = np.concatenate([part.heads for part in lists])
    return EdgeList(tails, heads, concatenate([part.columns for part in lists]))


def rows_to_owners(numbering: Numbering, numbers: VertexNumbers, columns: Columns) -> Job[tuple[Slots, Columns]]:
    """Sends each row of a table to the owner of its vertex. Returns the slots and the rows that came, in order."""
    shares, index = enumerate(split(numbering.starts, numbers)), numbering.ranks.worker.index
    payloads = [(numbers[rows], take(columns, rows)) if len(rows) or peer == index else None for peer, rows in shares]
    arrived, parts = zip(*filter(None, (yield from exchange(payloads))), strict=True)
    return np.concatenate(arrived) - numbering.ranks.first, concatenate(parts)


def split_by_owner(starts: Offsets, edges: EdgeList, both_ends: bool) -> list[Indices]:
    """Returns, for each range of `starts`, which edges have their tail in it, or with `both_ends` either end."""
    shares = split(starts, edges.tails)
    if both_ends:
        for owner, rows in enumerate(split(starts, edges.heads)):
            tails, (first, stop) = edges.tails[rows], starts[owner : owner + 2].tolist()
            shares[owner] = np.concatenate([shares[owner], rows[(tails < first) | (tails >= stop)]])
    return shares


def send_to_owners(worker: Worker, starts: Offsets, edges: EdgeList, both_ends: bool) -> Job[EdgeList]:
    """Sends each edge to the owner of its tail, and with `both_ends` of its head too. Returns those that came here.

    `edges` join numbers, and `starts` has each worker's first. The list is changed in place, since most of it stays
    where a graph has locality.
    """
    if worker.count == 1:
        return edges
    no_edges, leaving = edges.take(NO_ROWS), _take_out_leaving(worker, starts, edges, both_ends)
    payloads = [join(leaving.pop(peer)) if peer in leaving else None for peer in range(worker.count)]
    received = yield from exchange(payloads)
    del payloads
    edges.extend([no_edges, *filter(None, received)])
    return edges


def _take_out_leaving(worker: Worker, starts: Offsets, edges: EdgeList, both_ends: bool) -> dict[int, list[EdgeList]]:
    """Closes up the edges that stay on the worker, and returns those for each peer in batches."""
    edges.recode(lambda ends: np.require(ends, requirements=["C", "W"]))
    first, stop = starts[worker.index : worker.index + 2].tolist()
    leaving: dict[int, list[EdgeList]] = {}
    kept_columns, count = [take(edges.columns, NO_ROWS)], 0
    for start in range(0, len(edges.tails), _BATCH):
        batch = edges.between(start, start + _BATCH)
        own_tail = (batch.tails >= first) & (batch.tails < stop)
        own_head = (batch.heads >= first) & (batch.heads < stop) if both_ends else own_tail
        if not (own_tail.all() and own_head.all()):
            cut = batch.take(np.flatnonzero(~(own_tail & own_head)))
            for peer, rows in enumerate(split_by_owner(starts, cut, both_ends)):
                if len(rows) and peer != worker.index:
                    leaving.setdefault(peer, []).append(cut.take(rows))
            batch = batch.take(np.flatnonzero(own_tail | own_head))
        kept = slice(count, count + len(batch.tails))
        edges.tails[kept], edges.heads[kept], count = batch.tails, batch.heads, kept.stop
        kept_columns.append(batch.columns)
        del batch
    edges.resize(count)
    edges.columns = concatenate(kept_columns)
    return leaving
