"""Lists of edges and tables of vertices, and how they travel to the workers that own them."""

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

    def clear(self) -> None:
        """Frees the arrays, though callers up the stack still hold the list."""
        self.tails, self.heads, self.columns = self.tails[:0].copy(), self.heads[:0].copy(), {}


def take(columns: Columns, rows: Indices) -> Columns:
    """Returns these rows of each column."""
    return {name: column.take(rows) for name, column in columns.items()}


def concatenate(parts: Sequence[Columns]) -> Columns:
    """Joins tables that have the same columns, one below the other."""
    return {name: _concatenated([part[name] for part in parts]) for name in parts[0]}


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

    This uses up `edges`, which join numbers. `starts` has each worker's first.
    """
    if worker.count == 1:
        return edges
    shares = split_by_owner(starts, edges, both_ends)
    parts: list[EdgeList | None] = []
    for peer in range(worker.count):
        rows = shares.pop(0)  # which frees each share once it is used
        parts.append(edges.take(rows) if len(rows) or peer == worker.index else None)
    edges.clear()
    return join(list(filter(None, (yield from exchange(parts)))))
