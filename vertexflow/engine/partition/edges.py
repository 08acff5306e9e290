"""Lists of edges, and how they travel to the workers that own their ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Ranks, Slots
from vertexflow.engine.directory.layout import Layout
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
    """Edge i goes from `tails[i]` to `heads[i]`, and has row i of the columns."""

    tails: Ranks | Slots
    heads: Ranks | Slots
    columns: Columns

    def take(self, rows: Indices) -> "EdgeList":
        """Returns the edges with these indices."""
        return EdgeList(self.tails[rows], self.heads[rows], take(self.columns, rows))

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


def split_by_owner(layout: Layout, edges: EdgeList, both_ends: bool) -> list[Indices]:
    """Returns, for each worker, the indices of the edges whose tail it owns, and with `both_ends` whose head."""
    shares = layout.split(edges.tails)
    if both_ends:
        for owner, rows in enumerate(layout.split(edges.heads)):
            tails, own = edges.tails[rows], layout.rows(owner)
            shares[owner] = np.concatenate([shares[owner], rows[(tails < own.start) | (tails >= own.stop)]])
    return shares


def send_to_owners(worker: Worker, layout: Layout, edges: EdgeList, both_ends: bool) -> Job[EdgeList]:
    """Sends each edge to the owner of its tail, and with `both_ends` of its head too. Returns those that came here.

    This uses `edges` up.
    """
    if worker.count == 1:
        return edges
    shares = split_by_owner(layout, edges, both_ends)
    parts = [edges.take(shares.pop(0)) for _ in range(worker.count)]  # which frees each share once it is used
    edges.clear()
    return join((yield from exchange(parts)))
