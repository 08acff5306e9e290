"""Keeps each peer of Louvain up to date on its mirrors' communities, and on the volumes of those.

A *link* says that a peer has an entry for a vertex, or a community, of which another is the owner. It is one word: the
peer's index times 2**32, plus the number. The owner sends a vertex's moves and a community's volume only along its
links. A batch takes two supersteps. In the first the moves go to the mirrors, and the changes of volume and the new
links to the owners. In the second the owners send the volumes.
"""

import itertools
from collections.abc import Iterator

import numpy as np

import vertexflow as vf

from .arrays import Integers, Mask
from .community_levels import Level

MOVES, CHANGES, LINKS, WAKES = range(4)  # The first array of a message says which of these it is.


class LinkedLevel(Level):
    """A level whose vertices move in batches."""

    mirror_links: Integers  # those of the own vertices' mirrors, which ascend
    links: Integers  # those of the own communities, which ascend
    changed: Mask  # by own community: whether its volume has changed since it was last sent

    def link_mirrors(self) -> None:
        """Tells the owners of the peer's mirrors of them."""
        self.links, self.changed = np.zeros(0, np.int64), np.zeros(self.own, np.bool)
        mirrors = self.numbers[self.own : self.known]
        self._send_links(mirrors.astype(np.int64) | self.peer.index << 32)

    def send_moves(self, movers: Integers, choices: Integers) -> None:
        """Moves some own vertices to the communities of their choice, and tells those peers whom it concerns."""
        peer = self.peer
        if peer.count == 1:
            _move(self.strengths, movers, choices, self.communities, self.volumes)
            return
        touched = np.zeros(self.known, np.bool)
        touched[self.communities[movers]] = touched[choices] = True
        self.changed |= touched[: self.own]
        others = self.own + np.flatnonzero(touched[self.own :])
        before = self.volumes[others]
        _move(self.strengths, movers, choices, self.communities, self.volumes)
        self._send_to_owners(CHANGES, self.numbers[others], self.volumes[others] - before)

        moved = np.zeros(self.own, np.bool)
        moved[movers] = True
        links, entries = _marked(self.mirror_links, peer.start, self.own_entries, moved)
        joined = self.numbers[self.communities[entries]]
        for receiver, rows in _runs(links >> 32):
            peer.send(receiver, MOVES, self.numbers[entries[rows]], joined[rows])
        self._send_links(_distinct(links >> 32 << 32 | joined))

        woken = self.own + np.flatnonzero(self.awake[self.own :])
        self.awake[woken] = False
        self._send_to_owners(WAKES, self.numbers[woken])

    def send_volumes(self, received: list[tuple[Integers, ...]]) -> None:
        """Takes in the news of a batch, and sends the volumes that have changed or that have new links."""
        offered: list[Integers] = [np.zeros(0, np.int64)]
        for kind, *arrays in received:
            if kind == MOVES:
                self.communities[self.entries(arrays[0])] = self.entries(arrays[1])
            elif kind == CHANGES:
                entries = self.entries(arrays[0])
                self.volumes[entries] += arrays[1]
                self.changed[entries] = True
            elif kind == LINKS:
                offered.append(arrays[0])
            else:
                self.awake[self.entries(arrays[0])] = True
        new = _distinct(np.concatenate(offered))
        positions = np.searchsorted(self.links, new)
        is_new = self.links.take(positions, mode="clip") != new if len(self.links) else np.ones(len(new), np.bool)
        if is_new.any():
            self.reserve(links=len(self.links) + int(is_new.sum()))
            self.links = np.insert(self.links, positions[is_new], new[is_new])
            self.changed[self.entries(new[is_new].astype(np.int32))] = True
        links, entries = _marked(self.links, self.peer.start, self.own_entries, self.changed)
        for receiver, rows in _runs(links >> 32):
            sent = entries[rows]
            self.peer.send(receiver, self.numbers[sent], self.ranks[sent], self.volumes[sent])
        self.changed[:] = False

    def take_volumes(self, received: list[tuple[Integers, ...]]) -> None:
        """Takes in what `send_volumes` has sent."""
        for numbers, ranks, volumes in received:
            entries = self.entries(numbers)
            self.ranks[entries], self.volumes[entries] = ranks, volumes

    def _send_links(self, links: Integers) -> None:
        """Sends links to the owners of their numbers. An owner needs none to itself."""
        owners = self.peer.owners(links.astype(np.int32))
        needed = owners != links >> 32
        self._send(LINKS, owners[needed], links[needed])

    def _send_to_owners(self, kind: int, numbers: Integers, *arrays: Integers) -> None:
        self._send(kind, self.peer.owners(numbers), numbers, *arrays)

    def _send(self, kind: int, receivers: Integers, *arrays: Integers) -> None:
        """Sends each peer its items of the arrays, if it has any."""
        order = np.argsort(receivers.astype(np.uint16), kind="stable")
        for receiver, rows in _runs(receivers[order]):
            self.peer.send(receiver, kind, *(array[order[rows]] for array in arrays))


def _runs(receivers: Integers) -> Iterator[tuple[int, slice]]:
    """Yields each of some ascending peers with the positions that it has."""
    if len(receivers):
        cuts = [0, *(np.flatnonzero(receivers[1:] != receivers[:-1]) + 1).tolist(), len(receivers)]
        for first, stop in itertools.pairwise(cuts):
            yield int(receivers[first]), slice(first, stop)


def _distinct(links: Integers) -> Integers:
    """Sorts links in place, and returns each once."""
    links.sort()
    is_first = np.ones(len(links), np.bool)
    np.not_equal(links[1:], links[:-1], out=is_first[1:])
    return links[is_first]


@vf.kernel
def _marked(links: Integers, start: int, own_entries: Integers, marks: Mask) -> tuple[Integers, Integers]:
    """Returns the links whose own entries are marked, and those entries."""
    kept, entries, count = np.empty(len(links), np.int64), np.empty(len(links), np.uint32), 0
    for link in links:
        entry = own_entries[(link & 0xFFFFFFFF) - start]
        kept[count], entries[count] = link, entry
        count += marks[entry]
    return kept[:count], entries[:count]


@vf.kernel
def _move(strengths: Integers, movers: Integers, choices: Integers, communities: Integers, volumes: Integers) -> None:
    """Moves each vertex to its community. The order plays no part."""
    for index in range(len(movers)):
        vertex = movers[index]
        volumes[communities[vertex]] -= strengths[vertex]
        volumes[choices[index]] += strengths[vertex]
        communities[vertex] = choices[index]
