"""Holds a peer's share of a level of Louvain: the given graph, or one whose vertices are the last level's communities.

A community is named by the number of the vertex that it began as, and belongs to that vertex's owner. So a vertex of
any level has a number of the given graph. A peer gives each number that it meets an *entry*: first its own vertices,
then their mirrors, and then the communities that those have joined. Only numbers travel.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers, Mask
from .batches import GOLDEN_RATIO, reserve_at_least
from .community_rows import Rows

# These are the bytes that a peer holds, with its temporary arrays. The most are held while one level makes the next.
ENTRY_BYTES = 120
LINK_BYTES = 64  # for each time that another peer has an entry for one of this peer's vertices
BATCH_BYTES = 80  # for each arc of a batch, which is merged, sent, received and merged again


class Stored:
    """The attributes of this object are the items of `peer.state`, so they last, and checkpoints have them."""

    __slots__ = ("__dict__", "peer")

    def __init__(self, peer: vf.Peer) -> None:
        self.peer, self.__dict__ = peer, peer.state


class Level(Stored):
    """A peer's vertices on the current level, their arcs and their communities."""

    depth: int  # 0 for the given graph
    own: int  # how many of the entries are the peer's own vertices
    known: int  # how many entries there are. The arrays by entry have room for more.
    numbers: Integers  # by entry
    ranks: Integers  # by entry: the rank of the smallest id in the vertex
    volumes: Integers  # by entry: the sum of the strengths of the community's vertices
    own_entries: Integers  # by `number - peer.start`
    cells: Integers  # a hash table of the other entries, each plus 1

    # These have an item for each own vertex and each mirror.
    strengths: Integers
    communities: Integers  # as entries
    awake: Mask  # whether a neighbour has moved since its last turn

    # The given graph's arcs are the peer's, and have `weights` only if it is weighted.
    offsets: Integers
    neighbors: Integers  # as entries
    weights: Integers

    def begin(self, depth: int, numbers: Integers, ranks: Integers, strengths: Integers) -> None:
        """Begins a level that has entries only for these own vertices."""
        self.depth, self.own, self.known = depth, len(numbers), len(numbers)
        self.numbers, self.ranks, self.volumes = numbers, ranks, strengths
        self.own_entries, self.cells = np.zeros(self.peer.local.own, np.uint32), np.zeros(1, np.uint32)
        self.own_entries[numbers - self.peer.start] = np.arange(self.own, dtype=np.uint32)

    def rows(self, prefix: str = "") -> Rows:
        """Returns the arcs of the peer's own vertices, or those that are stored under names with a prefix."""
        offsets, neighbors, weights = (self.peer.state.get(prefix + name) for name in Rows._fields)
        if offsets is None or neighbors is None:
            offsets, neighbors = self.peer.local.arcs("all")
        return Rows(offsets, neighbors, np.broadcast_to(np.int64(1), len(neighbors)) if weights is None else weights)

    def entries(self, numbers: Integers) -> Integers:
        """Returns the entries of these numbers. Those that have none get the next, in order."""
        entries, done = np.empty(len(numbers), np.uint32), 0
        while True:
            table = self.peer.start, self.own_entries, self.cells, self.numbers
            done, self.known = _enter(*table, self.known, numbers, done, entries)
            if done == len(numbers):
                return entries
            self.make_room(self.known + (self.known - self.own) // 2 + 1)

    def make_room(self, entries: int) -> None:
        """Lengthens the arrays by entry, and builds a hash table of which they fill at most half."""
        self.reserve(entries)
        more = (0, entries - len(self.numbers))
        self.numbers, self.ranks, self.volumes = (np.pad(old, more) for old in (self.numbers, self.ranks, self.volumes))
        self.cells = np.zeros(2 * (entries - self.own) + 1, np.uint32)
        others = self.numbers[self.own : self.known]
        table = self.peer.start, self.own_entries, self.cells, self.numbers
        _enter(*table, self.own, others, 0, np.empty(len(others), np.uint32))

    def reserve(self, entries: int = 0, links: int = 0, batch: int = 0, besides: int = 0) -> None:
        """Declares the peer's memory, for the most of each that it has had."""
        state = self.peer.state
        most = state["most"] = np.maximum(state.get("most", 0), [entries, links, BATCH_BYTES * batch + besides])
        reserve_at_least(self.peer, int(most @ [ENTRY_BYTES, LINK_BYTES, 1]))


@vf.kernel
def _enter(
    start: int,
    own_entries: Integers,
    cells: Integers,
    numbers: Integers,
    known: int,
    wanted: Integers,
    first: int,
    entries: Integers,
) -> tuple[int, int]:
    """Writes the entries of `wanted` from `first` on, until `numbers` is full. Returns how far it got, and `known`."""
    for index in range(first, len(wanted)):
        number = int(wanted[index])
        if 0 <= number - start < len(own_entries):
            entries[index] = own_entries[number - start]
            continue
        cell = (number * GOLDEN_RATIO & 0xFFFFFFFF) * (len(cells) >> 1) >> 31
        while cells[cell] and int(numbers[int(cells[cell]) - 1]) != number:
            cell = cell + 1 if cell + 1 < len(cells) else 0
        if not cells[cell]:
            if known == len(numbers):
                return index, known
            numbers[known], cells[cell] = number, known + 1
            known += 1
        entries[index] = int(cells[cell]) - 1
    return len(wanted), known
