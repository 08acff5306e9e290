"""Moves of single vertices to the neighbouring community that gains most modularity.

Each choice follows from exact sums, and ties go by id, so it does not depend on the order of a vertex's arcs or on
how the vertices are numbered. Gains are in units of weight: twice a gain over the total weight is modularity.
"""

from typing import NamedTuple

import numpy as np

import vertexflow as vf

from .arrays import Integers, Mask
from .community_levels import Rows

ROUNDING = 1e-12  # A gain below this share of a vertex's strength is no reason to move.


class Grouping(NamedTuple):
    """The vertices of a level, and their communities. A community has the number of the vertex that it began as."""

    ranks: Integers  # by vertex: the rank of the smallest id in it
    strengths: Integers  # by vertex
    communities: Integers  # by vertex
    volumes: Integers  # by community: the sum of its vertices' strengths
    awake: Mask  # by vertex: whether a neighbour has moved since its last turn
    price: float  # the resolution over the total weight


class Tally(NamedTuple):
    """The arrays in which one thread adds up a vertex's arcs by community."""

    weights: Integers  # by community; all 0 between turns
    met: Integers  # the communities that have a weight


def new_tally(size: int) -> Tally:
    """Returns an empty tally for a level of `size` vertices."""
    return Tally(np.zeros(size, np.int64), np.empty(size + 1, np.uint32))


@vf.kernel
def _best_move(rows: Rows, grouping: Grouping, tally: Tally, vertex: int) -> tuple[int, int]:
    """Returns the best community for the vertex, which may be its own, and the gain."""
    communities, volumes, ranks, count = grouping.communities, grouping.volumes, grouping.ranks, 0
    first, stop = rows.offsets[vertex - rows.start], rows.offsets[vertex - rows.start + 1]
    neighbors, weights = rows.neighbors[first:stop], rows.weights[first:stop]
    for arc in range(len(neighbors)):
        if int(neighbors[arc]) != vertex and weights[arc] > 0:
            community = communities[neighbors[arc]]
            # Without a branch, this keeps the community in `met` only the first time.
            tally.met[count] = community
            count += tally.weights[community] == 0
            tally.weights[community] += int(weights[arc])
    home, strength = int(communities[vertex]), grouping.strengths[vertex]
    cost = grouping.price * strength
    staying = tally.weights[home] - cost * (volumes[home] - strength)
    best, most = home, staying + ROUNDING * strength
    for community in tally.met[:count]:
        worth = tally.weights[community] - cost * volumes[community]  # For `home` this is at most `staying`.
        tally.weights[community] = 0
        if worth >= most and (worth > most or (best != home and ranks[community] < ranks[best])):
            best, most = int(community), worth
    return best, int(min(most - staying, float(strength)))  # The cap keeps a sum of gains within 64 bits.


# Moves a vertex to a community, and keeps the volumes up to date.
@vf.kernel
def _move(grouping: Grouping, vertex: int, community: int) -> None:
    grouping.volumes[grouping.communities[vertex]] -= grouping.strengths[vertex]
    grouping.volumes[community] += grouping.strengths[vertex]
    grouping.communities[vertex] = community


@vf.kernel
def move_in_turn(rows: Rows, grouping: Grouping, tally: Tally, turns: Integers) -> int:
    """Moves the awake vertices of `turns` one after another, and returns the gain. It needs the whole level's rows."""
    gained = 0
    for vertex in turns:
        if grouping.awake[vertex]:
            best, gain = _best_move(rows, grouping, tally, vertex)
            if best != int(grouping.communities[vertex]):
                _move(grouping, vertex, best)
                gained += gain
                for neighbor in rows.neighbors[rows.offsets[vertex] : rows.offsets[vertex + 1]]:
                    grouping.awake[neighbor] |= int(grouping.communities[neighbor]) != best
            grouping.awake[vertex] = False
    return gained


@vf.kernel
def choose_at_once(
    rows: Rows, grouping: Grouping, tally: Tally, batches: Integers, turns: Integers, choices: Integers
) -> int:
    """Writes a community for each of `turns`, which are in one batch, to `choices`, and returns the gain.

    Nothing moves yet. The only other writes wake vertices, so threads can share a batch.
    """
    communities, awake, gained = grouping.communities, grouping.awake, 0
    for turn in range(len(turns)):
        vertex = turns[turn]
        best, gain = _best_move(rows, grouping, tally, vertex)
        choices[turn] = communities[vertex]
        if best == int(communities[vertex]):
            continue
        # Two single vertices that chose each other would only swap. So the one with the smaller id waits.
        single = grouping.volumes[best] == grouping.strengths[best] and int(communities[best]) == best
        if single and batches[best] == batches[vertex] and grouping.ranks[vertex] < grouping.ranks[best]:
            awake[vertex] = True
            continue
        choices[turn] = best
        gained += gain
        row = vertex - rows.start
        for neighbor in rows.neighbors[rows.offsets[row] : rows.offsets[row + 1]]:
            # A neighbour in the same batch may be leaving `best` just now.
            if not awake[neighbor] and (int(communities[neighbor]) != best or batches[neighbor] == batches[vertex]):
                awake[neighbor] = True
    return gained


@vf.kernel
def apply_moves(grouping: Grouping, vertices: Integers, communities: Integers) -> None:
    """Moves each vertex to its community. The order plays no part."""
    for index in range(len(vertices)):
        _move(grouping, vertices[index], int(communities[index]))
