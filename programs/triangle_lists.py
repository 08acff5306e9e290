"""Builds each vertex's list of higher neighbours, and finds the triangles in those lists.

A vertex's place is its position among a peer's slots in order of falling degree, so the top place, 0, has the greatest
degree. Ties go by number, so any two peers agree on which of two vertices is higher. A triangle has a bottom, a middle
and a top. Its middle and its top are both in the list of its bottom, and its top is in the list of its middle.
"""

from typing import NamedTuple

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .batches import GOLDEN_RATIO

TOP_DEGREE = 0xFFFF  # Greater degrees count as this, as NumPy sorts 16 bits by counting.


class Lists(NamedTuple):
    """The vertex `vertices[i]` has the distinct higher neighbours `higher[starts[i] : starts[i] + sizes[i]]`.

    Vertices are named by their places at a peer, and by their numbers on the way to another.
    """

    vertices: Integers
    starts: Integers
    sizes: Integers
    higher: Integers
    ties: Integers  # for each of `higher`, how many arcs join the two: 2 for both directions. Empty if all count as 1.


class Visits(NamedTuple):
    """For each place, the lists that have it. Those lists are sorted, top first."""

    offsets: Integers  # by place
    rows: Integers  # which list it is in
    positions: Integers  # where it is in `higher`


class Packing(NamedTuple):
    """Says which lists go out in one of some `rounds`, and where each peer's next list and next neighbour are put."""

    round: int
    rounds: int
    owners: Integers  # by place
    numbers: Integers  # by place
    next_row: Integers  # by peer
    next_arc: Integers  # by peer


def slots_by_place(peer: vf.Peer) -> Integers:
    """Returns the peer's slots from the top place down."""
    local = peer.local
    degrees = local.out_degrees + local.in_degrees if peer.directed else local.out_degrees
    keys = ~np.minimum(degrees, TOP_DEGREE).astype(np.uint16)
    before = local.own + int(np.searchsorted(local.mirrors, peer.start))
    if before == local.own:
        return np.argsort(keys, kind="stable")
    by_number = np.r_[local.own : before, : local.own, before : local.size]
    slots: Integers = by_number[np.argsort(keys[by_number], kind="stable")]
    return slots


@vf.kernel
def list_higher(arcs: vf.Arcs, first: int, stop: int, places: Integers, lists: Lists, degrees: Integers) -> None:
    """Fills the lists of some own vertices, and writes how many distinct neighbours each has to `degrees`."""
    for row in range(first, stop):
        place, mine = places[row], lists.higher[arcs.offsets[row] : arcs.offsets[row + 1]]
        above, distinct, last = 0, 0, -1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            fresh = (int(neighbor) != last) & (int(neighbor) != row)
            # Without a branch, this keeps the place only if the neighbour is new and higher.
            last, mine[above] = int(neighbor), places[neighbor]
            above += fresh & (places[neighbor] < place)
            distinct += fresh
        lists.sizes[row], degrees[row] = above, distinct


@vf.kernel
def count_ties(arcs: vf.Arcs, first: int, stop: int, places: Integers, lists: Lists) -> None:
    """Adds 1 to the ties of each listed neighbour that these arcs lead to. Lists and arcs are both in order of id."""
    for row in range(first, stop):
        at, last = lists.starts[row], -1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            if int(neighbor) != last and places[neighbor] < places[row]:
                while lists.higher[at] != places[neighbor]:
                    at += 1
                lists.ties[at] = int(lists.ties[at]) + 1
            last = int(neighbor)


@vf.kernel
def pack(lists: Lists, first: int, stop: int, packing: Packing, packed: Lists) -> None:
    """Copies the round's lists for the owners of their middles, each down to the lowest that the owner has.

    If `packed` has no room at all, it only counts them, in `next_row` and `next_arc`.
    """
    lowest, met = np.full(len(packing.next_row), -1, np.int64), np.empty(len(packing.next_row), np.int64)
    for row in range(first, stop):
        if lists.sizes[row] < 2 or (row * GOLDEN_RATIO & 0xFFFFFFFF) * packing.rounds >> 32 != packing.round:
            continue
        start, count = lists.starts[row], 0
        higher = lists.higher[start : start + int(lists.sizes[row])]
        for place in higher:
            owner = packing.owners[place]
            if lowest[owner] < 0:
                met[count] = owner
                count += 1
            lowest[owner] = max(lowest[owner], int(place))
        for peer in met[:count]:
            bound, at, size = lowest[peer], packing.next_arc[peer], 0
            lowest[peer] = -1
            for place in higher:
                size += int(place) <= bound
            if size < 2:
                continue
            if len(packed.sizes):
                packed.vertices[packing.next_row[peer]] = packing.numbers[lists.vertices[row]]
                packed.sizes[packing.next_row[peer]] = size
                for index in range(len(higher)):
                    if int(higher[index]) <= bound:
                        packed.higher[at] = packing.numbers[higher[index]]
                        if len(packed.ties):
                            packed.ties[at] = lists.ties[start + index]
                        at += 1
            packing.next_row[peer] += 1
            packing.next_arc[peer] += size


