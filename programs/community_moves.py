"""Moves single vertices to the neighbouring community that gains most modularity.

Each choice follows from exact sums, and ties go by id, so it does not depend on the order of a vertex's arcs or on
how the vertices are numbered. Gains are in units of weight: twice a gain over the total weight is modularity.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .arrays import Integers, Mask
from .community_rows import Rows

ROUNDING = 1e-12  # A gain below this share of a vertex's strength is no reason to move.
LONG_GOLDEN_RATIO = 0x4F1BBCDCBFA53E0B  # in 63 bits, which scatters communities over the cells of a tally
LEAST_CELLS = 2**11  # of a tally. So many stay in the nearest cache.
CELLS_PER_ARC = 4  # With fewer, a hash table has many collisions, each of which is a mispredicted branch.
TURNS_AT_ONCE = 16  # that a thread takes, so that no two write to one cache line


class Grouping(NamedTuple):
    """Vertices and their communities, by entry. A community has the entry of the vertex that it began as."""

    ranks: Integers  # by community: the rank of the smallest id in that vertex
    strengths: Integers  # by vertex
    communities: Integers  # by vertex
    volumes: Integers  # by community: the sum of its vertices' strengths
    awake: Mask  # by vertex: whether a neighbour has moved since its last turn
    price: float  # the resolution over the total weight


class Tally(NamedTuple):
    """The cells in which one thread adds up a vertex's arcs by community. Their number follows the thread's arcs.

    They are a hash table, unless the thread has so many arcs to go through that each community may have its own.
    """

    communities: Integers  # by cell of a hash table, or else empty
    weights: Integers  # by cell; all 0 between turns
    met: Integers  # the cells that have a weight


def draws(salt: int, turn: int, ranks: Integers) -> NDArray[np.uint64]:
    """Returns a random word for each rank, and no two the same. It mixes them as SplitMix64 does."""
    words = ranks.astype(np.uint64)
    words += np.random.SeedSequence([salt, turn]).generate_state(1, np.uint64)
    for factor, shift in ((0x9E3779B97F4A7C15, 30), (0xBF58476D1CE4E5B9, 27), (0x94D049BB133111EB, 31)):
        words *= np.uint64(factor)
        words ^= words >> np.uint64(shift)
    return words


def take_turns(awake: Mask, batches: Integers, batch: int) -> Integers:
    """Returns the awake vertices of a batch, and puts them to sleep."""
    turns = np.flatnonzero(awake & (batches[: len(awake)] == batch))
    awake[turns] = False
    return turns.astype(np.uint32)


@vf.kernel
def _cells_for(degree: int) -> int:
    """Returns how many cells of a hash table a turn takes, which is a power of two."""
    cells = LEAST_CELLS
    while cells < CELLS_PER_ARC * degree:
        cells *= 2
    return cells


@vf.kernel
def _tally_for(offsets: Integers, communities: int, turns: Integers, thread: int, threads: int) -> Tally:
    """Returns an empty tally that is large enough for any of a thread's turns."""
    arcs, degree = 0, 0
    for first in range(thread * TURNS_AT_ONCE, len(turns), threads * TURNS_AT_ONCE):
        for vertex in turns[first : first + TURNS_AT_ONCE]:
            arcs += offsets[int(vertex) + 1] - offsets[vertex]
            degree = max(degree, offsets[int(vertex) + 1] - offsets[vertex])
    hashed = _cells_for(degree) if CELLS_PER_ARC * arcs < communities else 0
    met = np.empty(min(degree, communities) + 1, np.uint32)
    return Tally(np.zeros(hashed, np.uint32), np.zeros(hashed if hashed else communities, np.int64), met)


