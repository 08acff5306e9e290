"""Brings connected components up to date after a graph has only grown.

Each vertex starts with the name of its old component, and a new one with its own id. So only a new edge can have two
names at its ends. All peers learn those pairs, unite them alike, and rename their vertices.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .component_names import Member
from .union_find import flatten, unite

SLOT_BYTES = 32  # a name, and for a mirror its copies in messages
SPREADER = 0x4F1BBCDCBFA53E0B  # an odd number, whose multiples differ in their high bits
FILTER_BITS = 20  # A table of so many flags stays in the cache, and spares most vertices a search.


@vf.kernel
def _differing_ends(arcs: vf.Arcs, names: Integers, first: int, stop: int) -> Integers:
    """Returns, end to end, the two names of each arc from these slots that has two."""
    offsets, neighbors = arcs
    base, heads = int(offsets[first]), neighbors[offsets[first] : offsets[stop]]
    rows, row = np.zeros(len(heads) + 1, np.int64), first
    for slot in range(first, stop):
        rows[int(offsets[slot]) - base] = slot
    others = np.empty(len(heads), np.int64)
    for index in range(len(heads)):  # In a loop that does nothing else, many reads overlap.
        others[index] = names[heads[index]]
    pairs = []
    for index in range(len(heads)):
        row = max(row, rows[index])
        if others[index] != names[row]:
            pairs.append(names[row])
            pairs.append(others[index])
    return np.array(pairs, np.int64)


@vf.kernel
def _roots(pairs: Integers, count: int) -> Integers:
    """Returns the least of the indices that the pairs connect to each."""
    parents = np.arange(count)
    for index in range(0, len(pairs), 2):
        unite(parents, int(pairs[index]), int(pairs[index + 1]))
    flatten(parents)
    return parents


@vf.kernel
def _rename(names: Integers, old: Integers, new: Integers) -> None:
    """Replaces each of the `old` names, which ascend, by the matching new one."""
    may_change = np.zeros(1 << FILTER_BITS, np.bool)
    for name in old:
        may_change[np.uint64(name) * np.uint64(SPREADER) >> 64 - FILTER_BITS] = True
    for slot in range(len(names)):
        if may_change[np.uint64(names[slot]) * np.uint64(SPREADER) >> 64 - FILTER_BITS]:
            index = min(np.searchsorted(old, names[slot]), len(old) - 1)
            if old[index] == names[slot]:
                names[slot] = new[index]


def _pairs(peer: vf.Peer, names: Integers) -> Integers:
    """Returns the pairs of names that the peer's arcs join, given the names by slot."""
    arcs, start = peer.local.arcs(), peer.start
    return np.concatenate(peer.sweep(lambda _, first, stop: _differing_ends(arcs, names, first - start, stop - start)))


def _merge(peer: vf.Peer, pairs: Integers) -> None:
    """Gives the components that the pairs connect the least of their names."""
    old, indices = np.unique(pairs, return_inverse=True)
    new = old[_roots(indices, len(old))]
    _rename(peer.fields.component, old[new != old], new[new != old])
    peer.vote_to_halt()


class Merging(vf.BSP[Member]):
    """Fetches the names of the mirrors, and then shares and merges the pairs. A lone peer does it all at once."""

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        names = peer.fields.component
        peer.reserve(SLOT_BYTES * peer.local.size)
        if peer.count == 1:
            _merge(peer, _pairs(peer, names))
        elif peer.superstep == 0:
            peer.send_to_owners(peer.local.mirrors)
        elif peer.superstep == 1:
            for sender, (numbers,) in messages:
                peer.send(sender, names[numbers - peer.start])
        elif peer.superstep == 2:
            answers = [message.arrays[0] for message in sorted(messages, key=lambda message: message.sender)]
            peer.send_to_all(_pairs(peer, np.concatenate([names, *answers])))
        else:
            _merge(peer, np.concatenate([message.arrays[0] for message in messages]))