def sort_lists(lists: Lists, places: int) -> tuple[Lists, Visits]:
    """Returns the lists with each sorted, and their visits to so many places."""
    total = int(lists.sizes.sum())
    starts = np.cumsum(lists.sizes, dtype=np.uint32)
    starts -= lists.sizes
    ties = np.empty(min(total, len(lists.ties)), np.uint8)
    ordered = Lists(lists.vertices, starts, lists.sizes, np.empty(total, np.uint32), ties)
    visits = Visits(np.zeros(places + 2, np.uint32), np.empty(total, np.uint32), np.empty(total, np.uint32))
    _transpose_twice(lists, visits, ordered)
    starts -= lists.sizes  # as each has moved on to the end of its list
    return ordered, visits


@vf.kernel
def _transpose_twice(lists: Lists, visits: Visits, ordered: Lists) -> None:
    """Fills `visits` by a counting sort, and then `ordered` from those. `positions` holds the ties in between."""
    ends, counts, has_ties = visits.offsets[1:], visits.offsets[2:], len(ordered.ties) > 0
    for row in range(len(lists.sizes)):
        for place in lists.higher[lists.starts[row] : lists.starts[row] + int(lists.sizes[row])]:
            counts[place] = int(counts[place]) + 1
    for index in range(1, len(ends)):
        ends[index] = int(ends[index]) + int(ends[index - 1])
    for row in range(len(lists.sizes)):
        for arc in range(lists.starts[row], lists.starts[row] + int(lists.sizes[row])):
            at = ends[lists.higher[arc]]
            ends[lists.higher[arc]], visits.rows[at] = int(at) + 1, row
            if has_ties:
                visits.positions[at] = lists.ties[arc]
    for index in range(len(ends) - 1):
        for visit in range(int(visits.offsets[index]), int(ends[index])):
            visitor = visits.rows[visit]
            position = ordered.starts[visitor]
            ordered.starts[visitor] = int(position) + 1
            if has_ties:
                ordered.ties[position] = visits.positions[visit]
            ordered.higher[position], visits.positions[visit] = index, position


@vf.kernel
def close(own: Lists, first: int, stop: int, bottoms: Lists, visits: Visits, cells: Integers, counts: Integers) -> None:
    """Finds the triangles of some own middles, and credits each corner with the ties of the side opposite.

    A cell's two low bits mark the middle's higher neighbours, and the rest count visits. So the innermost loop needs no
    branch to credit the top.
    """
    has_ties = len(own.ties) > 0
    for row in range(first, stop):
        middle = int(own.vertices[row])
        if visits.offsets[middle] == visits.offsets[middle + 1] or own.sizes[row] == 0:
            continue
        for arc in range(own.starts[row], own.starts[row] + int(own.sizes[row])):
            cells[own.higher[arc]] = int(own.ties[arc]) if has_ties else 1
        for visit in range(int(visits.offsets[middle]), int(visits.offsets[middle + 1])):
            bottom, position = visits.rows[visit], visits.positions[visit]
            start, found = bottoms.starts[bottom], 0
            step = 4 * int(bottoms.ties[position]) if has_ties else 4
            for top in bottoms.higher[start:position]:
                cell = int(cells[top])
                cells[top] = cell + step
                found += cell & 3
            if found == 0:
                continue
            counts[bottoms.vertices[bottom]] += found
            if has_ties:
                found = 0
                for at in range(int(start), int(position)):
                    found += int(bottoms.ties[at]) * (int(cells[bottoms.higher[at]]) & 3 > 0)
            counts[middle] += found
        for top in own.higher[own.starts[row] : own.starts[row] + int(own.sizes[row])]:
            counts[top] += int(cells[top]) >> 2
            cells[top] = 0