@vf.kernel
def _best_move(rows: Rows, grouping: Grouping, tally: Tally, vertex: int) -> tuple[int, int]:
    """Returns the best community for the vertex, which may be its own, and the gain."""
    communities, volumes, ranks = grouping.communities, grouping.volumes, grouping.ranks
    first, stop = rows.offsets[vertex], rows.offsets[vertex + 1]
    neighbors, weights = rows.neighbors[first:stop], rows.weights[first:stop]
    home, count, is_direct = communities[vertex], 0, len(tally.communities) == 0
    if is_direct:
        for arc in range(len(neighbors)):
            if int(neighbors[arc]) != vertex and weights[arc] > 0:
                community = communities[neighbors[arc]]
                # Without a branch, this keeps the cell in `met` only the first time.
                tally.met[count] = community
                count += tally.weights[community] == 0
                tally.weights[community] += int(weights[arc])
        at_home = tally.weights[home]
    else:
        last_cell, at_home = np.uint64(_cells_for(stop - first) - 1), 0
        for arc in range(len(neighbors)):
            if int(neighbors[arc]) != vertex and weights[arc] > 0:
                community = communities[neighbors[arc]]
                cell = np.uint64(community) * np.uint64(LONG_GOLDEN_RATIO) >> 32 & last_cell
                while (tally.weights[cell] != 0) & (tally.communities[cell] != community):
                    cell = (cell + 1) & last_cell
                tally.met[count], tally.communities[cell] = cell, community
                count += tally.weights[cell] == 0
                tally.weights[cell] += int(weights[arc])
                at_home += int(weights[arc]) * (community == home)
    strength = grouping.strengths[vertex]
    cost = grouping.price * strength
    staying = at_home - cost * (volumes[home] - strength)
    best, most = home, staying + ROUNDING * strength
    for met in tally.met[:count]:
        community = met if is_direct else tally.communities[met]
        worth = tally.weights[met] - cost * volumes[community]  # For `home` this is at most `staying`.
        tally.weights[met] = 0
        if worth >= most and (worth > most or (best != home and ranks[community] < ranks[best])):
            best, most = community, worth
    return int(best), int(min(most - staying, float(strength)))  # The cap keeps a sum of gains within 64 bits.


@vf.kernel
def move_in_turn(rows: Rows, grouping: Grouping, turns: Integers) -> int:
    """Moves the awake vertices of `turns` one after another, and returns the gain. It needs the whole level's rows."""
    communities, tally, gained = grouping.communities, _tally_for(rows.offsets, len(grouping.volumes), turns, 0, 1), 0
    for vertex in turns:
        if grouping.awake[vertex]:
            best, gain = _best_move(rows, grouping, tally, int(vertex))
            if best != int(communities[vertex]):
                grouping.volumes[communities[vertex]] -= grouping.strengths[vertex]
                grouping.volumes[best] += grouping.strengths[vertex]
                communities[vertex] = best
                gained += gain
                for neighbor in rows.neighbors[rows.offsets[vertex] : rows.offsets[int(vertex) + 1]]:
                    grouping.awake[neighbor] |= int(communities[neighbor]) != best
            grouping.awake[vertex] = False
    return gained


@vf.kernel
def choose_at_once(
    rows: Rows, grouping: Grouping, batches: Integers, turns: Integers, choices: Integers, thread: int, threads: int
) -> int:
    """Writes a community for one thread's share of `turns`, which are in one batch, to `choices`. Returns the gain.

    Nothing moves yet. The only other writes wake vertices, so threads can share a batch.
    """
    communities, awake, gained = grouping.communities, grouping.awake, 0
    tally = _tally_for(rows.offsets, len(grouping.volumes), turns, thread, threads)
    for first in range(thread * TURNS_AT_ONCE, len(turns), threads * TURNS_AT_ONCE):
        for turn in range(first, min(first + TURNS_AT_ONCE, len(turns))):
            vertex = int(turns[turn])
            best, gain = _best_move(rows, grouping, tally, vertex)
            choices[turn] = communities[vertex]
            if best == int(communities[vertex]):
                continue
            # Two single vertices that chose each other would only swap. So the one with the smaller id waits.
            if best < len(communities) and batches[best] == batches[vertex] and int(communities[best]) == best:
                single = grouping.volumes[best] == grouping.strengths[best]
                if single and grouping.ranks[vertex] < grouping.ranks[best]:
                    awake[vertex] = True
                    continue
            choices[turn] = best
            gained += gain
            for neighbor in rows.neighbors[rows.offsets[vertex] : rows.offsets[vertex + 1]]:
                # A neighbour in the same batch may be leaving `best` just now.
                if not awake[neighbor] and (int(communities[neighbor]) != best or batches[neighbor] == batches[vertex]):
                    awake[neighbor] = True
    return gained
