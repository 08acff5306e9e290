"""Holds the weighted arcs that Louvain works on, and merges those of a community's vertices.

Weights are whole numbers, as a sum of those is the same in any order, and so on any layout.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import vertexflow as vf

from .arrays import Integers, Weights
from .batches import end_to_end, offsets_of

TOTAL_BITS = 60  # The total weight fits in 64 bits with loops counted twice and every weight rounded up.
ESTIMATE_BITS = 22  # The largest weight has so many while the total is estimated, which leaves room for 2**41 arcs.


class Rows(NamedTuple):
    """The arcs of some vertices. Row i has those from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: Integers
    neighbors: Integers
    weights: Integers


class Merged(NamedTuple):
    """The arcs of some communities, end to end. Community `tails[i]` has the next `degrees[i]` of them."""

    tails: Integers
    degrees: Integers
    neighbors: Integers
    weights: Integers

    def rows(self) -> Rows:
        """Returns a row for each of `tails`."""
        return Rows(offsets_of(self.degrees), self.neighbors, self.weights)


def whole_weights(weights: Weights, exponent: int) -> Integers:
    """Multiplies weights by 2**exponent, and rounds them up."""
    scaled = np.ldexp(weights.astype(np.float64), exponent)
    whole: Integers = np.maximum(np.ceil(scaled, out=scaled), weights > 0, out=scaled).astype(np.int64)
    return whole


@vf.kernel
def sum_rows(rows: Rows, first: int, stop: int, loop_ends: int, strengths: Integers) -> None:
    """Writes the strengths of some vertices, which are the sums of their weights. A loop's counts `loop_ends` times."""
    for row in range(first, stop):
        total = 0
        for arc in range(rows.offsets[row], rows.offsets[row + 1]):
            total += int(rows.weights[arc]) * (loop_ends if int(rows.neighbors[arc]) == row else 1)
        strengths[row] = total


def sorted_by(keys: Integers, rows: Integers) -> Integers:
    """Returns the rows in order of their keys. NumPy sorts both in one word much sooner than it finds an order."""
    words = keys.astype(np.int64)
    words <<= 32
    words |= rows
    words.sort()
    return words.astype(np.uint32)


def merge_rows(rows: Rows, order: Integers, tails: Integers, heads: Integers, sums: Integers) -> Merged:
    """Merges the rows of `order`, where row i is part of the community `tails[i]`, and neighbour j of `heads[j]`.

    The rows of a community must follow each other in `order`. Parallel arcs are added up, and loops and arcs of weight
    0 are left out, as is a community without any other. `sums` has a 0 for each community, before and after.
    """
    room = _count_arcs(rows.offsets, order) + 1
    communities, degrees = np.empty((2, len(order)), np.uint32)
    merged = Merged(communities, degrees, np.empty(room, np.uint32), np.empty(room, np.int64))
    count, arcs = _merge(rows, order, tails, heads, sums, merged)
    return Merged(merged.tails[:count], merged.degrees[:count], merged.neighbors[:arcs], merged.weights[:arcs])


def merge_parts(parts: Sequence[Merged], keys: Integers, sums: Integers) -> Merged:
    """Adds up one or more parts, each of which has its communities in order of their `keys`, as the result does."""
    if len(parts) == 1:
        return parts[0]
    stacked = Merged(*end_to_end(parts))
    order = sorted_by(keys[stacked.tails], np.arange(len(stacked.tails)))
    return merge_rows(stacked.rows(), order, stacked.tails, np.arange(len(sums), dtype=np.uint32), sums)


def sum_up(ranks: Integers, strengths: Integers, communities: Integers) -> tuple[Integers, Integers]:
    """Returns the least rank and the volume of each of a whole level's communities, which are numbered from 0."""
    count = int(communities.max()) + 1
    least_ranks, volumes = np.full(count, ranks.max()), np.zeros(count, np.int64)
    np.minimum.at(least_ranks, communities, ranks)
    np.add.at(volumes, communities, strengths)
    return least_ranks, volumes


def contracted(
    rows: Rows, ranks: Integers, strengths: Integers, communities: Integers
) -> tuple[Rows, Integers, Integers]:
    """Returns the rows, ranks and strengths of the level whose vertices are those communities."""
    least_ranks, volumes = sum_up(ranks, strengths, communities)
    order = sorted_by(communities, np.arange(len(communities)))
    merged = merge_rows(rows, order, communities, communities, np.zeros(len(volumes), np.int64))
    degrees = np.zeros(len(volumes), np.uint32)
    degrees[merged.tails] = merged.degrees
    return Rows(offsets_of(degrees), merged.neighbors, merged.weights), least_ranks, volumes


@vf.kernel
def _count_arcs(offsets: Integers, rows: Integers) -> int:
    count = 0
    for row in rows:
        count += offsets[int(row) + 1] - offsets[row]
    return count


@vf.kernel
def _merge(
    rows: Rows, order: Integers, tails: Integers, heads: Integers, sums: Integers, merged: Merged
) -> tuple[int, int]:
    """Fills `merged`, and returns how many communities and how many arcs it has."""
    position, count, arcs = 0, 0, 0
    while position < len(order):
        tail, first = tails[order[position]], arcs
        while position < len(order) and tails[order[position]] == tail:
            row = int(order[position])
            position += 1
            for arc in range(rows.offsets[row], rows.offsets[row + 1]):
                head, weight = heads[rows.neighbors[arc]], int(rows.weights[arc])
                # Without a branch, this keeps `head` only if it is new to the row, has a weight and is no loop.
                merged.neighbors[arcs] = head
                arcs += (sums[head] == 0) & (weight > 0) & (head != tail)
                sums[head] += weight
        sums[tail] = 0
        for arc in range(first, arcs):
            merged.weights[arc] = sums[merged.neighbors[arc]]
            sums[merged.neighbors[arc]] = 0
        merged.tails[count], merged.degrees[count] = tail, arcs - first
        count += arcs > first
    return count, arcs
