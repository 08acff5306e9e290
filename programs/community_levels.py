"""The graphs that Louvain works on: the given one, and then one of communities for each level.

Weights are whole numbers, as a sum of those is the same in any order, and so on any layout.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import vertexflow as vf

from .arrays import Integers, Weights

TOTAL_BITS = 60  # The total weight fits in 64 bits with loops counted twice and every weight rounded up.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -1073, 1024  # of a float, as `np.frexp` gives them


class Rows(NamedTuple):
    """The arcs of a run of vertices. Vertex `start + i` has those from `offsets[i]` up to `offsets[i + 1]`."""

    start: int
    offsets: Integers
    neighbors: Integers
    weights: Integers


def count_exponents(weights: Weights) -> Integers:
    """Counts the weights above 0 by their binary exponent. Added up over the peers, the counts bound the total."""
    _, exponents = np.frexp(weights[weights > 0].astype(np.float64, copy=False))
    return np.bincount(exponents - LOWEST_EXPONENT, minlength=HIGHEST_EXPONENT - LOWEST_EXPONENT + 1)


def whole_weights(weights: Weights, exponent_counts: Integers) -> Integers:
    """Scales weights by a power of two so that all the graph's add up to about 2**60, and rounds them up."""
    bound = sum(count << position for position, count in enumerate(exponent_counts.tolist()))
    scaled = np.ldexp(weights.astype(np.float64), TOTAL_BITS - bound.bit_length() - LOWEST_EXPONENT)
    whole: Integers = np.maximum(np.ceil(scaled, out=scaled), weights > 0, out=scaled).astype(np.int64)
    return whole


@vf.kernel
def sum_rows(rows: Rows, loop_ends: int) -> Integers:
    """Returns each vertex's strength, which is the sum of its weights. A loop's counts `loop_ends` times."""
    strengths = np.zeros(len(rows.offsets) - 1, np.int64)
    for row in range(len(strengths)):
        total = 0
        for arc in range(rows.offsets[row], rows.offsets[row + 1]):
            total += int(rows.weights[arc]) * (loop_ends if int(rows.neighbors[arc]) == rows.start + row else 1)
        strengths[row] = total
    return strengths


@vf.kernel
def _merge(rows: Rows, order: Integers, tails: Integers, heads: Integers, merged: Rows) -> int:
    """Fills `merged` from the rows, which `order` sorts by their `tails`. Returns how many arcs it has."""
    sums, position, count = np.zeros(len(heads), np.int64), 0, 0
    for index in range(len(merged.offsets) - 1):
        tail, first = merged.start + index, count
        while position < len(order) and int(tails[order[position]]) == tail:
            row = order[position]
            position += 1
            for arc in range(rows.offsets[row], rows.offsets[row + 1]):
                head, weight = heads[rows.neighbors[arc]], int(rows.weights[arc])
                # Without a branch, this keeps `head` only if it is new to the row, has a weight and is no loop.
                merged.neighbors[count] = head
                count += (sums[head] == 0) & (weight > 0) & (int(head) != tail)
                sums[head] += weight
        sums[tail] = 0
        for arc in range(first, count):
            merged.weights[arc] = sums[merged.neighbors[arc]]
            sums[merged.neighbors[arc]] = 0
        merged.offsets[index + 1] = count
    return count


def merge_rows(rows: Rows, tails: Integers, heads: Integers, vertices: range) -> Rows:
    """Returns rows for `vertices`, in which row i has become part of vertex `tails[i]`, and neighbour j is `heads[j]`.

    Parallel arcs are added up. Loops and arcs of weight 0 are left out.
    """
    room = len(rows.neighbors) + 1
    offsets = np.zeros(len(vertices) + 1, np.int64)
    merged = Rows(vertices.start, offsets, np.empty(room, np.uint32), np.empty(room, np.int64))
    count = _merge(rows, np.argsort(tails, kind="stable"), tails, heads, merged)
    return Rows(vertices.start, offsets, merged.neighbors[:count], merged.weights[:count])


def slice_rows(rows: Rows, vertices: range) -> tuple[Integers, Integers, Integers]:
    """Returns the degrees, neighbours and weights of some of the rows, as they are sent to another peer."""
    offsets = rows.offsets[vertices.start - rows.start : vertices.stop - rows.start + 1]
    arcs = slice(offsets[0], offsets[-1])
    return np.diff(offsets), rows.neighbors[arcs], rows.weights[arcs]


def join_rows(slices: Sequence[tuple[Integers, ...]], vertices: range, size: int) -> Rows:
    """Adds up the slices that the peers sent for the same `vertices`, on a level that has `size` in all."""
    if len(slices) == 1:
        degrees, neighbors, weights = slices[0]
        return Rows(vertices.start, np.append(0, degrees.cumsum()), neighbors, weights)
    degrees, neighbors, weights = map(np.concatenate, zip(*slices, strict=True))
    stacked = Rows(0, np.append(0, degrees.cumsum()), neighbors, weights)
    numbers = np.arange(size, dtype=np.uint32)
    return merge_rows(stacked, np.tile(numbers[vertices.start : vertices.stop], len(slices)), numbers, vertices)
